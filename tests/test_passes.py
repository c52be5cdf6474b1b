"""Each pass does its work in a Network, and can be printed, verified and switched off."""

import collections
import platform
import re

import numpy as np
import pytest

import dumps
import lite
from family_graphs import repeated
from lite import compilation
from lite.compiler.ort.extra_ops import ExtraOps
from lite.execution.ort.session import Session
from lite.frontends.megengine import params as p
from lite.ir.runner import Pass
from recorded import MODELS
from sketches import Sketch, same_results, sketched
from test_blocking import int8_stem
from test_product_sums import MATRICES

IMAGE = (1, 16, 8, 8)
X86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it needs blocks")


def printed(capsys, model, after, **options):
    """How often each type of operator or node stands in the graph after a pass."""
    lite.Network(model, print_after=after, verify_passes=True, **options)
    lines = capsys.readouterr().err
    return collections.Counter(re.findall(r"= (?:#\d+ |[\w.]+:)?(\w+)", lines))


def focus(x):
    first, *others = (x.cut(2, i, step=2).cut(3, j, step=2) for i in (0, 1) for j in (0, 1))
    return first.join(*others).conv(16, 3)


def self_attention(x):
    return x.matmul(x, flip=True).op("Softmax", p.Softmax(2)).matmul(x)


def constant(x):
    return Sketch(x.w, x.rng, x.w.const(x.random()), x.channels)


# A pass, a model, and a node that the program has only without that pass. Others would hide it.
GAINS = [
    ("activations", lambda x: x.clip(0, 6), IMAGE, "Max", ()),
    ("biases", lambda x: x.linear(16, 8), (4, 16), "Add", ("linears",)),
    ("fusion", lambda x: x.apply("MAX", x * 0.1), IMAGE, "Max", ()),
    ("constants", lambda x: x * constant(x).apply("EXP"), IMAGE, "Exp", ()),
    ("product_sums", MATRICES["linear attention"], IMAGE, "ReduceSum", ()),
    ("stems", focus, (1, 3, 8, 8), "Slice", ()),
    ("shuffles", lambda x: x.shuffle().conv(16), IMAGE, "Transpose", ()),
    pytest.param("linears", lambda x: x.linear(32, 32), (37, 32), "Gemm", (), marks=X86),
    pytest.param("attention", self_attention, (2, 32, 8), "Softmax", (), marks=X86),
    pytest.param("norms", lambda x: x.group_norm(4), IMAGE, "InstanceNormalization", (), marks=X86),
    pytest.param("resizes", lambda x: repeated(x.conv(16), 2, 2), IMAGE, "Expand", (), marks=X86),
    pytest.param("epilogues", lambda x: x.conv(16) + x.conv(16, 3), IMAGE, "Add", (), marks=X86),
    pytest.param("blocking", lambda x: x.conv(16) + x.conv(16, 3), IMAGE, "Add", (), marks=X86),
    ("affine", lambda x: x.conv(16).batch_norm(), IMAGE, "BatchNormalization", ("blocking",)),
    ("channels_last", lambda x: int8_stem(x, 3, 1, 1).pool("MAX", 7, 8), IMAGE, "Transpose", ()),
    ("extra_ops", lambda x: x.apply("SILU"), IMAGE, "Sigmoid", ()),
]


@pytest.mark.parametrize(("name", "function", "shape", "node", "others"), GAINS)
def test_a_pass_does_its_work_unless_skipped(capsys, name, function, shape, node, others):
    model = sketched(function, shape)
    assert not printed(capsys, model, "outputs", skip_passes=others)[node]
    assert printed(capsys, model, "outputs", skip_passes=[name, *others])[node]


def test_every_optional_pass_has_such_a_case():
    """The others are below, and in the tests of devices, GPU forms, int8, ONNX and window sums."""
    tested = {getattr(case, "values", case)[0] for case in GAINS}
    elsewhere = {"fp16", "int8_fusion", "transposes", "window_sums"}
    elsewhere |= {"int8_convolutions", "int8_dynamic", "int8_recognition", "sequences"}
    elsewhere |= {
        "device_sizes",
        "fused_attention",
        "fused_biases",
        "fused_relus",
        "siblings",
        "slices",
    }
    assert set(compilation.OPTIONAL) - tested == elsewhere


