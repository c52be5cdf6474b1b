"""Walks the operators of an ONNX file, and turns each into canonical nodes or an opaque one."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np
from onnx import helper

from lite.errors import ShapeError, UnsupportedModel, quoted
from lite.frontends.graph import Input, OperatorGraph, Output
from lite.frontends.onnx import control_flow, int8, ops, versions
from lite.frontends.onnx.nodes import FileNode
from lite.frontends.onnx.opaque import OpaqueNodes
from lite.frontends.onnx.registry import Padded, Site
from lite.frontends.onnx.sizes import SizeTables
from lite.frontends.picture_inputs import own_input
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.builder import Builder, Shape
from lite.ir.dtypes import is_plain
from lite.ir.faults import Mismatch, Unsupported, UnsupportedOps
from lite.ir.folding import allowance
from lite.ir.graph import Graph
from lite.ir.origin import Origin
from lite.ir.value import Value, shown
from lite.program import Shape as InputShape

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# A file can pair any operator with any operands, and plain Python finds some faults first.
_FAULTS = (Mismatch, ValueError, IndexError, ArithmeticError, TypeError)


def build(graph: OperatorGraph, shapes: Sequence[InputShape], memory_limit: int | None) -> Graph:
    weight_bytes = sum(constant.value.nbytes for constant in graph.constants.values())
    b = Builder(allowance(weight_bytes, memory_limit))
    importer, refused = Importer(b), list[tuple[Origin, str]]()
    inputs = _inputs(b, graph, shapes)
    pairs = zip(graph.inputs, inputs, strict=True)
    values = importer.sources(graph, [own_input(item, x) for item, x in pairs])
    for operator in graph.operators:
        if not all(variable in values for variable in operator.inputs):
            continue  # It reads an operator that was refused.
        operands = [values[variable] for variable in operator.inputs]
        is_quantized = any(x.quantized for x in operands)
        b.origin = operator.origin._replace(
            is_layer=operator.type in _LAYERS, is_quantized=is_quantized
        )
        try:
            if isinstance(operator.params, FileNode):
                results = importer.node(operator.params, operands)
            else:
                results = [int8.lowered(operator, operands)]
        except Unsupported as reason:
            refused.append((operator.origin, str(reason)))
        except _FAULTS as reason:
            raise ShapeError(f"{operator}: {reason}") from reason
        else:
            values.update(zip(operator.outputs, results, strict=True))
    if refused:
        raise UnsupportedOps(refused)
    return Graph(b, inputs, [_output(o, values[o.variable]) for o in graph.outputs], values)


def _inputs(b: Builder, graph: OperatorGraph, shapes: Sequence[Shape]) -> list[Value]:
    """Makes the inputs. Unknown sizes of one name are one size, which the engine makes sure of."""
    inputs = [_input(b, item, shape) for item, shape in zip(graph.inputs, shapes, strict=True)]
    for group in graph.tied_axes():
        unknown = [(inputs[place], axis) for place, axis in group if shapes[place][axis] is None]
        for x, axis in unknown[1:]:
            x.shape = (*x.shape[:axis], unknown[0][0].shape[unknown[0][1]], *x.shape[axis + 1 :])
    return inputs


def _input(b: Builder, item: Input, shape: Shape) -> Value:
    if item.declared is None and tuple(shape) == (None,):  # The file does not even give its rank.
        x = b.input(item.dtype.numpy, ())
        x.is_ranked = False
        return x
    declared = tuple(shape) if item.declared is None else item.declared
    fixed = [size if isinstance(size, int) else None for size in declared]
    if len(fixed) != len(shape) or any(
        n not in (None, m) for n, m in zip(fixed, shape, strict=True)
    ):
        # An export holds its fixed sizes in its constants too, so others could run and be wrong.
        raise ShapeError(
            f"the file fixes the shape of {quoted(item.name)} as {shown(fixed)}. "
            "Export it with open axes for other sizes"
        )
    return b.input(item.dtype.numpy, shape)


def _output(output: Output, y: Value) -> Value:
    if output.declared_type not in (None, y.dtype.name):
        raise UnsupportedModel(
            f"its output {quoted(output.name)} is declared as {output.declared_type}, and is not"
        )
    if output.shape_only:
        if not y.is_ranked:
            raise UnsupportedModel(f"only a run tells the rank of its output {quoted(output.name)}")
        return a.full(y.b, y.shape, 0, y.dtype)
    return y


class Importer:
    """Imports the nodes of one graph. A branch or a loop's body has an importer of its own."""

    def __init__(self, b: Builder) -> None:
        self.b, self.opaque, self.sizes = b, OpaqueNodes(b), SizeTables(b)
        self._padded: dict[str, Padded] = {}

    def inner(self) -> "Importer":
        return Importer(self.b.inner())

    def sources(self, graph: OperatorGraph, inputs: Sequence[Value]) -> dict[int, Value]:
        """Returns the values of a graph's inputs and constants."""
        values = dict(zip((item.variable for item in graph.inputs), inputs, strict=True))
        for variable, (dtype, array) in graph.constants.items():
            typed = dtype if dtype.quantized else None
            values[variable] = self.b.const(array).with_logical_dtype(typed)
        return values

    def inline(self, graph: OperatorGraph, inputs: Sequence[Value]) -> list[Value]:
        """Imports a whole graph as a part of the present operator, and returns its outputs."""
        values = self.sources(graph, inputs)
        for operator in graph.operators:
            results = self.node(operator.params, [values[v] for v in operator.inputs])
            values.update(zip(operator.outputs, results, strict=True))
        return [values[output.variable] for output in graph.outputs]

    def node(self, node: FileNode, operands: Sequence[Value]) -> list[Value]:
        """Imports a node. Its operands are the inputs that are present, and what it captures."""
        if operands and operands[0].quantized:  # A tuning has this node move bytes.
            typed, operands = operands[0].logical_dtype, [_stored(x) for x in operands]
            results = self._canonical(node, operands) or self._as_it_came(node, operands)
            return [y.with_logical_dtype(typed) for y in results]
        results = (
            self._followed(node, operands)
            or self._canonical(node, operands)
            or control_flow.imported(self, node, operands)
            or self._as_it_came(node, operands)
        )
        doubtful = self.b.may_be_zero
        if doubtful and any(size in doubtful for x in operands for size in x.shape):
            given = {size for x in operands for size in x.shape}
            made = {size for y in results for size in y.shape if isinstance(size, Value)}
            doubtful |= made - given
        return results

    def _followed(self, node: FileNode, operands: Sequence[Value]) -> list[Value] | None:
        if node.domain or node.captured:
            return None
        code = node.attributes.get("to") if node.op == "Cast" else None
        is_known = code in helper.get_all_tensor_dtypes() if code else False
        to = np.dtype(helper.tensor_dtype_to_np_dtype(code)) if code and is_known else None
        return self.sizes.followed(
            node.op,
            to,
            operands,
            lambda others: self._canonical(node, others) or self._as_it_came(node, others),
        )

    def _canonical(self, node: FileNode, operands: Sequence[Value]) -> list[Value] | None:
        """Calls the operator's function, or returns None if that does not take the node."""
        entry = ops.IMPORTS.get((node.domain, node.op))
        if entry is None or not all(x.is_ranked and is_plain(x.dtype) for x in operands):
            return None
        site = Site(
            self.b, node, self.sizes, self._padded, functools.partial(self._shaped, node, operands)
        )
        try:
            bound = entry.signature.bind(site, *node.placed(operands), **node.attributes)
        except TypeError:
            return None
        with contextlib.suppress(Unsupported):
            made = entry.function(*bound.args, **bound.kwargs)
            results = [made] if isinstance(made, Value) else list(made)
            if len(results) >= len(node.has_outputs):
                return [y for y, is_used in zip(results, node.has_outputs, strict=False) if is_used]
        return None

    def _shaped(self, node: FileNode, operands: Sequence[Value], shape: Shape) -> Value:
        return self._as_it_came(node, operands, shape)[0]

    def _as_it_came(
        self, node: FileNode, operands: Sequence[Value], shape: Shape | None = None
    ) -> list[Value]:
        if not versions.is_outdated(node):
            return self.opaque.add(node, operands, shape)
        graph = versions.updated(node, list(map(self.opaque.type_of, operands)))
        return self.inline(graph, operands)


def _stored(x: Value) -> Value:
    return q.unsigned(x) if x.quantized else x
