"""Dumps as MegEngine's older releases wrote them. The numbers here are from their schemas."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import lite
from command_line import fails, report, succeeds
from dumps import Table, Writer, _params
from lite.frontends.megengine import params as p
from lite.ir.dtypes import DType
from lite.model import loaded
from lite.workers.worker_spec import WorkerSpec
from recorded import Case, assert_close

P = 1799900  # the version field of 1.0.0-rc1, 1.0.0, 1.3.1, 1.5.0, 1.6.0 and untagged builds
X = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)


def raw(*numbers):
    """A table of unsigned fields. None leaves one out, as a writer does with a default."""
    return Table({slot: ("I", n) for slot, n in enumerate(numbers) if n is not None})


def result(model, **feed):
    (array,) = lite.Network(model).run(feed).values()
    return array


@pytest.mark.parametrize(
    ("version", "metadata", "text"),
    [
        (800300, False, "0.3"),
        (800301, False, "0.3 or 0.4"),
        (800600, False, "0.6"),
        (801000, False, "1.3"),
        (801100, False, "1.4"),
        (801200, True, "1.5 or 1.6 (untagged)"),
        (801300, True, "1.6.0-rc1"),
        (P, False, "1.0, 1.3 or an untagged build"),
        (P, True, "1.5, 1.6 or an untagged build"),
        (100700, True, "1.7.0"),
        (101304, True, "1.13.4"),
    ],
)
def test_the_writer_is_called_as_its_users_knew_it(version, metadata, text):
    w = Writer()
    model = lite.Model(w.v1(version, w.elemwise("ABS", w.input("x", (1,))), metadata))
    assert (model.writer, model.format) == (text, "v1 (MGBS)")


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("version", "metadata", "inputs", "outputs"),
    [
        (800300, False, 3, 3),
        (800600, False, 3, 3),
        (800600, False, 5, 5),
        (P, False, 3, 3),
        (P, False, 5, 5),  # 1.0.0-rc1
        (P, False, 5, 3),
        (801100, False, 5, 3),
        (801300, True, 5, 3),
        (P, True, 5, 3),
        (P, True, 5, 4),  # a build shortly before 1.7
        (100700, True, 3, 4),
        (100700, True, 5, 4),
    ],
)
def test_the_outputs_of_batch_norm(version, metadata, inputs, outputs, last):
    w = Writer()
    x = w.input("x", X.shape)
    settings = [w.const(np.full((1,) * 4, n)) for n in (4.0, 1.0, 0.0, 4.0)[: inputs - 1]]
    phase = "INFERENCE" if inputs == 5 else "TRAINING"
    y = w.op("BatchNorm", p.BN("DIM_1C11", phase, 0), x, *settings, outputs=outputs)
    for _ in range(0 if last else 4):
        y = w.elemwise("NEGATE", y)
    want = 2 * X + 1 if inputs == 5 else (X - X.mean()) / X.std() * 4 + 1
    np.testing.assert_allclose(result(w.v1(version, y, metadata), x=X), want, atol=1e-5)


def rewritten(case, version, metadata, numbers, slots=0):
    """A recorded case with other numbers for its formats, and ConvBias's last field moved."""
    graph, w, made = loaded(case.model()).graph, Writer(), {}
    for item in graph.inputs:
        made[item.variable] = w.input(item.name, item.shape, item.dtype)
    for variable, constant in graph.constants.items():
        made[variable] = w.const(constant.value, constant.dtype)
    for operator in graph.operators:
        tag, table = _params(p.Empty() if operator.params is None else operator.params)
        if (layout := getattr(operator.params, "format", None)) in numbers:
            table[operator.params._fields.index("format")] = ("I", numbers[layout])
        if operator.type == "ConvBiasForward":
            table[10 + slots] = table.pop(10)
        (output,), inputs = operator.outputs, (made[v] for v in operator.inputs)
        made[output] = w.op(operator.type, (tag, table), *inputs, dtype=operator.output_dtype)
    assert numbers.keys() <= {getattr(o.params, "format", None) for o in graph.operators}
    return w.v1(version, made[graph.outputs[0].variable], metadata)


