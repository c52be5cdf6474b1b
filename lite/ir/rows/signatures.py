"""Says along which axes each kind of node treats the entries apart, and alike.

A signature labels the axes of the operands and of the results, as an einsum does. Along an axis
whose label a result has too, each entry of that result comes from the same entry of the operands.
So `Gemm` is `ik,kj->ij`, and rows may lie along `i` or `j`. The label None is in no result.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from lite.ir.protos import OPAQUE, Node
from lite.ir.value import Value

Labels = Sequence[Hashable]

ELEMENTWISE = """Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast Ceil Clip Cos Cosh
    Div Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish
    Identity IsNaN LeakyRelu Less LessOrEqual Log Max Min Mod Mul Neg Not Or Pow
    Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Sqrt Sub Tan Tanh Where Xor
    lite:Dequantize lite:FlipSign lite:Logistic lite:PRelu lite:PreciseTanh lite:Quantize lite:Silu
    lite:TanhSoftplus""".split()

_OPAQUE_ELEMENTWISE = "Celu Elu IsInf Mean Mish PRelu Selu Shrink Softsign ThresholdedRelu".split()
_OPAQUE_BY_ITEM = """AveragePool Conv ConvTranspose DepthToSpace GlobalLpPool GlobalMaxPool LRN
    LpPool MaxPool SpaceToDepth""".split()


class Signature(NamedTuple):
    """Labels the axes of a node's operands and results. An unlabelled operand may hold no rows."""

    inputs: Sequence[Labels]
    outputs: Sequence[Labels]


Rule = Callable[..., Signature | None]  # takes the node, and then its operands
_RULES: dict[str, Rule] = {}


def signature(node: Node) -> Signature | None:
    """Returns the signature of a node, or None if nothing is known of it."""
    if node.op == OPAQUE:
        return _opaque(node)
    return _RULES[node.op](node, *node.inputs) if node.op in _RULES else None


def _opaque(node: Node) -> Signature | None:
    """Returns the signature of one of ONNX's operators that treats the entries of axis 0 apart."""
    (op, given, *_), x = node.as_onnx, node.inputs[0]
    if x is None or not all(value is None or value.is_ranked for value in node.inputs):
        return None
    if op in ELEMENTWISE or op in _OPAQUE_ELEMENTWISE:
        return _elementwise(node, *node.inputs)
    if op in _OPAQUE_BY_ITEM and len(node.outputs) == 1:
        return _by_image(node, x)
    if op in ("Hardmax", "LogSoftmax", "LpNormalization", "TopK"):
        return _along(node, [given["axis"].i if "axis" in given else -1])
    if op in ("GRU", "LSTM", "RNN") and not ("layout" in given and given["layout"].i):
        steps = (None, "n", None)
        results = [(None, *steps) if y.rank == 4 else steps for y in node.outputs]
        return Signature([steps, (), (), (), ("n",), steps, steps], results)
    return None


