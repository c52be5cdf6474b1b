"""The steps of random ONNX graphs. Each varies every attribute of its operator, in every opset.

A step takes the `Maker` and a value, and returns the next value. It may well be invalid: the maker
drops a step that ONNX Runtime refuses.
"""

import math

import numpy as np

from onnx_files import floats, ints, port

STEPS = {}
END = 2**63 - 1


def step(weight=1):
    def register(function):
        STEPS[function] = weight
        return function

    return register


def window(g, x, pools=False):
    count = x.ndim - 2
    kernel = [g.pick(1, 1, 2, 3, 3, 3, 4, 5) for _ in range(count)]
    kernel = g.pick(kernel, kernel[:1] * count)
    how = {
        "strides": g.maybe([g.pick(1, 1, 2, 2, 3) for _ in kernel]),
        "dilations": g.maybe([g.pick(1, 2, 3) for _ in kernel], 0.15 if pools else 0.3),
    }
    if g.chance(0.25):
        return kernel, how | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET")}
    uneven = [g.integer(size + 2 * (not pools)) for size in kernel * 2]
    return kernel, how | {"pads": g.pick(None, uneven, [size // 2 for size in kernel * 2])}


@step(12)
def conv(g, x):
    channels, (kernel, how) = x.shape[1], window(g, x)
    groups = g.pick(1, 1, 1, channels, math.gcd(channels, g.pick(2, 4)))
    outputs = groups * g.pick(1, 1, 2, 8) if groups > 1 else g.pick(1, 3, 16, 20, 32, channels)
    weight = g.weights(outputs, channels // groups, *kernel)
    how |= {"group": groups, "kernel_shape": g.maybe(kernel)}
    return g.op("Conv", x, weight, g.maybe(g.normal(outputs)), **how)


@step(3)
def conv_transpose(g, x):
    channels, (kernel, how) = x.shape[1], window(g, x)
    groups, outputs = g.pick(1, 1, 1, channels), g.pick(1, 3, 16)
    how |= g.pick({}, {"strides": kernel}, {"strides": [max(n // 2, 1) for n in kernel]})
    how["output_padding"] = g.maybe([g.integer(2) for _ in kernel], 0.2)
    how["output_shape"] = g.maybe([2 * n for n in x.shape[2:]], 0.1)
    weight = g.weights(channels, outputs if groups == 1 else 1, *kernel)
    bias = g.maybe(g.normal(weight.shape[1] * groups))
    return g.op("ConvTranspose", x, weight, bias, group=groups, **how)


@step(5)
def pool(g, x):
    op, (kernel, how) = (
        g.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"),
        window(g, x, True),
    )
    how["ceil_mode"] = g.maybe(g.integer(2))
    if op == "AveragePool":
        how["count_include_pad"] = g.maybe(g.integer(2))
    if op == "MaxPool" and g.chance(0.1):
        return g.op(op, x, kernel_shape=kernel, storage_order=g.integer(2), results=2, **how)[0]
    return g.op(op, x, kernel_shape=kernel, **how)


@step(2)
def gate(g, x):
    means = g.op(g.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), x)
    return g.pick(means, g.op("Mul", x, g.op(g.pick("Sigmoid", "HardSigmoid"), means)))


@step(7)
def activation(g, x):
    number = g.pick(-0.5, 0.0, 0.1, 1.0, 1.5)
    op, how = g.pick(
        *((op, {}) for op in "Relu Relu Sigmoid Tanh HardSwish Softplus Softsign Mish Erf".split()),
        *((op, {}) for op in "Abs Neg Sin Identity Dropout com.microsoft:FastGelu".split()),
        *(
            (op, {"alpha": g.maybe(number)})
            for op in "LeakyRelu Elu Swish com.microsoft:QuickGelu".split()
        ),
        ("HardSigmoid", {"alpha": g.maybe(number), "beta": g.maybe(0.3)}),
        ("Gelu", {"approximate": g.pick(None, "none", "tanh")}),
    )
    return g.op(op, x, **how)


@step(2)
def clip(g, x):
    low, high = (g.maybe(g.pick(-1.0, 0.0, 0.5, 6.0), 0.7) for _ in range(2))
    if g.opset < 11:
        return g.op("Clip", x, min=low, max=high)
    return g.op("Clip", x, *(n if n is None else np.float32(n) for n in (low, high)))


def broadcasting(g, x):
    shape = [g.pick(n, 1) for n in x.shape][g.integer(x.ndim + 1) :]
    by_channel = [*x.shape[1:2], *[1] * (x.ndim - 2)]
    return g.pick(
        [], [1], [1] * x.ndim, by_channel, by_channel, [1, *by_channel], x.shape[-1:], shape
    )


@step(7)
def arithmetic(g, x):
    op, other = (
        g.pick("Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min", "PRelu"),
        g.normal(*broadcasting(g, x)),
    )
    if op in ("Div", "PRelu"):
        return g.op(op, x, np.asarray(other + np.sign(other)))
    return g.op(op, *g.pick((x, other), (other, x)))


@step(5)
def merge(g, x):
    others = [y for y in g.values if y.shape == x.shape and y.dtype == x.dtype]
    op = g.pick("Add", "Add", "Mul", "Sub", "Max", "Sum", "Mean", "Concat", "Concat")
    if op == "Concat":
        return g.op(op, x, g.pick(*others), axis=g.pick(1, g.axis(x)))
    return g.op(
        op, x, *(g.pick(*others) for _ in range(g.pick(1, 2) if op in ("Sum", "Max") else 1))
    )


@step(2)
def spelled_out(g, x):
    f = np.float32
    match g.integer(5):
        case 0:
            return g.op("Mul", x, g.op("Sigmoid", x))
        case 1:
            gate = g.op("Clip", g.op("Add", x, f(3)), f(0), f(6))
            return g.op("Div", g.op("Mul", x, gate), f(6))
        case 2:
            curve = g.op("Add", g.op("Erf", g.op("Div", x, f(2**0.5))), f(1))
            return g.op("Mul", g.op("Mul", x, curve), f(0.5))
        case 3:
            return g.op(
                "Pow", g.op("Add", g.op("Abs", x), f(1)), g.pick(f(2), f(0.5), np.int64(-1))
            )
    axes = [g.pick(-1, 1)]
    centred = g.op("Sub", x, g.listing("ReduceMean", x, 18, axes=axes))
    variance = g.listing("ReduceMean", g.op("Pow", centred, f(2)), 18, axes=axes)
    y = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, f(0.1))))
    return g.op("Add", g.op("Mul", y, g.normal(*broadcasting(g, x))), g.normal(x.shape[-1]))


@step(5)
def norm(g, x):
    channels, axis, epsilon = x.shape[1], g.axis(x), g.pick(0.1, 0.01)
    scale, shift = (g.normal(channels) for _ in range(2))
    match g.integer(7):
        case 0 | 1:
            moments = g.normal(channels), abs(g.normal(channels)) + 1
            how = {"epsilon": g.maybe(epsilon), "momentum": g.maybe(0.5)}
            return g.op("BatchNormalization", x, scale, shift, *moments, **how)
        case 2:
            return g.op("InstanceNormalization", x, scale, shift, epsilon=epsilon)
        case 3:
            groups = g.pick(1, 2, 4, channels)
            return g.op("GroupNormalization", x, scale, shift, num_groups=groups, epsilon=epsilon)
        case 4:
            inner = g.pick(x.shape[axis:], x.shape[axis:], x.shape[-1:])
            vectors = g.normal(*inner), g.maybe(g.normal(*inner))
            return g.op("LayerNormalization", x, *vectors, axis=axis, epsilon=epsilon)
        case 5:
            return g.op("LRN", x, size=3)
    return g.op(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=g.maybe(axis))


@step(3)
def reduction(g, x):
    op = "Reduce" + g.pick(
        "Mean", "Mean", "Sum", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"
    )
    axes = g.pick(None, [g.axis(x)], [g.axis(x)], [-1, -2], list(range(2, x.ndim)) or None)
    how = {"keepdims": g.maybe(g.integer(2)), "noop_with_empty_axes": g.maybe(g.integer(2), 0.2)}
    return g.listing(op, x, 13 if op == "ReduceSum" else 18, how, axes=axes)


@step(4)
def product(g, x):
    inner, outputs = x.shape[-1], g.pick(1, 5, 16, 40)
    match g.integer(5):
        case 0:
            rows = g.op("Flatten", x, axis=g.pick(None, -1, x.ndim - 1, 0, x.ndim))
            flips = g.integer(2), g.integer(2)
            weight = g.weights(outputs, rows.shape[1 - flips[0]])
            bias = g.maybe(
                g.normal(*g.pick([outputs], [1, outputs], [], [rows.shape[flips[0]], 1]))
            )
            how = {"alpha": g.maybe(0.5, 0.3), "beta": g.maybe(g.pick(0.0, 2.0), 0.3)}
            weight = weight if flips[1] else weight.T
            return g.op("Gemm", rows, weight, bias, transA=flips[0], transB=flips[1], **how)
        case 1:
            swap = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
            scores = g.op(
                "Div", g.op("MatMul", x, g.op("Transpose", x, perm=swap)), np.float32(inner)
            )
            scores = g.pick(scores, g.op("Add", scores, g.normal(x.shape[-2])))
            return g.op("MatMul", g.op("Softmax", scores, axis=-1), x)
        case 2:
            letters = "abcde"[: x.ndim]
            equation = g.pick(f"{letters},z{letters[-1]}->{letters[:-1]}z", "...a, za -> ...z")
            return g.op("Einsum", x, g.weights(outputs, inner), equation=equation)
    weight = g.weights(outputs, inner).T
    return g.op("MatMul", x, g.pick(weight, weight, weight[:, 0], weight[None]))


@step(5)
def resize(g, x):
    factors = [g.pick(1, 2, 2, 2, 3, 0.5, 1.5, 0.6) for _ in x.shape[2:]]
    factors = [1, g.pick(1, 1, 1, 1, 2), *g.pick(factors, factors[:1] * len(factors))]
    mode = g.pick(None, "nearest", "linear", "linear", "cubic" if g.opset > 10 else None)
    if g.opset < 9:
        return g.op("Upsample", x, mode=mode, scales=list(map(float, factors)))
    if g.opset < 11:
        return g.op("Upsample" if g.opset == 9 else "Resize", x, floats(*factors), mode=mode)
    places = """half_pixel pytorch_half_pixel asymmetric asymmetric align_corners
        half_pixel_symmetric tf_half_pixel_for_nn"""
    how = {
        "mode": mode,
        "coordinate_transformation_mode": g.pick(None, *places.split()),
        "nearest_mode": g.pick(None, "floor", "floor", "ceil", "round_prefer_ceil"),
        "antialias": g.maybe(1, 0.1),
        "exclude_outside": g.maybe(1, 0.05),
        "cubic_coeff_a": g.maybe(-0.5, 0.1),
        "keep_aspect_ratio_policy": g.maybe(g.pick("not_larger", "not_smaller"), 0.1),
    }
    absent, first = floats() if g.opset < 13 else None, 2 * (g.opset >= 18 and g.chance(0.3))
    how["axes"] = list(range(2 - x.ndim, 0)) if first else None
    if g.chance(0.5):
        return g.op("Resize", x, absent, floats(*factors[first:]), **how)
    sizes = ints(*(max(int(n * f), 1) for n, f in zip(x.shape, factors, strict=True)))[first:]
    if not first and g.chance(0.5):
        sizes = g.op("Concat", g.cut(g.op("Shape", x), [0], [2]), sizes[2:], axis=0)
    return g.op("Resize", x, absent, absent, sizes, **how)


@step(3)
def pad(g, x):
    lead = g.pick(2, 2, 2, 0)
    pads = [0 if axis < lead else g.pick(0, 1, 1, 2, -1) for axis in [*range(x.ndim)] * 2]
    mode, value = g.pick(None, "constant", "edge", "reflect", "wrap"), g.pick(None, 0.0, 1.5)
    if g.opset < 11:
        return g.op("Pad", x, pads=pads, mode=mode, value=value)
    value = None if value is None else np.float32(value)
    if g.opset >= 18 and g.chance(0.3):
        return g.op("Pad", x, ints(1, 2), value, ints(g.axis(x)), mode=mode)
    y = g.op("Pad", x, ints(*pads), value, mode=mode)
    return conv(g, y) if g.chance(0.5) else y


@step(4)
def cut(g, x):
    axes = sorted({g.axis(x) % x.ndim, g.pick(1, -1) % x.ndim})[: g.pick(1, 2)]
    steps = [g.pick(1, 1, 1, 2, -1, -2) for _ in axes]
    starts = [g.pick(0, 1, -3, -99) if n > 0 else g.pick(-1, 2, 99, -99) for n in steps]
    ends = [
        g.pick(END, 2**31 - 1, -1, 4, 99) if n > 0 else g.pick(-END, 0, -99, END) for n in steps
    ]
    axes = [axis - x.ndim * g.integer(2) for axis in axes]
    return g.cut(x, starts, ends, axes, None if set(steps) == {1} else steps)


@step(2)
def split(g, x):
    axis = g.pick(1, g.axis(x))
    first = g.integer(x.shape[axis] + 1)
    sizes = g.maybe([first, x.shape[axis] - first])
    how = {"axis": axis, "results": 2, "num_outputs": 2 if g.opset >= 18 and not sizes else None}
    parts = g.listing("Split", x, 13, how, split=sizes)
    return g.pick(*parts, g.op("Concat", *parts[::-1], axis=axis))


@step(2)
def gather(g, x):
    axis = g.axis(x)
    index = g.random.integers(
        -x.shape[axis], x.shape[axis], g.pick((), (3,), (x.shape[axis],), (2, 2))
    )
    return g.op("Gather", x, index.astype(g.pick("int32", "int64")), axis=axis)


@step(5)
def rearrange(g, x):
    axis, block = g.axis(x), g.pick(2, 2, 3)
    match g.integer(8):
        case 0 | 1:
            return g.op("Transpose", x, perm=g.maybe(g.random.permutation(x.ndim).tolist(), 0.9))
        case 2:
            return g.listing("Unsqueeze", x, 13, axes=g.pick([axis], [-1, 0], [2]))
        case 3:
            return g.listing("Squeeze", x, 13, axes=g.maybe([axis]))
        case 4:
            return g.op("DepthToSpace", x, blocksize=block, mode=g.pick(None, "DCR", "CRD", "CRD"))
        case 5:
            return g.op("SpaceToDepth", x, blocksize=block)
        case 6:
            return g.op("Tile", x, ints(*(g.pick(1, 1, 2) for _ in x.shape)))
    shape = g.pick([0, -1], [0, 0, -1], [0, 2, -1, x.shape[-1]], [-1, *x.shape[1:]], [0, 0, 1, -1])
    return g.op("Reshape", x, ints(*shape), allowzero=g.maybe(0, 0.2))


@step(5)
def computed_shape(g, x):
    """Spells sizes as the exporters of PyTorch, Paddle and TensorFlow do."""
    shape = g.op("Shape", x)
    if g.chance(0.3):
        shape = g.op("Cast", g.op("Cast", shape, to=6), to=7)

    def size(axis):
        if g.opset >= 15 and g.chance(0.3):
            return g.op("Shape", x, start=axis, end=axis + 1 or None)
        return g.listing("Unsqueeze", g.op("Gather", shape, np.int64(axis)), 13, axes=[0])

    def joined(*parts):
        return g.op("Concat", *parts, axis=0)

    match g.integer(8):
        case 0:
            halves = g.op(
                "Reshape", x, joined(size(0), ints(2), g.op("Div", size(1), ints(2)), ints(-1))
            )
            return g.op("Reshape", g.op("Transpose", halves, perm=[0, 2, 1, 3]), shape)
        case 1:
            return g.op(
                "Reshape", x, joined(g.op("Mul", size(0), size(1)), g.cut(shape, [2], [END]))
            )
        case 2:
            wanted = joined(size(0), ints(-1), g.cut(shape, [2], [END]))
            ones = g.op("ConstantOfShape", g.op("Shape", wanted), value=g.tensor(ints(1)))
            wanted = g.op(
                "Where", g.op("Equal", wanted, g.op("Mul", ones, np.int64(-1))), ones, wanted
            )
            return g.op(
                "Concat", x, g.op("Expand", g.normal(2, *[1] * (x.ndim - 2)), wanted), axis=1
            )
        case 3:
            places = g.op(
                "Range", np.int64(0), g.op("Gather", shape, np.int64(-1)), np.int64(g.pick(1, 1, 2))
            )
            return g.op("Add", x, g.op("Sin", g.op("Cast", places, to=1)))
        case 4:
            return g.op(
                "Slice", x, ints(0), g.op(g.pick("Sub", "Div"), size(-1), ints(2)), ints(-1)
            )
        case 5:
            amount = g.op(g.pick("Sub", "Add", "Mod"), size(-1), ints(g.pick(2, 9)))
            return g.op("Pad", x, joined(np.zeros(2 * x.ndim - 1, np.int64), amount))
        case 6:  # The computed size is 0 or -1, which stand for others.
            odd = g.op("Sub", size(0), g.op("Add", size(0), ints(g.integer(2))))
            y = g.op("Reshape", x, joined(odd, g.cut(shape, [1], [END])))
            return g.op("Add", y, g.op("ConstantOfShape", g.op("Shape", y)))
    return g.op("Div", x, g.op("Sqrt", g.op("Cast", g.op("Size", x), to=1)))


@step(1)
def recurrent(g, x):
    (op, gates), hidden = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1)), g.pick(3, 16)
    direction, x = g.pick("forward", "reverse", "bidirectional"), g.op("Reshape", x, ints(0, 0, -1))
    count = 1 + (direction == "bidirectional")
    weights = [
        g.weights(count * gates * hidden, n).reshape(count, -1, n) for n in (x.shape[2], hidden)
    ]
    return g.pick(*g.op(op, x, *weights, hidden_size=hidden, direction=direction, results=2))


@step(3)
def branch(g, x):
    """An If, on a condition that a run or the shapes decide. A branch may change the rank."""
    size = g.op("Gather", g.op("Shape", x), np.int64(g.axis(x)))
    condition = g.pick("flag", "flag", g.op("Equal", size, np.int64(g.pick(*x.shape))))
    graphs = {}
    for key in ("then_branch", "else_branch"):
        with g.subgraph() as inner:
            y = g.op("Identity", g.extended(x, g.pick(0, 1, 2)))
            graphs[key] = inner.graph(port(y.name, y.dtype))
    return g.op("If", condition, **graphs)


@step(2)
def loop(g, x):
    """A Loop that carries a value, which may grow, and stacks another."""
    with g.subgraph() as inner:
        inner.input(None, [], "int64")
        going = inner.op("Identity", inner.input(None, g.pick([], [1]), "bool"))
        carried = g.standing_for(x, inner.input(None, None))
        y = g.op("Identity", g.extended(g.op("Tanh", carried), 1))
        y = g.op("Concat", y, y, axis=-1) if g.chance(0.2) else y
        stacked = g.op("Identity", g.extended(x, 1))
        body = inner.graph(port(going, "bool"), *(port(v.name, v.dtype) for v in (y, stacked)))
    return g.pick(*g.op("Loop", np.int64(g.pick(1, 2, 3)), np.True_, x, body=body, results=2))


@step(1)
def through_a_sequence(g, x):
    parts = g.file.op("SplitToSequence", x.name, axis=g.axis(x))
    if g.chance(0.5):
        return g.op("SequenceAt", parts, np.int64(g.pick(0, -1)))
    return g.op("ConcatFromSequence", parts, axis=g.axis(x), new_axis=g.integer(2))


@step(1)
def selection(g, x):
    """Steps whose results jump. They read the input, which has no rounding errors."""
    x, axis = g.values[0], g.axis(g.values[0])
    match g.integer(5):
        case 0:
            how = {"keepdims": g.maybe(g.integer(2)), "select_last_index": g.maybe(1, 0.3)}
            y = g.op(g.pick("ArgMax", "ArgMin"), g.op("Floor", x), axis=axis, **how)
        case 1:
            return g.op("Where", g.op(g.pick("Less", "Greater"), x, np.float32(0.5)), x, g.normal())
        case 2:
            y = g.op("NonZero", g.op("Greater", x, np.float32(g.pick(2, 99))))
        case 3:
            return (
                g.listing("TopK", x, 10, {"axis": axis, "results": 2}, k=[1])[0]
                if g.opset > 9
                else g.op("Hardmax", x)
            )
        case _:
            y = g.op("Cast", x, to=g.pick(6, 7, 9, 10, 11))
    return g.op("Cast", y, to=1)


@step(2)
def dynamic_quantization(g, x):
    """Integer layers whose results are exact. The weights are too small to saturate a sum."""
    x = g.values[0]
    for _ in range(g.pick(1, 2)):
        stored, scale, zero = g.op("DynamicQuantizeLinear", x, results=3)
        dtype, (kernel, how) = g.pick(np.int8, np.uint8), window(g, x)
        groups, is_linear = g.pick(1, 1, x.shape[1]), g.chance(0.3)
        shape = (x.shape[-1], 5) if is_linear else (groups * 4, x.shape[1] // groups, *kernel)
        weight = g.random.integers(0, 60, shape).astype(dtype)
        zeros = g.maybe(zero, 0.9), g.maybe(dtype(g.pick(0, 30)), 0.9)
        if is_linear:
            sums = g.op("MatMulInteger", stored, weight, *zeros)
        else:
            sums = g.op("ConvInteger", stored, weight, *zeros, group=groups, **how)
        x = g.op("Mul", g.op("Cast", sums, to=1), g.op("Mul", scale, np.float32(2**-10)))
    return x
