"""Changes the type that values are computed in.

A rewritten value is computed in the new type, and the old value is cast back from that. Readers
that are rewritten too take the new one, and then the cast is needed no more.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lite.ir import protos
from lite.ir.protos import Node
from lite.ir.value import Sizes, Value

# These only move the elements of their first operand; Concat those of all.
MOVES = frozenset(
    "Concat DepthToSpace Expand Flatten Gather Identity MaxPool Reshape Slice SpaceToDepth Split "
    "Squeeze Tile Transpose Unsqueeze".split()
)


class Retyper:
    letter: str  # in the names of its values

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._count = 0

    def rewritten(self, nodes: Iterable[Node]) -> list[Node]:
        for self.node in nodes:
            if self.node.host is not None or not self.rewrite(self.node):
                self.nodes.append(self.node)
        return self.nodes

    def rewrite(self, node: Node) -> bool:
        """Add nodes that make the same outputs, or return False."""
        raise NotImplementedError

    def fresh(self, dtype: np.dtype[Any], shape: Sizes) -> Value:
        first = self.node.outputs[0]
        self._count += 1
        value = Value(first.b, f"{first.name}_{self.letter}{self._count}", dtype)
        value.shape = shape
        return value

    def const(self, contents: Any, dtype: np.dtype[Any]) -> Value:
        array = np.asarray(contents, dtype)
        value = self.fresh(dtype, array.shape)
        value.const = array
        return value

    def add(self, op: str, *inputs: Value | float | None, **attributes: Any) -> Value:
        """A node whose result has its first operand's type. With several tensors for operands, it
        has the shape of the node that is being rewritten."""
        first = inputs[0]
        assert isinstance(first, Value)
        operands = [self.const(x, first.dtype) if isinstance(x, int | float) else x for x in inputs]
        like = self.node.outputs[0] if any(isinstance(x, Value) for x in inputs[1:]) else first
        return self.make(self.fresh(first.dtype, like.shape), op, *operands, **attributes)

    def make(self, result: Value, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        self.nodes.append(Node(op, inputs, (result,), attributes, self.node.position))
        return result

    def cast(self, x: Value, result: Value) -> Value:
        return self.make(result, "Cast", x, to=protos.element_type(result.dtype))

    def converted(self, x: Value, dtype: np.dtype[Any]) -> Value:
        if x.const is not None:
            return self.const(x.const, dtype)
        return self.cast(x, self.fresh(dtype, x.shape))

    def repeat(self, inputs: Iterable[Value | None], dtype: np.dtype[Any]) -> tuple[Value, ...]:
        """The node again, on other operands."""
        outputs = tuple(self.fresh(dtype, old.shape) for old in self.node.outputs)
        self.nodes.append(self.node._replace(inputs=tuple(inputs), outputs=outputs))
        return outputs
