"""Computes a model's convolutions and matrix products in float16, on request.

A step that follows them stays in float16 if its other operands are too, or were rounded for a
product already. Steps that soon leave its range, such as squares, sums over axes and exponentials,
are in float32, as are inputs and outputs.
"""

import re
from collections.abc import Collection

import numpy as np

from lite.compiler.gpu.retyping import MOVES, Retyper
from lite.ir.protos import CONTRIB, Node
from lite.ir.rewriter import Draft
from lite.ir.runner import Context
from lite.ir.value import FLOAT, Value

_HALF = np.dtype("float16")
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", f"{CONTRIB}:FusedMatMul")
_FOLLOWERS = MOVES | frozenset(
    "Add AveragePool Clip Gelu GlobalAveragePool HardSigmoid HardSwish LayerNormalization "
    "LeakyRelu Max Min Mul PRelu Pad Relu Resize Sigmoid Softmax Sub Tanh "
    f"{CONTRIB}:QuickGelu".split()
)


def to_fp16(draft: Draft, _: Context) -> Draft:
    # Other operators use products for whole numbers and coordinates, which need their bits.
    positions = {
        operator.position
        for operator in draft.built.lowered
        if re.search("Conv|MatrixMul|Attn|Attention|Linear", operator.type)
        and draft.built.variables[operator.inputs[0]].is_float
    }
    return draft.with_nodes(_Fp16(positions).rewritten(draft.nodes))


def _fits(x: Value) -> bool:
    """Whether a constant neither overflows nor vanishes."""
    assert x.const is not None
    largest = max(x.const.max(initial=0), -x.const.min(initial=0))
    return bool(largest == 0 or np.finfo(_HALF).tiny <= largest <= np.finfo(_HALF).max)


class _Fp16(Retyper):
    letter = "h"

    def __init__(self, positions: Collection[int]) -> None:
        super().__init__()
        self._positions = positions
        self._casts: dict[str, Value] = {}  # of values that are computed in float16
        self._rounded: dict[str, Value] = {}  # of the others

    def rewrite(self, node: Node) -> bool:
        operands = node.inputs[:1] if node.op == "Resize" else node.inputs  # its scales are float32
        floats = [x for x in operands if x is not None and x.dtype == FLOAT]
        varying = [x.name for x in floats if x.const is None]
        others = [name for name in varying if name not in self._casts]
        follows = len(others) < len(varying) and all(name in self._rounded for name in others)
        if node.op == "Shape" and follows:
            self.make(node.outputs[0], "Shape", self._casts[varying[0]], **node.attributes)
            return True
        is_square = node.op == "Mul" and len(set(varying)) < len(varying)
        starts = node.op in _PRODUCTS and node.position in self._positions
        if not (
            (starts or (follows and node.op in _FOLLOWERS and not is_square))
            and all(result.dtype == FLOAT for result in node.outputs)
            and all(_fits(x) for x in floats if x.const is not None)
        ):
            return False
        inputs = [self._cast_of(x) if x is not None and x.dtype == FLOAT else x for x in operands]
        casts = self.repeat([*inputs, *node.inputs[len(operands) :]], _HALF)
        for result, cast in zip(node.outputs, casts, strict=True):
            self._casts[result.name] = cast
            self.cast(cast, result)
        return True

    def _cast_of(self, x: Value) -> Value:
        if x.name not in self._casts and x.name not in self._rounded:
            self._rounded[x.name] = self.converted(x, _HALF)
        return (self._casts if x.name in self._casts else self._rounded)[x.name]
