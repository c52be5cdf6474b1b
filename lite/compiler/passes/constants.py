"""Computes once what depends on no input, as far as an allowance of memory goes.

The lowering folds with numpy what is common and does not grow. This takes the rest, with the
kernels that a run would use.
"""

import contextlib
import functools
import math

from lite.compiler.emit import emit, own_results
from lite.compiler.ort.workarounds import TanhBounds
from lite.compiler.passes.expansion import Expansion
from lite.compiler.passes.long_sums import is_long
from lite.errors import Error
from lite.ir.dtypes import is_plain
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Lazy
from lite.ir.value import Value

_LOW_MEMORY = 2**20  # bytes


def _bytes(value: Value) -> float:
    if not (value.is_ranked and is_plain(value.dtype)):
        return math.inf
    sizes = [size if isinstance(size, int) else math.inf for size in value.shape]
    return math.prod(size or 1 for size in sizes) * value.dtype.itemsize


def _constant_nodes(graph: Graph, room: float, keeps_bytes: bool) -> list[Node]:
    known, found = set[str](), []
    for node in graph.nodes:
        if node.host or node.may_be_random or is_long(node):
            continue
        if node.op == "DequantizeLinear" and keeps_bytes:
            continue
        if all(x.const is not None or x.name in known for x in operands(node)):
            size = sum(map(_bytes, node.outputs))
            if size <= room:
                room -= size
                known.update(value.name for value in node.outputs)
                found.append(node)
    return found


def fold_constants(graph: Graph, context: Context) -> Graph:
    settings, run = context.settings, context.target.run
    room = _LOW_MEMORY if settings.low_memory else graph.b.folding_allowance
    if run is None or not (nodes := _constant_nodes(graph, room, settings.qdq)):
        return graph
    known = {value.name: value for node in nodes for value in node.outputs}
    others = (node for node in graph.nodes if node.outputs[0].name not in known)
    read = {x.name for node in others for x in operands(node)} | {x.name for x in graph.results}
    wanted = [value for name, value in known.items() if name in read]
    graph.b.nodes += nodes
    part = Graph(graph.b, [], wanted)
    for step in (Expansion.apply, TanhBounds.apply, own_results):
        step(part, context)
    graph.b.forget()
    with contextlib.suppress(Error):  # Each run will then report it, with its operator.
        arrays = run(emit(part))
        for value, array in zip(wanted, arrays, strict=True):
            graph.replacements[value.name] = Lazy(graph.b, functools.partial(graph.b.const, array))
    graph.apply_replacements()
    return graph