@pytest.mark.parametrize(
    ("name", "version", "metadata", "numbers", "slots"),
    [
        ("chwn4_int8_v1", 800300, False, {"CHWN4": 9}, 1),
        ("chwn4_int8_v1", 800301, False, {"CHWN4": 11}, 1),
        ("chwn4_int8_v1", 800401, False, {"CHWN4": 12}, 1),
        ("chwn4_int8_v1", P, False, {"CHWN4": 12}, 1),  # 1.0
        ("chwn4_int8_v1", 800800, False, {"CHWN4": 12}, 1),
        ("chwn4_int8_v1", 800900, False, {"CHWN4": 18}, 1),
        ("chwn4_int8_v1", P, False, {"CHWN4": 18}, 1),  # a build near 1.2
        ("chwn4_int8_v1", P, False, {"CHWN4": 15}, 0),  # 1.3.1
        ("chwn4_int8_v1", 801100, False, {"CHWN4": 15}, 0),
        ("chwn4_int8_v1", P, True, {"CHWN4": 16}, 0),  # 1.5.0
        ("chwn4_int8_v1", 801300, True, {"CHWN4": 16}, 0),
        ("chwn4_int8_v1", P, True, {"CHWN4": 15}, 0),  # 1.6.0
        ("fuse_preprocess_warp_v2", 800900, False, {"NHWC_NCHW": 15}, 1),
        ("fuse_preprocess_warp_v2", P, False, {"NHWC_NCHW": 12}, 0),  # 1.3.1
        ("fuse_preprocess_warp_v2", P, True, {"NHWC_NCHW": 13}, 0),  # 1.5.0
        ("fuse_preprocess_warp_v2", 801300, True, {"NHWC_NCHW": 13}, 0),
        ("fuse_preprocess_warp_v2", P, True, {"NHWC_NCHW": 12}, 0),  # 1.6.0
    ],
)
def test_the_numbers_of_formats(name, version, metadata, numbers, slots):
    case = Case(f"layouts/{name}")
    got = result(rewritten(case, version, metadata, numbers, slots), **case.feeds[0])
    assert_close(got, *case.expected[0].values(), case.facts["tolerance"])


@pytest.mark.parametrize("channels_last", [True, False])
@pytest.mark.parametrize(
    ("version", "metadata", "first"),
    [(P, False, 13), (P, True, 14), (801300, True, 14), (P, True, 13)],
)
def test_a_warp_that_packs_a_picture(version, metadata, first, channels_last):
    picture = np.arange(90, dtype=np.uint8).reshape(1, 3, 5, 6) + 80
    x = picture.transpose(0, 2, 3, 1) if channels_last else picture
    w = Writer()
    operands = w.input("x", x.shape, "uint8"), w.const(np.eye(3)[None]), w.const([5, 6])
    table = raw(None, None, first + (not channels_last))
    y = w.op("WarpPerspective", (13, table), *operands, dtype=DType("qint8", 1.0))
    got = result(w.v1(version, y, metadata), x=x)
    assert (got[:, 0, :, :, :3] == picture.transpose(0, 2, 3, 1).astype(int) - 128).all()


@pytest.mark.parametrize(
    ("metadata", "number", "shape", "pooled"),
    [
        (False, 12, (1, 4, 6, 2, 4), (1, 2, 3, 2, 4)),  # CHWN4 in 1.0
        (True, 16, (16, 4, 6, 2, 4), (16, 2, 3, 2, 4)),  # CHWN4 in 1.5.0
        (True, 16, (1, 4, 6, 2, 64), (1, 4, 3, 1, 64)),  # NCHW64 in 1.6.0
        (True, 17, (1, 4, 6, 2, 64), (1, 4, 3, 1, 64)),  # NCHW64 in 1.5.0
    ],
)
def test_the_format_of_a_pooling_follows_from_its_input(metadata, number, shape, pooled):
    w = Writer()
    y = w.op("Pooling", (9, raw(*[None] * 7, number)), w.input("x", shape))
    assert lite.Model(w.v1(P, y, metadata)).outputs[0].shape == pooled


