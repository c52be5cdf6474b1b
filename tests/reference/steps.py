"""The steps that random graphs are made of. Runs under MegEngine.

A step takes the dice and a float tensor (N, C, H, W), and returns such a tensor. It may pass more
tensors to `d.output`. `d.shape` is the traced shape; N, H and W differ in the second run.
"""

import megengine as mge
import megengine.functional as F
import megengine.module as M
import numpy as np
from megengine.autodiff import GradManager
from megengine.core._imperative_rt.core2 import apply
from megengine.core.ops import builtin
from megengine.core.tensor import dtype as Q

STEPS = {}
BORDERS = ["REPLICATE", "REFLECT", "REFLECT_101", "WRAP", "CONSTANT"]
INTEGERS = ["int32", "int16", "int8", "uint8"]


def step(exact=False, keeps=False, rounds=0.0, grad=False):
    """exact: it jumps, so it needs an input free of rounding noise. keeps: it adds no such noise.
    rounds: a few of its results may be off by this much. grad: it has a gradient."""

    def register(function):
        function.exact, function.keeps = exact, keeps
        function.rounds, function.grad = rounds, grad
        STEPS[function.__name__] = function
        return function

    return register


def op(kind, *inputs, **params):
    results = apply(getattr(builtin, kind)(**params), *inputs)
    return results[0] if len(results) == 1 else results


def elemwise(mode, *inputs):
    return op("Elemwise", *inputs, mode=mode)


def partner(d, x):
    """Another operand that broadcasts with x."""
    c = d.shape[1]
    return d.pick(
        lambda: d.grid(1),
        lambda: d.grid(1, c, 1, 1),
        lambda: d.grid(c, 1, 1),
        lambda: x[:, :, ::-1],
        lambda: x[:, :1],
        lambda: x[:1, :, :, -1:],
    )()


def nhwc(x):
    return x.transpose(0, 2, 3, 1)


def nchw(x):
    return x.transpose(0, 3, 1, 2)


def channels(x, count):
    return F.concat([x] * count, 1)[:, :count]


def as_image(x):
    return F.minimum(F.maximum(x * 40 + 128, 0), 255).astype("uint8")


def as_integer(d, x, dtype=None):
    dtype = dtype or d.pick(*INTEGERS)
    return (x * d.pick(4, 30, 3000 if dtype != "int32" else 300)).astype("int32").astype(dtype)


@step(grad=True)
def smooth_unary(d, x):
    mode = d.pick(
        *("ABS COS EXP EXPM1 NEGATE SIGMOID SIN TANH FAST_TANH ERF ERFC H_SWISH SILU GELU").split(),
        *("SINH COSH ASINH SOFTPLUS RELU RELU6 HSIGMOID LOGSIGMOID SQUARE").split(),
    )
    return elemwise(mode, F.tanh(x) * 3 if mode in ("EXP", "EXPM1", "SINH", "COSH") else x)


@step(grad=True)
def bounded_unary(d, x):
    unit = F.tanh(x) * 0.95
    mode = d.pick(*("ACOS ASIN ATANH TAN ERFINV LOG1P LOG SQRT ERFCINV ACOSH").split())
    return elemwise(mode, unit + {"LOG": 1, "SQRT": 1, "ERFCINV": 1, "ACOSH": 2}.get(mode, 0))


@step(grad=True)
def smooth_binary(d, x):
    mode = d.pick(
        *("ADD SUB MUL MAX MIN LOG_SUM_EXP PRELU FUSE_ADD_RELU FUSE_ADD_SIGMOID").split(),
        *["FUSE_ADD_TANH", "FUSE_ADD_H_SWISH", "TRUE_DIV", "POW"],
    )
    y = partner(d, x)
    if mode in ("TRUE_DIV", "POW"):
        return x / (abs(y) + 0.5) if mode == "TRUE_DIV" else (abs(x) + 0.5) ** F.tanh(y)
    return elemwise(mode, *d.shuffled([x, y]))


