"""Lowers sorting along the last axis.

MegEngine orders pairs of value and index, so among equal values a descending sort has the higher
index first.
"""

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir.builder import Builder
from lite.ir.value import INT32, INT64, Size, Value


def _first(x: Value, count: Size, largest: bool) -> tuple[Value, Value]:
    keys = x if x.is_float else x.cast(INT32)
    shape = (*x.shape[:-1], count)
    types = [(keys.dtype, shape), (INT64, shape)]
    keys = a.flip(keys, -1) if largest else keys
    values, places = x.b.ops("TopK", types, keys, [count], largest=int(largest))
    return values.cast(x.dtype), (x.shape[-1] - 1) - places if largest else places


@lowers("Argsort", operands="stored")
def argsort(b: Builder, p: params.Argsort, x: Value) -> tuple[Value, ...]:
    return _first(x, x.shape[-1], largest=p.order == "DESCENDING")


@lowers("ArgsortBackward")
def argsort_backward(b: Builder, p: None, dy: Value, places: Value, x: Value) -> Value:
    return b.op("ScatterElements", a.full(b, x.shape, 0, dy.dtype), places, dy, axis=x.rank - 1)


@lowers("TopK", operands="stored", note="NOSORT gives sorted results")
def top_k(b: Builder, p: params.TopK, x: Value, count: Value) -> Value | tuple[Value, ...]:
    k, length = a.as_size(count), x.shape[-1]
    b.require(~b.size(k).eq(0), "k is 0")
    if isinstance(k, int):
        values, places = _first(x, a.least(b, abs(k), length), largest=k < 0)
    else:  # a negative k asks for the largest; one of the two parts is empty
        counts = [a.least(b, a.greatest(b, wanted, 0), length) for wanted in (k, -k)]
        parts = _first(x, counts[0], largest=False), _first(x, counts[1], largest=True)
        values, places = (a.concat(pair, -1) for pair in zip(*parts, strict=True))
    return a.take(values, -1, -1) if p.mode == "KTH_ONLY" else (values, places)
