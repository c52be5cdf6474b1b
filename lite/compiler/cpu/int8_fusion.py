"""Moves what follows a tuned int8 convolution into its epilogue, which then rounds once.

    Add(Conv(x), z)            ->  Conv(x) with the residual z
    SiLU or LeakyRelu(Conv(x)) ->  Conv(x) with that activation

The operators of a quantized dump stay apart: each of their roundings is part of the model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from lite.ir import int8_nodes
from lite.ir.int8_nodes import Epilogue
from lite.ir.protos import Node
from lite.ir.rewriter import Draft, Rewriter, operands
from lite.ir.value import UINT8, Value


class _Layer(NamedTuple):
    inputs: list[Value]
    attributes: dict[str, Any]
    epilogue: Epilogue


class Int8Fusion(Rewriter):
    needs = (int8_nodes.CONV,)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._open: dict[str, _Layer] = {}  # by their results, which have one reader

    def visit(self, node: Node) -> None:
        y, inputs, settings = node.outputs[0], operands(node), node.attributes
        if node.op not in (int8_nodes.CONV, int8_nodes.ADD) or y.dtype != UINT8:
            return
        layer = self._merged(node, inputs) if settings["merges"] else None
        if layer:
            self.replace(y, self._maker(layer, y))
        elif node.op == int8_nodes.CONV:
            layer = _Layer(inputs, dict(settings), settings["epilogue"])
        is_free = self.uses[y.name] == 1 and not self.has_data_dependent_shape(y)
        if layer and is_free and not layer.epilogue.activation:
            self._open[y.name] = layer

    def _maker(self, layer: _Layer, y: Value) -> Callable[[], Value]:
        settings = {**layer.attributes, "epilogue": layer.epilogue}
        return lambda: self.b.op(int8_nodes.CONV, *layer.inputs, shape=y.shape, **settings)

    def _merged(self, node: Node, inputs: list[Value]) -> _Layer | None:
        settings = node.attributes
        if node.op == int8_nodes.CONV:
            layer, own = self._open.get(inputs[0].name), settings["epilogue"]
            if layer is None or layer.epilogue.residual:  # the sum's clamp would be lost
                return None
            return layer._replace(epilogue=own._replace(bounds=_bounds(layer.epilogue)))
        for place, x in enumerate(inputs):
            if (layer := self._open.get(x.name)) and not layer.epilogue.residual:
                residual, bounds = settings["grids"][1 - place], _bounds(layer.epilogue)
                epilogue = Epilogue(bounds, residual, None, settings["rounding"])
                return _Layer([*layer.inputs, inputs[1 - place]], layer.attributes, epilogue)
        return None


def _bounds(epilogue: Epilogue) -> tuple[float, float]:
    """The real numbers that its rounding clamps to."""
    assert epilogue.rounding
    factor, zero, low, high, _ = epilogue.rounding
    return (low - zero) / factor, (high - zero) / factor