def packed_convolution(table):
    w = Writer()
    x, weights = w.input("x", (1, 1, 2, 2, 4)), w.const(np.ones((4, 1, 1, 1, 4)))
    return w.v1(P, w.op("ConvBiasForward", (6, table), x, weights))


def test_a_winograd_format_is_not_taken_for_its_successor():
    """11 is NCHW44_WINOGRAD in 1.0, which also stores the block's size, and NCHW4_NCHW in 1.3.1."""
    x, table = np.ones((1, 1, 2, 2, 4), np.float32), raw(None, None, None, 11)
    assert np.array_equal(result(packed_convolution(table), x=x), np.full((1, 4, 2, 2), 4))
    with pytest.raises(lite.UnsupportedModel, match="NCHW44_WINOGRAD"):
        lite.Network(packed_convolution(Table({**table, 10: ("I", 6)})))


@pytest.mark.parametrize("kind", ["WinogradFilterPreprocess", "ParamPackConcat"])
def test_removed_operators_are_refused_by_name(kind):
    w = Writer()
    with pytest.raises(lite.UnsupportedModel, match=f"{kind}: p"):
        lite.Model(w.v1(800300, w.op(kind, None, w.input("x", (1,)))))


def windows(version, *fields, then=None, metadata=False):
    w = Writer()
    y = w.op("Images2Neibs", (8, raw(*[None] * 4, *fields)), w.input("x", (1, 1, 6, 6)))
    if then:
        y = w.op("Reshape", p.OptionalAxis(), y, w.const(then))
    return w.v1(version, y, metadata)


PLAIN, DILATED = (1, 1, 5, 5, 2, 2), (1, 1, 2, 2, 3, 3)  # 2x2 windows, or 3x3 with a dilation of 2
AMBIGUOUS = windows(801100, 2, 2)


@pytest.mark.parametrize(
    ("data", "shape"),
    [
        (windows(801000, 2, 4), (1, 1, 5, 3, 2, 4)),
        (windows(P, 2, 2, then=[25, 4]), (25, 4)),  # 1.0, 1.3.1
        (windows(P, 2, 2, then=[4, 9]), (4, 9)),  # a build after 1.4.0-rc1
        (windows(P, None, None, 2, 2), PLAIN),  # a build near 1.4
        (windows(P, 2, 2, metadata=True), DILATED),
        (windows(801100, None, None, 2, 2), PLAIN),
        (windows(801100), (1, 1, 4, 4, 3, 3)),
        (windows(801100, 2, 2, then=[25, 4]), (25, 4)),  # 1.4.0-rc1
        (windows(801100, 2, 2, then=[4, 9]), (4, 9)),  # 1.4.0
    ],
    ids=range(9),
)
def test_sliding_windows_before_and_after_they_had_a_dilation(data, shape):
    assert lite.Model(data).outputs[0].shape == shape


def test_an_open_question_names_the_candidates_and_the_user_settles_it():
    message = r"#1 Images2Neibs means one thing in 1\.4\.0-rc1; another in 1\.4\.0\. .*`writer`"
    for writer in (None, "1.4"):
        with pytest.raises(lite.UnsupportedModel, match=message):
            lite.Model(AMBIGUOUS, writer=writer)
    for writer, shape in (("1.4.0-rc1", PLAIN), ("1.4.0", DILATED)):
        model = pickle.loads(pickle.dumps(lite.Model(AMBIGUOUS, writer=writer).with_io()))
        assert (model.writer, model.outputs[0].shape) == (writer, shape)


def test_a_release_is_not_preferred_to_an_untagged_build():
    with pytest.raises(lite.UnsupportedModel, match=r"1\.3\.1 or .* in 1\.4\.0, .*`writer`"):
        lite.Model(windows(P, 2, 2))
    for writer, shape in (("1.0", PLAIN), ("1.3.1", PLAIN), ("1.4.0", DILATED)):
        assert lite.Model(windows(P, 2, 2), writer=writer).outputs[0].shape == shape


