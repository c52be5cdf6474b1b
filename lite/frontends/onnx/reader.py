"""Reads untrusted bytes of an ONNX file into an `OperatorGraph`, node for node.

Variables are numbered in the order of the inputs, the initializers and the nodes' outputs, and an
operator's position is that of its node in the file. Stored tunings rest on both.
"""

import contextlib
import graphlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from lite.errors import InvalidModel, UnsupportedModel, printable, quoted
from lite.frontends.graph import Constant, Declared, Input, Operator, OperatorGraph, Output
from lite.frontends.onnx import FIRST_SHAPES, Surroundings
from lite.frontends.onnx.nodes import FileNode, Opsets, Subgraph
from lite.frontends.onnx.tensors import Tensors, tensors_of
from lite.ir.dtypes import FLOAT32, PLAIN, Array, DType
from lite.ir.origin import Origin
from lite.metadata import KEY
from lite.program import MAX_RANK

OLDEST_OPSET, NEWEST_OPSET = 7, 28
_OPSETS = f"and lite runs {OLDEST_OPSET} to {NEWEST_OPSET}. Export it again with one of those"
_DAMAGED = "the ONNX file is cut short or damaged ({}). Copy or download it again"
_MOST_INLINED = 1_000_000  # nodes; a few functions that call each other can stand for any number
_LITERALS = {"value_int": np.int64, "value_float": np.float32, "value_string": object}
_KINDS = {"sequence_type": "a sequence", "map_type": "a map", "optional_type": "an optional value"}
_TERM = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_TERM}(,{_TERM})*(->{_TERM})?")
_ATTRIBUTE = onnx.AttributeProto


def read_onnx(data: memoryview, around: Surroundings) -> tuple[OperatorGraph, str, str, Any]:
    """Returns a file's graph, the names of its format and its writer, and an export's metadata."""
    model = _parsed(data)
    if not (model.HasField("graph") and model.opset_import):
        raise InvalidModel(_DAMAGED.format("it has no graph, or no opset"))
    model = _inlined(model) if model.functions else model
    opsets = {_domain(item.domain): item.version for item in model.opset_import}
    if not 0 < (version := opsets.setdefault("", OLDEST_OPSET)) <= NEWEST_OPSET:
        raise UnsupportedModel(f"it has ONNX's opset {version}, {_OPSETS}")
    if not all(0 < number < 2**31 for number in opsets.values()):
        raise InvalidModel(_DAMAGED.format("a domain has no valid version"))
    reader = GraphReader(Opsets(opsets, around.infer), Tensors(data, around.side_files))
    graph, unmade = reader.read(model.graph)
    if unmade:
        raise InvalidModel(f"it reads {quoted(unmade[0])}, which nothing makes")
    ports = {port.name: port.type for port in model.graph.input}
    inputs = [_input(item, ports[item.name]) for item in graph.inputs]
    graph = graph._replace(inputs=tuple(_with_first_shapes(inputs, model)))
    graph.check()
    writer = printable(f"{model.producer_name} {model.producer_version}".strip(), 60)
    return graph, f"ONNX opset {version}", writer or "an unnamed program", _metadata(model)


def _metadata(model: onnx.ModelProto) -> Any:
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    try:
        return text and json.loads(text)
    except (ValueError, RecursionError):
        return text  # Whatever reads it will say that it is wrong.


def _parsed(data: memoryview) -> onnx.ModelProto:
    """Parses a model. The RC4 ciphers leave up to seven zeros after it."""
    model, tail = onnx.ModelProto(), bytes(data[-7:])
    for zeros in range(len(tail) - len(tail.rstrip(b"\0")), -1, -1):
        with contextlib.suppress(DecodeError):
            model.ParseFromString(data[: len(data) - zeros])
            return model
    raise InvalidModel(_DAMAGED.format("it cannot be parsed"))


def _domain(name: str) -> str:
    return "" if _text(name) == "ai.onnx" else name


