"""Takes MegEngine's fused float operators apart, so that later passes meet one spelling.

    FUSE_ADD_RELU(a, b)        ->  RELU(ADD(a, b))
    ConvBias(x, w, bias, z)    ->  activation(ADD(ADD(Convolution(x, w), bias), z))

Quantized operators stay whole: they round once. A float constant among the operands shows the type.
"""

from lite.frontends.graph import Operator, OperatorGraph
from lite.frontends.megengine import params
from lite.frontends.megengine.passes.editor import Editor


def unfuse(graph: OperatorGraph) -> OperatorGraph:
    editor = Editor(graph)
    for operator in graph.operators:
        inputs = operator.inputs
        if operator.type == "ConvBiasForward" and _has_float_filter(editor, operator):
            _convolution(editor, operator)
        elif operator.type != "Elemwise" or not any(map(editor.is_float, inputs)):
            editor.add(operator)
        elif operator.params.mode.startswith("FUSE_ADD_"):
            total = editor.elemwise(operator, "ADD", *inputs)
            mode = operator.params.mode.removeprefix("FUSE_ADD_")
            editor.elemwise(operator, mode, total, output=operator.outputs[0])
        elif operator.params.mode == "FUSE_MUL_ADD3" and len(inputs) == 3:
            product = editor.elemwise(operator, "MUL", *inputs[:2])
            editor.elemwise(operator, "ADD", product, inputs[2], output=operator.outputs[0])
        else:
            editor.add(operator)
    return editor.finish()


def _has_float_filter(editor: Editor, convolution: Operator) -> bool:
    source = editor.producers.get(weight := convolution.inputs[1])
    return editor.is_float(source.inputs[0] if source and source.type == "UnpackFilter" else weight)


def _convolution(editor: Editor, operator: Operator) -> None:
    p = operator.params
    plain = params.Convolution(**{field: getattr(p, field) for field in params.Convolution._fields})
    steps = [("ADD", term) for term in operator.inputs[2:]]
    steps += [(p.activation,)] * (p.activation != "IDENTITY")  # type: ignore[list-item]
    outputs = [*(None for _ in steps), operator.outputs[0]]
    y = editor.derive(
        operator, outputs[0], type="Convolution", params=plain, inputs=operator.inputs[:2]
    )
    for (mode, *terms), output in zip(steps, outputs[1:], strict=True):
        y = editor.elemwise(operator, mode, y, *terms, output=output)
