"""Prints and checks a list of nodes."""

from collections.abc import Iterable, Sequence

from lite.errors import InvalidModel
from lite.ir import protos, schema
from lite.ir.faults import Mismatch
from lite.ir.protos import Node
from lite.ir.value import Value, shown


def _typed(value: Value) -> str:
    return f"{value.name}: {value.dtype}{shown(value.shape)}"


def _operand(value: Value | None) -> str:
    if value is None or value.const is None:
        return "_" if value is None else value.name
    small = value.const.size <= 8
    return str(value.const.tolist()) if small else f"constant {value.dtype}{shown(value.shape)}"


def _line(node: Node) -> str:
    arguments = [*map(_operand, node.inputs), *(f"{k}={v}" for k, v in node.attributes.items())]
    op = f"numpy.{node.op}".rstrip(".") if node.host else node.op
    return f"{', '.join(map(_typed, node.outputs))} = {op}({', '.join(arguments)})"


def text(inputs: Iterable[Value], nodes: Iterable[Node], results: Iterable[Value]) -> str:
    lines = [f"input {_typed(value)}" for value in inputs] + list(map(_line, nodes))
    return "\n".join(lines + [f"output {_operand(value)}" for value in results])


def _same_type(value: Value, dtype: object, shape: Sequence[object]) -> bool:
    if value.dtype != dtype or value.rank != len(shape):
        return False
    pairs = zip(value.shape, shape, strict=True)
    return all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def check(inputs: Iterable[Value], nodes: Iterable[Node], results: Iterable[Value]) -> None:
    """Raises InvalidModel unless the nodes are well formed.

    Each value must be made once, before it is read, and have the type that ONNX infers for it. Each
    node must be canonical or opaque.
    """
    made = {value.name: value for value in inputs}

    def read(value: Value | None) -> None:
        if value is None or value.const is not None:
            return
        if value.name not in made:
            raise InvalidModel(f"{value.name} is read before it is made")
        if not _same_type(made[value.name], value.dtype, value.shape):
            raise InvalidModel(f"{_typed(made[value.name])} is read as {_typed(value)}")

    for node in nodes:
        for value in node.inputs:
            read(value)
        for value in node.outputs:
            if made.setdefault(value.name, value) is not value:
                raise InvalidModel(f"{value.name} is made twice")
        if node.host or node.op == protos.OPAQUE:
            continue
        if objection := schema.objection(node):
            raise InvalidModel(f"{_line(node)} is not canonical: {objection}")
        if ":" not in node.op:
            _check_types(node)
    for value in results:
        read(value)


def _check_types(node: Node) -> None:
    try:
        types = protos.infer(node.op, node.inputs, len(node.outputs), node.attributes)
    except protos.UnknownRank:
        return
    except Mismatch as reason:
        raise InvalidModel(f"{_line(node)}: {reason}") from None
    for value, (dtype, shape) in zip(node.outputs, types, strict=True):
        if not _same_type(value, dtype, shape):
            raise InvalidModel(f"{_line(node)} gives {dtype}{shown(shape)}")


def check_replacement(old: Value, new: Value) -> None:
    if not _same_type(old, new.dtype, new.shape):
        raise InvalidModel(f"{_typed(old)} is replaced by {_typed(new)}")
