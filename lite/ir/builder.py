"""Makes nodes, and knows the type and the rank of each value.

The builder computes a node of constants at once, and makes equal nodes only once. A graph leaves
out the nodes that no output needs, so making one costs nothing.
"""

import math
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.ir import protos
from lite.ir.dtypes import Array
from lite.ir.faults import Mismatch
from lite.ir.folding import SMALL, fold
from lite.ir.origin import Origin
from lite.ir.protos import Node
from lite.ir.value import BOOL, FLOAT, INT32, INT64, Operand, Size, Sizes, Value, shown
from lite.ir.weights import SharedWeights

MAX_ELEMENTS = 2**40

# An operand of a node: a value; a number, of the first value's type; sizes; an array; or nothing.
Argument = Value | float | Sequence[Size] | Array | np.generic | None
Shape = Sequence[Size | None]  # None: a size that only the result will tell
Type = tuple[np.dtype[Any], Shape]
LooseType = tuple[np.dtype[Any], Shape | None]

_VIEWS = ("Reshape", "Slice", "Transpose", "Unsqueeze")  # folding them copies seldom or never
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")

# These nodes take no empty operand. The number is the first axis that must not be empty.
NONEMPTY_FROM = {"LSTM": 0, "RNN": 0, "Einsum": 0} | dict.fromkeys(
    """AveragePool Conv ConvInteger ConvTranspose DeformConv MaxPool MaxRoiPool QLinearConv Resize
    RoiAlign lite:QuantizedConv lite:QuantizedConvTranspose lite:QuantizedPool
    lite:QuantizedResize""".split(),
    1,
)


class Requirement(NamedTuple):
    """A run fails unless `value`, a scalar or a whole input, lies between `least` and `limit`."""

    value: Value
    limit: float
    message: str  # `{}` stands for the value.
    origin: Origin
    is_assertion: bool  # It is the model's own, and no guard against a wrong result.
    least: float = 0


