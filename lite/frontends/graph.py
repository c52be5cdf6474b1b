"""Defines the graph of a model's own operators, as its file holds it. A variable is a number."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from lite.errors import InvalidModel, UnsupportedModel, printable, quoted
from lite.ir.dtypes import PLAIN, Array, DType
from lite.ir.faults import UnsupportedOps
from lite.ir.origin import Origin
from lite.pictures.options import PictureInput
from lite.program import Shape

SHAPE_READERS = ("GetVarShape", "Shape", "Size")  # These operators do not read the elements.
_NO_NAMES = frozenset(["", "?"])
Declared = tuple[int | str, ...]  # Each size is a number, or the name of an open one, or "".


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
    shape: Shape  # as the file has it, with None for an open size; callers may change it
    default: Array | None = None
    declared: Declared | None = None  # the shapes that the file allows; None allows any
    picture: PictureInput | None = None  # It takes decoded pictures, and the graph prepares them.


class Output(NamedTuple):
    name: str
    variable: int
    shape_only: bool = False  # zeros of its shape stand for it
    declared_type: str | None = None  # a dtype's name, or else a phrase such as "a sequence"


class OperatorGraph(NamedTuple):
    """Holds a model's operators, each after those whose outputs it reads."""

    inputs: tuple[Input, ...]
    constants: Mapping[int, Constant]
    operators: tuple[Operator, ...]
    outputs: tuple[Output, ...]
    names: Mapping[int, str]  # of the variables in the file
    ids: Mapping[int, int] = MappingProxyType({})  # what MegEngine's loader numbers them
    is_onnx: bool = False  # The operators are ONNX's, and not MegEngine's.

    @property
    def has_open_sizes(self) -> bool:
        return any(None in item.shape for item in self.inputs)

    def tied_axes(self) -> list[list[tuple[int, int]]]:
        """Lists the groups of open sizes that have one name, each as pairs of input and axis."""
        groups: dict[str, list[tuple[int, int]]] = {}
        for place, item in enumerate(self.inputs):
            for axis, name in enumerate(item.declared or ()):
                if isinstance(name, str) and name not in _NO_NAMES:
                    groups.setdefault(name, []).append((place, axis))
        return [group for group in groups.values() if len(group) > 1]

    def batch_of_one(self) -> tuple[Shape, ...]:
        """Returns the inputs' shapes with 1 for each open size of a batch.

        That is one on axis 0, or one with the name of such a size, or with "batch" in its name.
        """
        first = {size for item in self.inputs for size in (item.declared or ())[:1]} - _NO_NAMES

        def size(item: Input, axis: int) -> int | None:
            name = item.declared[axis] if item.declared and item.shape[axis] is None else ""
            is_batch = (
                name in first or "batch" in str(name).lower() or (axis == 0 and item.declared)
            )
            return 1 if item.shape[axis] is None and is_batch else item.shape[axis]

        return tuple(tuple(size(i, axis) for axis in range(len(i.shape))) for i in self.inputs)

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
        """Raises for an operator or an output of a type that lite lacks. Compiling needs this."""
        for output in self.outputs:
            if output.declared_type not in (None, *PLAIN):
                raise UnsupportedModel(
                    f"its output {quoted(output.name)} is {output.declared_type}, and lite gives "
                    "only tensors of numpy's number types. Name the others in `outputs`"
                )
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
