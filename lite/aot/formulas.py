"""Spells out operators of ONNX that PyTorch writes, and that the engine takes as they are."""

from collections.abc import Sequence

from lite.aot.rules import require
from lite.aot.simplifying import simplifies
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.value import BOOL, FLOAT, Value


def _floats(x: Value) -> Value:
    require(x.is_float, "")
    return x if x.dtype.itemsize > 2 else x.cast(FLOAT)


def _exponential_below_zero(x: Value, alpha: float, divisor: float = 1) -> Value:
    x = _floats(x)
    return a.where(x > 0, x, (m.exp(x / divisor) - 1) * alpha)


@simplifies("Elu")
def _elu(b: Builder, x: Value, *, alpha: float = 1) -> Value:
    return _exponential_below_zero(x, alpha)


@simplifies("Celu")
def _celu(b: Builder, x: Value, *, alpha: float = 1) -> Value:
    require(alpha > 0, "")
    return _exponential_below_zero(x, alpha, alpha)


@simplifies("Selu")
def _selu(b: Builder, x: Value, *, alpha: float = 1.67326324, gamma: float = 1.05070102) -> Value:
    return _exponential_below_zero(x, alpha) * gamma


@simplifies("Mish")
def _mish(b: Builder, x: Value) -> Value:
    return x * m.tanh(x.apply("Softplus"))


@simplifies("Softsign")
def _softsign(b: Builder, x: Value) -> Value:
    return x / (abs(x) + 1)


@simplifies("Dropout")
def _dropout(
    b: Builder, x: Value, ratio: Value | None = None, trains: Value | None = None, *, seed: int = 0
) -> list[Value]:
    require(trains is None or trains.scalar is False, "")
    return [x, a.full(b, x.shape, True, BOOL)]


@simplifies("LogSoftmax")
def _log_softmax(b: Builder, x: Value, *, axis: int = -1) -> Value:
    axis = a.axis_of(axis, x.rank)
    lowered = _floats(x) - m.reduce("Max", _floats(x), [axis])
    return lowered - m.log(m.total(m.exp(lowered), axis, keep=True))


@simplifies("ReduceLogSumExp")
def _log_of_summed_powers(
    b: Builder,
    x: Value,
    axes: Value | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    require(not noop_with_empty_axes and (axes is None or axes.const is not None), "")
    given: Sequence[int] = [] if axes is None or axes.const is None else axes.const.tolist()
    x, chosen = _floats(x), [a.axis_of(n, x.rank) for n in given or range(x.rank)]
    top = m.reduce("Max", x, chosen)
    top = a.where(abs(top) < float("inf"), top, 0)
    made = m.log(m.total(m.exp(x - top), *chosen, keep=True)) + top
    return made if keepdims else a.squeeze(made, *chosen)


@simplifies("RMSNormalization")
def _rms_norm(
    b: Builder, x: Value, gain: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    x, axes = _floats(x), range(a.axis_of(axis, x.rank), x.rank)
    return x / m.sqrt(m.mean(x * x, *axes) + epsilon) * gain.cast(x.dtype)


@simplifies("Trilu")
def _triangle(b: Builder, x: Value, shift: Value | None = None, *, upper: int = 1) -> Value:
    require(x.rank >= 2, "")
    offsets = a.arange(b, x.shape[-1], 1, 2) - a.arange(b, x.shape[-2], 0, 2)
    edge = 0 if shift is None else a.reshape(shift, ())
    return a.where(offsets >= edge if upper else offsets <= edge, x, 0)


@simplifies("Tile")
def _tile(b: Builder, x: Value, repeats: Value) -> Value:
    for axis, count in enumerate(a.as_sizes(repeats, x.rank) if x.rank else ()):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        copies = a.expand(a.unsqueeze(x, axis), (*before, count, size, *after))
        x = a.reshape(copies, (*before, size * count, *after))
    return x


@simplifies("SpaceToDepth")
def _space_to_depth(b: Builder, x: Value, *, blocksize: int) -> Value:
    return a.rearrange(x, "n c hi wj -> n ijc h w", i=blocksize, j=blocksize)