@step()
def spelled_activation(d, x):
    low, high, slope = d.pick(0.0, -1.0, 2.0), d.pick(6.0, 1.0), d.pick(0.1, -0.5, 2.0)
    return d.pick(
        lambda: F.minimum(F.maximum(x, low), high),
        lambda: F.maximum(F.minimum(x, high), low),
        lambda: F.leaky_relu(x, slope),
        lambda: F.maximum(x, low) + slope * F.minimum(x, 0.0),
        lambda: x * F.sigmoid(x),
        lambda: F.log(F.sigmoid(F.tanh(x) * 30)),
        lambda: 1 / (abs(x) + 1) * x,
        lambda: (abs(x) + 0.5) ** d.pick(2, 0.5, -0.5, -1, 3, 1.7),
        lambda: F.relu6(x),  # F.clip is dumped wrongly, and lite refuses that.
    )()


@step(exact=True)
def jumping(d, x):
    y, z = partner(d, x), partner(d, x)
    for mode in d.some(3, *["CEIL", "FLOOR", "ROUND", "SIGN"]):
        d.output(elemwise(mode, x))
    binary = "LT LEQ EQ SWITCH_GT0 ABS_GRAD ATAN2 RELU6_GRAD HSIGMOID_GRAD H_SWISH_GRAD"
    for mode in d.some(3, *binary.split(), "SILU_GRAD", "GELU_GRAD", "SOFTPLUS_GRAD"):
        d.output(elemwise(mode, x, y))
    d.output(elemwise(d.pick("MOD", "FLOOR_DIV"), x, y + 0.0625))
    d.output(F.where(x > y, x, F.broadcast_to(z, x.shape)))
    return elemwise(d.pick("COND_LEQ_MOV", "COND_LT_MOV", "CLIP"), x, y, z)


@step(exact=True, keeps=True)
def integer(d, x):
    dtype = d.pick(*INTEGERS)
    u, v = as_integer(d, x, dtype), as_integer(d, partner(d, x), dtype)
    modes = "ADD SUB MUL MAX MIN LT LEQ EQ RMULH SWITCH_GT0 FUSE_ADD_RELU ABS_GRAD PRELU"
    for mode in d.some(3, *modes.split()):
        d.output(elemwise(mode, u, v))
    for mode in d.some(2, *["ABS", "NEGATE", "RELU", "RELU6", "SIGN"]):
        d.output(elemwise(mode, u))
    odd = (v.astype("int32") * 2 + 1).astype(dtype)
    d.output(elemwise(d.pick("MOD", "FLOOR_DIV"), u, odd))
    d.output(elemwise(d.pick("SHL", "SHR"), u, (v.astype("int32") % 7).astype(dtype)))
    d.output(u.astype(d.pick(*INTEGERS)))
    flags = elemwise(d.pick("AND", "OR", "XOR"), u < v, elemwise("NOT", u.astype("bool")))
    return flags.astype("float32") + x


@step(exact=True)
def integer_reduction(d, x):
    u, axis = as_integer(d, x), d.number(0, 3)
    for mode in d.some(3, "sum", "product", "min", "max", "mean", "sum_sqr"):
        d.output(op("Reduce", u, mode=mode, axis=axis))
    d.output(op("Cumsum", u, axis=axis, exclusive=d.flag(), reverse=d.flag()))
    d.output(d.pick(F.argmax, F.argmin)(d.pick(x, u), axis))
    return x


@step(grad=True)
def reduction(d, x):
    mode, axis = d.pick("sum", "product", "min", "max", "mean", "sum_sqr"), d.number(-4, 3)
    source = F.tanh(x) if mode in ("product", "sum_sqr") else x
    return x - op("Reduce", source, mode=mode, axis=axis % 4)


@step(grad=True)
def softmax_cumsum(d, x):
    axis = d.number(-4, 3)
    return d.pick(F.softmax, F.logsoftmax, lambda t, i: F.cumsum(t, i % 4))(x, axis)


