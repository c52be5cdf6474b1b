"""Proves from the nodes that each row of every output is what that row would give alone.

The graph is lowered with an unknown number of rows, N. Each value then gets one of the states in
`states.py`, from its node's operands and signature. An output must end with the rows on axis 0.
Whatever no rule covers is `Mixed`, so the proof can refuse too much, but never too little.

Sizes are followed as polynomials in N. Take an input of (N, 6, 8). A reshape to (-1, 8) has 6N
entries on axis 0, with the rows still in order. A softmax over axis 1 keeps them apart, and a
reshape to (N, 48) ends as it began. A softmax over axis 0 would have made the value `Mixed`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from lite.ir.graph import Graph, operands
from lite.ir.origin import Origin
from lite.ir.protos import Node
from lite.ir.rows import counts
from lite.ir.rows.counts import ONE, ROWS, ZERO, Count
from lite.ir.rows.signatures import Signature, signature
from lite.ir.rows.sizes import Sizes
from lite.ir.rows.states import COUNTED, SHARED, Mixed, Numbering, Rows, State
from lite.ir.value import Value

_MIXES = "mixes the rows"
_COUNTS = "depends on the number of rows, or on a row's place"
_FIXES = "takes no other size there"
_UNKNOWN = "cannot be shown to keep the rows apart"
_SHAPE_OPERAND = {"Expand": 1, "Reshape": 1, "Resize": 3}  # the operand that is a target shape
_MOVES = ("Cast", "Expand", "Reshape", "Transpose")  # these keep a numbering of the rows


class _Unproved(Exception):
    """The node at hand makes a `Mixed` value, for the reason given."""


class Rule(NamedTuple):
    """A front end's rule gives a value a state that its nodes do not show."""

    inputs: Sequence[Value]
    state: Callable[[Sequence[Value], Sequence[State | None], Sizes], Rows | Numbering | None]


def objection(
    graph: Graph, batched: Collection[int], names: Sequence[str], rules: Mapping[str, Rule]
) -> str | None:
    """Says why the outputs of these `names` cannot be cut into rows, or returns None if they can.

    `batched` has the places of the inputs that were lowered with axis 0 unknown.
    """
    proof = _Proof(graph, batched, rules)
    for name, output in zip(names, graph.outputs, strict=True):
        state = proof.state(output)
        if isinstance(state, Mixed):
            return f"{state.operator} {state.reason}"
        if state != Rows(0):
            maker = proof.maker(output)
            source = f", from {maker}," if maker else ""
            return f"the output {name}{source} does not have one entry there for each row"
    return None


