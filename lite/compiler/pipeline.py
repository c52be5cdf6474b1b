"""Lists the passes on nodes in their order. docs/internals/passes.md says what each is for."""

from collections.abc import Callable

from lite.compiler.cpu import blocks
from lite.compiler.cpu.attention import Attention
from lite.compiler.cpu.blocking import Blocking
from lite.compiler.cpu.channels_last import ChannelsLast
from lite.compiler.cpu.epilogues import Epilogues
from lite.compiler.cpu.exactness import Exactness
from lite.compiler.cpu.kernels import Kernels
from lite.compiler.cpu.linears import Linears
from lite.compiler.cpu.norms import Norms
from lite.compiler.cpu.resizes import Resizes
from lite.compiler.cpu.sequences import Sequences
from lite.compiler.emit import own_results
from lite.compiler.gpu.attention import FusedAttention
from lite.compiler.gpu.biases import Biases
from lite.compiler.gpu.device_sizes import DeviceSizes
from lite.compiler.gpu.fp16 import Fp16
from lite.compiler.gpu.fused_relus import FusedRelus
from lite.compiler.gpu.host_fallback import HostFallback
from lite.compiler.gpu.indices import IndexChecks
from lite.compiler.gpu.launches import Siblings, Slices
from lite.compiler.gpu.missing_kernels import MissingKernels
from lite.compiler.gpu.narrowing import refuse_doubles, refuse_rounding
from lite.compiler.gpu.unfolding import Unfolding
from lite.compiler.ort.extra_ops import ExtraOps
from lite.compiler.ort.transposes import Transposes
from lite.compiler.ort.workarounds import EmptyOperands, TanhBounds, TransposedBiases
from lite.compiler.passes.affine import Affine
from lite.compiler.passes.constants import fold_constants
from lite.compiler.passes.expansion import Composites, Expansion
from lite.compiler.passes.fusion import Fusion
from lite.compiler.passes.long_sums import LongSums
from lite.compiler.passes.product_sums import ProductSums
from lite.compiler.passes.shuffles import Shuffles
from lite.compiler.passes.stems import Stems
from lite.compiler.passes.window_sums import WindowSums
from lite.compiler.quantize.dynamic import DynamicConvolutions, DynamicProducts, UnsignedProducts
from lite.compiler.quantize.floats import Floats
from lite.compiler.quantize.forms import Fallback, Int8Form, preferred_form, takes_tuning
from lite.compiler.quantize.fusion import Int8Fusion
from lite.compiler.quantize.kernels import Int8Kernels
from lite.compiler.quantize.pairs import Pairs
from lite.compiler.quantize.pointwise import Pointwise
from lite.compiler.quantize.recognition import Recognition
from lite.ir.graph import Graph
from lite.ir.rewriter import Context
from lite.ir.runner import Pass


def _in_form(*forms: Int8Form) -> Callable[[Context], bool]:
    return lambda c: preferred_form(c) in forms


def _tuned_in(*forms: Int8Form) -> Callable[[Context], bool]:
    return lambda c: takes_tuning(c) and preferred_form(c) in forms


def _on_cpu(c: Context) -> bool:
    return not c.target.on_gpu


def _on_gpu(c: Context) -> bool:
    return c.target.on_gpu


def _launches_nodes(c: Context) -> bool:
    return c.target.on_gpu and not c.target.compiles


def _saturates(c: Context) -> bool:
    return c.target.own_runtime and not (c.target.on_gpu or c.target.signed_weights)


def _may_copy_weights(c: Context) -> bool:
    return not c.settings.low_memory


def _fuses_attention(c: Context) -> bool:
    return "Attention" in c.target.extra_ops and _may_copy_weights(c)


def _fuses_relus(c: Context) -> bool:
    is_off = "plain_convolutions" in c.settings.variants
    return c.target.has_cudnn and c.settings.precision != "float16" and not is_off


def _has_kernels(c: Context) -> bool:
    return bool(c.target.kernels)


def _has_blocked_kernels(c: Context) -> bool:
    return blocks.are_used(c) and _has_kernels(c)


def _packs_linears(c: Context) -> bool:
    return _has_blocked_kernels(c) and "plain_linears" not in c.settings.variants


def _converted_to_fp16(c: Context) -> bool:
    return c.settings.precision == "float16" and c.target.converts_precision


def _in_fp16(c: Context) -> bool:
    return c.settings.precision == "float16" and not c.target.converts_precision


