"""Lets a pass on nodes look around the graph, and replace values."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from lite.errors import ShapeError
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.graph import Graph, operands
from lite.ir.protos import OPAQUE, Node
from lite.ir.value import Size, Value
from lite.program import Target
from lite.settings import Settings

T = TypeVar("T")
# These nodes only move or pick the elements of their first operand, and Concat those of all.
MOVES = frozenset(
    "Concat DepthToSpace Expand Gather Identity MaxPool Reshape Slice Split Transpose "
    "Unsqueeze".split()
)
# These nodes may bring new sizes, and have elements if their operands do.
_KEEP_ELEMENTS = ("Add", "Sub", "Mul", "Div", "Where", "Conv", "MatMul", "Reshape", "Slice")


class Context(NamedTuple):
    """Holds what a pass may depend on: the user's settings, and what the machine offers."""

    settings: Settings
    target: Target


class Lazy(Generic[T]):
    """Builds something on first use. Its nodes get the origin that was current when it was made."""

    def __init__(self, b: Builder, make: Callable[[], T]) -> None:
        self._b, self._origin, self._make = b, b.origin, make
        self._made: list[T] = []

    def __call__(self) -> T:
        if not self._made:
            current, self._b.origin = self._b.origin, self._origin
            try:
                self._made.append(self._make())
            except Mismatch as reason:
                raise ShapeError(f"{self._origin}: {reason}") from reason
            self._b.origin = current
        return self._made[0]


class Rewriter:
    """Serves as the base of a pass that visits each node in order, and may replace its results."""

    needs: tuple[str, ...] = ()  # If any are listed, it skips a graph with none of these nodes.
    visits_opaque = False

    def __init__(self, graph: Graph, context: Context) -> None:
        self.graph, self.b, (self.settings, self.target) = graph, graph.b, context
        read = (v for node in graph.nodes if node.op != "Shape" for v in operands(node))
        # This counts how often each value's elements are read. Reading its shape does not count.
        self.uses = collections.Counter(value.name for value in (*read, *graph.results))

    @classmethod
    def apply(cls, graph: Graph, context: Context) -> Graph:
        if not cls.needs or any(node.op in cls.needs for node in graph.nodes):
            cls(graph, context).run()
        return graph

    def visit(self, node: Node) -> None:
        raise NotImplementedError

    def run(self) -> None:
        self.b.forget()
        before = len(self.graph.replacements)
        for node in self.graph.nodes:
            if not node.host and (node.op != OPAQUE or self.visits_opaque):
                self.b.origin = node.origin
                self.visit(node)
        if len(self.graph.replacements) > before:
            self.graph.apply_replacements()

    def replace(
        self, old: Value, make: Callable[[], Value], sizes: Callable[[], Value] | None = None
    ) -> None:
        """Lets `make()` replace `old`, if anything still reads that in the end.

        A reader of only its shape gets `sizes()` instead, if that is given.
        """
        self.graph.replacements[old.name] = Lazy(self.b, make)
        if sizes:
            self.graph.size_sources[old.name] = sizes

    def replace_node(self, node: Node, results: Sequence[Value]) -> None:
        """Replaces each result of a node with a value that is already made."""
        for old, new in zip(node.outputs, results, strict=True):
            self.replace(old, lambda new=new: new)  # type: ignore[misc]

    def is_nonempty(self, value: Value) -> bool:
        """Tells whether the value is known to have elements in every run."""
        return _are_positive(value.shape, self._positive)

    @functools.cached_property
    def _positive(self) -> set[Size]:
        """Finds the unknown sizes that are never 0. An empty input always has its sizes known."""
        sizes: set[Size] = set()
        for node in self.graph.nodes:
            inputs = operands(node)
            sizes.update(n for x in inputs if x.name not in self.graph.producers for n in x.shape)
            filled = [_are_positive(x.shape, sizes) for x in inputs]
            if node.op == "Slice":
                start, stop, _, step = inputs[1:5]
                counts = start.scalar == 0 and step.scalar == 1 and stop.items is not None
                filled.append(counts and _are_positive(stop.items or (), sizes))
            if (node.op in _KEEP_ELEMENTS and all(filled)) or (node.op == "Concat" and any(filled)):
                sizes.update(node.outputs[0].shape)
        return sizes

    def has_data_dependent_shape(self, value: Value) -> bool:
        """Tells whether one of the value's sizes is known only by looking at it during a run.

        A replacement that states such a size would depend on the very value that it replaces.
        """
        return any(self.is_measured_from(size, value) for size in value.shape)

    def is_measured_from(self, size: Size, value: Value) -> bool:
        """Tells whether a run finds this size by looking at the value's shape."""
        gather = self.source(size, "Gather") if isinstance(size, Value) else None
        shape = gather and self.source(operands(gather)[0], "Shape")
        return shape is not None and operands(shape)[0].name == value.name

    def factor(self, old: Size, new: Size) -> int:
        """Returns `new / old` if that is known to be a whole number, and else 0."""
        if isinstance(old, int) and isinstance(new, int):
            return 0 if not old or new % old else new // old
        product = self.source(new, "Mul") if isinstance(new, Value) else None
        if product and operands(product)[0] == old:
            return max(operands(product)[1].scalar or 0, 0)
        return int(old == new)

    def source(self, value: Value, *ops: str) -> Node | None:
        """Finds the node that made a value before this rewrite began, if it is one of these."""
        node = self.graph.producers.get(value.name)
        return node if node is not None and node.op in ops else None


def _are_positive(shape: Sequence[Size], positive: set[Size]) -> bool:
    return all(size > 0 if isinstance(size, int) else size in positive for size in shape)


def constants(values: Sequence[Value]) -> list[Any] | None:
    """Returns the contents of all the values, or None unless all are known."""
    known = [value.const for value in values if value.const is not None]
    return known if len(known) == len(values) else None


def sliced(node: Node) -> tuple[int, slice] | None:
    """Returns the axis and the bounds of a Slice, if it has one axis and known bounds."""
    bounds = constants(operands(node)[1:])
    if bounds is None or bounds[0].size != 1:
        return None
    start, stop, axis, step = (int(bound[0]) for bound in bounds)
    return axis, slice(start, stop, step)
