"""Follows a graph's arithmetic on shapes, element by element, as polynomials in the row count."""

import operator
from collections.abc import Callable, Sequence

from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import sliced
from lite.ir.rows import counts
from lite.ir.rows.counts import Count
from lite.ir.rows.signatures import ELEMENTWISE
from lite.ir.rows.states import SHARED, Rows, State
from lite.ir.value import Size, Value

Elements = Sequence[Count | None]  # None for one that depends on the batch in some other way

_LONGEST = 16  # of the vectors that are followed


def _same(count: Count) -> Count:
    return count


_ON_WHOLE_NUMBERS: dict[str, Callable[..., Count | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": Count.over,
    "Mod": Count.remainder,
    "Cast": _same,
    "Ceil": _same,
    "Floor": _same,
}


def _length(x: Value) -> int | None:
    """Returns the length of a scalar or a short vector, and None for any other value."""
    length = x.shape[0] if x.rank == 1 else 1
    return length if x.rank <= 1 and isinstance(length, int) and 0 < length <= _LONGEST else None


class Sizes:
    """Records the elements of the values that are computed from shapes.

    `state` returns the state of a value that has been visited, and None for any other.
    """

    def __init__(self, state: Callable[[Value], State | None]) -> None:
        self._state = state
        self._elements: dict[str, Elements] = {}
        self.derived: dict[tuple[str, int], Count] = {}  # by value and axis: what a -1 stood for

    def count(self, size: Size) -> Count | None:
        """Returns a size, or the one element of a value, as a polynomial."""
        if isinstance(size, int):
            return counts.number(size)
        elements = self._of(size)
        return elements[0] if elements and len(elements) == 1 else None

    def follow(self, node: Node) -> Elements | None:
        """Records and returns the elements of the node's result, if it is arithmetic on shapes."""
        y = node.outputs[0]
        if (length := _length(y)) and (found := self._evaluated(node, length)):
            self._elements[y.name] = found
            return found
        return None

    def _of(self, x: Value) -> Elements | None:
        if x.name in self._elements or not (length := _length(x)):
            return self._elements.get(x.name)
        if x.const is not None and all(n % 1 == 0 for n in x.const.ravel().tolist()):
            return [counts.number(int(n)) for n in x.const.flat]
        if self._state(x) is SHARED:
            return [counts.unknown(f"{x.name}:{place}") for place in range(length)]
        return None

    def _evaluated(self, node: Node, length: int) -> Elements | None:
        inputs = operands(node)
        if node.op == "Shape":
            return [self._measured(inputs[0], axis) for axis in range(length)]
        if node.op in ("Concat", *ELEMENTWISE):
            parts = [part for part in map(self._of, inputs) if part is not None]
            if len(parts) < len(inputs):
                return None
            if node.op == "Concat":
                return [count for part in parts for count in part]
            columns = ([part[place % len(part)] for part in parts] for place in range(length))
            return [_computed(node, place, column) for place, column in enumerate(columns)]
        if (first := self._of(inputs[0])) is None:
            return None
        if node.op in ("Reshape", "Unsqueeze"):
            return first
        if node.op == "Gather" and inputs[1].const is not None:
            return [first[int(place)] for place in inputs[1].const.flat]
        return first[bounds[1]] if node.op == "Slice" and (bounds := sliced(node)) else None

    def _measured(self, x: Value, axis: int) -> Count | None:
        state = self._state(x)
        if isinstance(state, Rows) and state.axis == axis:
            return state.length
        if isinstance(state, Rows) or state is SHARED:
            return self.derived.get((x.name, axis), counts.unknown(f"{x.name}[{axis}]"))
        return None


def _computed(node: Node, place: int, arguments: Elements) -> Count | None:
    """Computes one element of an elementwise node's result."""
    known = [count for count in arguments if count is not None]
    if len(known) < len(arguments):
        return None
    dtypes = [value.dtype for value in (*operands(node), *node.outputs)]
    has_rows, result = any(count.has_rows for count in known), None
    # An unknown float may have a fraction, and a narrow type may overflow.
    is_whole = all(d.kind == "i" for d in dtypes) or not any(c.has_unknowns for c in known)
    is_exact = is_whole and all(d.itemsize >= 4 for d in dtypes)
    # A sum of unknowns becomes one unknown, so that products with it can be divided.
    is_plain = has_rows or node.op not in ("Add", "Sub") or not any(c.has_unknowns for c in known)
    if node.op in _ON_WHOLE_NUMBERS and is_exact and is_plain:
        result = _ON_WHOLE_NUMBERS[node.op](*known)
    return result or (None if has_rows else counts.unknown(f"{node.outputs[0].name}:{place}"))
