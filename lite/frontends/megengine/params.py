"""Declares the parameters of operators, with one class for each table of the file format.

The fields have the format's order and defaults, and their annotations tell the reader how each is
stored. A plain `int` is a signed 32-bit number and a plain `float` has single precision.
"""

from typing import Annotated, Literal, NamedTuple

from lite.frontends.megengine import enums

U32 = Annotated[int, "I"]
U64 = Annotated[int, "Q"]
I8 = Annotated[int, "b"]
F64 = Annotated[float, "d"]
DTypeName = Annotated[enums.DTypeName, "b"]

NO_AXIS = 7


class Empty(NamedTuple):
    pass


class Axis(NamedTuple):
    axis: int = 0


class Convolution(NamedTuple):
    mode: enums.KernelOrder = "CROSS_CORRELATION"
    pad_h: U32 = 0
    pad_w: U32 = 0
    stride_h: U32 = 1
    stride_w: U32 = 1
    dilate_h: U32 = 1
    dilate_w: U32 = 1
    sparse: enums.Sparsity = "DENSE"
    format: enums.Format = "NCHW"
    compute_mode: enums.Precision = "DEFAULT"


class ConvBias(NamedTuple):
    activation: enums.Activation = "IDENTITY"
    mode: enums.KernelOrder = "CROSS_CORRELATION"
    sparse: enums.Sparsity = "DENSE"
    format: enums.Format = "NCHW"
    pad_h: U32 = 0
    pad_w: U32 = 0
    stride_h: U32 = 1
    stride_w: U32 = 1
    dilate_h: U32 = 1
    dilate_w: U32 = 1
    compute_mode: enums.Precision = "DEFAULT"


class UnpackedConvBias(ConvBias):
    """Marks a ConvBias whose format in the file was not NCHW, since its int8 rounds otherwise."""


class BatchConvBias(NamedTuple):
    activation: enums.Activation = "IDENTITY"
    mode: enums.KernelOrder = "CROSS_CORRELATION"
    pad_h: U32 = 0
    pad_w: U32 = 0
    stride_h: U32 = 1
    stride_w: U32 = 1
    dilate_h: U32 = 1
    dilate_w: U32 = 1
    sparse: enums.Sparsity = "DENSE"
    format: enums.Format = "NCHW"
    compute_mode: enums.Precision = "DEFAULT"


class Convolution3D(NamedTuple):
    mode: enums.KernelOrder = "CROSS_CORRELATION"
    pad_d: U32 = 0
    pad_h: U32 = 0
    pad_w: U32 = 0
    stride_d: U32 = 1
    stride_h: U32 = 1
    stride_w: U32 = 1
    dilate_d: U32 = 1
    dilate_h: U32 = 1
    dilate_w: U32 = 1
    sparse: enums.Sparsity = "DENSE"
    data_type: Literal["FLOAT", "FLOAT_IO16xC32"] = "FLOAT"
    format: enums.Format3D = "NCDHW"


class Images2Neibs(NamedTuple):
    pad_h: U32 = 0
    pad_w: U32 = 0
    stride_h: U32 = 1
    stride_w: U32 = 1
    dilate_h: U32 = 1
    dilate_w: U32 = 1
    window_h: U32 = 3
    window_w: U32 = 3


class SlidingWindowTranspose(NamedTuple):
    out_h: U32 = 0
    out_w: U32 = 0
    pad_h: U32 = 0
    pad_w: U32 = 0
    stride_h: U32 = 1
    stride_w: U32 = 1
    dilate_h: U32 = 1
    dilate_w: U32 = 1
    window_h: U32 = 3
    window_w: U32 = 3


class Pooling(NamedTuple):
    mode: enums.PoolMode = "MAX"
    pad_h: U32 = 0
    pad_w: U32 = 0
    stride_h: U32 = 2
    stride_w: U32 = 2
    window_h: U32 = 2
    window_w: U32 = 2
    format: enums.Format = "NCHW"


class AdaptivePooling(NamedTuple):
    mode: enums.PoolMode = "MAX"
    format: enums.Format = "NCHW"


class Softmax(NamedTuple):
    axis: int = -1


class LRN(NamedTuple):
    n: U32 = 5
    k: float = 2.0
    alpha: float = 0.0001
    beta: float = 0.75


class BN(NamedTuple):
    param_dim: Literal["DIM_11HW", "DIM_1CHW", "DIM_1C11", "DIM_111C"] = "DIM_11HW"
    phase: enums.Phase = "TRAINING"
    epsilon: F64 = 0.0001
    avg_factor: F64 = 1.0
    scale: float = 1.0
    bias: float = 0.0


class LayerNorm(NamedTuple):
    affine: bool = True
    eps: float = 1e-05
    normalized_dim: U64 = 1
    normalized_size: U64 = 1


class GeneralNorm(NamedTuple):
    affine: bool = True
    eps: float = 1e-05
    axis_start: U64 = 0
    axis_end: U64 = 0