def _rule(ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def _but(x: Value, axes: Iterable[int]) -> list[int | None]:
    """Labels each axis with its number, except that these `axes` get None."""
    mixed = {axis % x.rank for axis in axes}
    return [None if axis in mixed else axis for axis in range(x.rank)]


def _along(node: Node, axes: Iterable[int], operands: int = 1) -> Signature:
    """Returns the signature of a node that mixes these axes of its first operands, in place."""
    assert node.inputs[0] is not None
    labels = _but(node.inputs[0], axes)
    return Signature([labels] * operands, [labels] * len(node.outputs))


def _from_the_back(rank: int) -> range:
    return range(-rank, 0)


@_rule(" ".join(ELEMENTWISE))
def _elementwise(node: Node, *inputs: Value | None) -> Signature:
    labels = [_from_the_back(0 if x is None else x.rank) for x in inputs]
    return Signature(labels, [_from_the_back(node.outputs[0].rank)])


@_rule("DequantizeLinear QuantizeLinear")
def _on_a_grid(node: Node, x: Value, *_: Value) -> Signature | None:
    return None if "axis" in node.attributes else _elementwise(node, x)


@_rule("Expand")
def _expand(node: Node, x: Value, shape: Value) -> Signature | None:
    return _elementwise(node, x)


@_rule(
    """AveragePool BatchNormalization Conv ConvTranspose DepthToSpace GlobalAveragePool
    InstanceNormalization MaxPool Resize lite:QuantizedConvTranspose lite:QuantizedPool
    lite:QuantizedResize"""
)
def _by_image(node: Node, x: Value, *_: Value | None) -> Signature:
    return _along(node, range(1, x.rank))


@_rule("lite:QuantizedConv")
def _quantized_convolution(node: Node, x: Value, weight: Value, *added: Value | None) -> Signature:
    image = _but(x, range(1, x.rank))
    broadcast = [image[x.rank - (0 if v is None else v.rank) :] for v in added[:2]]
    return Signature([image, (), *broadcast], [image])  # The bias and the residual come last.


@_rule("lite:Patches")
def _patches(node: Node, x: Value) -> Signature:
    return Signature([("n", "c", None, None)], [("n", "c", None, None, None, None)])


@_rule("DeformConv")
def _deformable(node: Node, x: Value, *_: Value | None) -> Signature:
    image = _but(x, range(1, x.rank))
    return Signature([image, (), image, (), image], [image])  # then the offsets and the mask


@_rule("Transpose")
def _transpose(node: Node, x: Value) -> Signature:
    return Signature([range(x.rank)], [node.attributes["perm"]])


@_rule("ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare")
def _reduce(node: Node, x: Value, axes: Value) -> Signature | None:
    if axes.const is None:
        return None
    labels = _but(x, axes.const.tolist())
    kept = [label for label in labels if label is not None or node.attributes["keepdims"]]
    return Signature([labels], [kept])


@_rule("ArgMax ArgMin Softmax Split TopK")
def _one_axis(node: Node, x: Value, *_: Value) -> Signature:
    return _along(node, [node.attributes.get("axis", -1)])


@_rule("Concat GatherElements ScatterElements")
def _one_axis_of_all(node: Node, *inputs: Value) -> Signature:
    return _along(node, [node.attributes.get("axis", 0)], len(inputs))


@_rule("CumSum")
def _running_sum(node: Node, x: Value, axis: Value) -> Signature | None:
    return None if axis.scalar is None else _along(node, [axis.scalar])


@_rule("LayerNormalization")
def _layer_norm(node: Node, x: Value, *_: Value) -> Signature:
    return _along(node, range(node.attributes["axis"] % x.rank, x.rank))


@_rule("Slice")
def _slice(node: Node, x: Value, start: Value, stop: Value, axes: Value, step: Value) -> Signature:
    return _along(node, range(x.rank) if axes.const is None else axes.const.tolist())


@_rule("Pad")
def _pad(node: Node, x: Value, pads: Value, *_: Value) -> Signature | None:
    amounts = pads.items if pads.const is None else pads.const.tolist()
    if amounts is None:
        return None
    return _along(node, [place for place, amount in enumerate(amounts) if amount != 0])


@_rule("Gather")
def _gather(node: Node, x: Value, index: Value) -> Signature:
    axis = node.attributes["axis"] % x.rank
    labels, own = _but(x, [axis]), _from_the_back(index.rank)
    return Signature([labels, own], [[*labels[:axis], *own, *labels[axis + 1 :]]])


@_rule("Gemm")
def _gemm(node: Node, x: Value, y: Value, bias: Value | None = None) -> Signature:
    left, right = (-1 if node.attributes.get(flag) else 1 for flag in ("transA", "transB"))
    return Signature(
        ["ik"[::left], "kj"[::right], "ij"[2 - (0 if bias is None else bias.rank) :]], ["ij"]
    )


@_rule("MatMul lite:QuantizedMatMul")
def _matmul(node: Node, x: Value, y: Value, *_: Value) -> Signature | None:
    if min(x.rank, y.rank) < 2:
        return None
    pairs = zip((x, y, *node.outputs), ("ik", "kj", "ij"), strict=True)
    *inputs, output = ([*_from_the_back(value.rank - 2), *last] for value, last in pairs)
    return Signature(inputs, [output])


@_rule("Einsum")
def _einsum(node: Node, *_: Value) -> Signature:
    terms, result = node.attributes["equation"].split("->")
    return Signature(terms.split(","), [result])


@_rule("LSTM RNN")
def _recurrent(node: Node, *_: Value | None) -> Signature:
    steps = (None, "n", None)  # of the input, and of each first or last state
    return Signature([steps, (), (), (), (), steps, steps], [(None, *steps), steps, steps])