class Builder:
    def __init__(self, folding_allowance: int = 0) -> None:
        """Makes a builder whose folded constants may take `folding_allowance` bytes in all."""
        self.folding_allowance = self._folding_room = folding_allowance
        self.origin = Origin()  # of the nodes that are made from now on
        self.nodes: list[Node] = []  # A graph takes these and the checks away.
        self.checks: list[Requirement] = []
        self.may_be_zero: set[Size] = set()  # the unknown sizes that a run may find to be 0
        self.in_range: set[str] = set()  # the results of reads whose indices are sure to be valid
        self._made: dict[Any, tuple[Value, ...]] = {}
        self._vectors: dict[Sizes, Value] = {}  # the constant vectors, by their sizes
        self.weights = SharedWeights()  # A compiler gives all its builders the same.
        self.scope = ""  # ends the name of each value
        self._count = 0
        # With a cycle, the weights would outlive their network until a full collection.
        self._weakly: Builder = weakref.proxy(self)

    def forget(self) -> None:
        """Makes new nodes from now on, even where an equal one exists."""
        self._made = {}

    def derived(self, array: Array, how: Hashable, make: Callable[[], Array]) -> Value:
        """Returns the constant that `make` derives from an array, made once for each `how`."""
        made = self.weights.derived(array, how, make)
        if id(made) not in self._made:  # The value keeps the array, and so its id, taken.
            self._made[id(made)] = (self.const(made),)
        return self._made[id(made)][0]

    def _new(self, dtype: np.dtype[Any]) -> Value:
        self._count += 1
        return Value(self._weakly, f"op{self.origin.position}_{self._count}{self.scope}", dtype)

    def input(self, dtype: np.dtype[Any], shape: Shape) -> Value:
        value = self._new(dtype)
        self._set_shape(value, shape)
        return value

    def const(self, contents: Any, dtype: Any = None) -> Value:
        array = np.asarray(contents, dtype)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 16 else None
        if key in self._made:
            return self._made[key][0]
        value = self._new(array.dtype)
        value.const, value.shape = self.weights.shared(array), array.shape
        if key:
            self._made[key] = (value,)
        return value

    def size(self, size: Size) -> Value:
        return size if isinstance(size, Value) else self.const(size, INT64)

    def real(self, size: Size, dtype: np.dtype[Any] = FLOAT) -> Value:
        return self.size(size).cast(dtype)

    def vector(self, sizes: Sequence[Size]) -> Value:
        """Joins sizes into one int64 tensor."""
        items = tuple(known(size) for size in sizes)
        if all(isinstance(size, int) for size in items):
            if items not in self._vectors:
                self._vectors[items] = self.const(items, INT64)
            return self._vectors[items]
        if (key := ("vector", *items)) not in self._made:
            parts = [self.op("Unsqueeze", self.size(size), [0], shape=(1,)) for size in items]
            self._made[key] = (self.op("Concat", *parts, axis=0, shape=(len(parts),)),)
        self._made[key][0].items = items
        return self._made[key][0]

    def op(
        self,
        op: str,
        *arguments: Argument,
        shape: Shape | None = None,
        dtype: np.dtype[Any] | None = None,
        **attributes: Any,
    ) -> Value:
        """Adds a node with one result.

        ONNX infers the result's type, unless `shape` is given. The element type is then `dtype`, or
        else the first operand's.
        """
        inputs = self._operands(arguments)
        if shape is None:
            return self._node(op, inputs, attributes, None, 1)[0]
        dtype = dtype or next(value.dtype for value in inputs if value is not None)
        return self._node(op, inputs, attributes, [(dtype, shape)], 1)[0]

    def ops(
        self, op: str, results: int | Sequence[Type], *arguments: Argument, **attributes: Any
    ) -> tuple[Value, ...]:
        """Adds a node with several results, given by their number or their types."""
        inputs = self._operands(arguments)
        if isinstance(results, int):
            return self._node(op, inputs, attributes, None, results)
        return self._node(op, inputs, attributes, results, len(results))

    def opaque(
        self, node: protos.Opaque, inputs: Sequence[Value | None], types: Sequence[LooseType]
    ) -> tuple[Value, ...]:
        """Adds a node outside the schema. Whoever calls the other methods promises a canonical one.

        A result whose shape is None has an unknown rank.
        """
        _refuse_empty(node.op, inputs)
        ranked = [(dtype, shape or ()) for dtype, shape in types]
        made = self._append(protos.OPAQUE, tuple(inputs), node._asdict(), ranked)
        for value, (_, shape) in zip(made, types, strict=True):
            value.is_ranked = shape is not None
            pairs = zip(shape or (), value.shape, strict=True)
            self.may_be_zero.update(size for stated, size in pairs if stated is None)
        return made

    def inner(self) -> "Builder":
        """Returns a builder for a subgraph, whose values have names of their own."""
        self._count += 1
        made = Builder(self.folding_allowance)
        made.origin, made.scope = self.origin, f"_in{self._count}{self.scope}"
        return made

    def elementwise(self, op: str, *operands: Operand, **attributes: Any) -> Value:
        """Adds a node whose operands broadcast. For Where, the condition comes first."""
        skip = int(op == "Where")
        dtypes = {x.dtype for x in operands[skip:] if isinstance(x, Value)} or {FLOAT}
        if len(dtypes) > 1 and dtypes != {INT32, INT64}:
            raise Mismatch(f"its operands mix {' and '.join(sorted(d.name for d in dtypes))}")
        dtype = dtypes.pop() if len(dtypes) == 1 else INT64
        values = [x if isinstance(x, Value) else self.const(x, dtype) for x in operands]
        values[skip:] = [value.cast(dtype) for value in values[skip:]]
        shape = broadcast_shape([value.shape for value in values])
        dtype = BOOL if op in _COMPARISONS else dtype
        return self._node(op, tuple(values), attributes, [(dtype, shape)], 1)[0]

    def repeat(
        self, node: Node, inputs: Sequence[Value | None], dtype: np.dtype[Any] | None = None
    ) -> tuple[Value, ...]:
        """Adds a node again, on other operands. With a `dtype`, its results have that type."""
        types = [(dtype or y.dtype, y.shape) for y in node.outputs]
        made = self._append(node.op, tuple(inputs), node.attributes, types, node.host)
        for new, old in zip(made, node.outputs, strict=True):
            new.is_ranked = old.is_ranked
            if old.name in self.in_range:
                self.in_range.add(new.name)
        return made

    def host(
        self, function: Callable[..., Any], inputs: Sequence[Value], results: Sequence[Type]
    ) -> tuple[Value, ...]:
        """Runs a numpy function between two sessions. Such a program cannot be exported."""
        return self._append("", tuple(inputs), {}, results, function)

    def check(self, value: Value, limit: float, message: str, is_assertion: bool = False) -> None:
        """Fails any run in which the scalar `value` is not between 0 and `limit`."""
        self.checks.append(
            Requirement(value.cast(FLOAT), limit, message, self.origin, is_assertion)
        )

    def check_input(self, x: Value, least: int, most: int, message: str) -> None:
        """Fails any run in which the input `x` has an element outside these bounds."""
        self.checks.append(Requirement(x, most, message, self.origin, False, least))

    def require(self, condition: Value | bool, message: str) -> None:
        """Refuses now if the scalar `condition` is known to be false, or else fails such a run."""
        if isinstance(condition, Value) and condition.const is None:
            self.check(~condition, 0, message)
        elif not condition:
            raise Mismatch(message)

    def _operands(self, arguments: Sequence[Argument]) -> tuple[Value | None, ...]:
        def convert(argument: Argument) -> Value | None:
            if argument is None or isinstance(argument, Value):
                return argument
            if isinstance(argument, np.ndarray | np.generic):
                return self.const(argument)
            if isinstance(argument, int | float):
                first = next((a.dtype for a in arguments if isinstance(a, Value)), INT64)
                return self.const(argument, first)
            return self.vector(argument)

        while arguments[-1] is None:
            arguments = arguments[:-1]
        return tuple(map(convert, arguments))

    def _node(
        self,
        op: str,
        inputs: tuple[Value | None, ...],
        attributes: dict[str, Any],
        types: Sequence[Type] | None,
        count: int,
    ) -> tuple[Value, ...]:
        names = tuple(None if value is None else value.name for value in inputs)
        key = (op, names, repr(attributes), types[0][0] if types else None, count)
        if key in self._made and not op.startswith("Random"):
            return self._made[key]
        types = types or protos.infer(op, inputs, count, attributes)
        made = self._fold(op, inputs, attributes, types)
        if made is None:
            if op == "Cast":
                attributes = {"to": protos.element_type(types[0][0])}
            _refuse_empty(op, inputs)
            made = self._append(op, inputs, attributes, types)
            if op in ("Slice", "NonZero"):
                pairs = zip(types[0][1], made[0].shape, strict=True)
                self.may_be_zero.update(size for stated, size in pairs if stated is None)
        self._made[key] = made
        return made

    def _fold(
        self,
        op: str,
        inputs: tuple[Value | None, ...],
        attributes: dict[str, Any],
        types: Sequence[Type],
    ) -> tuple[Value, ...] | None:
        """Returns the results as constants, if they are empty or can be computed now."""
        shapes = [[None if size is None else known(size) for size in shape] for _, shape in types]
        numbers = [[size for size in shape if isinstance(size, int)] for shape in shapes]
        dtype, elements = types[0][0], math.prod(numbers[0])
        if min(numbers[0], default=0) < 0 or math.prod(n or 1 for n in numbers[0]) > MAX_ELEMENTS:
            raise Mismatch(f"its result would have the shape {shown(shapes[0])}")
        if numbers != shapes:
            return None
        if all(0 in shape for shape in numbers):
            return tuple(
                self.const(np.zeros(n, t)) for n, (t, _) in zip(numbers, types, strict=True)
            )
        if op == "Einsum" and any(value is not None and 0 in value.shape for value in inputs):
            return (self.op("Expand", np.zeros((), dtype), numbers[0], shape=numbers[0]),)
        operands = [v.const for v in inputs if v is not None and v.const is not None]
        size = elements * dtype.itemsize if elements > SMALL and op not in _VIEWS else 0
        if len(operands) < len(inputs) or size > self._folding_room:
            return None
        if (folded := fold(op, operands, attributes, dtype, elements)) is None:
            return None
        self._folding_room -= size
        return (self.const(folded),)

    def _append(
        self,
        op: str,
        inputs: tuple[Value | None, ...],
        attributes: Mapping[str, Any],
        types: Sequence[Type],
        host: Callable[..., Any] | None = None,
    ) -> tuple[Value, ...]:
        outputs = tuple(self._new(dtype) for dtype, _ in types)
        self.nodes.append(Node(op, inputs, outputs, attributes, self.origin, host))
        for value, (_, shape) in zip(outputs, types, strict=True):
            self._set_shape(value, shape)
        return outputs

    def _set_shape(self, value: Value, shape: Shape) -> None:
        def measured(axis: int) -> Value:
            whole = self.op("Shape", value, shape=(len(shape),), dtype=INT64)
            return self.op("Gather", whole, axis, axis=0, shape=())

        value.shape = tuple(
            measured(axis) if size is None else known(size) for axis, size in enumerate(shape)
        )


def _refuse_empty(op: str, inputs: Sequence[Value | None]) -> None:
    for x in inputs if op in NONEMPTY_FROM else ():
        if (
            x is not None
            and 0 in x.shape[NONEMPTY_FROM[op] :]
            and (op != "Resize" or x is inputs[0])
        ):
            raise Mismatch(f"it cannot take the empty operand {shown(x.shape)}")


def known(size: Size) -> Size:
    """Returns the size as a number if it is known, and else as it is."""
    return size if isinstance(size, Value) and size.const is None else int(size)


def broadcast_shape(shapes: Sequence[Sizes]) -> list[Size | None]:
    result: list[Size | None] = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        numbers = {size for size in sizes if isinstance(size, int)}
        if len(numbers) > 1:
            raise Mismatch(f"the shapes {' and '.join(map(shown, shapes))} do not broadcast")
        candidates = numbers or sizes or {1}
        result.append(next(iter(candidates)) if len(candidates) == 1 else None)
    return result