class _Proof:
    def __init__(self, graph: Graph, batched: Collection[int], rules: Mapping[str, Rule]) -> None:
        self._producers = graph.producers  # Sizes count too, even if no output needs them.
        self._states: dict[str, State] = {
            x.name: Rows(0) if place in batched else SHARED for place, x in enumerate(graph.inputs)
        }
        self._sizes = Sizes(self._known)
        for node in {id(node): node for node in graph.producers.values()}.values():
            self._visit(node)
            if rule := rules.get(node.outputs[0].name):
                states = list(map(self._known, rule.inputs))
                if state := rule.state(rule.inputs, states, self._sizes):
                    self._grant(node.outputs[0], state)

    def state(self, x: Value) -> State:
        return SHARED if x.const is not None else self._states[x.name]

    def _known(self, x: Value) -> State | None:
        return SHARED if x.const is not None else self._states.get(x.name)

    def maker(self, x: Value) -> Origin | None:
        node = self._producers.get(x.name)
        return node and node.origin

    def _visit(self, node: Node) -> None:
        elements = self._sizes.follow(node) or [None]
        states: Sequence[State]
        if None not in elements:
            states = [COUNTED if any(count and count.has_rows for count in elements) else SHARED]
        else:
            try:
                states = self._results(node)
            except _Unproved as reason:
                states = [Mixed(node.origin, str(reason))]
        for place, y in enumerate(node.outputs):
            self._states[y.name] = states[min(place, len(states) - 1)]

    def _is_data_dependent(self, y: Value, axis: int) -> bool:
        """Tells whether a size of `y` is read from `y` itself, after the node that makes it."""
        size = y.shape[axis]
        return isinstance(size, Value) and size.const is None and size.name not in self._states

    def _counts(self, x: Value, axes: Collection[int]) -> list[Count]:
        found = [self._sizes.count(x.shape[axis]) for axis in axes]
        if None in found:
            raise _Unproved(_COUNTS)
        return [count for count in found if count is not None]

    def _results(self, node: Node) -> Sequence[State]:
        """Returns the state of each result, or one state for all."""
        if node.may_be_random or node.host or not all(y.is_ranked for y in node.outputs):
            raise _Unproved("is random" if node.op.startswith("Random") else _UNKNOWN)
        states = [SHARED if x is None else self.state(x) for x in node.inputs]
        if mixed := [state for state in states if isinstance(state, Mixed)]:
            return mixed[:1]
        numbering = states[0] if isinstance(states[0], Numbering) and node.op in _MOVES else None
        states = [COUNTED if isinstance(state, Numbering) else state for state in states]
        if numbering and node.outputs[0].dtype.itemsize >= 4:
            return list(map(Numbering, self._with_rows(node, [numbering.rows, *states[1:]])))
        if node.op == "Expand" and states == [SHARED, COUNTED]:
            return [self._repeated(operands(node)[0], node.outputs[0])]
        if node.op == "Shape" or not any(isinstance(state, Rows) for state in states):
            return [SHARED if set(states) == {SHARED} else COUNTED]
        return self._with_rows(node, states)

    def _with_rows(self, node: Node, states: list[State]) -> list[Rows]:
        if (place := _SHAPE_OPERAND.get(node.op)) and states[place] is COUNTED:
            states[place] = SHARED
        results = self._moved(node, states) or self._labelled(node, states, signature(node))
        for y, rows in zip(node.outputs, results, strict=True):
            self._require_sizes(y, rows)
        return results

    def _require_sizes(self, y: Value, rows: Rows) -> None:
        """Raises unless the rows' axis has their length, and no other axis grows with them."""
        stated = [axis for axis in range(y.rank) if not self._is_data_dependent(y, axis)]
        for axis, size in zip(stated, self._counts(y, stated), strict=True):
            if axis == rows.axis and size != rows.length:
                raise _Unproved(_MIXES if size.has_rows else _FIXES)
            if axis != rows.axis and size.has_rows:
                raise _Unproved(_COUNTS)

    def _labelled(self, node: Node, states: Sequence[State], form: Signature | None) -> list[Rows]:
        if form is None:
            raise _Unproved(_UNKNOWN)
        labels = [*form.inputs, *[()] * len(states)]
        found = {
            (own[state.axis] if own else None, state.outer, state.inner)
            for own, state in zip(labels, states, strict=False)
            if isinstance(state, Rows)
        }
        (label, outer, inner), outputs = found.pop(), form.outputs[: len(node.outputs)]
        if found or label is None or not all(label in own for own in outputs):
            raise _Unproved(_MIXES)
        if COUNTED in states:
            raise _Unproved(_COUNTS)
        for x, own, state in zip(node.inputs, labels, states, strict=False):
            # Weights with more than one entry along that axis would meet each row with another.
            is_along = x is not None and state is SHARED and label in own
            if x is not None and is_along and x.shape[own.index(label)] != 1:
                raise _Unproved(_MIXES)
        return [Rows(own.index(label), outer, inner) for own in outputs]

    def _repeated(self, x: Value, y: Value) -> State:
        """Returns the state of expanded shared data, which has rows if it repeats once for each.

        A class token is such data.
        """
        sizes = [self._sizes.count(size) for size in y.shape]
        grown = [axis for axis, size in enumerate(sizes) if size is None or size.has_rows]
        if len(grown) != 1 or (*[1] * y.rank, *x.shape)[grown[0] - y.rank] != 1:
            return COUNTED
        inner = (sizes[grown[0]] or ROWS * ROWS).over(ROWS)
        return COUNTED if inner is None or inner.has_rows else Rows(grown[0], ONE, inner)

    def _moved(self, node: Node, states: Sequence[State]) -> list[Rows] | None:
        """Returns the states after a reshape, or a join or a cut along the rows, and else None."""
        rows, inputs = states[0], operands(node)
        if not isinstance(rows, Rows):
            return None
        if node.op == "Reshape" and states[1] is SHARED:
            return [self._reshaped(inputs[0], rows, node.outputs[0])]
        if node.op == "Concat" and node.attributes["axis"] == rows.axis:
            parts = [
                s for s in states if isinstance(s, Rows) and s._replace(outer=rows.outer) == rows
            ]
            outer = sum((part.outer for part in parts), ZERO)
            return [rows._replace(outer=outer)] if len(parts) == len(states) else None
        if node.op == "Split" and node.attributes["axis"] == rows.axis:
            lengths = [self._sizes.count(y.shape[rows.axis]) for y in node.outputs]
            return [rows._replace(outer=_whole_batches(length, rows)) for length in lengths]
        if node.op == "Slice" and (inputs[3].scalar, inputs[4].scalar) == (rows.axis, 1):
            start, stop = (self._bound(vector, rows) for vector in inputs[1:3])
            if not 0 <= start < stop:
                raise _Unproved(_MIXES)
            return [rows._replace(outer=counts.number(stop - start))]
        return None

    def _bound(self, vector: Value, rows: Rows) -> int:
        """Returns how many whole batches lie before a bound of a slice."""
        total = rows.outer.as_number
        if vector.scalar == 2**63 - 1 and total is not None:
            return total
        count = self._sizes.count(vector)
        batches = _whole_batches(count, rows).as_number
        if batches is None or total is None or not 0 <= batches <= total:
            raise _Unproved(_MIXES)
        return batches

    def _reshaped(self, x: Value, rows: Rows, y: Value) -> Rows:
        """Returns where the rows lie after `x` is reshaped to `y`.

        In memory they lie as (before, N, after), and one axis of `y` must span that N.
        """
        old = self._counts(x, range(x.rank))
        stated = [axis for axis in range(y.rank) if not self._is_data_dependent(y, axis)]
        sizes = dict(zip(stated, self._counts(y, stated), strict=True))
        if len(stated) < y.rank - 1:
            raise _Unproved(_UNKNOWN)
        for axis in set(range(y.rank)) - {*stated}:
            rest = counts.product(old).over(taken := counts.product(sizes.values()))
            if rest is None and not taken.has_rows:
                raise _Unproved(_MIXES)
            sizes[axis] = rest or counts.unknown(f"{y.name}[{axis}]")
            self._sizes.derived[y.name, axis] = sizes[axis]
        grown = [axis for axis in range(y.rank) if sizes[axis].has_rows]
        if len(grown) != 1:
            raise _Unproved(_COUNTS if grown else _FIXES)
        before = counts.product(old[: rows.axis]) * rows.outer
        outer = before.over(counts.product(sizes[axis] for axis in range(grown[0])))
        inner = outer and sizes[grown[0]].over(outer * ROWS)
        if outer is None or inner is None or inner.has_rows:
            raise _Unproved(_MIXES)
        return Rows(grown[0], outer, inner)

    def _grant(self, y: Value, state: Rows | Numbering) -> None:
        """Gives a state to `y` and to the values that it is a view of, for their other readers."""
        while y.name in self._producers and not isinstance(self._states[y.name], Rows):
            self._states[y.name], node = state, self._producers[y.name]
            if not isinstance(state, Rows) or node.op not in ("Reshape", "Transpose"):
                return
            x = operands(node)[0]
            if node.op == "Transpose":
                state = state._replace(axis=node.attributes["perm"][state.axis])
            else:
                try:
                    state = self._reshaped(y, state, x)
                except _Unproved:
                    return
            y = x


def _whole_batches(length: Count | None, rows: Rows) -> Count:
    """Returns how many whole batches a length along the axis of the rows holds."""
    batches = length and length.over(ROWS * rows.inner)
    if batches is None or batches.has_rows:
        raise _Unproved(_MIXES)
    return batches