class GroupNorm(NamedTuple):
    affine: bool = True
    eps: float = 1e-05
    group: U32 = 1
    format: enums.Format = "NCHW"


class Elemwise(NamedTuple):
    mode: enums.ElemwiseMode = "RELU"


class ElemwiseMultiType(NamedTuple):
    mode: enums.MultiTypeMode = "FUSE_MUL_ADD3_INT16x32x32x32"


class PowC(NamedTuple):
    exp: float = 0.0


class Fill(NamedTuple):
    value: float = 0.0


class CheckNonFinite(NamedTuple):
    scale: float = 1.0


class FakeQuant(NamedTuple):
    qmin: int = -(2**31)
    qmax: int = 2**31 - 1


class TQT(NamedTuple):
    qmin: int = -(2**31)
    qmax: int = 2**31 - 1


class LSQ(NamedTuple):
    qmin: int = -(2**31)
    qmax: int = 2**31 - 1


class MatrixMul(NamedTuple):
    transpose_a: bool = False
    transpose_b: bool = False
    compute_mode: enums.Precision = "DEFAULT"
    format: Literal["DEFAULT", "MK4", "MK8", "MK4_DOT", "N32K4_DOT"] = "DEFAULT"


class SVD(NamedTuple):
    full_matrices: bool = False
    compute_uv: bool = True


class Cross(NamedTuple):
    axisa: int = -1
    axisb: int = -1
    axisc: int = -1


class Reduce(NamedTuple):
    mode: Literal["SUM", "SUM_SQR", "PRODUCT", "MIN", "MAX", "MEAN"] = "SUM"
    axis: int = 2**31 - 1
    data_type: Literal[
        "DEFAULT", "FLOAT_IO16xC32", "FLOAT_O32xC32", "FLOAT_O16xC32", "QUINT_I8xO32", "QINT_I8xO32"
    ] = "DEFAULT"


class Cumsum(NamedTuple):
    axis: int = 2**31 - 1
    exclusive: bool = True
    reverse: bool = False


class CondTake(NamedTuple):
    mode: Literal["EQ", "NEQ", "LT", "LEQ", "GT", "GEQ"] = "EQ"
    val: float = 0.0
    eps: float = 1e-06


class Argsort(NamedTuple):
    order: Literal["ASCENDING", "DESCENDING"] = "ASCENDING"


class TopK(NamedTuple):
    mode: Literal["KTH_ONLY", "VALUE_IDX_NOSORT", "VALUE_IDX_SORTED"] = "KTH_ONLY"


class Linspace(NamedTuple):
    endpoint: bool = True


class Eye(NamedTuple):
    k: int = 0
    dtype: DTypeName = "float32"


class Diag(NamedTuple):
    k: int = 0


class Padding(NamedTuple):
    front_0: U32 = 0
    front_1: U32 = 0
    front_2: U32 = 0
    front_3: U32 = 0
    front_4: U32 = 0
    front_5: U32 = 0
    front_6: U32 = 0
    back_0: U32 = 0
    back_1: U32 = 0
    back_2: U32 = 0
    back_3: U32 = 0
    back_4: U32 = 0
    back_5: U32 = 0
    back_6: U32 = 0
    padding_val: float = 0.0
    padding_mode: Literal["REPLICATE", "REFLECT", "CONSTANT"] = "CONSTANT"


class RelayoutFormat(NamedTuple):
    mode: enums.RelayoutMode = "NHWC_NHWCD4"
    oc: U32 = 0
    group: U32 = 1


class Resize(NamedTuple):
    interpolation: enums.Interpolation = "LINEAR"
    format: enums.Format = "NHWC"


class Resize3D(NamedTuple):
    interpolation: enums.Interpolation = "LINEAR"
    format: enums.Format3D = "NDHWC"
    align_corners: bool = False


class Remap(NamedTuple):
    interpolation: enums.Interpolation = "LINEAR"
    border: enums.Border = "REPLICATE"
    format: enums.Format = "NHWC"
    border_value: float = 0.0


class WarpAffine(NamedTuple):
    interpolation: enums.Interpolation = "LINEAR"
    border: enums.Border = "REPLICATE"
    border_value: float = 0.0
    format: enums.Format = "NHWC"


class WarpPerspective(NamedTuple):
    interpolation: enums.Interpolation = "LINEAR"
    border: enums.Border = "REPLICATE"
    format: enums.Format = "NCHW"
    border_value: float = 0.0


class CvtColor(NamedTuple):
    mode: enums.ColorMode = "RGB2GRAY"


class Flip(NamedTuple):
    vertical: bool = False
    horizontal: bool = False


class Rotate(NamedTuple):
    clockwise: bool = True


class ROIPooling(NamedTuple):
    mode: Literal["MAX", "AVERAGE"] = "MAX"
    scale: float = 1.0


