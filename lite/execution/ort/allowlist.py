"""Keeps on the CPU the nodes that a provider would take, and get wrong.

CUDA's provider has no such list, since it crashes on many graphs whose nodes are placed this way.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from lite.program import OnnxStage

MARK = "@cpu"  # in the name of such a node

# WGSL allows coarse logarithms, powers and trigonometry, and the plugin miscomputes broadcast
# logic, instance normalisation and more. So here, only what has been seen to be right is trusted.
_SOUND_ON_WEBGPU = frozenset(
    "Abs Add ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Conv ConvTranspose "
    "CumSum DepthToSpace Div Einsum Equal Erf Exp Expand Flatten Floor Gather GatherElements Gelu "
    "Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Identity "
    "LSTM LayerNormalization LeakyRelu Less LessOrEqual MatMul Max MaxPool Min Mul Neg Not PRelu "
    "Pad Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu "
    "Reshape Resize Shape Sigmoid Slice Softmax Softplus Split Sqrt Squeeze Sub Tanh Tile "
    "Transpose Unsqueeze Where".split()
)
# OpenVINO computes integers in float32 or 32 bits, and settles ties and odd boxes its own way.
_SOUND_ON_OPENVINO = frozenset(
    "Abs Add AveragePool BatchNormalization Clip Conv ConvTranspose DepthToSpace Div Erf Exp Gelu "
    "Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish InstanceNormalization "
    "LayerNormalization LeakyRelu MatMul Max MaxPool Min Mul Neg PRelu Pad Pow Reciprocal "
    "ReduceMax ReduceMean ReduceSum Relu Resize Sigmoid Softmax Sqrt Sub Tanh".split()
)
_MOVES = frozenset(
    "Concat DequantizeLinear Expand Flatten Gather Identity QuantizeLinear Reshape Shape Slice "
    "Split Squeeze Transpose Unsqueeze".split()
)
_KEEP_ERRORS = "Add Expand Gather Mul Reshape Slice Squeeze Sub Unsqueeze".split()
_WIDE = (1, 6, 7, 9, 10)  # ONNX's float32, int32, int64, bool and float16


class Facts:
    """Holds what the rules need to know of a stage's values: types, constants and data flow."""

    def __init__(self, stage: OnnxStage) -> None:
        import onnx

        self.model, self._weights = onnx.shape_inference.infer_shapes(stage.model), stage.weights
        graph = self.model.graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        values = (*graph.input, *graph.value_info, *graph.output)
        self._types = {value.name: value.type.tensor_type for value in values}
        self.from_data = {value.name for value in graph.input}  # what depends on inputs' values
        for node in graph.node:
            if node.op_type != "Shape" and not self.from_data.isdisjoint(node.input):
                self.from_data.update(node.output)
        # These values reach a Floor or Ceil, where an error in the last bit moves a whole number.
        self.truncated: set[str] = set()
        for node in reversed(graph.node):
            passes = node.op_type in _KEEP_ERRORS and node.output[0] in self.truncated
            if passes or node.op_type in ("Floor", "Ceil"):
                self.truncated.update(node.input)

    def constant(self, name: str) -> NDArray[Any] | None:
        from onnx import numpy_helper

        if name in self._weights or name not in self._constants:
            return self._weights.get(name)
        return numpy_helper.to_array(self._constants[name])

    def first_size(self, name: str) -> int:
        """Returns the size of a value's first axis, or 0 if it is unknown."""
        if name in self._constants:
            return int(self._constants[name].dims[0])
        dims = self._types[name].shape.dim if name in self._types else ()
        return int(dims[0].dim_value) if dims else 0

    def is_float(self, name: str) -> bool:
        return name in self._types and self._types[name].elem_type == 1

    def types(self, node: Any) -> list[Any]:
        return [self._types[name] for name in (*node.input, *node.output) if name in self._types]


Rule = Callable[[Any, Facts], bool]


def _attributes(node: Any) -> dict[str, Any]:
    return {item.name: item.ints or [item.i] for item in node.attribute}


def on_webgpu(node: Any, facts: Facts) -> bool:
    op, lists = node.op_type, _attributes(node)
    if any(kind.elem_type not in _WIDE for kind in facts.types(node)):
        return False
    if op == "Slice" and len(node.input) > 4:
        steps = facts.constant(node.input[4])
        return steps is not None and bool((steps > 0).all())
    if op in ("Conv", "ConvTranspose") and len(lists.get("strides", ())) > 2:
        return False
    if op == "Conv" and (groups := lists.get("group", [1])[0]) > 1:
        outputs = facts.first_size(node.input[1]) // int(groups)
        return outputs > 0 and (outputs < 4 or outputs % 4 == 0)  # else its vectors span two groups
    if op == "ConvTranspose":
        return {*lists.get("group", ()), *lists.get("dilations", ())} <= {1}
    if op == "Div":  # a shader's division is not correctly rounded
        return node.output[0] not in facts.truncated
    if op == "Split":
        return len(node.output) < 8  # a shader is sure of eight buffers
    return op in _SOUND_ON_WEBGPU


def on_openvino(node: Any, facts: Facts) -> bool:
    op, data = node.op_type, [name for name in node.input if name in facts.from_data]
    if not data or op in _MOVES:
        return True
    if op == "Cast":
        kinds = [kind.elem_type for kind in facts.types(node)]
        return facts.is_float(node.output[0]) or kinds == [6, 7]  # an index, from int32 to int64
    if op in ("Conv", "ConvTranspose") and node.input[1] in data:
        return False
    return op in _SOUND_ON_OPENVINO and all(map(facts.is_float, data))


def marked(stage: OnnxStage, allows: Rule) -> bytes | None:
    """Returns the graph with a MARK on each node that must stay on the CPU, or None for none."""
    facts = Facts(stage)
    nodes = [node for node in facts.model.graph.node if not allows(node, facts)]
    for node in nodes:
        node.name += MARK
    del facts.model.graph.value_info[:]
    return facts.model.SerializeToString() if nodes else None
