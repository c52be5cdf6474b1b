"""Splits a recurrent layer into one product for all its inputs, and a loop for each direction."""

import enum
from collections.abc import Sequence

from lite.aot.rules import require
from lite.aot.simplifying import simplifies
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.value import FLOAT, Value


class Cell(enum.IntEnum):
    """Lists the cells of capi/runtime/vector/recurrence.c."""

    TANH, RELU, IDENTITY, LSTM, GRU = range(5)


def _layer(cell: Cell, direction: str, x: Value, *given: Value | None) -> list[Value]:
    """Returns the states of all steps, the last state, and the last cell state."""
    weights, matrices, biases, lengths, *starts = (*given, *[None] * 6)[:6]
    require(x.dtype == FLOAT and len(given) <= 6, "")
    assert weights is not None and matrices is not None
    b, (steps, batch, _), width = x.b, a.dims(x, 3), matrices.shape[2]
    if lengths is not None:
        is_short = m.any_of(~lengths.cast(b.size(steps).dtype).eq(b.size(steps)))
        b.require(~is_short, "the runtime takes only sequences that have their full length")
    sides = {"forward": [0], "reverse": [1], "bidirectional": [0, 1]}[direction]
    made = []
    for side, is_reversed in enumerate(sides):
        zeros = a.full(b, (batch, width), 0, FLOAT)
        state, extra = (zeros if start is None else a.take(start, 0, side) for start in starts)
        sums = m.matmul(x, m.swapped(a.take(weights, 0, side)))
        if biases is not None:
            own, inner = a.unstack(a.reshape(a.take(biases, 0, side), (2, weights.shape[1])), 0)
            if cell is Cell.GRU:
                extra = a.expand(a.window(inner, 0, 2 * width, width), (batch, width))
                inner = a.pad(a.window(inner, 0, 0, 2 * width), [0], [width])
            sums = sums + (own + inner)
        inputs = sums, m.swapped(a.take(matrices, 0, side)), state, extra
        shape = (steps + 1, batch, width)
        y = b.op("runtime:Recurrence", *inputs, cell=int(cell), reversed=is_reversed, shape=shape)
        last = 0 if is_reversed else steps - 1
        made.append((a.window(y, 0, 0, steps), a.take(y, 0, last), a.take(y, 0, steps)))
    return [a.stack(parts, int(not at)) for at, parts in enumerate(zip(*made, strict=True))]


@simplifies("LSTM")
def _lstm(
    b: Builder,
    x: Value,
    *given: Value | None,
    hidden_size: int = 0,
    direction: str = "forward",
    activations: Sequence[str] = (),
    input_forget: int = 0,
    layout: int = 0,
) -> list[Value]:
    usual = ["Sigmoid", "Tanh", "Tanh"] * (len(activations) // 3)
    require(list(activations) == usual and not input_forget and not layout, "")
    return _layer(Cell.LSTM, direction, x, *given)


@simplifies("GRU")
def _gru(
    b: Builder,
    x: Value,
    *given: Value | None,
    hidden_size: int = 0,
    direction: str = "forward",
    activations: Sequence[str] = (),
    linear_before_reset: int = 0,
    layout: int = 0,
) -> list[Value]:
    usual = ["Sigmoid", "Tanh"] * (len(activations) // 2)
    require(list(activations) == usual and linear_before_reset and not layout, "")
    return _layer(Cell.GRU, direction, x, *given)


@simplifies("RNN")
def _rnn(
    b: Builder,
    x: Value,
    *given: Value | None,
    hidden_size: int = 0,
    direction: str = "forward",
    activations: Sequence[str] = ("Tanh",),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    layout: int = 0,
) -> list[Value]:
    cells = {"Tanh": Cell.TANH, "Relu": Cell.RELU}
    if set(activation_alpha) == {1} and set(activation_beta) == {0}:
        cells["Affine"] = Cell.IDENTITY
    require(len(set(activations)) == 1 and activations[0] in cells and not layout, "")
    return _layer(cells[activations[0]], direction, x, *given)
