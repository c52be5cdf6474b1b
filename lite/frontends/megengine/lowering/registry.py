"""Keeps the table of the functions that lower each type of operator."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

from lite.ir.builder import Builder
from lite.ir.dtypes import DType
from lite.ir.value import Value

# How an operator meets quantized and 16-bit float operands:
#   real    it gets the numbers they stand for; float results go back to the result's type
#   stored  it only moves or picks elements; results of the first operand's storage keep its type
#   typed   it sees them as they are, and gives each result its type
Operands = Literal["real", "stored", "typed"]

Function = TypeVar("Function", bound=Callable[..., Value | tuple[Value, ...]])


class OperatorBuilder(Builder):
    """Builds the nodes of a lowering. `origin` names the operator at hand."""

    output_dtype: DType | None = None  # It is set if that operator states its result's type.


class Lowering(NamedTuple):
    function: Callable[..., Value | tuple[Value, ...]]
    operands: Operands
    note: str  # for the table in the docs


LOWERINGS: dict[str, Lowering] = {}


def lowers(
    *types: str, operands: Operands = "real", note: str = ""
) -> Callable[[Function], Function]:
    """Registers `function(builder, params, *inputs)`, which returns the operator's outputs."""

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(types, Lowering(function, operands, note)))
        return function

    return register