def test_a_writer_that_cannot_be_right_is_refused():
    with pytest.raises(lite.InvalidInput, match=r'from 0\.3\.1 to 1\.13\.4.*not "1\.40"'):
        lite.Model(AMBIGUOUS, writer="1.40")
    with pytest.raises(lite.InvalidInput, match=r"header is that of MegEngine 1\.4$"):
        lite.Model(AMBIGUOUS, writer="1.5")
    with pytest.raises(lite.InvalidModel, match=r"no dump of MegEngine 1\.4\.0-rc1"):
        lite.Model(windows(801100, None, None, 2, 2), writer="1.4.0-rc1")


def test_each_writer_has_its_own_cache_entry_and_batch_job(tmp_path):
    x = np.zeros((1, 1, 6, 6), np.float32)
    for writer, shape in (("1.4.0-rc1", PLAIN), ("1.4.0", DILATED)):
        model = lite.Model(AMBIGUOUS, writer=writer)
        (y,) = lite.Network(model, cache_dir=tmp_path).run({"x": x}).values()
        assert y.shape == shape
        assert WorkerSpec(model, None, None, {}).identity()["writer"] == writer
    assert "writer" not in WorkerSpec(windows(801100), None, None, {}).identity()


def test_the_command_takes_the_writer(tmp_path):
    (model := tmp_path / "m.mge").write_bytes(AMBIGUOUS)
    assert "Name the release with --writer" in fails(model)
    succeeds("pack", model, "--writer", "1.4.0", "-o", tmp_path / "packed")
    assert report("inspect", tmp_path / "packed", "--writer", "1.4.0")["writer"] == "1.4.0"


def checked(params, outputs, *, last=False):
    """The flag of a CheckNonFinite of x and -x."""
    w = Writer()
    x = w.input("x", (2,))
    y = w.op("CheckNonFinite", params, x, w.elemwise("NEGATE", x), outputs=outputs)
    for _ in range(0 if last else 4):
        y = w.elemwise("NEGATE", y)
    return w, y


@pytest.mark.parametrize(
    ("magic", "version", "params", "outputs"),
    [
        (b"MGBS", 100700, None, 1),
        (b"MGBC", 100800, None, 1),  # 1.7.0.m1, 1.7.1.m1
        (b"MGBC", 100800, p.CheckNonFinite(), 3),
        (b"MGBC", 101301, p.CheckNonFinite(), 3),
        (b"MGBC", 101302, p.CheckNonFinite(), 1),
        (b"MGBC", 101304, p.CheckNonFinite(), 3),  # no_change_graph
        (b"MGBS", 101304, None, 1),  # compat_older_version
        (b"mgv2", 101304, p.CheckNonFinite(), 3),
    ],
)
def test_the_outputs_of_check_non_finite(magic, version, params, outputs):
    w, y = checked(params, outputs)
    data = w.v2(version, y=y) if magic == b"mgv2" else w.v1(version, y, True, magic)
    network = lite.Network(data)
    for value, flag in ((2, 0), (np.nan, 1), (np.inf, 1)):
        (got,) = network.run({"x": np.float32([1, value])}).values()
        assert (got.tolist(), got.dtype) == ([flag], np.int32)


def test_a_last_check_non_finite_without_names_needs_the_dumpers_option():
    w, y = checked(p.CheckNonFinite(3), 1, last=True)
    data, x = w.v1(101303, y, True, b"MGBC"), np.float32([1, 2])
    with pytest.raises(lite.UnsupportedModel, match=r"1\.13\.3; another in 1\.13\.3\+no_change"):
        lite.Model(data)
    assert result(lite.Model(data, writer="1.13.3"), x=x).tolist() == [0]
    assert result(lite.Model(data, writer="1.13.3+no_change_graph"), x=x).tolist() == [3, 6]