def test_a_transpose_of_several_axes_becomes_two_quick_ones(capsys):
    model = sketched(lambda x: x.transpose(0, 3, 2, 1), IMAGE)
    assert same_results(model, (0, 2))["Transpose"] == 2
    assert printed(capsys, model, "outputs", skip_passes=["transposes"])["Transpose"] == 1


def test_each_pass_prints_under_its_name(capsys):
    lite.Network(MODELS / "digits.mge", print_after="all")
    names = re.findall("^# after (.*)", capsys.readouterr().err, re.MULTILINE)
    assert names == [name for name in compilation.PASSES if name in names]
    assert {"prune", "biases", "lowering", "long_sums"} <= set(names)


def test_a_name_from_the_model_is_printed_as_text(capsys):
    w = dumps.Writer()
    y = w.elemwise("EXP", w.input("x\x1b[2J", (2,)), name="a\x1b[2J\nb")
    lite.Network(w.v2(**{"y\x07": y}), print_after="all")
    assert capsys.readouterr().err.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "options", [{"skip_passes": ["long_sums"]}, {"skip_passes": "x"}, {"print_after": ["x"]}]
)
def test_an_unknown_or_required_pass_is_refused(options):
    with pytest.raises(lite.InvalidInput, match=r'there is no .*pass .*"blocking"'):
        lite.Network(dumps.affine(), **options)


def test_the_verifier_names_a_pass_that_changes_a_type(monkeypatch):
    def visit(self, node):
        self.replace(node.outputs[0], lambda: node.inputs[0].cast(np.float64))

    monkeypatch.setattr(ExtraOps, "visit", visit)
    with pytest.raises(lite.Error, match="the pass extra_ops left a malformed graph"):
        lite.Network(sketched(lambda x: x.apply("SILU"), IMAGE), verify_passes=True)


def test_the_verifier_names_a_pass_that_loses_an_operator(monkeypatch):
    broken = Pass("broken", lambda graph, _: graph._replace(operators=graph.operators[1:]))
    monkeypatch.setattr("lite.compilation.GRAPH_PASSES", (broken,))
    with pytest.raises(lite.Error, match="the pass broken left a malformed graph"):
        lite.Network(sketched(lambda x: x * 2 + 1, IMAGE), verify_passes=True)


def test_skipped_passes_have_a_cache_entry_of_their_own(tmp_path):
    for skipped in ((), "all", ()):
        lite.Network(MODELS / "digits.mge", cache_dir=tmp_path, skip_passes=skipped)
    assert len(list(tmp_path.iterdir())) == 2


def test_one_program_serves_all_later_sizes_and_the_first_keeps_its_own(monkeypatch):
    network = lite.Network(sketched(lambda x: x.conv(16, 3).pool(), IMAGE))
    used = []
    run = Session.run
    monkeypatch.setattr(Session, "run", lambda self, arrays: used.append(self) or run(self, arrays))
    for side in (8, 9, 10, 11, 8, 12):
        network.run({"x": np.ones((1, 16, side, side), np.float32)})
    sides = [session.program.inputs[0].shape[2] for session in used]
    assert sides == [8, None, None, None, 8, None] and len(set(used)) == 2


@pytest.mark.parametrize("mode", ["TANH", "SIGMOID", "ERF", "SIN", "COS", "HSIGMOID"])
@pytest.mark.parametrize("after_convolution", [False, True])
def test_a_bounded_function_stays_within_its_bounds(mode, after_convolution):
    def function(x):
        same = x.w.const(np.eye(16).reshape(16, 16, 1, 1))
        return (x.op("Convolution", p.Convolution(), same) if after_convolution else x).apply(mode)

    x = np.linspace(-20, 20, 2**18, dtype=np.float32).reshape(1, 16, 128, 128)
    assert abs(lite.Network(sketched(function, x.shape)).run({"x": x})["y0"]).max() <= 1


def test_a_saturated_lstm_cell_stays_within_its_bounds():
    w, x = dumps.Writer(), np.linspace(5, 20, 2**16, dtype=np.float32)[:, None]
    given, ones, zeros = w.input("x", x.shape), w.const(np.ones((4, 1))), w.const(np.zeros((1, 4)))
    last = w.op("LSTMCellForward", None, given, ones, zeros, given, ones, zeros, given, outputs=3)
    assert lite.Network(w.v2(h=last - 2)).run({"x": x})["h"].max() <= 1