@step(exact=True, keeps=True)
def sorting(d, x):
    rows = x.reshape(-1, x.shape[3])
    rows = d.pick(rows, as_integer(d, rows))
    values, places = op("Argsort", rows, order=d.pick("ascending", "descending"))
    k = mge.tensor([d.pick(1, 2, 3, 50) * d.pick(1, -1)], dtype="int32")
    d.output(places, *op("TopK", rows, k, mode="value_idx_sorted"))
    d.output(op("TopK", rows, k, mode="kth_only"))
    d.output(*F.cond_take(x > d.pick(0.0, 1.0, 99.0), x))
    return (values.astype("float32") / 4096).reshape(x.shape)


@step(keeps=True, grad=True)
def slicing(d, x):
    def one():
        stride = d.pick(1, 1, 2, -1, -2)
        if stride > 0:
            return slice(d.pick(None, 0, 1, -3), d.pick(None, -1, 4, 100), stride)
        return slice(d.pick(None, -1, -2, 100), d.pick(None, 0, -4), stride)

    d.output(x[d.pick(0, -1), :, d.pick(0, 1, -2)], x[..., : x.shape[3] // 2])
    return F.concat([x, x], 2)[:, :, one(), one()]


@step(keeps=True, grad=True)
def moving(d, x):
    n, c, h, w = (x.shape[i] for i in range(4))
    return d.pick(
        lambda: x.transpose(0, 1, 3, 2),
        lambda: nchw(nhwc(x)),
        lambda: x.reshape(n, c, w, h),
        lambda: x.reshape(n, c, -1).transpose(0, 2, 1).reshape(n, h, w, c).transpose(0, 3, 1, 2),
        lambda: nhwc(x).reshape(n, c, h, w),
        lambda: (
            F.concat([x, x], 1).reshape(n, 2, c, h, w).transpose(0, 2, 1, 3, 4).reshape(n, -1, h, w)
        ),
        lambda: F.roll(x, d.number(-2, 2), d.number(2, 3)),
        lambda: F.tile(x, (1, 1, 2, 1)),
        lambda: F.repeat(x, 2, 3),
        lambda: F.concat(F.split(x, [1, 3], 2)[::-1], 2),
        lambda: F.squeeze(F.expand_dims(x, (0, 3)), (0, 3)),
        lambda: F.pixel_shuffle(channels(x, 4), 2),
        lambda: F.broadcast_to(x[:, :, :1], x.shape),
        lambda: F.stack([x, -x], -1).reshape(n, c, h, -1),
    )()


@step(keeps=True)
def padding(d, x):
    widths = ((0, 0), (0, 0), (d.number(0, 2), d.number(0, 2)), (d.number(0, 2), d.number(0, 2)))
    mode = d.pick("constant", "constant", "reflect", "replicate")
    return F.pad(x, widths, mode=mode, constant_value=d.pick(0.0, 0.0, 1.5))


@step(keeps=True, grad=True)
def vector_indexing(d, x):
    count = d.number(1, 4)
    rows, columns = (d.indices(-3, 3, *d.pick((count,), (2, 1), (1,))) for _ in range(2))
    d.output(x[:, :, rows, columns], x[d.indices(-1, 1, 1), :, rows], x[..., 1:, columns])
    return x[:, :, d.indices(-3, 3, 5)]


@step(keeps=True)
def writing(d, x):
    y = x + 0
    index = d.pick(
        (slice(None), slice(None), slice(1, None, 2)),
        (0, slice(None), slice(None, None, -1), -1),
        (slice(None), slice(None), d.indices(-3, 3, 4), d.indices(-3, 3, 4)),
        (d.indices(-1, 1, 1), slice(None), d.indices(0, 3, 3)),
    )
    y[index] = d.pick(lambda: x[index] * 2, lambda: d.grid(1))()
    places = (F.abs(x[:, 0]) * 0).astype("int32") + d.shape[1] - 1
    d.output(F.indexing_one_hot(x, places, axis=1), F.one_hot(places, d.shape[1]))
    return y


@step(keeps=True)
def generators(d, x):
    h, w = x.shape[2], x.shape[3]
    k = d.number(-2, 2)
    d.output(F.diag(x[0, 0], k), F.diag(x[0, 0, 0], k), F.linspace(-1, d.pick(2, 7.5), w))
    return (
        x
        + F.arange(0, h).reshape(-1, 1)
        + op("Eye", x.shape[2:], k=k, dtype="float32", comp_node=x.device)
    )


def geometry(d, widest=3):
    kernel = (d.number(1, widest), d.number(1, widest))
    settings = {
        "stride": (d.number(1, 2), d.number(1, 2)),
        "padding": (d.number(0, 2), d.number(1, 2)),
    }
    return kernel, settings


def filters(d, kernel, transposed=False):
    c = d.shape[1]
    groups = d.pick(1, 1, c, 2 if c % 2 == 0 else 1)
    pair = (d.pick(1, 2, 4, 8), c // groups)[:: -1 if transposed else 1]
    shape = (*[groups] * (groups > 1), *pair, *kernel)
    return (
        d.normal(*shape) / float(np.sqrt(c * np.prod(kernel) / groups)),
        groups,
        groups * pair[transposed],
    )


@step(grad=True)
def convolution(d, x):
    kernel, settings = geometry(d)
    weight, groups, count = filters(d, kernel)
    bias = d.pick(None, d.normal(1, count, 1, 1))
    settings["dilation"] = (d.number(1, 2), 1)
    y = F.conv2d(x, mge.tensor(weight), bias, groups=groups, **settings)
    return d.pick(lambda t: t, F.relu, F.sigmoid, F.hswish)(y)


@step()
def residual_block(d, x):
    c = d.pick(4, 8)
    x = F.conv2d(x, d.normal(c, d.shape[1], 1, 1), d.normal(1, c, 1, 1))
    y = F.conv2d(x, d.normal(c, c, 3, 3) / 6, d.pick(None, d.normal(1, c, 1, 1)), padding=1)
    d.output(*[y] * d.pick(0, 0, 1))
    y = d.pick(lambda: x + y, lambda: y - x, lambda: x - y, lambda: y + x[:, :, :1])()
    y = F.relu(y + d.normal(*d.pick((1, c, 1, 1), (c, 1, 1), (1, 1, 1, 1), (1,))))
    return F.concat([F.max_pool2d(y, 3, 1, 1), y], 1) if d.flag() else y


@step(grad=True)
def transposed_convolution(d, x):
    kernel, settings = geometry(d, 4)
    weight, groups, _ = filters(d, kernel, transposed=True)
    extra = tuple(d.number(0, stride - 1) for stride in settings["stride"])
    settings |= {"padding": (d.number(0, 1), 0), "dilation": (1, d.number(1, 2))}
    return F.conv_transpose2d(x, weight, groups=groups, output_padding=extra, **settings)


@step(grad=True)
def convolution_3d(d, x):
    volume, kernel = F.expand_dims(x, 1), (d.number(1, 2), d.number(1, 3), 2)
    settings = {"stride": (1, d.number(1, 2), 1), "padding": (d.number(0, 1), 0, 1)}
    if d.flag():
        return F.conv3d(volume, d.normal(2, 1, *kernel), dilation=(1, 1, 2), **settings)[:, 1]
    settings["padding"] = (0, 0, 1)
    return F.conv_transpose3d(volume, d.normal(1, 2, *kernel), **settings)[:, 0]


@step(grad=True)
def local_convolution(d, x):
    fixed = F.concat([x, x], 2)[:, :, :4, :3]
    weight = d.normal(1, 2, 4, d.shape[1], 3, 2, 2)
    return F.local_conv2d(fixed, weight, stride=(2, 1), padding=(1, 1))


@step(exact=True, grad=True)
def deformable_convolution(d, x):
    c, groups = d.shape[1], d.pick(1, 2 if d.shape[1] % 2 == 0 else 1)
    offsets, mask = channels(x, 18 * groups) * 0.83 + 0.011, F.sigmoid(channels(x, 9 * groups))
    return F.deformable_conv2d(x, d.normal(4, c, 3, 3) / 3, offsets, mask, padding=1)


@step(exact=True, grad=True)
def restricted_convolution(d, x):
    c, regions = d.shape[1], (x.detach()[:, 0] > 0).astype("int32")
    weight = d.normal(c, 1, 1, 3, 3)
    return F.region_restricted_conv(x, weight, regions, regions[:, 1:-1, 1:-1], groups=c)


@step(keeps=True, grad=True)
def windows(d, x):
    kernel, settings = geometry(d)
    patches = F.sliding_window(x, kernel, dilation=(1, d.number(1, 2)), **settings)
    fixed = F.sliding_window(F.concat([x, x], 2)[:, :, :5, :3], kernel, **settings)
    d.output(F.sliding_window_transpose(fixed, (5, 3), kernel, **settings))
    return patches[..., -1, 0]


@step(exact=True, grad=True)
def pooling(d, x):
    kernel, settings = geometry(d)
    settings["padding"] = tuple(d.number(0, size - 1) for size in kernel)
    size = (d.number(1, 3), d.number(1, 3))
    d.output(d.pick(F.adaptive_avg_pool2d, F.adaptive_max_pool2d)(x, size))
    mode = d.pick("max", "average", "average_count_exclude_padding")
    x = F.pad(x, ((0, 0), (0, 0), (1, 0), (1, 1))) if d.pick(0, 0, 1) and not d.in_gradient else x
    if mode == "max":
        return F.max_pool2d(x, kernel, **settings)
    return F.avg_pool2d(x, kernel, mode=mode, **settings)


@step(exact=True)
def integer_pooling(d, x):
    u, (kernel, settings) = as_integer(d, x, "int8"), geometry(d)
    settings["padding"] = tuple(d.number(0, size - 1) for size in kernel)
    mode = d.pick("average", "average_count_exclude_padding")
    d.output(F.max_pool2d(u, kernel, **settings), F.avg_pool2d(u, kernel, mode=mode, **settings))
    return x


@step(grad=True)
def normalisation(d, x):
    c, affine = d.shape[1], d.flag()
    vector = (lambda *shape: d.normal(*shape)) if affine else (lambda *shape: None)
    scale, bias, mean = (d.normal(1, c, 1, 1) for _ in range(3))
    x = x + F.sin(F.arange(0, x.shape[3]))  # no constant rows
    return d.pick(
        lambda: F.batch_norm(x, mean, abs(mean) + 0.5, scale, bias, training=False, eps=1e-3),
        lambda: F.batch_norm(x, None, None, scale, bias, training=True, eps=1e-2),
        lambda: nchw(F.layer_norm(nhwc(x), (c,), affine, vector(c), vector(c), 1e-2)),
        lambda: F.group_norm(x, d.pick(1, c), affine, vector(c), vector(c), 1e-2),
        lambda: F.instance_norm(x, affine, vector(c), vector(c), 1e-2),
        lambda: F.general_norm(x, (1,), affine, vector(c), vector(c), 1e-2),
        lambda: F.local_response_norm(x, d.pick(1, 3, 5), 1.5, 0.2, d.pick(0.75, 0.5)),
        lambda: (x - x.mean(-1, True)) / F.sqrt(F.var(x, -1, True) + 0.01),
        lambda: (x - x.mean(1, True)) / F.sqrt(F.var(x, 1, True) + 0.01) * scale + bias,
        lambda: x / F.sqrt((x**2).mean(-1, True) + 0.01) * d.normal(1),
    )()


@step(grad=True)
def products(d, x):
    c, count = d.shape[1], d.pick(1, 3, 8)
    square = F.matmul(x, x, transpose_b=True) / 8
    return d.pick(
        lambda: nchw(F.linear(nhwc(x), d.normal(count, c), d.pick(None, d.normal(count)))),
        lambda: nchw(F.matmul(nhwc(x), d.normal(c, count)) + d.normal(*d.pick((1,), (1, count)))),
        lambda: F.matmul(F.softmax(square, -1), x),
        lambda: F.matmul(x, x, transpose_a=True) / 8,
        lambda: x + F.dot(x.flatten(), F.tanh(x).flatten()) / 100,
    )()


@step()
def decompositions(d, x):
    corner = F.tanh(F.concat([x, x], 2)[:, :, :3, :3])
    u, s, v = F.svd(corner + mge.tensor(np.diag([2, 5, 9]), dtype="float32"))
    d.output(s, F.matmul(u * F.expand_dims(s, 2), v))
    return F.matinv(corner + mge.tensor(np.eye(3)[::-1] * 4, dtype="float32"))


@step()
def recurrent(d, x):
    rows, hidden = x.transpose(2, 0, 3, 1)[:, :, 0], d.number(1, 4)
    settings = {"num_layers": d.number(1, 2), "bias": d.flag(), "bidirectional": d.flag()}
    kind = d.pick(M.LSTM, M.RNN)
    settings |= {"nonlinearity": d.pick("tanh", "relu")} if kind is M.RNN else {}
    sequence, states = d.module(kind(d.shape[1], hidden, **settings))(rows)
    d.output(sequence, *(states if kind is M.LSTM else [states]))
    d.output(*d.module(M.LSTMCell(d.shape[1], hidden))(rows[0]))
    return x


@step(grad=True)
def attention(d, x):
    heads, tokens = d.pick(1, 2), nhwc(channels(x, 4))[:, 0]
    layer = d.module(M.MultiHeadAttention(4, heads, bias=d.flag()))
    layer.train(d.in_gradient)
    y = layer(tokens, tokens[:, 1:], tokens[:, :-1] * 0.5)[0]
    return F.stack([y] * 3, 1)


def wanted_size(d, x):
    fixed = mge.tensor([d.number(1, 14), d.number(1, 14)], dtype="int32")
    return d.pick(fixed, fixed, x.shape[2:] * 2, x.shape[2:] // 2 + 1, x.shape[2:] * 3)


@step(grad=True)
def resizing(d, x):
    mode = d.pick("LINEAR", "NEAREST", "CUBIC")
    if d.pick(0, 0, 0, 1) and not d.in_gradient:
        size = mge.tensor([2, d.number(1, 9), 5], dtype="int32")
        settings = {"imode": "LINEAR", "format": "NCDHW", "align_corners": d.flag()}
        return op("Resize3D", F.expand_dims(x, 1), size, **settings)[:, 0]
    return op("Resize", x, wanted_size(d, x), imode=mode, format="NCHW")


@step(exact=True, rounds=1)
def image_resizing(d, x):
    size, count = wanted_size(d, x), d.pick(1, 3, 3, 4)
    mode = d.pick("LINEAR", "NEAREST", *["CUBIC", "AREA", "LANCZOS4"] * (count != 4))
    image = nhwc(channels(x, count))
    d.output(op("Resize", d.pick(image, as_image(image)), size, imode=mode, format="NHWC"))
    d.output(
        op("Resize", as_image(x), size, imode=d.pick("LINEAR", "NEAREST", "CUBIC"), format="NCHW")
    )
    return x


def transforms(d, x, rows):
    matrix = np.eye(3) + d.numbers(3, 3) * [[0.3, 0.3, 2], [0.3, 0.3, 2], [0.01, 0.01, 0]]
    return F.broadcast_to(mge.tensor(matrix[:rows], dtype="float32"), (x.shape[0], rows, 3))


@step(grad=True)
def warping(d, x):
    settings = {"imode": "LINEAR", "format": "NCHW", "border_val": d.pick(0.0, 1.5)}
    size, border = wanted_size(d, x), d.pick(*BORDERS)
    if d.flag() and not d.in_gradient:
        return op("WarpAffine", x, transforms(d, x, 2), size, border_mode=border, **settings)
    return op("WarpPerspective", x, transforms(d, x, 3), size, bmode=border, **settings)


@step(exact=True, rounds=1)
def image_warping(d, x):
    count = d.pick(1, 2, 3, 4)
    image, size = nhwc(channels(x, count)), wanted_size(d, x)
    image, border = d.pick(image, as_image(image)), d.pick(*BORDERS)
    mode = d.pick("LINEAR", *["NEAREST", "CUBIC", "LANCZOS4"] * (count != 4))
    settings = {"imode": mode, "format": "NHWC", "border_val": d.pick(0.0, 7.0)}
    d.output(op("WarpAffine", image, transforms(d, x, 2), size, border_mode=border, **settings))
    d.output(op("WarpPerspective", image, transforms(d, x, 3), size, bmode=border, **settings))
    return x


@step(exact=True, grad=True)
def remapping(d, x):
    places = nhwc(channels(x, 2)) * 4 + 2
    settings = {"imode": d.pick("LINEAR", "NEAREST"), "border_type": d.pick(*BORDERS)}
    settings["scalar"] = d.pick(0.0, 2.5)
    if not d.in_gradient:
        d.output(op("Remap", as_image(nhwc(x)), places, format="NHWC", **settings))
    return op("Remap", x, places, format="NCHW", **settings)


@step(exact=True)
def colours(d, x):
    rgb = nhwc(channels(x, 3) * mge.tensor([1, -0.5, 0.75]).reshape(3, 1, 1))
    d.output(F.vision.cvt_color(rgb, d.pick("RGB2GRAY", "BGR2GRAY", "RGB2YUV", "YUV2RGB")))
    d.output(
        F.vision.cvt_color(
            as_image(rgb), d.pick("RGB2GRAY", "BGR2GRAY", "RGB2YUV", "YUV2RGB", "RGB2BGR")
        )
    )
    d.output(
        F.vision.cvt_color(
            as_image(nhwc(channels(x, 4))), d.pick("RGBA2RGB", "RGBA2BGR", "RGBA2GRAY")
        )
    )
    planes = as_image(nhwc(F.tile(x[:, :1], (1, 1, 6, 2))))
    mode = (
        f"{d.pick('', 'BT601_')}YUV2{d.pick('RGB', 'BGR')}_{d.pick('NV21', 'NV12', 'YV12', 'YU12')}"
    )
    d.output(op("CvtColor", planes, mode=mode))
    return x


def regions(d, count=3):
    corners = d.numbers(count, 2) * 3 + 2
    boxes = np.concatenate(
        [np.zeros((count, 1)), corners, corners + d.numbers(count, 2) * 3 + 3], 1
    )
    return mge.tensor(boxes, dtype="float32")


@step(exact=True, grad=True)
def region_pooling(d, x):
    bins, scale, mode = (d.number(1, 3), d.number(2, 3)), d.pick(1.0, 0.5), d.pick("max", "average")
    if not d.in_gradient:
        points = (d.number(1, 3), d.number(1, 2))
        d.output(F.vision.roi_align(x, regions(d), bins, mode, scale, points, aligned=d.flag()))
    if d.flag():
        return F.vision.roi_pooling(x, regions(d), bins, mode, scale)
    shifts = d.normal(3, 2, *bins) + x.mean() * 0
    part = min(bins)
    return F.deformable_psroi_pooling(x, regions(d), shifts, d.flag(), part, *bins, 2, scale, 0.1)


@step(exact=True)
def suppression(d, x):
    rows = F.tile(x.flatten(), (4,)).reshape(-1, 4)
    boxes = F.concat([rows[:, :2], rows[:, :2] + rows[:, 2:] + d.pick(1.0, 3.0)], 1)
    scores = F.sin(F.arange(0, boxes.shape[0]) * 0.37)
    d.output(F.vision.nms(boxes, scores, d.pick(0.0, 0.31, 0.57), d.pick(5, 40)))
    return x


@step(exact=True, grad=True)
def correlation(d, x):
    reach, kernel = d.number(1, 2), d.pick(1, 3)
    strides = (d.number(1, 2), d.number(1, 2))
    return F.vision.correlation(
        x, x[:, :, ::-1] * 0.7 + 0.01, kernel, reach, *strides, reach + d.pick(0, 1), d.flag()
    )


@step(exact=True, grad=True)
def fake_quantization(d, x):
    scale, zero, limits = (
        mge.tensor([d.pick(0.25, 0.1, 0.5)]),
        mge.tensor([d.pick(0.0, 3.0)]),
        {"qmin": -8, "qmax": 7},
    )
    return d.pick(
        lambda: op("FakeQuant", x, scale, zero, **limits),
        lambda: op("TQT", x, mge.tensor([float(d.number(-3, 0))]), **limits),
        lambda: op("LSQ", x, scale, zero, mge.tensor([0.5]), **limits),
    )()


def quantized_type(d, signed=True):
    scale = d.pick(0.03125, 0.0625, 0.25, 0.0371, 0.05, 0.113)
    return Q.qint8(scale) if signed else Q.quint8(scale, d.pick(0, 100, 128))


@step(exact=True, rounds=0.25)
def quantized_arithmetic(d, x):
    signed = d.pick(True, True, False)
    u, v = (t.astype(quantized_type(d, signed)) for t in (x, partner(d, x)))
    for mode in d.some(
        3, *("QADD QADD QFUSE_ADD_RELU QMUL QSUB QMIN QMAX QRELU QSIGMOID QH_SWISH").split()
    ):
        inputs = (u,) if mode in ("QRELU", "QSIGMOID", "QH_SWISH") else (u, v)
        d.output(op("ElemwiseMultiType", *inputs, mode=mode, dtype=quantized_type(d, signed)))
    d.output(
        u.astype(quantized_type(d, d.flag())), x.astype(d.pick(Q.qint4(0.25), Q.quint4(0.5, 7)))
    )
    return x


@step(exact=True, rounds=0.25)
def quantized_moves(d, x):
    u, (kernel, settings) = x.astype(quantized_type(d, d.pick(True, True, False))), geometry(d)
    settings["padding"] = tuple(d.number(0, size - 1) for size in kernel)
    mode = d.pick("average", "average_count_exclude_padding")
    widths = ((0, 0), (0, 0), (1, 2), (0, 1))
    choices = (
        lambda: F.max_pool2d(u, kernel, **settings),
        lambda: F.avg_pool2d(u, kernel, mode=mode, **settings),
        lambda: F.pad(u, widths, mode=d.pick("constant", "reflect"), constant_value=d.pick(0, 3)),
        lambda: op(
            "Resize", u, wanted_size(d, x), imode=d.pick("LINEAR", "NEAREST"), format="NCHW"
        ),
        lambda: op(
            "WarpPerspective", u, transforms(d, x, 3), x.shape[2:], bmode="CONSTANT", border_val=5.0
        ),
        lambda: op("Concat", u[:, :, 1:], u, axis=2, comp_node=x.device),
        lambda: op("Reduce", u, mode=d.pick("max", "min", "mean"), axis=2),
    )
    d.output(*(choice() for choice in d.some(2, *choices)))
    return x


@step(exact=True, rounds=0.25)
def quantized_convolution(d, x):
    kernel, settings = geometry(d)
    weight, groups, count = filters(d, kernel)
    u, step = x.astype(quantized_type(d)), d.pick(0.015625, 0.0113)
    weight, scale = weight.astype(Q.qint8(step)), Q.get_scale(u.dtype) * step
    bias = d.normal(1, count, 1, 1).astype(Q.qint32(scale))
    mode = d.pick("identity", "relu", "h_swish")
    y = F.quantized.conv_bias_activation(
        u, weight, bias, quantized_type(d), groups=groups, nonlinear_mode=mode, **settings
    )
    rows, matrix = nhwc(u).reshape(-1, d.shape[1]), d.normal(5, d.shape[1]).astype(Q.qint8(step))
    d.output(y, op("MatrixMul", rows, matrix, transposeB=True, dimA=2, dimB=2))
    return x


@step(exact=True)
def gradient(d, x):
    inner = STEPS[d.pick(*(name for name, function in STEPS.items() if function.grad))]
    d.used.append(f"gradient of {inner.__name__}")
    source, d.in_gradient, d.weights = x + 0.03125, True, []
    with GradManager().attach([source]) as manager:
        d.manager = manager
        y = inner(d, source)
        manager.backward(y, F.cos(F.arange(0, y.shape[3])) + F.zeros_like(y))
    d.in_gradient = False
    d.output(*(weight.grad for weight in d.weights if weight.grad is not None))
    return source.grad
