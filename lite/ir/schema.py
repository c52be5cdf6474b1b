"""Lists the nodes that passes may match, each in its one canonical form.

The IR looks like ONNX, and is a small part of it. ONNX has many ways to say a thing: an axis may
count from the back, an attribute may be left out, and a pooling may round its size up. A pass
relies on none of those occurring. This table says what does occur, and the verifier enforces it.

Any other node is opaque: its `op` is `OPAQUE`, which no pass looks for, and it reaches the runtime
as it came. `Builder.opaque` makes such a node. For example, a `Concat` with `axis=1`
is canonical, and the same one with `axis=-3` is opaque.

A row has the names of nodes, a pattern for their operands, and their attributes. In the pattern,
`x` is an operand and `_` is one that is absent. An attribute is required unless it ends in `?`,
and `=a|b` lists its only values. A row that ends in `-> N` has N results, and others have one.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from lite.ir.protos import Node
from lite.ir.value import FLOAT, Value

_WINDOW = "strides pads dilations group"
_ACTIVATION = "activation? activation_params?"
_EPILOGUE = "activations activation_numbers"

_STANDARD = f"""
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity : x
    IsNaN Log Neg NonZero Not Reciprocal Relu Round Shape Sigmoid Sign Sin Sinh Softplus : x
    Sqrt Tan Tanh GlobalAveragePool : x
    Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Or Pow PRelu Sub Xor : xx
    Expand MatMul Unsqueeze : xx
    Clip Range Where QuantizeLinear : xxx
    MatMulInteger NonMaxSuppression : xxxx
    Slice : xxxxx
    ArgMax ArgMin : x axis keepdims? select_last_index?
    AveragePool : x kernel_shape strides pads? count_include_pad?
    BatchNormalization : xxxxx epsilon
    Cast : x to
    Concat : x+ axis
    Conv : xxx? strides? pads? dilations? group?
    ConvInteger : xxxx {_WINDOW}
    ConvTranspose : xxx? strides pads? dilations group output_padding?
    CumSum : xx exclusive? reverse?
    DeformConv : xxx[x_]x {_WINDOW} offset_group
    DepthToSpace : x blocksize mode=CRD
    DequantizeLinear : xxx axis?
    DynamicQuantizeLinear : x -> 3
    Einsum : xx equation
    Gather : xx axis
    GatherElements : xx axis?
    Gelu : x approximate?=none|tanh
    Gemm : xxx? transA transB
    HardSigmoid : x alpha beta
    InstanceNormalization : xxx epsilon
    LayerNormalization : xxx? axis epsilon
    LeakyRelu : x alpha
    LSTM : xxx[x_]_xx hidden_size direction -> 3
    MaxPool : x kernel_shape strides pads
    MaxRoiPool : xx pooled_shape spatial_scale
    Mod : xx fmod?
    Pad : xxx? mode?=constant|edge|reflect
    QLinearConv : x{{8,9}} {_WINDOW}
    RandomNormalLike RandomUniformLike : x dtype? seed?
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare : xx keepdims
    Reshape : xx allowzero=1
    Resize : x__x mode=nearest|linear coordinate_transformation_mode? nearest_mode?=floor
    RNN : xxx[x_]_x hidden_size direction activations -> 2
    RoiAlign : xxx output_height output_width sampling_ratio
    ScatterElements : xxx axis? reduction?=none|add
    Softmax : x axis
    Split : xx axis -> any
    TopK : xx largest? -> 2
    Transpose : x perm
"""
# ONNX Runtime's own operators, and those of its blocked layout.
_CONTRIB = f"""
    Attention : xxx(__x)? num_heads scale
    BiasGelu : xx
    FusedConv : xx(xx?)? strides? pads? dilations? group? {_ACTIVATION}
    FusedGemm : xxx? transA transB activation
    FusedMatMul : xx alpha transA? transB?
    MatMulIntegerToFloat : x{{6,7}}
    MultiHeadAttention : xxx(__x)? num_heads scale
    NhwcMaxPool : x kernel_shape strides pads
    QLinearAdd QLinearMul : x{{8}}
    QLinearConv : x{{8,9}} {_WINDOW} channels_last
    QLinearGlobalAveragePool : xxxxx channels_last
    QLinearSigmoid : xxxxx
    QuickGelu : x alpha
"""
_BLOCKED = f"""
    AveragePool : x kernel_shape strides pads? count_include_pad?
    Conv : xx(x|[x_]x)? strides? pads? dilations? group {_ACTIVATION}
    GlobalAveragePool : x
    MaxPool : x kernel_shape strides pads
    ReorderInput : x channels_last?
    ReorderOutput : x channels channels_last
    Upsample : x scales mode coordinate_transformation_mode
"""
# The nodes that ONNX lacks, which `composites.py` explains, and the compiler's own layers.
_LAYER = "geometry groups? transposed? activation? adds_last? shuffle? crop? role? is_exposed?"
_OWN = f"""
    Dequantize FlipSign : x types?
    Logistic PreciseTanh TanhSoftplus : x
    Patches : x kernel geometry types?
    PRelu : xx
    Quantize : x rounding types?
    QuantizedConv QuantizedConvTranspose : xx[x_]{{0,3}} geometry groups requantization types?
    QuantizedMatMul : xx(xx)? types?
    QuantizedPool : x kernel geometry mode types
    QuantizedResize : xx types
    Remap : xxx? border fill types?
    Silu : x alpha
    Suppress : x threshold count types?
    Layer : x[x_]{{4}}x {_LAYER}
    BlockedLayer : x[x_]{{4}}x+ {_LAYER} block runs?
