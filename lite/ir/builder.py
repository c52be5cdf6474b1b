"""Collects ONNX nodes. It knows each value's type and rank, folds what is known, and makes equal
nodes once. Nodes that no output needs are dropped at the end, so making one costs nothing."""

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from lite.ir import protos
from lite.ir.dtypes import Array
from lite.ir.faults import Mismatch
from lite.ir.folding import SMALL, allowance, fold
from lite.ir.operator import Operator
from lite.ir.protos import Node
from lite.ir.value import BOOL, FLOAT, INT32, INT64, Operand, Size, Sizes, Value, shown
from lite.program import Target
from lite.settings import Settings

MAX_ELEMENTS = 2**40

# An operand of a node: a value; a number, of the first value's type; sizes; an array; or nothing.
Argument = Value | float | Sequence[Size] | Array | np.generic | None
Shape = Sequence[Size | None]  # None: a size that only the result will tell
Type = tuple[np.dtype[Any], Shape]

_VIEWS = ("Reshape", "Slice", "Transpose", "Unsqueeze")  # folding them copies seldom or never
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")


# ONNX Runtime crashes or hangs on an empty operand of these. The number is the first axis that
# must not be empty.
_FRAGILE = {"LSTM": 0, "RNN": 0, "Einsum": 0}
_FRAGILE |= dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose", "DeformConv", "QLinearConv"), 1)
_FRAGILE |= dict.fromkeys(("AveragePool", "MaxPool", "MaxRoiPool", "Resize", "RoiAlign"), 1)


