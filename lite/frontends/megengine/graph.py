"""Defines the graph of MegEngine's operators, as a dump holds it. A variable is a number."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from lite.errors import InvalidModel, printable, quoted
from lite.ir.dtypes import Array, DType
from lite.ir.faults import UnsupportedOps
from lite.ir.origin import Origin


class Operator(NamedTuple):
    type: str
    params: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    output_dtype: DType | None = None
    name: str = ""
    position: int = 0  # among the operators of the file

    @property
    def origin(self) -> Origin:
        return Origin(self.position, self.type, self.name)

    def __str__(self) -> str:
        return str(self.origin)


class Unknown(NamedTuple):
    """Stands for the parameters of an operator whose type lite cannot read."""

    reason: str


class Constant(NamedTuple):
    dtype: DType
    value: Array


class Input(NamedTuple):
    name: str
    variable: int
    dtype: DType
    shape: tuple[int, ...]  # as dumped; callers may change it
    default: Array | None = None


class Output(NamedTuple):
    name: str
    variable: int
    shape_only: bool = False  # zeros of its shape stand for it


class OperatorGraph(NamedTuple):
    """Holds a model's operators, each after those whose outputs it reads."""

    inputs: tuple[Input, ...]
    constants: Mapping[int, Constant]
    operators: tuple[Operator, ...]
    outputs: tuple[Output, ...]
    names: Mapping[int, str]  # of the variables in the file
    ids: Mapping[int, int] = MappingProxyType({})  # what MegEngine's loader numbers them

    def check(self) -> None:
        """Raises unless each variable is made before it is read, and names are unambiguous."""
        made = {*self.constants, *(item.variable for item in self.inputs)}
        for operator in self.operators:
            if not made.issuperset(operator.inputs):
                raise InvalidModel(f"{operator} reads a variable that nothing has made")
            made.update(operator.outputs)
        if not self.outputs:
            raise InvalidModel("the graph has no outputs")
        if not made.issuperset(output.variable for output in self.outputs):
            raise InvalidModel("an output is a variable that nothing makes")
        for role, items in (("inputs", self.inputs), ("outputs", self.outputs)):
            if len({item.name for item in items}) < len(items):
                raise InvalidModel(f"two {role} have one name")

    def refuse_unknown(self) -> None:
        """Raises if an operator has a type that lite cannot read. Compiling needs this check."""
        unknown = [
            (o.origin, o.params.reason) for o in self.operators if isinstance(o.params, Unknown)
        ]
        if unknown:
            raise UnsupportedOps(unknown)

    def text(self) -> str:
        def named(variables: Sequence[int]) -> str:
            return ", ".join(f"%{variable}" for variable in variables)

        lines = [
            f"%{i.variable} = input {quoted(i.name)} {i.dtype.name}{list(i.shape)}"
            for i in self.inputs
        ]
        lines += [
            f"%{variable} = constant {constant.dtype.name}{list(constant.value.shape)}"
            for variable, constant in self.constants.items()
        ]
        lines += [
            f"{named(o.outputs)} = {o} ({named(o.inputs)}) {printable(o.params or '', 400)}"
            for o in self.operators
        ]
        return "\n".join(lines + [f"output {quoted(o.name)} %{o.variable}" for o in self.outputs])