def _text(name: str | bytes) -> str:
    if isinstance(name, bytes):  # Protobuf gives a text that is no UTF-8 as bytes.
        raise InvalidModel(_DAMAGED.format("a name is no UTF-8 text"))
    return name


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replaces each call of one of the file's own functions with that function's nodes."""
    from onnx import inliner

    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def calls(nodes: Sequence[onnx.NodeProto]) -> Iterator[tuple[str, str, str]]:
        for node in nodes:
            yield node.domain, node.op_type, node.overload
            for attribute in node.attribute:
                yield from calls(attribute.g.node)

    try:
        needs = {key: [*calls(function.node)] for key, function in functions.items()}
        for key in graphlib.TopologicalSorter(needs).static_order():
            sizes[key] = 1 + sum(sizes[call] for call in needs.get(key, ()))
        if sum(sizes.get(call, 1) for call in calls(model.graph.node)) > _MOST_INLINED:
            raise UnsupportedModel(f"its functions stand for more than {_MOST_INLINED:,} nodes")
        return inliner.inline_local_functions(model, convert_version=True)
    except UnsupportedModel:
        raise
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise InvalidModel(f"its functions cannot be inlined: {printable(error.args[0])}") from None


def type_name(kind: onnx.TypeProto) -> str | None:
    """Names a plain dtype, or describes any other type. It is None if the file does not say."""
    if (which := kind.WhichOneof("value")) != "tensor_type":
        return which and _KINDS.get(which, "no dense tensor")
    if (number := kind.tensor_type.elem_type) not in helper.get_all_tensor_dtypes():
        return "a tensor of an unknown type" if number else None
    name = helper.tensor_dtype_to_np_dtype(number).name
    return (
        name if name in PLAIN else f"a tensor of {onnx.TensorProto.DataType.Name(number).lower()}"
    )


def _input(item: Input, kind: onnx.TypeProto) -> Input:
    about, name = f"its input {quoted(item.name)}", type_name(kind)
    if name is None or name not in PLAIN:
        raise UnsupportedModel(
            f"{about} is {name or 'of no type'}, and lite takes only numpy's number types"
        )
    if not kind.tensor_type.HasField("shape"):
        return item._replace(dtype=DType(name), shape=(None,))
    # Some exporters write an open size as -1.
    declared: Declared = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _text(dim.dim_param)
        for dim in kind.tensor_type.shape.dim
    )
    if len(declared) > MAX_RANK:
        raise UnsupportedModel(f"{about} has more than {MAX_RANK} axes")
    shape = tuple(size if isinstance(size, int) else None for size in declared)
    return item._replace(dtype=DType(name), shape=shape, declared=declared)


def _with_first_shapes(inputs: list[Input], model: onnx.ModelProto) -> list[Input]:
    """Gives the inputs of lite's own export the dump's shapes, which old programs expect at first.

    Other tools keep metadata when they change a file, so shapes that no longer fit are passed over.
    """

    def fits(item: Input, shape: object) -> bool:
        if not isinstance(shape, list) or len(shape) != len(item.shape):
            return False
        pairs = zip(shape, item.shape, strict=True)
        return all(type(n) is int and 0 <= n < 2**31 and own in (None, n) for n, own in pairs)

    text = next((entry.value for entry in model.metadata_props if entry.key == FIRST_SHAPES), "")
    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
        shapes = json.loads(text)
        if all(fits(item, shapes[item.name]) for item in inputs):
            return [item._replace(shape=tuple(shapes[item.name])) for item in inputs]
    return inputs


class GraphReader:
    def __init__(self, opsets: Opsets, tensors: Tensors) -> None:
        self._opsets, self._tensors = opsets, tensors
        self._checking = onnx.checker.C.CheckerContext()
        self._checking.ir_version, self._checking.opset_imports = (
            onnx.IR_VERSION,
            {**opsets.versions},
        )

    def read(self, proto: onnx.GraphProto) -> Subgraph:
        """Reads a graph. Its inputs get only ranks, and each name that it lacks is one more."""
        literals = {at: self._literal(node) for at, node in enumerate(proto.node)}
        arrays = {tensor.name: self._tensors.array(tensor) for tensor in proto.initializer}
        arrays |= {item.values.name: self._tensors.dense(item) for item in proto.sparse_initializer}
        # Old files list their weights among the inputs too.
        inputs = [port.name for port in proto.input if port.name not in arrays]
        made = [*inputs, *arrays, *(name for node in proto.node for name in node.output if name)]
        numbers: dict[str, int] = {}
        for name in map(_text, made):
            if name in numbers:
                raise InvalidModel(f"the value {quoted(name)} is made twice")
            numbers[name] = len(numbers)

        def variable(name: str) -> int:
            return numbers.setdefault(_text(name), len(numbers))

        operators = []
        for at, node in enumerate(proto.node):
            if (literal := literals[at]) is not None:
                arrays[node.output[0]] = literal
                continue
            params = self._node(node, at)
            reads = tuple(map(variable, (*filter(None, node.input), *params.captured)))
            makes = tuple(map(variable, filter(None, node.output)))
            operators.append(Operator(params.op, params, reads, makes, None, node.name, at))
        outputs = [Output(p.name, variable(p.name), False, type_name(p.type)) for p in proto.output]
        captured = tuple(numbers)[len(made) :]
        ranks = {port.name: len(port.type.tensor_type.shape.dim) for port in proto.input}
        graph = OperatorGraph(
            tuple(
                Input(name, numbers[name], FLOAT32, (None,) * ranks.get(name, 0))
                for name in (*inputs, *captured)
            ),
            {numbers[name]: Constant(DType(x.dtype.name), x) for name, x in arrays.items()},
            _in_order(operators),
            tuple(outputs),
            {number: name for name, number in numbers.items()},
            {number: number + 1 for number in numbers.values()},
            is_onnx=True,
        )
        return Subgraph(graph, captured)

    def _literal(self, node: onnx.NodeProto) -> Array | None:
        """Returns the value of a Constant node, and None for any other node."""
        if node.op_type != "Constant" or _domain(node.domain):
            return None
        if len(node.attribute) == len(node.output) == 1 and node.output[0]:
            (attribute,) = node.attribute
            value, kind = self._attribute(attribute), _text(attribute.name).removesuffix("s")
            if isinstance(value, np.ndarray):
                return value
            if kind in _LITERALS and attribute.type == getattr(
                _ATTRIBUTE, attribute.name[6:].upper()
            ):
                return np.array(value, _LITERALS[kind])
        raise InvalidModel(f"the Constant {quoted(node.name)} does not hold one value")

    def _node(self, node: onnx.NodeProto, position: int) -> FileNode:
        domain, op = _domain(node.domain), _text(node.op_type)
        place = Origin(position, printable(op), _text(node.name))
        if not any(node.output) or not op.isprintable() or ":" in op + domain:
            raise InvalidModel(f"{place} has no outputs, or no valid type")
        if domain not in self._opsets.versions or domain.partition(".")[0] == "lite":
            raise InvalidModel(f"{place} is of the domain {quoted(domain)}, which it cannot use")
        node.domain, version = domain, self._opsets.versions[domain]
        is_old = not domain and version < OLDEST_OPSET and onnx.defs.has(op, OLDEST_OPSET, "")
        if is_old and onnx.defs.get_schema(op, OLDEST_OPSET, "").since_version > version:
            raise UnsupportedModel(f"{place} is of ONNX's opset {version}, {_OPSETS}")
        for tensor in tensors_of(node):
            self._tensors.embed(tensor)
        message = node.SerializeToString()
        attributes = {_text(item.name): self._attribute(item) for item in node.attribute}
        inner = [value for value in attributes.values() if isinstance(value, Subgraph)]
        # ONNX's checker refuses a deprecated operator, and the runtime does not.
        is_known = not inner and onnx.defs.has(op, version, domain)
        if is_known and not onnx.defs.get_schema(op, version, domain).deprecated:
            try:
                onnx.checker.check_node(node, self._checking)
            except (onnx.checker.ValidationError, ValueError) as error:
                reason = printable(str(error).partition("\n")[0], 200)
                raise InvalidModel(f"{place} is malformed: {reason}") from None
        if op == "Einsum" and not _EQUATION.fullmatch(
            str(attributes.get("equation")).replace(" ", "")
        ):
            raise InvalidModel(f"{place} has no valid equation")  # The runtime would hang on it.
        captured = tuple(dict.fromkeys(name for graph in inner for name in graph.captured))
        present = _present(node.input), _present(node.output)
        return FileNode(domain, op, attributes, *present, self._opsets, message, captured)

    def _attribute(self, item: onnx.AttributeProto) -> Any:
        match item.type:
            case _ATTRIBUTE.INT | _ATTRIBUTE.FLOAT:
                return item.i if item.type == _ATTRIBUTE.INT else item.f
            case _ATTRIBUTE.INTS | _ATTRIBUTE.FLOATS:
                return tuple(item.ints if item.type == _ATTRIBUTE.INTS else item.floats)
            case _ATTRIBUTE.STRING:
                return item.s.decode(errors="replace")
            case _ATTRIBUTE.STRINGS:
                return tuple(text.decode(errors="replace") for text in item.strings)
            case _ATTRIBUTE.TENSOR:
                return self._tensors.array(item.t)
            case _ATTRIBUTE.SPARSE_TENSOR:
                return self._tensors.dense(item.sparse_tensor)
            case _ATTRIBUTE.GRAPH:
                return self.read(item.g)
        return None  # No function takes such an attribute, so its node stays opaque.


def _present(names: Sequence[str]) -> tuple[bool, ...]:
    flags = list(map(bool, names))
    while flags and not flags[-1]:
        flags.pop()
    return tuple(flags)


def _in_order(operators: Sequence[Operator]) -> tuple[Operator, ...]:
    """Puts each operator after those that it reads. Some tools do not write them so."""
    makers: Mapping[int, int] = {v: at for at, o in enumerate(operators) for v in o.outputs}
    needs = {at: [makers[v] for v in o.inputs if v in makers] for at, o in enumerate(operators)}
    if all(earlier < at for at, before in needs.items() for earlier in before):
        return tuple(operators)
    try:
        return tuple(operators[at] for at in graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise InvalidModel(f"{operators[error.args[1][0]]} reads its own result") from None
