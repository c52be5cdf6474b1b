"""A node is canonical or opaque, and either way gives what ONNX Runtime gives."""

import re

import numpy as np
import pytest
from onnx import TensorProto

import lite
from lite.ir import kernel_choices, schema, verifier
from lite.ir.builder import Builder
from lite.ir.value import FLOAT
from onnx_files import File, plainly
from routes import compiled, run_compiled

RANDOM = np.random.default_rng(0)
IMAGE = (1, 16, 11, 11)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def ints(*numbers):
    return np.array(numbers, np.int64)


def step(op, *constants, **attributes):
    """A node that reads the result before it, and then these."""
    return op, constants, attributes


FILTER = normal(32, 16, 3, 3) / 12
CONV = step("Conv", FILTER, pads=(1, 1, 1, 1))
POOL = {"kernel_shape": (2, 2), "strides": (2, 2), "pads": (0, 0, 0, 0)}
NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric"}
DOUBLED, WEIGHT = (None, None, ints(1, 32, 22, 22)), normal(400, 400) / 20
# Each has an input's shape and steps, of which the last is the one in question.
CANONICAL = {
    "Relu": (IMAGE, CONV, step("Relu")),
    "MaxPool": (IMAGE, CONV, step("MaxPool", **POOL)),
    "Resize": (IMAGE, CONV, step("Resize", *DOUBLED, **NEAREST, nearest_mode="floor")),
    "Slice": (IMAGE, CONV, step("Slice", ints(0), ints(8), ints(1), ints(1))),
    "Gather": (IMAGE, CONV, step("Gather", np.arange(32)[::-1], axis=1)),
    "Gemm": ((64, 400), step("Gemm", WEIGHT, normal(400), transA=0, transB=0)),
    "MatMul": ((1, 64, 400), step("MatMul", WEIGHT)),
    "Cast": (IMAGE, step("Cast", to=TensorProto.INT32), step("Cast", to=TensorProto.FLOAT)),
    "a long instance norm": (
        (2, 4, 64, 64),
        step("InstanceNormalization", normal(4), normal(4), epsilon=1e-5),
    ),
}
OUTSIDE = {
    "auto_pad": (IMAGE, step("Conv", FILTER, auto_pad="SAME_UPPER")),
    "ceil_mode": (IMAGE, CONV, step("MaxPool", **POOL, ceil_mode=1)),
    "a default slope": (IMAGE, CONV, step("LeakyRelu")),
    "default modes": (IMAGE, CONV, step("Resize", None, None, ints(1, 32, 33, 33), mode="nearest")),
    "nearest_mode": (IMAGE, CONV, step("Resize", *DOUBLED, **NEAREST, nearest_mode="ceil")),
    "resized channels": (
        IMAGE,
        CONV,
        step("Resize", None, None, ints(1, 64, 22, 22), **NEAREST, nearest_mode="floor"),
    ),
    "no steps": (IMAGE, CONV, step("Slice", ints(0), ints(8), ints(1))),
    "a Slice from the back": (IMAGE, CONV, step("Slice", ints(0), ints(8), ints(-3), ints(1))),
    "a Gather from the back": (IMAGE, CONV, step("Gather", np.arange(32)[::-1], axis=-3)),
    "a mean from the back": (IMAGE, CONV, step("ReduceMean", ints(-1, -2), keepdims=1)),
    "a sum of all": ((2, 64), step("ReduceSum")),
    "no minimum": (IMAGE, CONV, step("Clip", None, np.float32(0))),
    "alpha": ((64, 400), step("Gemm", WEIGHT, normal(400), transA=0, transB=0, alpha=0.5)),
    "a vector": ((1, 64, 400), step("MatMul", normal(400))),
    "a size of 0": ((3, 2, 4), step("Reshape", ints(0, 8))),
    "cutting pads": (IMAGE, step("Pad", ints(0, 0, -1, 0, 0, 0, 0, 2))),
    "DCR": (IMAGE, CONV, step("DepthToSpace", blocksize=2, mode="DCR")),
    "an unknown node": (IMAGE, CONV, step("Mish")),
}


@pytest.mark.parametrize("kernels", ["auto", "onnxruntime"])
@pytest.mark.parametrize("name", CANONICAL | OUTSIDE)
def test_a_files_node_keeps_its_meaning_through_the_passes(name, kernels):
    (shape, *steps), f = (CANONICAL | OUTSIDE)[name], File()
    y = f.input("x", shape)
    for op, constants, attributes in steps:
        y = f.op(op, y, *constants, **attributes)
    data, x = f.bytes(y), np.random.default_rng(1).standard_normal(shape, np.float32)
    (got,) = run_compiled(compiled(lite.Model(data), kernels=kernels), [x])
    np.testing.assert_allclose(got, plainly(data, {"x": x})[0], 1e-4, 1e-4, strict=True)


def test_a_random_node_is_neither_folded_nor_shared():
    f = File()
    odds = f.const(np.full(200, 0.5, np.float32))
    network = lite.Network(f.bytes(f.op("Bernoulli", odds), f.op("Bernoulli", odds)))
    drawn = [y.tobytes() for _ in range(2) for y in network.run({}).values()]
    assert len(set(drawn)) == 4


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "cause"),
    [
        ("Mish", 1, {}, "no such node"),
        ("Clip", 2, {}, "operands must match"),
        ("Softmax", 1, {}, "lacks the attribute axis"),
        ("Softmax", 1, {"axis": -1}, "count from the front"),
        ("Relu", 1, {"alpha": 1.0}, "cannot have the attribute alpha"),
        ("Gelu", 1, {"approximate": "fast"}, "must be none or tanh"),
        ("lite.avx2:Mean", 1, {}, "lacks the attribute spans"),
        ("lite.neon:Patches", 1, {"window": [1], "windows": [1]}, "attribute windows"),
        ("lite.avx512:Gemm", 1, {}, "no such node"),
    ],
)
def test_the_verifier_enforces_the_schema(op, operands, attributes, cause):
    b = Builder()
    x = b.input(FLOAT, (2, 3))
    y = b.op(op, *[x] * operands, shape=x.shape, **attributes)
    with pytest.raises(lite.InvalidModel, match=cause):
        verifier.check([x], b.nodes, [y])


def test_the_header_of_choices_is_current():
    assert kernel_choices.HEADER.read_text() == kernel_choices.header()


def test_the_kernels_read_the_attributes_that_the_schema_gives_them():
    """A kernel would take a misspelt attribute for an absent one."""
    found = set()
    for path in kernel_choices.HEADER.parent.glob("*.c"):
        text = path.read_text()
        if "EPILOGUE_ATTRIBUTES" in text:
            text += path.with_name("epilogue.h").read_text()
        read = set(re.findall(r'"(\w+)",[\s\\]+(?:INT64|FLOAT32)\b', text))
        ops = [
            schema.NATIVE + op for op in re.findall(r'const Operator \w+ =\s+\{\s*"(\w+)"', text)
        ]
        assert {name for op in ops for name in schema.FORMS[op].values} == (read if ops else set())
        found.update(ops)
    assert found == {op for op in schema.FORMS if op.startswith(schema.NATIVE)}