class Builder:
    def __init__(self, settings: Settings, target: Target, weight_bytes: int = 0) -> None:
        self.settings, self.target, self.weight_bytes = settings, target, weight_bytes
        self._folding_room = allowance(weight_bytes, settings)
        self.operator = Operator("", None, (), ())  # the one being lowered
        self.nodes: list[Node] = []
        self.checks: list[tuple[Value, float, str, Operator]] = []
        self._made: dict[Any, tuple[Value, ...]] = {}
        self._vectors: dict[Sizes, Value] = {}  # the known ones
        self._may_be_zero: set[Size] = set()  # an empty input always has its sizes known
        self._count = 0
        # With a cycle, the weights would outlive their network until a full collection.
        self._weakly: Builder = weakref.proxy(self)

    def forget(self) -> None:
        """Make new nodes from now on, even where an equal one exists."""
        self._made = {}

    def derived(self, array: Array, how: Hashable, make: Callable[[], Array]) -> Value:
        """The constant that `make` derives from an array, made once for all who share that."""
        key = (array.ctypes.data, array.shape, array.strides, how)
        if key not in self._made:
            self._made[key] = (self.const(make()), self.const(array))  # keeps the address taken
        return self._made[key][0]

    def _new(self, dtype: np.dtype[Any]) -> Value:
        self._count += 1
        return Value(self._weakly, f"op{self.operator.position}_{self._count}", dtype)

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
        value.const, value.shape = array, array.shape
        if key:
            self._made[key] = (value,)
        return value

    def size(self, size: Size) -> Value:
        return size if isinstance(size, Value) else self.const(size, INT64)

    def real(self, size: Size, dtype: np.dtype[Any] = FLOAT) -> Value:
        return self.size(size).cast(dtype)

    def vector(self, sizes: Sequence[Size]) -> Value:
        """The sizes as one int64 tensor."""
        items = tuple(known(size) for size in sizes)
        if all(isinstance(size, int) for size in items):
            if items not in self._vectors:
                self._vectors[items] = self.const(items, INT64)
            return self._vectors[items]
        parts = [self.op("Unsqueeze", self.size(size), [0], shape=(1,)) for size in items]
        vector = self.op("Concat", *parts, axis=0, shape=(len(parts),))
        vector.items = items
        return vector

    def op(
        self,
        op: str,
        *arguments: Argument,
        shape: Shape | None = None,
        dtype: np.dtype[Any] | None = None,
        **attributes: Any,
    ) -> Value:
        """Add a node with one result. ONNX infers its type, unless `shape` states it; the
        element type is then `dtype`, or the first operand's."""
        inputs = self._operands(arguments)
        if shape is None:
            return self._node(op, inputs, attributes, None, 1)[0]
        dtype = dtype or next(value.dtype for value in inputs if value is not None)
        return self._node(op, inputs, attributes, [(dtype, shape)], 1)[0]

    def ops(
        self, op: str, results: int | Sequence[Type], *arguments: Argument, **attributes: Any
    ) -> tuple[Value, ...]:
        """Add a node with several results, given by their number or their types."""
        inputs = self._operands(arguments)
        if isinstance(results, int):
            return self._node(op, inputs, attributes, None, results)
        return self._node(op, inputs, attributes, results, len(results))

    def foreign(
        self, op: str, results: int | Sequence[Type], *arguments: Argument, **attributes: Any
    ) -> tuple[Value, ...]:
        """Add any valid ONNX node, as `ops` does. Unless it is in the schema, it becomes opaque.

        Whoever calls the other methods promises a canonical node.
        """
        from lite.ir import schema  # a front end whose nodes are all canonical never needs it

        inputs = self._operands(arguments)
        types = (
            protos.infer(op, inputs, results, attributes) if isinstance(results, int) else results
        )
        trial = tuple(Value(self._weakly, "", dtype) for dtype, _ in types)
        for value, (_, shape) in zip(trial, types, strict=True):
            value.shape = tuple(value if size is None else size for size in shape)
        if schema.objection(Node(op, inputs, trial, attributes, 0)) is None:
            return self._node(op, inputs, {} if op == "Cast" else attributes, types, len(types))
        hidden = {"op": op, "attributes": attributes}
        made = self._append(protos.OPAQUE, self._guarded(op, inputs), hidden, types)
        for value, (_, shape) in zip(made, types, strict=True):
            pairs = zip(shape, value.shape, strict=True)
            self._may_be_zero.update(size for stated, size in pairs if stated is None)
        return made

    def elementwise(self, op: str, *operands: Operand, **attributes: Any) -> Value:
        """A broadcasting operator. For Where, the condition comes first."""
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

    def copy(self, x: Value) -> Node:
        """A node that gives the same tensor. It is not added."""
        y = self._new(x.dtype)
        y.shape = x.shape
        return Node("Identity", (x,), (y,), {}, self.operator.position)

    def host(
        self, function: Callable[..., Any], inputs: Sequence[Value], results: Sequence[Type]
    ) -> tuple[Value, ...]:
        """Run a numpy function between two sessions. Such a program cannot be exported."""
        return self._append("", tuple(inputs), {}, results, function)

    def check(self, figure: Value, limit: float, message: str) -> None:
        """Fail any run in which the scalar `figure` is not between 0 and `limit`."""
        self.checks.append((figure.cast(FLOAT), limit, message, self.operator))

    def require(self, condition: Value | bool, message: str) -> None:
        """Refuse now if the scalar `condition` is known to be false; else fail such a run."""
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

        # ONNX Runtime keeps a Conv off its fast kernels if the absent bias is listed as empty.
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
            made = self._append(op, self._guarded(op, inputs), attributes, types)
            if op in ("Slice", "NonZero"):
                pairs = zip(types[0][1], made[0].shape, strict=True)
                self._may_be_zero.update(size for stated, size in pairs if stated is None)
        self._made[key] = made
        return made

    def _fold(
        self,
        op: str,
        inputs: tuple[Value | None, ...],
        attributes: dict[str, Any],
        types: Sequence[Type],
    ) -> tuple[Value, ...] | None:
        """The results as constants, if the operands or their emptiness tell them."""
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

    def guards(self, sizes: Sizes) -> bool:
        """Whether a fragile node gets an operand of these sizes by way of a test for emptiness."""
        return not self._may_be_zero.isdisjoint(sizes)

    def _guarded(self, op: str, inputs: tuple[Value | None, ...]) -> tuple[Value | None, ...]:
        if op not in _FRAGILE:
            return inputs
        return tuple(None if x is None else self._not_empty(x, _FRAGILE[op]) for x in inputs)

    def _not_empty(self, x: Value, first_axis: int) -> Value:
        """`x`, by way of a node that fails the run if it is empty."""
        if 0 in x.shape[first_axis:]:
            raise Mismatch(f"it cannot take the empty operand {shown(x.shape)}")
        if not self.guards(x.shape[first_axis:]):
            return x
        least = [self.elementwise("Max", self.size(size), 1) for size in x.shape[first_axis:]]
        return self.op("Reshape", x, [*x.shape[:first_axis], *least], allowzero=1, shape=x.shape)

    def _append(
        self,
        op: str,
        inputs: tuple[Value | None, ...],
        attributes: dict[str, Any],
        types: Sequence[Type],
        host: Callable[..., Any] | None = None,
    ) -> tuple[Value, ...]:
        outputs = tuple(self._new(dtype) for dtype, _ in types)
        self.nodes.append(Node(op, inputs, outputs, attributes, self.operator.position, host))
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


def known(size: Size) -> Size:
    """The size as a number, where it is one."""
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
