"""Lists every operator type that a file may hold, with what the readers must know of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType

MANY = 2**20

# A count is a number, or a function of the parameters and the number of inputs.
Count = int | Callable[[Any, int], int]


class OperatorSignature(NamedTuple):
    params: type[Any] | None  # None: the operator's table is not read
    inputs: int | tuple[int, int]  # a count, or the least and the most
    label: str = ""  # what MegEngine calls such an operator when the file gives no name
    outputs: Count = 1
    version: int = 0  # the V<digit> of the registered name
    named_after: int = 1  # how many of the inputs a made-up name lists
    hidden: int = 1  # workspaces and other outputs that take an id in MegEngine alone

    def accepts(self, inputs: int) -> bool:
        if isinstance(self.inputs, int):
            return inputs == self.inputs
        return self.inputs[0] <= inputs <= self.inputs[1]

    def output_count(self, params: Any, inputs: int) -> int:
        return self.outputs if isinstance(self.outputs, int) else self.outputs(params, inputs)


def _batch_norm_outputs(params: p.BN, inputs: int) -> int:
    return 6 if inputs == 5 and params.phase == "TRAINING" else 4


def _affine_gradients(params: Any, inputs: int) -> int:
    return 3 if params.affine else 1


S = OperatorSignature
_READ, _WRITE = (1, 29), (2, 30)  # data, a value to write, and the indexing operands

# The tensors of these operators become the graph's inputs and constants.
INPUT = "Host2DeviceCopy"
SOURCES = {
    INPUT: "h2d",
    "ImmutableTensor": "const",
    "SharedDeviceTensor": "shared",
    "SharedDeviceTensorWithFormat": "shared",
    "VolatileSharedDeviceTensor": "shared",
    "MultipleDeviceTensorHolder": "multi_dv",
    "MultipleDeviceTensorWithFormatHolder": "multi_dv",
}

# fmt: off
OPERATORS: dict[str, OperatorSignature] = {
    # Arithmetic
    "Elemwise": S(p.Elemwise, (1, 4), "{mode}", named_after=4, hidden=0),
    "ElemwiseMultiType": S(p.ElemwiseMultiType, (1, 6), "{mode}", named_after=6, hidden=0),
    "PowC": S(p.PowC, 1, "powc_{exp:g}"),
    "TypeCvt": S(DType, 1, "as{dtype}", version=2, hidden=0),
    "MaskedFill": S(p.Fill, 2, "masked_fill"),
    "Where": S(p.Empty, 3, "where", named_after=3),
    "WhereBackward": S(p.Empty, 2, "where_bwd", 2, named_after=2),
    "CheckNonFinite":
        S(p.CheckNonFinite, (1, MANY), "check_non_finite", lambda _, n: n + 1, named_after=MANY),
    "CheckHasInf": S(None, 1, "check_has_inf"),
    "FakeQuant": S(p.FakeQuant, 3, "fakequant_fwd"),
    "FakeQuantBackward": S(p.FakeQuant, 4, "fakequant_bwd"),
    "TQT": S(p.TQT, 2, "tqt_fwd"),
    "TQTBackward": S(p.TQT, 3, "tqt_bwd", 2, named_after=3),
    "LSQ": S(p.LSQ, 4, "lsq_fwd"),
    "LSQBackward": S(p.LSQ, 5, "lsq_bwd", 2, named_after=5),
    # Operators that pass their input on
    "Copy": S(None, 1, "copy", hidden=0),
    "Identity": S(None, 1, "identity", hidden=0),
    "MarkDynamicVar": S(None, 1, "mark_dyn", hidden=0),
    "MarkNoBroadcastElemwise": S(None, 1, "no_brdcst", hidden=0),
    "PersistentOutputStorage": S(None, 1, "persist", hidden=0),
    "Sleep": S(None, 1, "sleep", hidden=0),
    "VirtualDep": S(None, (1, MANY), "virtual_dep", named_after=MANY, hidden=0),
    "AssertEqual": S(p.AssertEqual, 3, "assert_eq", named_after=2, hidden=0),
    # Shapes
    "GetVarShape": S(p.OptionalAxis, (1, MANY), "shape_of", version=1, named_after=MANY, hidden=0),
    "Reshape": S(p.OptionalAxis, 2, "reshape", version=1, hidden=0),
    "Broadcast": S(None, 2, "broadcast", hidden=0),
    "Dimshuffle": S(p.Dimshuffle, 1, "dimshuffle", hidden=0),
    "AxisAddRemove": S(p.AxisAddRemove, 1, "axis_add_rm", hidden=0),
    "Concat": S(p.Axis, (1, MANY), "concat", named_after=MANY, hidden=0),
    "Split": S(p.Axis, (2, MANY), "split", lambda _, n: n - 1, hidden=0),
    "Padding": S(p.Padding, 1, "padding"),
    "PaddingBackward": S(p.Padding, 2, "padding_backward"),
    "RelayoutFormat": S(p.RelayoutFormat, 1, "relayout_format", version=1),
    "Flip": S(p.Flip, 1, "flip"),
    "Rotate": S(p.Rotate, 1, "rotate"),
    "Alloc": S(None, 1, "alloc", hidden=0),
    "Linspace": S(p.Linspace, 3, "linspce", named_after=2, hidden=0),
    "Eye": S(p.Eye, 1, "eye", hidden=0),
    "Diag": S(p.Diag, 1, "diag"),
    "DiagBackward": S(p.Diag, 2, "diag_backward"),
    # Indexing
    "Subtensor": S(p.Indexing, _READ, "subtensor", hidden=0),
    "SetSubtensor": S(p.Indexing, _WRITE, "set_subtensor", hidden=0),
    "IncrSubtensor": S(p.Indexing, _WRITE, "incr_subtensor", hidden=0),
    "IndexingMultiAxisVec": S(p.Indexing, _READ, "indexing_multi_axis_vec"),
    "IndexingSetMultiAxisVec": S(p.Indexing, _WRITE, "indexing_set_multi_axis_vec"),
    "IndexingIncrMultiAxisVec": S(p.Indexing, _WRITE, "indexing_incr_multi_axis_vec"),
    "MeshIndexing": S(p.Indexing, _READ, "mesh_indexing"),
    "SetMeshIndexing": S(p.Indexing, _WRITE, "set_mesh_indexing"),
    "IncrMeshIndexing": S(p.Indexing, _WRITE, "incr_mesh_indexing"),
    "BatchedMeshIndexing": S(p.Indexing, _READ, "batched_mesh_indexing"),
    "BatchedSetMeshIndexing": S(p.Indexing, _WRITE, "batched_set_mesh_indexing"),
    "BatchedIncrMeshIndexing": S(p.Indexing, _WRITE, "batched_incr_mesh_indexing"),
    "IndexingOneHot": S(p.Axis, 2, "indexing_one_hot"),
    "IndexingSetOneHot": S(p.Axis, 3, "indexing_set_one_hot"),
    "CondTake": S(p.CondTake, 2, "cond_take", 2, named_after=2),
    "NonZero": S(p.Empty, 1, "NonZero"),
    # Reductions and sorting
    "Reduce": S(p.Reduce, (1, 2), "reduce", version=2),
    "Argmax": S(p.Axis, 1, "argmax"),
    "Argmin": S(p.Axis, 1, "argmin"),
    "Cumsum": S(p.Cumsum, 1, "Cumsum", version=1),
    "Softmax": S(p.Softmax, 1, "softmax"),
    "SoftmaxBackward": S(p.Softmax, 2, "Softmax_backward", named_after=2),
    "Argsort": S(p.Argsort, 1, "argsort", 2),
    "ArgsortBackward": S(None, 3, "argsort_bwd"),
    "TopK": S(p.TopK, 2, "top_k", lambda k, _: 1 if k.mode == "KTH_ONLY" else 2, named_after=2),
    # Linear algebra
    "MatrixMul": S(p.MatrixMul, 2, "matrix_mul", version=2, named_after=2),
    "BatchedMatrixMul": S(p.MatrixMul, 2, "batched_matrix_mul", version=2, named_after=2),
    "Dot": S(None, 2, "dot", named_after=2),
    "Cross": S(p.Cross, 2, "cross", named_after=2),
    "MatrixInverse": S(None, 1, "matrix_inv"),
    "SVD": S(p.SVD, 1, "svd", lambda svd, _: 3 if svd.compute_uv else 1),
    # Convolutions
    "Convolution": S(p.Convolution, 2, "conv", version=2, named_after=2),
    "ConvBiasForward": S(p.ConvBias, (2, 4), "conv_bias", version=4, named_after=4),
    "BatchConvBiasForward": S(p.BatchConvBias, (2, 4), "batch_conv_bias", version=1, named_after=4),
    "ConvolutionBackwardData": S(p.Convolution, (2, 3), "conv_bwd_data", version=2, named_after=2),
    "ConvolutionBackwardFilter": S(p.Convolution, 3, "conv_bwd_filter", version=2, named_after=3),
    "Convolution3D": S(p.Convolution3D, 2, "conv3d", named_after=2),
    "Convolution3DBackwardData": S(p.Convolution3D, (2, 3), "conv3d_bwd_data", named_after=2),
    "Convolution3DBackwardFilter": S(p.Convolution3D, 3, "conv3d_bwd_filter", named_after=3),
    "Local": S(p.Convolution, 2, "local", version=2),
    "LocalBackwardData": S(p.Convolution, 3, "local_bwd_data", version=2),
    "LocalBackwardFilter": S(p.Convolution, 3, "local_bwd_filter", version=2),
    "GroupLocal": S(p.Convolution, 2, "glocal", version=2),
    "GroupLocalBackwardData": S(p.Convolution, 3, "glocal_bwd_data", version=2),
    "GroupLocalBackwardFilter": S(p.Convolution, 3, "glocal_bwd_filter", version=2),
    "DeformableConvForward": S(p.Convolution, 4, "deformable_conv", version=1, named_after=4),
    "DeformableConvBackwardData":
        S(p.Convolution, 5, "deformable_conv_backward_data", 3, version=1, named_after=5),
    "DeformableConvBackwardFilter":
        S(p.Convolution, 5, "deformable_conv_backward_filter", version=1, named_after=5),
    "RegionRestrictedConvolution":
        S(p.Convolution, 4, "region_restricted_conv_fwd", named_after=4),
    "RegionRestrictedConvolutionBackwardData":
        S(p.Convolution, (4, 5), "region_restricted_conv_bwd_data", named_after=4),
    "RegionRestrictedConvolutionBackwardFilter":
        S(p.Convolution, 5, "region_restricted_conv_bwd_filter", named_after=5),
    "Images2Neibs": S(p.Images2Neibs, 1, "images2neibs"),
    "Images2NeibsBackward": S(p.Images2Neibs, 2, "images2neibs_grad"),
    "SlidingWindowTranspose": S(p.SlidingWindowTranspose, 1, "sliding_window_transpose"),
    "SlidingWindowTransposeBackward":
        S(p.SlidingWindowTranspose, 2, "sliding_window_transpose_grad"),
    # Pooling
    "Pooling": S(p.Pooling, 1, "pooling", version=1),
    "PoolingBackward": S(p.Pooling, 3, "pooling_bwd", version=1),
    "AdaptivePooling": S(p.AdaptivePooling, 2, "adaptive_pooling", version=1, named_after=2),
    "AdaptivePoolingBackward": S(p.AdaptivePooling, 4, "adaptive_pooling_bwd", version=1),
    # Normalisation
    "BatchNorm": S(p.BN, (3, 5), "batch_norm", _batch_norm_outputs, version=1, named_after=5),
    "BatchNormBackward": S(p.BN, (5, 6), "batch_norm_bwd", 3, version=1, named_after=6),
    "LayerNorm": S(p.LayerNorm, (1, 3), "layer_norm", 3, named_after=3),
    "LayerNormBackward":
        S(p.LayerNorm, (4, 5), "layer_norm_backward", _affine_gradients, named_after=5),
    "GeneralNorm": S(p.GeneralNorm, (1, 3), "general_norm", 3, named_after=3),
    "GeneralNormBackward":
        S(p.GeneralNorm, (4, 5), "general_norm_backward", _affine_gradients, named_after=5),
    "GroupNorm": S(p.GroupNorm, (1, 3), "group_norm", 3, named_after=3),
    "GroupNormBackward":
        S(p.GroupNorm, (4, 5), "group_norm_backward", _affine_gradients, named_after=5),
    "InstanceNorm": S(p.GroupNorm, (1, 3), "instance_norm", 3, named_after=3),
    "InstanceNormBackward":
        S(p.GroupNorm, (4, 5), "instance_norm_backward", _affine_gradients, named_after=5),
    "LRN": S(p.LRN, 1, "lrn"),
    "LRNBackward": S(p.LRN, 3, "lrn_bwd"),
    # Vision
    "Resize": S(p.Resize, 2, "resize", version=2),
    "ResizeBackward": S(p.Resize, 2, "resize_bwd"),
    "Resize3D": S(p.Resize3D, 2, "resize3d"),
    "Remap": S(p.Remap, 2, "remap", version=1),
    "RemapBackwardData": S(p.Remap, 3, "remap_bwd_data", version=1),
    "RemapBackwardMat": S(p.Remap, 3, "remap_bwd_mat", version=1),
    "WarpAffine": S(p.WarpAffine, 3, "warp_affine", version=2),
    "WarpPerspective": S(p.WarpPerspective, (3, 4), "warp_perspective", version=2, named_after=2),
    "WarpPerspectiveBackwardData":
        S(p.WarpPerspective, (3, 4), "warp_perspective_bwd_data", version=2),
    "WarpPerspectiveBackwardMat":
        S(p.WarpPerspective, (3, 4), "warp_perspective_bwd_mat", version=2, named_after=4),
    "CvtColor": S(p.CvtColor, 1, "cvt_color"),
    "ROIAlign": S(p.ROIAlign, 2, "roi_align", 2, version=1, named_after=2),
    "ROIAlignBackward": S(p.ROIAlign, 4, "roi_align_backward", version=1),
    "ROIPooling": S(p.ROIPooling, 3, "roi_pooling", 2, named_after=3),
    "ROIPoolingBackward": S(p.ROIPooling, 4, "roi_pooling_backward"),
    "DeformablePSROIPoolingForward":
        S(p.DeformablePSROIPooling, 3, "deformable_ps_roi_pooling", 2, named_after=3),
    "DeformablePSROIPoolingBackward":
        S(p.DeformablePSROIPooling, 5, "deformable_ps_roi_pooling_backward", 2, named_after=5),
    "CorrelationForward": S(p.Correlation, 2, "correlation", named_after=2),
    "CorrelationBackwardData1": S(p.Correlation, 3, "correlation_backward_data1"),
    "CorrelationBackwardData2": S(p.Correlation, 3, "correlation_backward_data2"),
    "NMSKeepMGB": S(p.NMSKeep, 1, "nms_keep", 2),
    # Sequences
    "RNNCellForward": S(p.RNNCell, 6, "rnn_cell", named_after=6),
    "LSTMCellForward": S(None, 7, "lstm_cell", 3, named_after=7),
    "RNNForward": S(p.RNN, 3, "rnn_fwd", 3),
    "RNNBackward": S(p.RNN, 7, "rnn_bwd", 3),
    "LSTMForward": S(p.LSTM, 4, "lstm", 4, named_after=4),
    "LSTMBackward": S(p.LSTM, 9, "lstm_bwd", 4),
    "MultiHeadAttn": S(p.MultiHeadAttn, (4, 7), "multi_head_attn", 4, named_after=7),
    "MultiHeadAttnBackward":
        S(p.MultiHeadAttn, (8, 9), "multi_head_attn_backward", 6, named_after=9),
    # Random numbers
    "UniformRNG": S(p.UniformRNG, 1, "UniformRNG", version=1),
    "GaussianRNG": S(p.GaussianRNG, 1, "GaussianRNG", version=1),
    "GammaRNG": S(p.Seed, 2, "GammaRNG", named_after=2),
    "BetaRNG": S(p.Seed, 2, "BetaRNG", named_after=2),
    "PoissonRNG": S(p.Seed, 1, "PoissonRNG"),
    "ExponentialRNG": S(p.Seed, 1, "ExponentialRNG"),
    "MultinomialRNG": S(p.MultinomialRNG, 1, "MultinomialRNG"),
    "PermutationRNG": S(p.PermutationRNG, 1, "PermutationRNG"),
    "ShuffleRNG": S(p.Seed, 1, "shuffle_rng", 2),
    "ShuffleRNGBackward": S(None, 3, "shuffle_rng_bwd"),
    "Dropout": S(p.Dropout, 1, "dropout", 2),
    "DropoutBackward": S(p.Dropout, 2, "dropout_backward"),
}

_ENGINE = "holds a prebuilt {} engine, not a graph. Dump the network without that step"
_BRANCH = "belongs to conditional execution, which only MegEngine's C++ API builds"
_CPP_ONLY = "only MegEngine's C++ API builds it, and lite has no implementation"

# Types that are known by name alone: the suffix of the registered name, and why they are refused.
REFUSED: dict[str, tuple[int, str]] = {
    "ExternCOprRunner":
        (0, "is compiled for the vendor loader {loader} and cannot run here. "
            "Dump the network without it"),
    "TensorRTRuntimeOpr": (0, _ENGINE.format("TensorRT")),
    "AtlasRuntimeOpr": (0, _ENGINE.format("Atlas")),
    "CambriconRuntimeOpr": (0, _ENGINE.format("Cambricon")),
    "MagicMindRuntimeOpr": (0, _ENGINE.format("MagicMind")),
    "CustomOpNode": (0, "is a custom operator, whose code is not in the file"),
    "NvOf": (0, "needs NVIDIA's optical-flow hardware"),
    "AddUpdate": (0, "changes a weight on every run, which is training"),
    "ParamPackConcat": (0, "packs gradients for several devices, which is training"),
    "WinogradFilterPreprocess":
        (0, "prepares a filter for one Winograd kernel. Dump the network without that step"),
    "VirtualGrad": (0, "stands for a gradient that was never expanded"),
    **dict.fromkeys(
        ("CondExecMark", "CondExecMarkIfNeed", "CondExecMerge", "CondExecPred",
         "CondExecPredLogical"), (0, _BRANCH)),
    **dict.fromkeys(
        ("AffineInt", "GaussianBlur", "IndexingRemap", "IndexingRemapBackward", "MaskPropagate",
         "opr::Loop", "LoopGrad"), (0, _CPP_ONLY)),
    **dict.fromkeys(
        ("DctChannelSelect", "LocalShareForward", "LocalShareBackwardData",
         "LocalShareBackwardFilter"), (1, _CPP_ONLY)),
    "MaskConvolution": (2, _CPP_ONLY),
}
# fmt: on
