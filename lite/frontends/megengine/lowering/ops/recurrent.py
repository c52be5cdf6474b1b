"""Lowers recurrent cells and layers. An LSTM's gates are in the order i, f, g, o."""

from typing import Any

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.ops.elementwise import compute
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.activations import logistic
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch, Unsupported
from lite.ir.value import FLOAT, Size, Value

_MOST_LAYERS = 1024
_ONNX_GATES = (0, 3, 1, 2)  # i, o, f, g


def _affine(x: Value, w_x: Value, b_x: Value, h: Value, w_h: Value, b_h: Value) -> Value:
    return m.linear(x, w_x) + m.linear(h, w_h) + b_x + b_h


@lowers("RNNCellForward")
def rnn_cell(b: Builder, p: params.RNNCell, *operands: Value) -> Value:
    y = _affine(*operands)
    return y if p.activation == "IDENTITY" else compute(p.activation, y)


@lowers("LSTMCellForward")
def lstm_cell(b: Builder, p: None, *operands: Value) -> tuple[Value, ...]:
    sums = _affine(*operands[:6])
    gates = a.rearrange(sums, "n gh -> g n h", g=4)
    i, f, g, o = a.unstack(gates, 0)
    state = logistic(f) * operands[6] + logistic(i) * m.tanh(g)
    return logistic(o) * m.tanh(state), state, a.reshape(gates, sums.shape)


class _Weights:
    """Reads the flat weights: w_ih, w_hh, b_ih and b_hh, for each layer and direction."""

    def __init__(self, flat: Value, gates: int, hidden: int) -> None:
        self._flat, self._gates, self._hidden = a.flatten(flat), gates, hidden
        self._at: Size = 0

    def next(self, *columns: Size) -> Value:
        rows = self._gates * self._hidden
        count = rows * a.product(columns)
        part = a.window(self._flat, 0, self._at, count)
        self._at = self._at + count
        part = a.reshape(part, (self._gates, self._hidden, *columns))
        if self._gates == 4:
            part = a.take(part, 0, part.b.const(_ONNX_GATES))
        return a.reshape(part, (rows, *columns))


def _nans(x: Value, starts: list[Value], sides: int) -> tuple[Value, Value]:
    """Returns terms to add to a layer's steps and final states: NaN where a NaN has reached.

    The terms are 0 elsewhere. ONNX Runtime's activations would turn a NaN into a number.
    """

    def marks(rows: Value) -> Value:
        return m.minimum(m.reduce("SumSquare", rows, [2]), 0)

    steps, first = marks(x), m.added(map(marks, starts))
    reached = [
        x.b.op("CumSum", steps, x.b.size(0), reverse=side, shape=steps.shape)
        for side in range(sides)
    ]
    return a.stack(reached, 1) + first, m.total(steps, 0) + first


@lowers("RNNForward", "LSTMForward")
def layers(b: Builder, p: Any, x: Value, *operands: Value) -> tuple[Value, ...]:
    *states, flat = operands
    is_lstm, sides, hidden = len(states) == 2, 1 + p.bidirectional, p.hidden_size
    if is_lstm and p.proj_size:
        raise Unsupported("MegEngine defines no projection")
    if not (hidden and 0 < p.num_layers <= _MOST_LAYERS):
        raise Mismatch(f"it has {p.num_layers} layers of size {hidden}")
    settings: dict[str, Any] = {"direction": "bidirectional" if p.bidirectional else "forward"}
    if not is_lstm:
        settings["activations"] = [p.activation.title().replace("Identity", "Affine")] * sides
        if p.activation == "IDENTITY":
            settings |= {"activation_alpha": [1.0] * sides, "activation_beta": [0.0] * sides}
    weights, finals = _Weights(flat, 4 if is_lstm else 1, hidden), []
    for layer in range(p.num_layers):
        steps, batch, width = a.dims(x, 3)
        parts = [
            (
                weights.next(width),
                weights.next(hidden),
                *(weights.next() for _ in range(2 * p.bias)),
            )
            for _ in range(sides)
        ]
        w_x, w_h, *biases = (a.stack(both, 0) for both in zip(*parts, strict=True))
        shape = (sides, batch, hidden)
        starts = [a.reshape(a.window(state, 0, layer * sides, sides), shape) for state in states]
        types = [(FLOAT, (steps, *shape)), *[(FLOAT, shape)] * len(states)]
        inputs = (x, w_x, w_h, a.concat(biases, 1) if biases else None, None, *starts)
        y, *ends = b.ops(
            "LSTM" if is_lstm else "RNN", types, *inputs, hidden_size=hidden, **settings
        )
        if is_lstm or p.activation == "TANH":  # the kernel's own can pass 1 by a rounding error
            y, ends[0] = m.clip(y, -1, 1), m.clip(ends[0], -1, 1)
        in_steps, in_ends = _nans(x, starts, sides)
        x = a.rearrange(y + in_steps, "t d n h -> t n dh")
        finals.append([end + in_ends for end in ends])
    reserve = a.full(b, (0,), 0, FLOAT)  # only the gradient reads it
    return (x, *(a.concat(ends, 0) for ends in zip(*finals, strict=True)), reserve)
