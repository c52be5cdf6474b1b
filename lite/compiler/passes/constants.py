"""Computes once what depends on no input, as far as an allowance of memory goes.

The lowering folds with numpy what is common and does not grow. This takes the rest, with the
kernels that a run would use.
"""

import contextlib
import functools
import math

from lite.compiler.emit import without_inputs
from lite.compiler.passes.long_sums import is_long
from lite.errors import Error
from lite.ir.folding import allowance
from lite.ir.protos import Node
from lite.ir.rewriter import Draft, Lazy, operands
from lite.ir.runner import Context
from lite.ir.value import Value

_LOW_MEMORY = 2**20  # bytes


def _bytes(value: Value) -> float:
    sizes = [size if isinstance(size, int) else math.inf for size in value.shape]
    return math.prod(size or 1 for size in sizes) * value.dtype.itemsize


def _constant_nodes(draft: Draft, room: float) -> list[Node]:
    known, found = set[str](), []
    for node in draft.nodes:
        if node.host or node.may_be_random or is_long(node):
            continue
        if node.op == "DequantizeLinear" and draft.b.target.qdq:  # the weights stay bytes
            continue
        if all(x.const is not None or x.name in known for x in operands(node)):
            size = sum(map(_bytes, node.outputs))
            if size <= room:
                room -= size
                known.update(value.name for value in node.outputs)
                found.append(node)
    return found


def fold_constants(draft: Draft, context: Context) -> Draft:
    settings, run = context.settings, context.target.run
    room = _LOW_MEMORY if settings.low_memory else allowance(draft.b.weight_bytes, settings)
    if run is None or not (nodes := _constant_nodes(draft, room)):
        return draft
    known = {value.name: value for node in nodes for value in node.outputs}
    others = (node for node in draft.nodes if node.outputs[0].name not in known)
    read = {x.name for node in others for x in operands(node)} | {x.name for x in draft.results}
    wanted = [value for name, value in known.items() if name in read]
    with contextlib.suppress(Error):  # each run will then report it, with its operator
        arrays = run(without_inputs(nodes, wanted))
        for value, array in zip(wanted, arrays, strict=True):
            draft.replacements[value.name] = Lazy(draft.b, functools.partial(draft.b.const, array))
    draft.apply_replacements()
    return draft
