"""Computes the functions of C's maths library that ONNX lacks, to about float32 precision.

The polynomials are least-squares fits to the exact functions, on the ranges given.
"""

import math

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.value import Value

# log(erfc(x) / t) + x*x in t - 0.5, with t = 1 / (1 + x/2), for 0 <= x <= 10.2
_ERFC = (-0.671794089, 1.34528565, 0.189373249, -0.375078654, -0.157931387)
_ERFC_HIGH = (0.27979182, 0.112232828, -0.268084314, -0.04464426, 0.171725892)
# erfinv(x) / x in w - 2.5, with w = -log(1 - x*x), for w <= 5
_CENTRE = (1.50140936, 0.246640282, -4.17738471e-3, -1.25273081e-3, 2.18342875e-4)
_CENTRE_HIGH = (-4.97020559e-6, -3.46235639e-6, 4.67693098e-7, 2.32109147e-8, -8.90106558e-9)
# erfinv(x) / (x * sqrt(w)) in 1 / sqrt(w) - 0.25, for 5 <= w <= 106
_TAIL = (0.959947808, -0.198147853, 0.0784296705, 0.54518609)
_TAIL_HIGH = (-0.140669551, 8.48956915, 6.94812612, -60.8254755)


def erfc(x: Value) -> Value:
    t = 1 / (abs(x) * 0.5 + 1)
    upper = t * m.exp(m.polynomial(t - 0.5, _ERFC + _ERFC_HIGH) - x * x)
    return a.where(x < 0, 2 - upper, upper)


def _inverse_erf(x: Value, one_minus_square: Value) -> Value:
    w = -m.log(one_minus_square)
    root = m.sqrt(w)
    tail = m.polynomial(1 / root - 0.25, _TAIL + _TAIL_HIGH) * root
    return x * a.where(w < 5, m.polynomial(w - 2.5, _CENTRE + _CENTRE_HIGH), tail)


def erfinv(x: Value) -> Value:
    return _inverse_erf(x, (1 - x) * (1 + x))


def erfcinv(x: Value) -> Value:
    return _inverse_erf(1 - x, x * (2 - x))


def atan2(y: Value, x: Value) -> Value:
    def negative(v: Value) -> Value:  # true of -0 too
        return (v < 0) | (1 / v < 0)

    ratio = a.where(abs(y).eq(abs(x)), abs(y.apply("Sign")), abs(y / x))  # 0/0 and inf/inf
    angle = ratio.apply("Atan")
    angle = a.where(negative(x), math.pi - angle, angle)
    return a.where(negative(y), -angle, angle)


def log_sum_exp(x: Value, y: Value) -> Value:
    return m.maximum(x, y) + (-abs(x - y)).apply("Softplus")