"""
# lite's kernels. The head of each file in lite/kernels/src explains its operands and attributes.
_INT8_CONV = "algorithm operands input_channels output_channels padding shift hard_swish"
_INT8_CONV += f" residual_zero residual_scale bounds factor {_EPILOGUE}"
_NATIVE = f"""
    Attention : (xxx){{3,10}} scale heads
    Block : x channels_last
    ChannelDot : xx margins divisor
    Conv : xxx+ window residual algorithm {_EPILOGUE} spans? interleaving? gains? groups? items?
    Depthwise : x+ window mode {_EPILOGUE} spans? residual? projection? expansion? expansion_window?
    FewOutputs : xxx+ window {_EPILOGUE} spans
    Int8Add : xx grid factor scales zeros multiplies?
    Int8Conv : x{{7,8}} window {_INT8_CONV} grid
    Int8ConvToFloat Int8ConvToSums : x{{7,8}} window {_INT8_CONV} grid?
    Int8Pool : x window mode padding centre
    Int8Quantize : x grid factor planar?
    LayerNorm : xxx epsilon
    Linear : xxxx? output_count residual {_EPILOGUE}
    Mean Select : x+ spans
    NarrowGroups : xxx+ window groups output_count residual {_EPILOGUE} spans
    Norm : xxx+ groups epsilon residual {_EPILOGUE} spans
    Patches : x window
    Remap : xxx? border fill
    Resize : xxxx+ interpolation residual {_EPILOGUE} spans
    Suppress : x threshold count
    Unblock : x+ spans channels_last
"""
NATIVE = "lite.*:"  # stands for the domain of any build of the kernels


class Form(NamedTuple):
    operands: re.Pattern[str]
    required: frozenset[str]
    values: dict[str, list[str]]  # of each attribute; an empty list allows any
    results: int | None


def _forms(domain: str, table: str) -> dict[str, Form]:
    forms: dict[str, Form] = {}
    for row in table.strip().splitlines():
        names, _, rest = row.partition(" : ")
        rest, _, results = rest.partition(" -> ")
        pattern, *words = rest.split()
        attributes = [word.partition("=")[::2] for word in words]
        form = Form(
            re.compile(pattern),
            frozenset(name for name, _ in attributes if not name.endswith("?")),
            {name.rstrip("?"): values.split("|") if values else [] for name, values in attributes},
            None if results == "any" else int(results or 1),
        )
        forms |= {domain + name: form for name in names.split()}
    return forms


FORMS = _forms("", _STANDARD) | _forms("com.microsoft:", _CONTRIB) | _forms("lite:", _OWN)
FORMS |= _forms("com.microsoft.nchwc:", _BLOCKED) | _forms(NATIVE, _NATIVE)


def _are_axes(axes: Value) -> bool:
    return axes.const is not None and axes.const.size > 0 and bool((axes.const >= 0).all())


def _resizes_planes(node: Node, x: Value, *_: Value) -> bool:
    """Tells whether a Resize changes only an image's planes, in a known way.

    A uint8 image may have its channels last.
    """
    (y,), how = node.outputs, node.attributes.get("coordinate_transformation_mode", "half_pixel")
    if x.rank < 4 or y.shape[0] != x.shape[0] or (x.dtype == FLOAT and y.shape[1] != x.shape[1]):
        return False
    if node.attributes["mode"] == "nearest":
        return how == "asymmetric" and "nearest_mode" in node.attributes
    return how in ("asymmetric", "half_pixel", "align_corners")


def _drops_no_inner_axis(node: Node, x: Value) -> bool:
    return bool(node.attributes.get("keepdims", 1) or node.attributes["axis"] == x.rank - 1)


def _pads_outwards(node: Node, x: Value, pads: Value, *_: Value) -> bool:
    return pads.const is None or bool((pads.const >= 0).all())


# What the table cannot say: for some nodes, a demand and its test, which gets the operands too.
_ROWS: list[tuple[str, str, Callable[..., bool]]] = [
    ("ArgMax ArgMin", "drop no axis but the last", _drops_no_inner_axis),
    (
        "Einsum",
        "name each axis, also of its result",
        lambda node, *_: bool(re.fullmatch(r"[a-z,]+->[a-z]*", node.attributes["equation"])),
    ),
    ("MatMul", "multiply matrices", lambda node, x, y: min(x.rank, y.rank) >= 2),
    ("Pad", "cut nothing off", _pads_outwards),
    (
        "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Unsqueeze",
        "have known axes from 0 up",
        lambda node, x, axes: _are_axes(axes),
    ),
    ("Resize", "resize an image's planes, in a known way", _resizes_planes),
    ("Slice", "have known axes from 0 up", lambda node, *operands: _are_axes(operands[3])),
]
_DEMANDS = {op: (demand, test) for ops, demand, test in _ROWS for op in ops.split()}


def objection(node: Node) -> str | None:
    """Says why the node is not canonical, or returns None if it is."""
    if (form := FORMS.get(re.sub(r"^lite\.\w+:", NATIVE, node.op))) is None:
        return "the schema has no such node"
    given = "".join("_" if value is None else "x" for value in node.inputs)
    if not form.operands.fullmatch(given):
        return f"its operands must match {form.operands.pattern}, and are {given}"
    if form.results not in (None, len(node.outputs)):
        return f"it must have {form.results} results"
    if missing := form.required - node.attributes.keys():
        return f"it lacks the attribute {min(missing)}"
    for name, value in node.attributes.items():
        if name not in form.values:
            return f"it cannot have the attribute {name}"
        if form.values[name] and str(value) not in form.values[name]:
            return f"its {name} must be {' or '.join(form.values[name])}"
    if node.attributes.get("axis", 0) < 0:
        return "its axis must count from the front"
    demand, holds = _DEMANDS.get(node.op, ("", None))
    return f"it must {demand}" if holds and not holds(node, *node.inputs) else None
