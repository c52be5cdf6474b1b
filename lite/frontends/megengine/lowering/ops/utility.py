"""Lowers the operators that pass a value on, and those of quantization-aware training."""

import math
from typing import Any

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.value import Value


@lowers(
    "Copy",
    "Identity",
    "MarkDynamicVar",
    "MarkNoBroadcastElemwise",
    "PersistentOutputStorage",
    "Sleep",
    "VirtualDep",
    operands="typed",
)
def identity(b: Builder, p: None, x: Value, *waited_for: Value) -> Value:
    return x


@lowers("AssertEqual", operands="typed", note="fails the run; an export leaves the check out")
def assert_equal(b: Builder, p: params.AssertEqual, expected: Value, *others: Value) -> Value:
    _, error = others
    message = f"the values differ from the expected ones by {{:g}}, and {p.maxerr:g} is allowed"
    b.check(a.reshape(error, ()), p.maxerr, message, is_assertion=True)
    return expected


def _limited(x: Value, p: Any) -> Value:
    return m.clip(x, p.qmin, p.qmax)


@lowers("FakeQuant")
def fake_quant(b: Builder, p: params.FakeQuant, x: Value, scale: Value, zero: Value) -> Value:
    return (_limited(m.round_away(x / scale) + zero, p) - zero) * scale


@lowers("FakeQuantBackward")
def fake_quant_backward(
    b: Builder, p: params.FakeQuant, dy: Value, x: Value, scale: Value, zero: Value
) -> Value:
    steps = m.round_away(x / scale) + zero
    return a.where((steps >= p.qmin) & (steps <= p.qmax), dy, 0)


@lowers("TQT")
def tqt(b: Builder, p: params.TQT, x: Value, log_scale: Value) -> Value:
    scale = m.power(2, log_scale)
    return _limited(m.round_away(x / scale), p) * scale


@lowers("TQTBackward")
def tqt_backward(
    b: Builder, p: params.TQT, dy: Value, x: Value, log_scale: Value
) -> tuple[Value, ...]:
    scale = m.power(2, log_scale)
    steps = x / scale
    rounded = _limited(m.round_away(steps), p)
    clipped = (steps < p.qmin - 0.5) | (steps > p.qmax + 0.5)
    slope = a.where(clipped, rounded, rounded - steps)
    return a.where(clipped, 0, dy), dy * slope * scale * math.log(2)


@lowers("LSQ")
def lsq(b: Builder, p: params.LSQ, x: Value, scale: Value, zero: Value, _: Value) -> Value:
    return (m.round_away(_limited(x / scale + zero, p)) - zero) * scale


@lowers("LSQBackward")
def lsq_backward(
    b: Builder, p: params.LSQ, dy: Value, x: Value, scale: Value, zero: Value, gain: Value
) -> tuple[Value, ...]:
    steps = x / scale + zero
    clipped = (steps < p.qmin) | (steps > p.qmax)
    slope = a.where(clipped, _limited(steps, p), m.round_away(steps) - steps)
    return a.where(clipped, 0, dy), slope * gain * dy
