"""The ONNX forms that speed depends on. Benchmarks time them; these tests only see them."""

import collections

import numpy as np
import onnx
import pytest

import lite
from dumps import Writer
from lite.compiler.pipeline import EXPORT_PASSES
from lite.frontends.megengine import params as p
from recorded import Case
from routes import compiled

UNBLOCKED = {"signed_weights": True, "channel_block": 0, "kernels": ""}


def lowered(model):
    (stage,) = compiled(model, None, UNBLOCKED).program().stages
    return stage, onnx.load_from_string(stage.model).graph


def counts(model):
    return collections.Counter(node.op_type for node in lowered(model)[1].node)


def test_biases_are_inside_convolutions_and_products():
    found = counts(Case("networks/resnet18_fmt2").model())
    assert found["Add"] == 6  # the residuals
    _, graph = lowered(Case("networks/bert_fmt2").model())
    assert all(
        len(node.input) == 3 and node.input[2] for node in graph.node if node.op_type == "Gemm"
    )


def test_an_absent_bias_is_not_listed():
    _, graph = lowered(Case("networks/resnet18_fmt2").model())
    assert {len(node.input) for node in graph.node if node.op_type == "Conv"} == {2, 3}
    assert all(name for node in graph.node for name in node.input)


def test_shape_arithmetic_is_folded():
    assert not counts(Case("networks/bert_fmt2").model()).keys() & {"Shape", "Concat", "ReduceProd"}


def test_int8_stays_on_integer_kernels():
    found = counts(Case("networks/resnet18_int8_fmt1").model())
    assert (found["Int8Conv"], found["Int8Add"], found["Int8ConvToSums"]) == (16, 6, 1)
    assert not found["Conv"] and not found["Transpose"]


def test_weights_are_views_of_the_file():
    w = Writer()
    model = lite.Model(
        w.v2(
            y=w.op(
                "MatrixMul",
                p.MatrixMul(False, True),
                w.input("x", (1, 300)),
                w.const(np.ones((200, 300))),
            )
        )
    )
    stage, _ = lowered(model)
    (weight,) = stage.weights.values()
    assert len(stage.model) < 1000 and np.shares_memory(weight, np.frombuffer(model.data, np.uint8))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "name",
    (
        "nchw88_float_v1 nchw88_mixed_v2 nchw44_float_v1 nchw44_int8_v2 nchw32_int8_v2 "
        "chwn4_int8_v1 hwcd4_float_v1"
    ).split(),
)
def test_packed_layouts_leave_no_transpose(name, dynamic):
    model = Case(f"layouts/{name}").model()
    shapes = [(None, *info.shape[1:]) if dynamic else info.shape for info in model.inputs]
    nodes = compiled(model, shapes, UNBLOCKED).optimised(EXPORT_PASSES).nodes
    found = collections.Counter(n.op for n in nodes)
    # An int8 convolution that no kernel fuses is a product with the channels last, in any dump.
    assert found["Transpose"] == 2 * found["MatMulInteger"]


SPELLINGS = {
    "Clip": (
        lambda w, x: w.elemwise("MIN", w.const([6.0]), w.elemwise("MAX", x, w.const([0.0]))),
        lambda x: x.clip(0, 6),
    ),
    "Relu": (lambda w, x: w.elemwise("MAX", w.const([0.0]), x), lambda x: x.clip(0)),
    "LeakyRelu": (
        lambda w, x: w.elemwise(
            "FUSE_MUL_ADD3",
            w.const([0.5]),
            *(w.elemwise(m, x, w.const([0.0])) for m in ("MIN", "MAX")),
        ),
        lambda x: np.where(x > 0, x, x / 2),
    ),
}


@pytest.mark.parametrize("op", SPELLINGS)
def test_spelled_out_activations_become_one_node(op):
    w, x = Writer(), np.arange(-8, 9, dtype=np.float32)
    model = lite.Model(w.v2(y=SPELLINGS[op][0](w, w.input("x", x.shape))))
    assert counts(model) == {op: 1}
    assert (lite.Network(model).run({"x": x})["y"] == SPELLINGS[op][1](x)).all()
