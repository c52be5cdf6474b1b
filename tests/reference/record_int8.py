"""Records the checksums of quantized operators' results. Runs under MegEngine.

    record_int8.py [NAME...]

Scales in simple ratios make many near ties, which only MegEngine's order of operations breaks its
way. A model whose name starts with `naive` runs on its naive kernels: the x86 ones get it wrong.
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import megengine as mge
import megengine.functional as F
import numpy as np

import megenginelite
from steps import Q, op

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import check_corpus
import record

import exact_int8

RANDOM = np.random.RandomState(0)
SCALES = [(0.03, 0.015, 0.06), (0.1, 0.05, 0.3), (1 / 32, 1 / 64, 1 / 16), (0.01, 0.07, 0.02)]
SCALES += RANDOM.uniform(0.01, 0.1, (4, 3)).tolist()
UNARY = (
    "RELU ABS SIGMOID EXP TANH FAST_TANH NEGATE ACOS ASIN CEIL COS EXPM1 FLOOR LOG LOG1P SIN ROUND "
    "ERF ERFINV ERFC ERFCINV H_SWISH"
).split()
BINARY = (
    "ADD FUSE_ADD_RELU MUL MIN MAX SUB TRUE_DIV FUSE_ADD_SIGMOID ABS_GRAD FLOOR_DIV "
    "MOD SIGMOID_GRAD SWITCH_GT0 TANH_GRAD LT LEQ EQ POW LOG_SUM_EXP FAST_TANH_GRAD ATAN2 "
    "FUSE_ADD_H_SWISH H_SWISH_GRAD"
).split()
TERNARY = "FUSE_MUL_ADD3 COND_LEQ_MOV COND_LT_MOV".split()
PAIRS = {"first": (1, 4, 64, 256), "second": (1, 4, 64, 256)}
MODELS = {}


def model(**shapes):
    return lambda function: MODELS.setdefault(function.__name__, (function, shapes))


def unsigned(scale):
    return Q.quint8(scale, 120)


def held(steps, dtype):
    return (steps * np.float32(Q.get_scale(dtype))).astype(dtype)


def constant(steps, dtype):
    return mge.tensor((steps * Q.get_scale(dtype)).astype("f")).astype(dtype).detach()


def elemwise(mode, dtype, *operands):
    return op("ElemwiseMultiType", *operands, mode=f"Q{mode}", dtype=dtype)


@model(**PAIRS)
def elementwise(first, second):
    for n, (s0, s1, scale) in enumerate(SCALES):
        kind = unsigned if n % 4 == 3 else Q.qint8
        x, y = held(first, kind(s0)), held(second, kind(s1))
        for modes, operands in ((UNARY, [x]), (BINARY, [x, y]), (TERNARY, [x, y, x])):
            for mode in modes:
                yield f"{mode} {n}", elemwise(mode, kind(scale), *operands)


@model(**PAIRS)
def naive_elementwise(first, second):
    """The x86 kernel starts from an estimated reciprocal, which differs between processors."""
    for n, (s0, s1, scale) in enumerate(SCALES):
        x, y = held(first, Q.qint8(s0)), held(second, Q.qint8(s1))
        yield f"FUSE_ADD_TANH {n}", elemwise("FUSE_ADD_TANH", Q.qint8(scale), x, y)


@model(**PAIRS)
def mixed(first, second):
    """Broadcasts, casts and types that differ."""
    kinds = {"signed": Q.qint8, "unsigned": unsigned, "sums": Q.qint32}
    for n, (s0, s1, scale) in enumerate(SCALES[:3]):
        x = held(first, Q.qint8(s0))
        for shape in (
            (1,),
            (1, 4, 1, 1),
            (1, 4, 64, 1),
            (1, 1, 1, 256),
            (1, 1, 64, 256),
            (1, 4, 1, 256),
        ):
            y = constant(RANDOM.randint(-128, 128, shape), Q.qint8(s1))
            yield f"broadcast {shape} {n}", elemwise("ADD", Q.qint8(scale), x, y)
        yield f"plain {n}", op("Elemwise", x, held(second, Q.qint8(s0)), mode="ADD")
        for name, kind in kinds.items():
            yield f"float to {name} {n}", (first * np.float32(s0)).astype(kind(scale))
        for (source, kind), (name, result) in itertools.product(kinds.items(), repeat=2):
            x, y = held(first, kind(s0)), held(second, kind(s1))
            yield f"{source} to {name} {n}", x.astype(result(scale))
            yield f"add {source} to {name} {n}", elemwise("ADD", result(scale), x, y)


def layer(x, reads, makes, size, stride=1, groups=1, dilation=1, kind=Q.qint8, more=(), **settings):
    x = held(x[:, :reads], kind(0.03))
    shape = (*[groups] * (groups > 1), makes // groups, reads // groups, size, size)
    weight = np.rint(RANDOM.standard_normal(shape) * 4 / size / shape[-3] ** 0.5 + 0.3 / size)
    weight.ravel()[:2] = -120, 127
    weight, sums = constant(weight, kind(0.01)), Q.qint32(np.float32(0.03) * np.float32(0.01))
    bias = constant(RANDOM.randint(-900, 900, settings.pop("bias", (1, makes, 1, 1))), sums)
    if (layout := settings.get("format")) == "NHWC":
        x, weight, bias = (t.transpose(0, 2, 3, 1) for t in (x, weight, bias))
    elif layout:
        x, weight, bias = (
            t.reshape(t.shape[0], -1, 4, *t.shape[2:]).transpose(0, 1, 3, 4, 2)
            for t in (x, weight, bias)
        )
        if layout == "NCHW44":
            weight = weight.reshape(-1, 4, *weight.shape[1:]).transpose(0, 2, 3, 4, 5, 1)
    for axis in "hw":
        settings |= {f"stride_{axis}": stride, f"dilate_{axis}": dilation, f"pad_{axis}": size // 2}
    sparse = "GROUP" if groups > 1 else "DENSE"
    return op("ConvBias", x, weight, bias, *more, dtype=kind(0.006), sparse=sparse, **settings)


ACTIVATIONS = ("IDENTITY", "RELU", "H_SWISH")
IMAGE = (2, 32, 16, 16)


@model(x=IMAGE)
def convolutions(x):
    for activation in ACTIVATIONS:
        for sizes in (
            *[(32, 16, 3), (3, 8, 7, 2), (8, 8, 3, 2), (32, 20, 1), (8, 8, 1, 2), (8, 8, 3, 1, 2)],
            *[(20, 20, 3, 1, 20), (8, 8, 5, 2, 8), (8, 8, 1, 1, 8), (8, 16, 3, 1, 8)],
            *[(8, 8, 3, 3, 8), (8, 8, 3, 1, 1, 2), (8, 8, 3, 1, 8, 2)],
        ):
            yield f"{activation} {sizes}", layer(x, *sizes, nonlineMode=activation)
        yield f"{activation} unsigned", layer(x, 8, 8, 3, kind=unsigned, nonlineMode=activation)
        for layout in ("NHWC", "NCHW4", "NCHW44"):
            yield f"{activation} {layout}", layer(x, 8, 8, 3, format=layout, nonlineMode=activation)


@model(x=IMAGE)
def naive_convolutions(x):
    for activation in ACTIVATIONS:
        z = held(x[:, 8:16], Q.qint8(0.003))
        for name, settings in {
            "residual": {"more": [z]},
            "depthwise residual": {"more": [z], "groups": 8},
            "whole bias": {"bias": (2, 8, 16, 16)},
        }.items():
            yield f"{activation} {name}", layer(x, 8, 8, 3, nonlineMode=activation, **settings)


@model(x=IMAGE)
def products(x):
    rows = held(x.reshape(-1, 64), Q.qint8(0.03))
    weight = constant(RANDOM.randint(-128, 128, (40, 64)), Q.qint8(0.01))
    sums = op("MatrixMul", rows, weight, transposeB=True, dimA=2, dimB=2)
    yield "product", sums
    yield "product to bytes", sums.astype(Q.qint8(0.3))
    weight = constant(RANDOM.randint(-2, 3, (32, 4, 3, 3)), Q.qint8(0.01))
    settings = {"stride_h": 2, "stride_w": 2, "dtype": Q.qint8(0.006)}
    yield "transposed", op("ConvolutionBackwardData", weight, held(x, Q.qint8(0.03)), **settings)
    # Partial sums far beyond 2**24, which then cancel.
    wide = held(F.tile(F.abs(x[:1, :, :2, :2]), (1, 256, 1, 1)), Q.qint8(0.03))
    weight = np.repeat([127, -127], 4096).reshape(-1, 1, 1, 1)
    weight[[5, 77]] -= 1
    weight = constant(weight, Q.qint8(0.01))
    yield "long transposed", op("ConvolutionBackwardData", weight, wide, dtype=Q.qint8(0.0009))


@model(x=IMAGE, large=(1, 64, 100, 100))
def pools(x, large):
    for name, kind in (("signed", Q.qint8), ("unsigned", unsigned)):
        for mode in ("MAX", "AVERAGE", "AVERAGE_COUNT_EXCLUDE_PADDING"):
            for size, stride, pad in ((2, 2, 0), (3, 2, 1), (4, 1, 2), (6, 3, 1)):
                settings = {"window": size, "stride": stride, "pad": pad}
                settings = {f"{key}_{axis}": n for key, n in settings.items() for axis in "hw"}
                yield (
                    f"{name} {mode} {size}",
                    op("Pooling", held(x, kind(0.03)), mode=mode, **settings),
                )
        # Means within a few ten-thousandths of 100.5.
        level = F.arange(10_000).reshape(100, 100) < 4968 + F.arange(64).reshape(1, -1, 1, 1)
        flat = held(F.minimum(F.abs(large), 0) + 100 + level.astype("float32"), kind(0.03))
        for size in (1, 2):
            yield f"{name} adaptive {size}", F.adaptive_avg_pool2d(flat, size)


def make(name):
    (function, shapes), names = MODELS[name], []
    path, feed = exact_int8.FOLDER / f"{name}.mge", exact_int8.feed(shapes)

    def outputs(*inputs):
        made = dict(function(*inputs))
        names[:] = made
        return [y.astype("float32") for y in made.values()]

    count = len(outputs(*map(mge.tensor, feed.values())))
    record.dump(
        path,
        outputs,
        feed,
        optimize_for_inference=False,
        output_names=names[:count],
        keep_var_name=1,
    )
    network = check_corpus.load(megenginelite, path, None)
    results = dict(
        zip(
            network.get_all_output_name(),
            check_corpus.forward(megenginelite, network, feed),
            strict=True,
        )
    )
    sums = {key: exact_int8.checksum(array) for key, array in results.items()}
    path.with_suffix(".json").write_text(json.dumps(sums, indent=0) + "\n")


if __name__ == "__main__":
    exact_int8.FOLDER.mkdir(exist_ok=True)
    for chosen in sys.argv[1:] or MODELS:
        if chosen.startswith("naive") and "MGB_USE_MEGDNN_DBG" not in os.environ:
            variables = {**os.environ, "MGB_USE_MEGDNN_DBG": "2"}
            subprocess.run([sys.executable, __file__, chosen], env=variables, check=True)
        else:
            make(chosen)
