"""Every pass, in the order in which they run. docs/passes.md says what each is for."""

from collections.abc import Callable

from lite import lower
from lite.backend.affine import Affine
from lite.backend.constants import fold_constants
from lite.backend.cpu.blocking import Blocking
from lite.backend.cpu.channels_last import ChannelsLast
from lite.backend.cpu.int8_fusion import Int8Fusion
from lite.backend.cpu.int8_kernels import Int8Kernels
from lite.backend.cpu.linears import Linears
from lite.backend.cpu.stems import Stems
from lite.backend.extra_ops import ExtraOps
from lite.backend.fusion import Fusion
from lite.backend.gpu.fp16 import to_fp16
from lite.backend.gpu.host_fallback import to_host
from lite.backend.gpu.int8_emulation import emulate_int8
from lite.backend.gpu.whole_numbers import refuse_rounding
from lite.backend.long_sums import LongSums
from lite.backend.product_sums import ProductSums
from lite.backend.rewriter import Draft
from lite.backend.shuffles import Shuffles
from lite.ir import Graph
from lite.ir.passes.activations import recognise_activations
from lite.ir.passes.biases import move_biases
from lite.ir.passes.layouts import undo_layouts
from lite.ir.passes.runner import Context, Pass
from lite.ir.passes.unfuse import unfuse
from lite.ir.pruning import pruned


def _pruning(step: Callable[[Graph], Graph]) -> Callable[[Graph, Context], Graph]:
    return lambda graph, _: pruned(step(graph))


def _quantize(graph: Graph, context: Context) -> Graph:
    from lite.ir.passes.int8 import Plan

    int8 = context.settings.int8
    assert int8 is not None
    signed = context.target.qdq
    form = int8.carry, int8.reduced and not signed, signed
    return pruned(Plan(graph).quantized(int8.layers, int8.ranges, *form))


def _own_results(draft: Draft, _: Context) -> Draft:
    nodes, draft.results = lower.own_results(draft.nodes, draft.results)
    return draft.holding(nodes)


def _has_int8(c: Context) -> bool:
    """A GPU lacks the int8 kernels, and stays in float, unless it takes Q/DQ pairs."""
    return c.settings.int8 is not None and (c.target.qdq or not c.target.on_gpu)


def _on_cpu(c: Context) -> bool:
    return not c.target.on_gpu


def _on_gpu(c: Context) -> bool:
    return c.target.on_gpu


def _emulates_int8(c: Context) -> bool:
    return c.target.on_gpu and not c.target.qdq


def _may_copy_weights(c: Context) -> bool:
    return not c.settings.low_memory


def _blocks(c: Context) -> bool:
    plain = "plain_layout" in c.settings.variants
    return _may_copy_weights(c) and c.target.channel_block > 0 and not plain


def _blocks_linears(c: Context) -> bool:
    return _blocks(c) and "plain_linears" not in c.settings.variants


def _converted_to_fp16(c: Context) -> bool:
    return c.settings.precision == "float16" and c.target.converts_precision


def _in_fp16(c: Context) -> bool:
    return c.settings.precision == "float16" and not c.target.converts_precision


GRAPH_PASSES: tuple[Pass[Graph], ...] = (
    Pass("prune", lambda graph, _: pruned(graph), required=True),
    Pass("quantize", _quantize, _has_int8, required=True),
    Pass("layouts", _pruning(undo_layouts), required=True),
    Pass("unfuse", _pruning(unfuse), required=True),
    Pass("activations", _pruning(recognise_activations)),
    Pass("biases", _pruning(move_biases)),
)

NODE_PASSES: tuple[Pass[Draft], ...] = (
    Pass("lowering", lambda draft, _: draft, required=True),  # to print and verify its nodes
    Pass("fusion", Fusion.apply),
    Pass("int8_fusion", Int8Fusion.apply, _has_int8),
    Pass("int8_kernels", Int8Kernels.apply, required=True),
    Pass("constants", fold_constants),
    Pass("product_sums", ProductSums.apply),
    Pass("stems", Stems.apply, _on_cpu),
    Pass("shuffles", Shuffles.apply, _may_copy_weights),
    Pass("linears", Linears.apply, _blocks_linears),
    Pass("blocking", Blocking.apply, _blocks),
    Pass("affine", Affine.apply, _may_copy_weights),
    Pass("channels_last", ChannelsLast.apply, lambda c: "QLinearConv" in c.target.extra_ops),
    Pass("extra_ops", ExtraOps.apply),
    Pass("long_sums", LongSums.apply, _on_cpu, required=True),
    Pass("host_fallback", to_host, _on_gpu, required=True),
    Pass("outputs", _own_results, required=True),
    Pass("fp16", to_fp16, _in_fp16),
    Pass("int8_emulation", emulate_int8, _emulates_int8, required=True),
    Pass("whole_numbers", refuse_rounding, _converted_to_fp16, required=True),
)

PASSES = {step.name: step for step in GRAPH_PASSES} | {step.name: step for step in NODE_PASSES}
OPTIONAL = tuple(name for name, step in PASSES.items() if not step.required)