NODE_PASSES: tuple[Pass[Graph, Context], ...] = (
    Pass("lowering", lambda graph, _: graph, required=True),  # a name for `print_after`
    Pass("fusion", Fusion.apply),
    Pass("window_sums", WindowSums.apply),
    # Quantized nodes get their form.
    Pass("int8_recognition", Recognition.apply, _in_form(Int8Form.NATIVE, Int8Form.SUMS)),
    Pass(
        "int8_pointwise",
        Pointwise.apply,
        _tuned_in(Int8Form.NATIVE, Int8Form.QLINEAR),
        required=True,
    ),
    Pass("int8_fusion", Int8Fusion.apply, _tuned_in(Int8Form.NATIVE, Int8Form.PAIRS)),
    Pass("int8_convolutions", DynamicConvolutions.apply, _in_form(Int8Form.NATIVE)),
    Pass("int8_pairs", Pairs.apply, _in_form(Int8Form.PAIRS), required=True),
    Pass("int8_kernels", Int8Kernels.apply, _in_form(Int8Form.NATIVE), required=True),
    Pass("int8_fallback", Fallback.apply, required=True),
    Pass("int8_unsigned", UnsignedProducts.apply, _saturates, required=True),
    Pass("int8_dynamic", DynamicProducts.apply, _in_form(Int8Form.NATIVE, Int8Form.SUMS)),
    Pass("composites", Composites.apply, required=True),
    # The graph gets simpler.
    Pass("constants", fold_constants),
    Pass("product_sums", ProductSums.apply),
    Pass("sequences", Sequences.apply, _has_blocked_kernels),
    Pass("stems", Stems.apply),
    Pass("shuffles", Shuffles.apply, lambda c: _on_cpu(c) and _may_copy_weights(c)),
    # Convolutions become layers, and those get their layout and their kernels.
    Pass("exactness", Exactness.apply, _has_blocked_kernels, required=True),
    Pass("norms", Norms.apply, _has_kernels),
    Pass("resizes", Resizes.apply, _has_blocked_kernels),
    Pass("affine", Affine.apply, _may_copy_weights),
    Pass("epilogues", Epilogues.apply, blocks.are_used),
    Pass("blocking", Blocking.apply, blocks.are_used),
    Pass("kernels", Kernels.apply, required=True),
    Pass("linears", Linears.apply, _packs_linears),
    Pass("attention", Attention.apply, _has_kernels),
    Pass("channels_last", ChannelsLast.apply, lambda c: "QLinearConv" in c.target.extra_ops),
    Pass(
        "unfolding",
        Unfolding.apply,
        lambda c: c.target.has_cudnn and c.settings.deterministic,
        required=True,
    ),
    Pass("fused_attention", FusedAttention.apply, _fuses_attention),
    Pass("fused_relus", FusedRelus.apply, _fuses_relus),
    Pass("siblings", Siblings.apply, lambda c: _launches_nodes(c) and _may_copy_weights(c)),
    Pass("slices", Slices.apply, _launches_nodes),
    Pass("extra_ops", ExtraOps.apply),
    Pass("transposes", Transposes.apply, _on_cpu),
    Pass("expansion", Expansion.apply, required=True),
    # The nodes are fitted to the runtime and to its device.
    Pass("long_sums", LongSums.apply, _on_cpu, required=True),
    Pass("host_fallback", HostFallback.apply, _on_gpu, required=True),
    Pass("fp16", Fp16.apply, _in_fp16),
    Pass("fused_biases", Biases.apply),
    Pass("int8_emulation", Floats.apply, _in_form(Int8Form.FLOATS), required=True),
    Pass("whole_numbers", refuse_rounding, _converted_to_fp16, required=True),
    Pass("doubles", refuse_doubles, lambda c: c.target.on_gpu and c.target.compiles, required=True),
    Pass(
        "index_checks", IndexChecks.apply, lambda c: _on_gpu(c) or c.target.compiles, required=True
    ),
    Pass("missing_kernels", MissingKernels.apply, _launches_nodes, required=True),
    Pass("device_sizes", DeviceSizes.apply, lambda c: c.target.has_cudnn),
    Pass(
        "transposed_biases",
        TransposedBiases.apply,
        lambda c: c.target.has_cudnn and _in_fp16(c),
        required=True,
    ),
    Pass("tanh_bounds", TanhBounds.apply, required=True),
    Pass("empty_operands", EmptyOperands.apply, required=True),
    Pass("outputs", own_results, required=True),
)

# An export stays close to the model, and leaves the optimising to the runtime that reads it.
_EXPORTED = """int8_fusion int8_pairs int8_fallback composites expansion tanh_bounds empty_operands
    outputs""".split()
EXPORT_PASSES = tuple(step for step in NODE_PASSES if step.name in _EXPORTED)
