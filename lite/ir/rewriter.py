"""What every rewrite needs: looking around the nodes, and giving values other sources."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from lite.ir import verifier
from lite.ir.builder import Builder
from lite.ir.built import Built
from lite.ir.protos import Node
from lite.ir.runner import Context
from lite.ir.value import Size, Value

T = TypeVar("T")
# Nodes that may bring new sizes, and have elements if their operands do.
_KEEP_ELEMENTS = ("Add", "Sub", "Mul", "Div", "Where", "Conv", "Reshape", "Slice")


class Lazy(Generic[T]):
    """Builds something when it is first asked for, on behalf of the operator at hand now."""

    def __init__(self, b: Builder, make: Callable[[], T]) -> None:
        self._b, self._origin, self._make = b, b.operator, make
        self._made: list[T] = []

    def __call__(self) -> T:
        if not self._made:
            current, self._b.operator = self._b.operator, self._origin
            self._made.append(self._make())
            self._b.operator = current
        return self._made[0]


class Draft:
    """The nodes of a program while it is rewritten.

    A rewrite names a replacement for a value, with the same contents. Nothing else changes, so
    other readers of the values in between are safe, and what nobody reads any more is left out.
    """

    def __init__(self, built: Built) -> None:
        self.b, self.results, self.origins = built.builder, built.results, built.operators
        self.built = built
        self.producers: dict[str, Node] = {}
        self.replacements: dict[str, Callable[[], Value]] = {}
        # Values that share the sizes which only a run tells, and are cheaper to come by.
        self.size_sources: dict[str, Callable[[], Value]] = {}
        self.nodes: list[Node] = []  # those that the results need, in order
        self.apply_replacements()

    def apply_replacements(self) -> None:
        """Put the replacements in their places."""
        self.results = [self._current(value) for value in self.results]
        self.nodes = []
        done: set[str] = set()
        stack: list[Value | Node] = [*self.results[::-1]]
        while stack:
            item = stack.pop()
            if isinstance(item, Node):
                self.nodes.append(item)
            elif item.const is None and item.name not in done and (node := self._settled(item)):
                done.update(value.name for value in node.outputs)
                stack += [node, *operands(node)[::-1]]

    def with_nodes(self, nodes: Sequence[Node]) -> "Draft":
        """Take these nodes, which make the same results, in place of the present ones."""
        self.producers = {value.name: node for node in nodes for value in node.outputs}
        self.replacements, self.size_sources = {}, {}
        self.apply_replacements()
        return self

    def check(self) -> None:
        verifier.check(self.built.inputs, self.nodes, self.results)
        for old, new in zip(self.built.results, self.results, strict=True):
            verifier.check_replacement(old, new)

    def text(self) -> str:
        return verifier.text(self.built.inputs, self.nodes, self.results)

    def _current(self, value: Value, for_size: bool = False) -> Value:
        if for_size and value.name in self.size_sources:
            return self.size_sources[value.name]()
        while value.name in self.replacements:
            value = self.replacements[value.name]()
        return value

    def _settled(self, value: Value) -> Node | None:
        if self.b.nodes:
            self.producers.update((v.name, node) for node in self.b.nodes for v in node.outputs)
            self.b.nodes = []
        node = self.producers.get(value.name)
        if node and any(v is not None and v.name in self.replacements for v in node.inputs):
            inputs = [v if v is None else self._current(v, node.op == "Shape") for v in node.inputs]
            node = node._replace(inputs=tuple(inputs))
            self.producers.update((v.name, node) for v in node.outputs)
        return node


class Rewriter:
    """Visits each node once, in order."""

    needs: tuple[str, ...]  # it finds nothing in a program with none of these nodes

    def __init__(self, draft: Draft) -> None:
        self.draft, self.b = draft, draft.b
        read = (v for node in draft.nodes if node.op != "Shape" for v in operands(node))
        # How often a value's elements are read; reading its shape does not count.
        self.uses = collections.Counter(value.name for value in (*read, *draft.results))

    @classmethod
    def apply(cls, draft: Draft, _: Context) -> Draft:
        if any(node.op in cls.needs for node in draft.nodes):
            cls(draft).run()
        return draft

    def visit(self, node: Node) -> None:
        raise NotImplementedError

    def run(self) -> None:
        self.b.forget()
        before = len(self.draft.replacements)
        for node in self.draft.nodes:
            if not node.host:
                self.b.operator = self.draft.origins.get(node.position, self.b.operator)
                self.visit(node)
        if len(self.draft.replacements) > before:
            self.draft.apply_replacements()

    def replace(self, old: Value, make: Callable[[], Value]) -> None:
        """Let `make()` replace `old`, if anything still reads that in the end."""
        self.draft.replacements[old.name] = Lazy(self.b, make)

    def is_nonempty(self, value: Value) -> bool:
        """Whether the value is known to have elements in every run."""
        return _are_positive(value.shape, self._positive)

    @functools.cached_property
    def _positive(self) -> set[Size]:
        """The unknown sizes that are never 0. An empty input always has its sizes known."""
        sizes: set[Size] = set()
        for node in self.draft.nodes:
            inputs = operands(node)
            sizes.update(n for x in inputs if x.name not in self.draft.producers for n in x.shape)
            filled = [_are_positive(x.shape, sizes) for x in inputs]
            if node.op == "Slice":
                start, stop, _, step = inputs[1:5]
                counts = start.scalar == 0 and step.scalar == 1 and stop.items is not None
                filled.append(counts and _are_positive(stop.items or (), sizes))
            if (node.op in _KEEP_ELEMENTS and all(filled)) or (node.op == "Concat" and any(filled)):
                sizes.update(node.outputs[0].shape)
        return sizes

    def has_data_dependent_shape(self, value: Value) -> bool:
        """Whether one of the value's sizes is known only by looking at the value during a run.

        A replacement that states such a size would depend on the very value that it replaces.
        """
        gathers = [self.source(size, "Gather") for size in value.shape if isinstance(size, Value)]
        shapes = [self.source(operands(node)[0], "Shape") for node in gathers if node]
        return any(operands(node)[0].name == value.name for node in shapes if node)

    def source(self, value: Value, *ops: str) -> Node | None:
        """The node that made a value before this rewrite began, if it is one of these."""
        node = self.draft.producers.get(value.name)
        return node if node is not None and node.op in ops else None


def _are_positive(shape: Sequence[Size], positive: set[Size]) -> bool:
    return all(size > 0 if isinstance(size, int) else size in positive for size in shape)


def operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]


def constants(values: Sequence[Value]) -> list[Any] | None:
    """The contents of all the values; None unless all are known."""
    known = [value.const for value in values if value.const is not None]
    return known if len(known) == len(values) else None


def sliced(node: Node) -> tuple[int, slice] | None:
    """The axis and the bounds of a Slice that has one axis and known bounds."""
    bounds = constants(operands(node)[1:])
    if bounds is None or bounds[0].size != 1:
        return None
    start, stop, axis, step = (int(bound[0]) for bound in bounds)
    return axis, slice(start, stop, step)
