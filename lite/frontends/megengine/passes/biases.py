"""Moves a constant bias into the convolution or matrix product whose result it is added to.

    ADD(ADD(Convolution(x, w), residual), bias)   ->  ADD(ConvBias(x, w, bias), residual)
    ADD(Reshape(MatrixMul(x, w)), bias)           ->  Reshape(MatrixMul(x, w, bias))

ONNX Runtime fuses a convolution, its bias, a residual and an activation only in that order.
"""

from lite.frontends.graph import Operator, OperatorGraph
from lite.frontends.megengine import params
from lite.frontends.megengine.passes.editor import Editor

_DEPTH = 3  # sums to look through


def move_biases(graph: OperatorGraph) -> OperatorGraph:
    editor = Editor(graph)
    for operator in graph.operators:
        operands = editor.operands(operator.outputs[0], "ADD")
        for x, bias in (operands, operands[::-1]) if len(operands) == 2 else ():
            if editor.is_float(bias) and (path := _path(editor, x, bias, _DEPTH)):
                _rebuild(editor, path, bias, operator.outputs[0])
                break
        else:
            editor.add(operator)
    return editor.finish()


def _path(editor: Editor, variable: int, bias: int, depth: int) -> list[Operator]:
    """Lists the operators from one that can take the bias up to the one that makes `variable`.

    The list is empty if there is no such path, or if a value on it has another reader.
    """
    operator, shape = editor.producers.get(variable), editor.constants[bias].value.shape
    if operator is None or editor.uses[variable] != 1 or depth < 0:
        return []
    if operator.type == "Convolution":
        fits = operator.params.format == "NCHW" and len(shape) == 4
        return [operator] if fits and shape == (1, shape[1], 1, 1) else []
    if operator.type == "MatrixMul":
        return (
            [operator] if _columns(editor, operator) in (shape, shape[1:] * (shape[0] == 1)) else []
        )
    sources = editor.operands(variable, "ADD")
    if operator.type == "Reshape" and len(shape) == 1 and _keeps_last_axis(editor, operator):
        sources = operator.inputs[:1]
    for source in sources:
        if path := _path(editor, source, bias, depth - 1):
            return [*path, operator]
    return []


def _columns(editor: Editor, product: Operator) -> tuple[int] | None:
    if len(product.inputs) != 2 or product.params.format != "DEFAULT":
        return None
    weight = product.inputs[1]
    if not editor.is_float(weight) or editor.constants[weight].value.ndim != 2:
        return None
    return (editor.constants[weight].value.shape[0 if product.params.transpose_b else 1],)


def _keeps_last_axis(editor: Editor, reshape: Operator) -> bool:
    """Tells whether a reshape is `Reshape(x, Concat(..., GetVarShape(x)[-1:]))`, as in `Linear`."""
    x, target = reshape.inputs
    concat = editor.producers.get(target)
    last = concat and concat.type == "Concat" and editor.producers.get(concat.inputs[-1])
    if not last or last.type != "Subtensor" or len(last.inputs) != 2:
        return False
    shape, start = editor.producers.get(last.inputs[0]), editor.constants.get(last.inputs[1])
    return (
        reshape.params == params.OptionalAxis()
        and last.params.items == (params.IndexItem(0, True, False, False, False),)
        and start is not None
        and start.value.tolist() == [-1]
        and shape is not None
        and (shape.type, shape.params, shape.inputs) == ("GetVarShape", params.OptionalAxis(), (x,))
    )


def _rebuild(editor: Editor, path: list[Operator], bias: int, output: int) -> None:
    """Adds copies of the path with the bias. The old operators stay for readers of shapes."""
    first = path[0]._replace(inputs=(*path[0].inputs, bias))
    if first.type == "Convolution":
        first = first._replace(
            type="ConvBiasForward", params=params.ConvBias(**first.params._asdict())
        )
    old = new = -1
    for operator in (first, *path[1:]):
        inputs = tuple(new if variable == old else variable for variable in operator.inputs)
        old = operator.outputs[0]
        new = editor.derive(operator, output if old == path[-1].outputs[0] else None, inputs=inputs)
        editor.uses[new] = editor.uses[new] or 1