@pytest.mark.parametrize("version", [P, 801300])
def test_check_has_inf_passes_over_nan(version):
    w = Writer()
    data = w.v1(version, w.op("CheckHasInf", None, w.input("x", (1, 2))), True)
    for value, flag in ((3e38, 0), (np.nan, 0), (np.inf, 1), (-np.inf, 1)):
        got = result(data, x=np.float32([[1, value]]))
        assert (got.tolist(), got.dtype) == ([flag], np.int32)


def old_attention(weights, bias=True, causal=False, more=()):
    w = Writer()
    query, key = w.input("query", (2, 3, 4)), w.input("key", (2, 5, 4))
    fields = {0: ("I", 2), 1: ("f", 0.5), 4: ("?", False), 5: ("?", bias), 6: ("?", causal)}
    table = Table(fields | dict(more))
    y = w.op("MultiHeadAttn", (95, table), query, key, key, w.const(weights), outputs=2) - 1
    return w, w.elemwise("NEGATE", w.elemwise("NEGATE", y))


@pytest.mark.parametrize(("bias", "causal"), [(True, False), (False, True), (True, True)])
def test_attention_of_1_12_3(bias, causal):
    dice = np.random.default_rng(0)
    query, key, flat = (
        dice.normal(size=s).astype(np.float32) for s in ((2, 3, 4), (2, 5, 4), 64 + 16 * bias)
    )
    weights = flat[:64].reshape(4, 4, 4).astype(np.float64)
    biases = flat[64:].reshape(4, 4) if bias else np.zeros((4, 4))
    q, k, v = (
        (x @ weights[i] + biases[i]).reshape(2, -1, 2, 2) for i, x in enumerate((query, key, key))
    )
    shares = np.exp(np.einsum("nqhd,nkhd->nhqk", q, k) * 0.5) * (np.tri(3, 5) if causal else 1)
    mixed = np.einsum("nhqk,nkhd->nqhd", shares / shares.sum(-1, keepdims=True), v)
    want = mixed.reshape(2, 3, 4) @ weights[3] + biases[3]
    w, y = old_attention(flat.reshape(-1, 16), bias, causal)
    for data in (w.v2(101203, y=y), w.v1(101203, y, True, b"MGBC"), w.v2(1099900, y=y)):
        np.testing.assert_allclose(result(data, query=query, key=key), want, 1e-4, 1e-5)


@pytest.mark.parametrize("field", [{3: ("?", True)}, {9: ("?", False)}])
def test_attention_that_only_cudnn_defines_is_refused(field):
    w, y = old_attention(np.ones(80), more=field)
    with pytest.raises(lite.UnsupportedModel, match="only cuDNN defines"):
        lite.Network(w.v2(101203, y=y))


def without_type_names(path: Path):
    """A v2 dump as a build without RTTI writes it: each operator's `type` is empty."""
    data = bytearray(path.read_bytes())

    def follow(at):
        return at + struct.unpack_from("<I", data, at)[0]

    def field(table, slot):
        vtable = table - struct.unpack_from("<i", data, table)[0]
        return follow(table + struct.unpack_from("<H", data, vtable + 4 + 2 * slot)[0])

    operators = field(follow(4), 2)
    for index in range(struct.unpack_from("<I", data, operators)[0]):
        struct.pack_into("<IB", data, field(follow(operators + 4 + 4 * index), 0), 0, 0)
    return bytes(data)


@pytest.mark.parametrize(
    "name",
    [
        "containers/model_version_1_v2",
        "containers/unoptimized_v2",
        "layouts/nchw32_int8_v2",
        "ops/gradient/attention_norm_sort_v2",
    ],
)
def test_a_build_without_rtti_names_types_by_their_hash(name):
    case = Case(name)
    data = without_type_names(case.path)
    assert b"Host2DeviceCopy" not in data
    got, want = (loaded(model).graph.operators for model in (lite.Model(data), case.model()))
    assert [operator[:4] for operator in got] == [operator[:4] for operator in want]
