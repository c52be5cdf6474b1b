"""Imports If and Loop so that the passes reach the nodes within them.

An If whose condition is known becomes the branch that it takes. Any other branch, and a loop's
body, becomes a graph of its own, into which the constants from outside are copied. Where that
cannot be done, the node stays as it came.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from lite.frontends.onnx.nodes import FileNode, Subgraph
from lite.ir import arrays as a
from lite.ir.builder import LooseType, Shape
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.graph import Graph
from lite.ir.protos import Body
from lite.ir.value import BOOL, INT64, NO_TENSOR, Size, Value

if TYPE_CHECKING:
    from lite.frontends.onnx.importer import Importer

_BRANCHES = ("else_branch", "then_branch")
_MOST_TRIES = 4  # to find the sizes that a loop keeps


def imported(outer: "Importer", node: FileNode, operands: Sequence[Value]) -> list[Value] | None:
    """Imports an If or a Loop, or returns None to leave the node as it came."""
    if node.domain or node.op not in ("If", "Loop") or not all(node.has_outputs):
        return None
    graphs = [node.attributes.get(key) for key in (_BRANCHES if node.op == "If" else ["body"])]
    if not all(isinstance(graph, Subgraph) for graph in graphs):
        raise Mismatch("it lacks a subgraph")
    return (_branch if node.op == "If" else _loop)(_Scope(outer, node, operands))


class _Scope:
    """Holds a node with subgraphs, and the values from outside that those read."""

    def __init__(self, outer: "Importer", node: FileNode, operands: Sequence[Value]) -> None:
        self.outer, self.node, self.operands = outer, node, operands
        self.inputs = node.placed(operands)
        values = operands[len(operands) - len(node.captured) :]
        self._captured = dict(zip(node.captured, values, strict=True))

    def inline(self, key: str) -> list[Value]:
        graph, names = self.node.attributes[key]
        results = self.outer.inline(graph, [self._captured[name] for name in names])
        if len(results) != len(self.node.has_outputs):
            raise Mismatch("its subgraph has another number of outputs")
        return results

    def body(self, key: str, own: Sequence[LooseType] = ()) -> tuple[Body, list[LooseType]]:
        """Imports a subgraph whose own inputs have these types. Returns its outputs' types too."""
        (graph, names), inner = self.node.attributes[key], self.outer.inner()
        sizes: dict[Size, Size] = {}  # the inner size for each outer one

        def entered(dtype: LooseType, is_doubtful: bool) -> Value:
            kind, shape = dtype
            stated = [n if n is None or isinstance(n, int) else sizes.get(n) for n in shape or ()]
            x = inner.b.input(kind, stated)
            x.is_ranked = shape is not None
            for old, new in zip(shape or (), x.shape, strict=True):
                if isinstance(old, Value):
                    sizes.setdefault(old, new)
                if (old is None and is_doubtful) or old in self.outer.b.may_be_zero:
                    inner.b.may_be_zero.add(new)
            return x

        inputs = [entered(kind, is_doubtful=True) for kind in own]
        given, places = list(inputs), []
        for name in names:
            x = self._captured[name]
            if x.const is not None:
                given.append(inner.b.const(x.const))
                continue
            inputs.append(y := entered(_type(x), is_doubtful=False))
            given.append(y)
            places.append(len(self.inputs) + self.node.captured.index(name))
            if x.dtype == NO_TENSOR:
                inner.opaque.other_types[y.name] = self.outer.opaque.type_of(x)
        if len(given) != len(graph.inputs):
            raise Mismatch("its subgraph has another number of inputs")
        results = inner.inline(graph, given)
        if any(y.dtype == NO_TENSOR for y in results):
            raise Unsupported
        outside: Mapping[Size, Size] = {new: old for old, new in sizes.items()}

        def left(y: Value) -> LooseType:
            shape = [n if isinstance(n, int) else outside.get(n) for n in y.shape]
            return y.dtype, shape if y.is_ranked else None

        return Body(Graph(inner.b, inputs, results), tuple(places)), list(map(left, results))

    def add(self, bodies: Mapping[str, Body], types: Sequence[LooseType]) -> list[Value]:
        if len(types) != len(self.node.has_outputs):
            raise Mismatch("its subgraph has another number of outputs")
        # The bodies have their own copies of the constants, which the node then need not keep.
        b, count = self.outer.b, len(self.operands) - len(self._captured)
        kept = [x if x.const is None else b.const(0) for x in self.operands[count:]]
        return self.outer.opaque.with_types(
            self.node, bodies, [*self.operands[:count], *kept], types
        )


def _type(x: Value) -> LooseType:
    return x.dtype, x.shape if x.is_ranked else None


def _either(first: LooseType, second: LooseType) -> LooseType:
    """Returns the type of a value that may have one of two types."""
    (dtype, shape), (other_dtype, other) = first, second
    if dtype != other_dtype:
        raise Mismatch(f"one of its results is both {dtype} and {other_dtype}")
    if shape is None or other is None or len(shape) != len(other):
        return dtype, None
    return dtype, [n if n == m else None for n, m in zip(shape, other, strict=True)]


def _branch(scope: _Scope) -> list[Value] | None:
    (condition,) = scope.inputs
    assert condition is not None
    if condition.scalar is not None:
        return scope.inline(_BRANCHES[bool(condition.scalar)])
    made, faults = {}, {}
    for key in _BRANCHES:
        try:
            made[key] = scope.body(key)
        except Mismatch as fault:
            faults[key] = fault
        except Unsupported:
            return None
    if not faults:
        first, second = (types for _, types in made.values())
        types = [_either(*pair) for pair in zip(first, second, strict=True)]
        return scope.add({key: body for key, (body, _) in made.items()}, types)
    if not made:
        raise faults["then_branch"]
    if scope.outer.b.scope or not condition.is_ranked:  # Only the main graph can hold a check.
        return None
    # One branch is for inputs of other shapes. The runtime would not even load it at these.
    (key,), (reason,), holds = made, faults.values(), a.reshape(condition, ())
    message = f"it takes a branch that these shapes do not suit: {reason}"
    message = message.replace("{", "{{").replace("}", "}}")
    scope.outer.b.require(holds if key == "then_branch" else ~holds, message)
    return scope.inline(key)


def _loop(scope: _Scope) -> list[Value] | None:
    """Imports a Loop. A carried value keeps a size only if the body gives that size back."""
    starts = [x for x in scope.inputs[2:] if x is not None and x.dtype != NO_TENSOR]
    own = scope.node.attributes["body"].graph.inputs[:2]
    if len(starts) < len(scope.inputs[2:]) or len(own) < 2:
        return None
    # The runtime gives the counter and the condition the ranks that the body declares for them.
    counter, going = ((1,) * (len(item.shape) > 0) for item in own)
    types: list[LooseType] = [(BOOL, going), *map(_type, starts)]
    for _ in range(_MOST_TRIES):
        try:
            body, results = scope.body("body", [(INT64, counter), *types])
        except (Mismatch, Unsupported):
            return None
        if len(results) < len(types):
            raise Mismatch("its body has too few outputs")
        kept = [_either(*pair) for pair in zip(types, results, strict=False)]
        if kept[0][1] is None:
            return None
        if list(map(_plain, kept)) == list(map(_plain, types)):
            # Without a single round, the runtime guesses the sizes of the stacked results.
            stacked = [(t, None if s is None else [None] * (len(s) + 1)) for t, s in results]
            return scope.add({"body": body}, [*types[1:], *stacked[len(types) :]])
        types = kept
    return None


def _plain(kind: LooseType) -> Shape | None:
    return None if kind[1] is None else tuple(kind[1])
