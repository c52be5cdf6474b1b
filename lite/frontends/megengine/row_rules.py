"""Gives the row proof its rules for operators whose nodes index flat memory.

Such nodes do not show that each index stays within its row, so the operator is judged as a whole.
"""

import functools
from collections.abc import Sequence

from lite.frontends.graph import Operator
from lite.ir.graph import Graph
from lite.ir.rows.counts import ONE, ROWS, ZERO
from lite.ir.rows.proof import Rule
from lite.ir.rows.sizes import Sizes
from lite.ir.rows.states import SHARED, Numbering, Rows, State
from lite.ir.value import Value


def rules(operators: Sequence[Operator], lowered: Graph) -> dict[str, Rule]:
    """Returns a rule for the first result of each operator, by the name of that value."""
    values = lowered.variables
    return {
        values[o.outputs[0]].name: Rule(
            [values[variable] for variable in o.inputs], functools.partial(_result_state, o)
        )
        for o in reversed(operators)
    }


def _result_state(
    operator: Operator, inputs: Sequence[Value], states: Sequence[State | None], sizes: Sizes
) -> Rows | Numbering | None:
    """Returns the state of the operator's first result, or None to leave it to the nodes."""
    if operator.type == "Linspace":
        is_range = list(map(sizes.count, inputs)) == [ZERO, ROWS - ONE, ROWS]
        return Numbering(Rows(0)) if is_range and operator.params.endpoint else None
    rows, *rest = states
    if not isinstance(rows, Rows) or rows.axis:
        return None
    match operator.type:
        case "SlidingWindowTranspose":
            return rows
        case "Remap" | "WarpAffine" | "WarpPerspective":
            # One more operand would say from which image each result is taken.
            return rows if rest in ([rows], [rows, SHARED]) else None
        case "SetSubtensor" | "IncrSubtensor":
            return _written(operator, inputs, rows, rest)
        case "IndexingMultiAxisVec" if rows == Rows(0):
            return _picked(operator, inputs, rest)
    return None


def _written(
    operator: Operator, inputs: Sequence[Value], rows: Rows, states: Sequence[State | None]
) -> Rows | None:
    """Judges an assignment such as `x[:, 2:4] = new`."""
    (x, new, *_), (source, *bounds), items = inputs, states, operator.params.items
    if not set(bounds) <= {SHARED} or not all(item.axis % x.rank for item in items):
        return None
    rank = x.rank - sum(item.at for item in items)  # of the part that is written
    is_aligned = source == rows and new.rank == rank
    is_repeated = source is SHARED and (new.rank < rank or new.shape[0] == 1)
    return rows if is_aligned or is_repeated else None


def _picked(
    operator: Operator, inputs: Sequence[Value], states: Sequence[State | None]
) -> Rows | None:
    """Judges `x[arange(N), index]`. The vectors' axes come first in the result."""
    (x, *vectors), items = inputs, operator.params.items
    axes = [item.axis % x.rank for item in items]
    if not all(item.at for item in items) or 0 not in axes or len(vectors) != len(axes):
        return None
    numbering, own = states[axes.index(0)], vectors[axes.index(0)]
    if not isinstance(numbering, Numbering):
        return None
    for axis, vector, state in zip(axes, vectors, states, strict=True):
        is_aligned = state == numbering.rows and vector.rank == own.rank
        if axis and not (is_aligned or (state is SHARED and vector.shape == (1,))):
            return None
    return numbering.rows
