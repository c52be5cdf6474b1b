"""Defines a program of the runtime, as a list of steps that each make one value."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.aot.rules import require
from lite.ir import protos
from lite.ir.dtypes import Array
from lite.ir.origin import Origin
from lite.ir.value import DOUBLE, FLOAT, INT32, INT64
from lite.program import Check, Shape


class Register:
    """Stands for a value of a program: an input, a constant, or the result of a step."""

    def __init__(self, dtype: np.dtype[Any], const: Array | None = None) -> None:
        self.dtype, self.const = dtype, const
        self.rank = None if const is None else const.ndim  # It is None if only a run tells it.
        self.unrounded: Register | None = None  # This is the float32 that a float16 comes from.


class Instruction(NamedTuple):
    op: str
    operands: Sequence[Register]
    attributes: Mapping[str, Array]  # Each is a vector of int64 or of float32.
    result: Register
    origin: str


class Routine(NamedTuple):
    """Holds a program of the runtime, which takes inputs of some shapes."""

    inputs: Sequence[tuple[Register, Shape]]
    steps: Sequence[Instruction]
    outputs: Sequence[tuple[Register, Shape | None]]
    checks: Sequence[tuple[Register, Check, Sequence[int]]]  # each with the outputs that it guards


def _vector(numbers: Any) -> Array:
    array = np.ravel(numbers)
    return array.astype(FLOAT if array.dtype.kind == "f" else INT64)


class Assembly:
    """Collects steps. `op` is the type of the node that they are for."""

    def __init__(self) -> None:
        self.steps: list[Instruction] = []
        self.op, self.origin, self.result_types = "", Origin(), list[np.dtype[Any]]()

    def const(self, contents: Any, dtype: Any = INT64) -> Register:
        array = np.asarray(contents, dtype)
        return Register(array.dtype, array)

    def add(
        self, op: str, *operands: Register, dtype: np.dtype[Any] | None = None, **attributes: Any
    ) -> Register:
        """Adds a step. Its result has the type `dtype`, or else that of the first operand."""
        result = Register(dtype or operands[0].dtype)
        vectors = {name: _vector(n) for name, n in attributes.items() if np.size(n)}
        origin = str(self.origin) if self.origin.type else "an output"
        self.steps.append(Instruction(op, operands, vectors, result, origin))
        return result

    def cast(self, x: Register, dtype: np.dtype[Any]) -> Register:
        if x.dtype == dtype:
            return x
        if x.const is not None and x.const.size == 1 and np.can_cast(x.dtype, dtype):
            return self.const(x.const, dtype)
        return self.add("Cast", x, dtype=dtype, to=protos.element_type(dtype))

    def widened(self, x: Register) -> Register:
        """Converts a value to one of the four types in which the runtime does arithmetic."""
        if x.dtype in (FLOAT, DOUBLE, INT32, INT64):
            return x
        if x.unrounded:  # Like the Python engine, a chain of operators on float16 rounds once.
            return x.unrounded
        require(x.dtype != np.uint64, "on uint64")
        return self.cast(
            x, FLOAT if x.dtype.kind == "f" else INT64 if x.dtype.itemsize > 2 else INT32
        )