class ROIAlign(NamedTuple):
    mode: Literal["MAX", "AVERAGE"] = "MAX"
    format: enums.Format = "NCHW"
    spatial_scale: float = 1.0
    offset: float = 0.0
    pooled_height: U32 = 1
    pooled_width: U32 = 1
    sample_height: U32 = 2
    sample_width: U32 = 2


class DeformablePSROIPooling(NamedTuple):
    no_trans: bool = True
    spatial_scale: float = 1.0
    trans_std: float = 1.0
    pooled_h: U32 = 1
    pooled_w: U32 = 1
    part_size: U32 = 1
    sample_per_part: U32 = 1


class Correlation(NamedTuple):
    format: enums.Format = "NCHW"
    kernel_size: U32 = 1
    max_displacement: U32 = 1
    stride1: U32 = 1
    stride2: U32 = 1
    pad_size: U32 = 0
    is_multiply: bool = True


class RNNCell(NamedTuple):
    activation: enums.CellActivation = "IDENTITY"


class RNN(NamedTuple):
    num_layers: U32 = 1
    bidirectional: bool = False
    bias: bool = True
    hidden_size: U32 = 128
    dropout: float = 0.0
    activation: enums.CellActivation = "IDENTITY"
    phase: enums.Phase = "TRAINING"


class LSTM(NamedTuple):
    num_layers: U32 = 1
    bidirectional: bool = False
    bias: bool = True
    hidden_size: U32 = 128
    proj_size: U32 = 0
    dropout: float = 0.0
    phase: enums.Phase = "TRAINING"


class MultiHeadAttn(NamedTuple):
    num_heads: U32 = 1
    embedding_size: U32 = 0
    k_size: U32 = 0
    v_size: U32 = 0
    qproj_size: U32 = 0
    kproj_size: U32 = 0
    vproj_size: U32 = 0
    oproj_size: U32 = 0
    qbias: bool = False
    kbias: bool = False
    vbias: bool = False
    obias: bool = False
    sm_scaler: float = 1.0
    input_order: U32 = 0
    attn_mask_type: Literal["NO_MASK", "DEFAULT_MASK", "CUDNN_STYLE_MASK", "USER_DEFINED_MASK"] = (
        "NO_MASK"
    )
    tensor_combination_type: Literal["NONE", "ONLY_MASK", "ONLY_BIASKV", "ALL"] = "NONE"
    add_zero_attn: bool = False
    need_weights: bool = False
    reslink: bool = False
    training: bool = True
    seed: U64 = 0
    attn_prob: float = 0.0
    out_prob: float = 0.0


class CudnnAttention(NamedTuple):
    """Holds MultiHeadAttn's table of MegEngine 1.12.3, which ran the operator only with cuDNN."""

    num_heads: U32 = 1
    sm_scaler: float = 1.0
    input_order: U32 = 0
    reslink: bool = False
    training: bool = True
    bias: bool = False
    causal: bool = False
    enable_qproj: bool = True
    enable_kproj: bool = True
    enable_vproj: bool = True
    enable_oproj: bool = True
    seed: U64 = 0
    attn_prob: float = 0.0
    out_prob: float = 0.0


class UniformRNG(NamedTuple):
    seed: U64 = 0
    dtype: DTypeName = "float32"


class GaussianRNG(NamedTuple):
    seed: U64 = 0
    mean: float = 0.0
    std: float = 1.0
    dtype: DTypeName = "float32"


class PermutationRNG(NamedTuple):
    seed: U64 = 0
    dtype: DTypeName = "int32"


class MultinomialRNG(NamedTuple):
    seed: U64 = 0
    num_samples: U64 = 1
    replacement: bool = False


class Dropout(NamedTuple):
    drop_prob: float = 0.0
    seed: U64 = 0


class Seed(NamedTuple):
    seed: U64 = 0


class OptionalAxis(NamedTuple):
    axis: int = NO_AXIS


class AssertEqual(NamedTuple):
    maxerr: float = 0.0001
    verbose: bool = False


class NMSKeep(NamedTuple):
    iou_thresh: float = 0.0
    max_output: U32 = 0


class Dimshuffle(NamedTuple):
    pattern: tuple[int, ...] = ()  # -1 makes a new axis
    ndim: U32 = 0


class AxisChange(NamedTuple):
    method: Annotated[Literal["ADD", "REMOVE"], "b"]
    axis: int


class AxisAddRemove(NamedTuple):
    changes: tuple[AxisChange, ...] = ()


class IndexItem(NamedTuple):
    """Says which of an axis's four indexing operands follow among the operator's inputs."""

    axis: I8
    begin: bool
    end: bool
    step: bool
    at: bool


class Indexing(NamedTuple):
    items: tuple[IndexItem, ...] = ()


class Relayout(NamedTuple):
    """Holds the parameters of Pack, Unpack and UnpackFilter, which `passes.layouts` inserts."""

    layout: str
    sparse: enums.Sparsity = "DENSE"  # of a filter
