"""Defines the graph of nodes that a front end makes, and that the compiler's passes rewrite."""

import copy
from collections.abc import Callable, Mapping, Sequence

from lite.ir.builder import Builder, Requirement
from lite.ir.protos import Node
from lite.ir.value import Value


class Graph:
    """A graph holds the nodes that its outputs and its checks need, each after its operands.

    A pass never edits a node. It names a replacement for a value, which has the same contents, and
    `apply_replacements` gives that to all the readers. So the other readers of the values in
    between are safe, and a node that nobody reads any more drops out.
    """

    def __init__(
        self,
        b: Builder,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        variables: Mapping[int, Value] | None = None,
    ) -> None:
        self.b, self.inputs, self.outputs = b, list(inputs), list(outputs)
        self.variables = variables or {}  # by their numbers in the model's file
        self.checks: list[Requirement] = []
        self.nodes: list[Node] = []
        self.producers: dict[str, Node] = {}  # It also has the nodes that have dropped out.
        self.replacements: dict[str, Callable[[], Value]] = {}
        # These values share the sizes that only a run tells, and are cheaper to come by.
        self.size_sources: dict[str, Callable[[], Value]] = {}
        self._stated_outputs = outputs
        self.apply_replacements()

    @property
    def results(self) -> list[Value]:
        """Lists all that a run must give: the outputs, and then the values of the checks."""
        return [*self.outputs, *(check.value for check in self.checks)]

    def copy(self) -> "Graph":
        """Returns a graph that passes can rewrite while this one stays as it is."""
        same = copy.copy(self)
        same.producers, same.replacements = dict(self.producers), dict(self.replacements)
        same.nodes, same.size_sources = list(self.nodes), dict(self.size_sources)
        return same

    def apply_replacements(self) -> None:
        """Puts the replacements in their places, and takes in the builder's new nodes."""
        self.nodes, scheduled = [], set[str]()
        self.outputs = [self._scheduled(value, scheduled) for value in self.outputs]
        pending, self.checks = self.checks, []
        while pending := [*pending, *self.b.checks]:  # A replacement may bring checks of its own.
            self.b.checks = []
            self.checks += [c._replace(value=self._scheduled(c.value, scheduled)) for c in pending]
            pending = []

    def drop_history(self) -> None:
        """Forgets the replacements and the nodes that have dropped out, which may hold weights.

        No pass may follow, since the sizes of a value can come from such a node.
        """
        self.producers = {value.name: node for node in self.nodes for value in node.outputs}
        self.replacements, self.size_sources = {}, {}

    def check(self) -> None:
        from lite.ir import verifier  # Most loads never need the schema, which is slow to parse.

        verifier.check(self.inputs, self.nodes, self.results)
        for old, new in zip(self._stated_outputs, self.outputs, strict=True):
            verifier.check_replacement(old, new)

    def text(self) -> str:
        from lite.ir import verifier

        return verifier.text(self.inputs, self.nodes, self.results)

    def _scheduled(self, result: Value, done: set[str]) -> Value:
        """Returns the value that now stands for `result`, and lists the nodes that it needs."""
        result = self._current(result)
        stack: list[Value | Node] = [result]
        while stack:
            item = stack.pop()
            if isinstance(item, Node):
                self.nodes.append(item)
            elif item.const is None and item.name not in done and (node := self._rewired(item)):
                done.update(value.name for value in node.outputs)
                stack += [node, *operands(node)[::-1]]
        return result

    def _current(self, value: Value, for_size: bool = False) -> Value:
        while True:
            sources = self.size_sources if for_size else {}
            if not (make := sources.get(value.name) or self.replacements.get(value.name)):
                return value
            value = make()

    def _rewired(self, value: Value) -> Node | None:
        """Returns the node that makes a value, with the replacements for its operands."""
        if self.b.nodes:
            self.producers.update((v.name, node) for node in self.b.nodes for v in node.outputs)
            self.b.nodes = []
        node = self.producers.get(value.name)
        is_stale = node and any(v is not None and v.name in self.replacements for v in node.inputs)
        if node and (is_stale or node.op == "Shape"):
            inputs = [v if v is None else self._current(v, node.op == "Shape") for v in node.inputs]
            node = node._replace(inputs=tuple(inputs))
            self.producers.update((v.name, node) for v in node.outputs)
        return node


def operands(node: Node) -> list[Value]:
    """Lists the operands that a node has, without the places of the absent ones."""
    return [value for value in node.inputs if value is not None]
