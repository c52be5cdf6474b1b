"""The passes on nodes, in their order. docs/internals/passes.md says what each is for."""

from lite.compiler.cpu.blocking import Blocking
from lite.compiler.cpu.channels_last import ChannelsLast
from lite.compiler.cpu.int8_fusion import Int8Fusion
from lite.compiler.cpu.int8_kernels import Int8Kernels
from lite.compiler.cpu.linears import Linears
from lite.compiler.cpu.stems import Stems
from lite.compiler.emit import own_results
from lite.compiler.gpu.fp16 import to_fp16
from lite.compiler.gpu.host_fallback import to_host
from lite.compiler.gpu.int8_emulation import emulate_int8
from lite.compiler.gpu.whole_numbers import refuse_rounding
from lite.compiler.ort.extra_ops import ExtraOps
from lite.compiler.passes.affine import Affine
from lite.compiler.passes.constants import fold_constants
from lite.compiler.passes.fusion import Fusion
from lite.compiler.passes.long_sums import LongSums
from lite.compiler.passes.product_sums import ProductSums
from lite.compiler.passes.shuffles import Shuffles
from lite.ir.rewriter import Draft
from lite.ir.runner import Context, Pass


def _own_results(draft: Draft, _: Context) -> Draft:
    nodes, draft.results = own_results(draft.nodes, draft.results)
    return draft.with_nodes(nodes)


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


NODE_PASSES: tuple[Pass[Draft], ...] = (
    Pass("lowering", lambda draft, _: draft, required=True),  # to print and verify its nodes
    Pass("fusion", Fusion.apply),
    Pass("int8_fusion", Int8Fusion.apply, lambda c: c.is_tuned_to_int8),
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
