"""An ONNX file is known by its content, and a damaged or unsupported one gets one clear error."""

import contextlib
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import lite
from lite.model import loaded
from onnx_files import File, classifier, floats, ints, plainly, port, scorer

X = {"data": np.random.default_rng(0).standard_normal((2, 3, 16, 16), np.float32)}
CLASSIFIER = classifier().SerializeToString()
(LOGITS,) = plainly(CLASSIFIER, X)


def assert_classifies(source, **options):
    np.testing.assert_allclose(lite.Network(source, **options).run(X)["logits"], LOGITS, 1e-4, 1e-5)


def test_the_name_of_the_file_does_not_matter(tmp_path):
    (tmp_path / "model.mge").write_bytes(CLASSIFIER)
    assert_classifies(tmp_path / "model.mge")
    model = lite.Model(CLASSIFIER)
    assert model.format == "ONNX opset 17"
    assert [str(info) for info in (*model.inputs, *model.outputs)] == [
        '"data" float32[?,3,16,16]',
        '"logits" float32[?,10]',
    ]


def test_weights_stay_in_the_files_own_bytes():
    own = loaded(lite.Model(CLASSIFIER))
    large = [c.value for c in own.graph.constants.values() if c.value.nbytes > 4096]
    assert large and all(np.shares_memory(x, np.frombuffer(own.data, np.uint8)) for x in large)


def test_a_packed_and_encrypted_file():
    packed = lite.pack(lite.encrypt(CLASSIFIER, "AES_default"), cipher="AES_default")
    assert_classifies(packed)
    assert_classifies(lite.Model(lite.encrypt(CLASSIFIER, "RC4_default"), decryption="RC4_default"))


def test_int64_float64_and_scalars():
    tokens = ints(2**53 + 1, 7, 130)[None]
    network = lite.Network(scorer())
    assert [info.shape for info in network.inputs] == [(None, None), ()]
    for gain in (np.float64(0.1), np.array(0.1), np.array([0.1]), 0.1):
        got = network.run({"tokens": tokens, "gain": gain})
        np.testing.assert_allclose(got["sums"], [(93 + 7 + 30) / 30], 1e-14, strict=True)
        np.testing.assert_array_equal(got["next"], tokens + 1, strict=True)
        np.testing.assert_array_equal(got["count"], np.array(3), strict=True)


def test_bound_tensors_hold_a_scalar_as_one_element():
    network = lite.Network(scorer())
    assert (network.input("gain").shape, network.input("tokens").shape) == ((1,), ())
    network.input("gain").fill(3)
    for length in (2, 2, 2, 5, 5, 5, 2):
        network.input("tokens").copy_from(np.ones((1, length), np.int64))
        network.forward()
        assert network.output("count").numpy().tolist() == [length]
        assert network.output("sums").numpy() == pytest.approx([length])


def test_an_open_batch_starts_with_one_item():
    network = lite.Network(CLASSIFIER)
    assert (network.input("data").shape, network.output("logits").shape) == (
        (1, 3, 16, 16),
        (1, 10),
    )


@pytest.mark.parametrize(
    ("text", "batch"),
    [
        ('{"data": [5, 3, 16, 16]}', 5),
        ('{"data": [5, 4, 16, 16]}', None),
        ('{"image": [5, 3, 16, 16]}', None),
        ("[", None),
    ],
)
def test_an_exports_first_shapes_count_if_they_fit(text, batch):
    model = classifier()
    model.metadata_props.add(key="lite.input_shapes.v1", value=text)
    assert lite.Model(model.SerializeToString()).inputs[0].shape == (batch, 3, 16, 16)
    assert_classifies(model.SerializeToString())


def test_an_input_of_any_rank():
    f = File()
    network = lite.Network(f.bytes(y=f.op("Neg", f.input("x", None))))
    for shape in [(2, 3), (), (4,), (5,), (), (1, 1, 2)]:
        got = network.run({"x": np.ones(shape, np.float32)})["y"]
        np.testing.assert_array_equal(got, -np.ones(shape, np.float32), strict=True)


def test_a_size_that_the_file_fixes_is_kept_to():
    f = File()
    doubled = f.op("Resize", f.input("x", [1, 1, 2, 2]), None, None, ints(1, 1, 4, 4))
    network = lite.Network(f.bytes(doubled))
    for _ in range(2):  # The second time, the first program would be widened.
        with pytest.raises(lite.InvalidInput, match=r'fixes the shape of "x" as \[1,1,2,2\]'):
            network.run({"x": np.zeros((2, 1, 2, 2), np.float32)})
        network.run({"x": np.zeros((1, 1, 2, 2), np.float32)})


def test_sizes_of_one_name_may_still_differ():
    f = File()
    x, y = f.input("x", ["n"]), f.input("y", ["n"])
    network = lite.Network(
        f.bytes(sizes=f.op("Concat", f.op("Shape", x), f.op("Shape", y), axis=0))
    )
    for sizes in [(2, 2), (3, 3), (4, 1), (5, 5), (2, 6)]:
        feed = {name: np.zeros(n, np.float32) for name, n in zip("xy", sizes, strict=True)}
        assert tuple(network.run(feed)["sizes"]) == sizes


def test_a_run_like_the_last_is_checked_all_the_same():
    f = File()
    network = lite.Network(f.bytes(y=f.op("Neg", f.input("x", [2]))))
    for _ in range(3):
        assert network.run({"x": floats(1, 2, 3, 4)[::2]})["y"].tolist() == [-1, -3]
    for feed in ({"x": np.ones(2)}, {"z": floats(1, 2)}, {"x": floats(1, 2), "z": floats(1, 2)}):
        with pytest.raises(lite.InvalidInput):
            network.run(feed)


def test_weights_among_the_inputs_and_nodes_out_of_order():
    model = classifier()
    model.graph.input.extend(port(t.name, "float32", t.dims) for t in model.graph.initializer)
    nodes = list(model.graph.node)[::-1]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    assert [info.name for info in lite.Model(model.SerializeToString()).inputs] == ["data"]
    assert_classifies(model.SerializeToString())


def calling(*bodies):
    """A model that calls the function f0. Each body lists the operators of one function."""
    f, opsets = File(), [helper.make_opsetid(*pair) for pair in (("", 21), ("own", 1))]
    model = f.model(y=f.op("own:f0", f.input("x", [2])))
    model.opset_import.append(opsets[1])
    for number, ops in enumerate(bodies):
        inner, y = File(), "x"
        for op in ops:
            y = inner.op(op, y)
        model.functions.append(
            helper.make_function("own", f"f{number}", ["x"], [y], inner.nodes, opsets)
        )
    return model.SerializeToString()


def test_a_files_own_functions():
    network = lite.Network(calling(["own:f1", "Neg"], ["Abs"]))
    assert network.run({"x": floats(-1, 2)})["y"].tolist() == [-1, -2]


def test_other_domains_and_values_that_are_no_numbers():
    f = File()
    x = f.input("x", [None, 4])
    gelu = f.op("com.microsoft:Inverse", f.op("Reshape", x, ints(-1, 2, 2)))
    words = f.op(
        "ai.onnx.ml:LabelEncoder",
        f.op("ArgMax", x, axis=1),
        keys_int64s=[0, 3],
        values_strings=["a", "b"],
    )
    lengths = f.op("ai.onnx.ml:LabelEncoder", words, keys_strings=["a", "b"], values_int64s=[5, 6])
    halved = f.op("Cast", f.op("Cast", x, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
    data = f.bytes(f.op("Relu", gelu), lengths, halved)
    feed = {"x": floats(1, 2, 3, 4.001, 9, 1, 1, 1).reshape(2, 4)}
    network = lite.Network(data, verify_passes=True)
    np.testing.assert_equal(list(network.run(feed).values()), plainly(data, feed))
    assert words not in network.trace(feed) and lengths in network.trace(feed)


def test_an_output_that_is_no_tensor_can_be_left_out():
    f = File()
    x = f.input("x", [2])
    parts = helper.make_tensor_sequence_value_info(f.op("SplitToSequence", x), 1, None)
    data = f.bytes(parts, y=f.op("Neg", x))
    with pytest.raises(lite.UnsupportedModel, match=r"is a sequence.*`outputs`"):
        lite.Network(data)
    assert lite.Network(data, outputs=["y"]).run({"x": floats(1, 2)})["y"].tolist() == [-1, -2]


def one_node(op, *operands, opset=21, dtype="float32", **attributes):
    f = File(opset)
    return f.bytes(f.op(op, f.input("x", [1, 2, 4, 4], dtype), *operands, **attributes))


def changed(change):
    model = classifier()
    change(model)
    return model.SerializeToString()


BAD = {
    "cut short": (CLASSIFIER[:5000], "cut short"),
    "no opset": (changed(lambda m: m.ClearField("opset_import")), "no graph, or no opset"),
    "a new opset": (one_node("Neg", opset=99), "opset 99, and lite runs 7 to 28"),
    "an old opset": (
        one_node("Add", floats(1), opset=6, broadcast=1),
        "#0 Add is of ONNX's opset 6",
    ),
    "an unknown operator": (
        one_node("Frobnicate"),
        "#0 Frobnicate: ONNX Runtime .* no such operator",
    ),
    "an unknown contribution": (
        one_node("com.microsoft:Nothing"),
        "#0 Nothing: .* no such operator",
    ),
    "an unknown domain": (one_node("mmdeploy:Roi"), 'domain "mmdeploy"'),
    "an unknown attribute": (one_node("Relu", slope=2), "#0 Relu is malformed.*slope"),
    "a wrong filter": (one_node("Conv", np.ones((1, 3, 1, 1), "f")), "#0 Conv: .*takes 3 channels"),
    "a broken equation": (one_node("Einsum", equation="..a"), "#0 Einsum has no valid equation"),
    "no kernel": (one_node("Relu", dtype="int16"), "refuses it: #0 Relu"),
    "text": (one_node("Identity", dtype=object), 'input "x" is a tensor of string'),
    "a missing value": (one_node("Add", "nowhere"), 'reads "nowhere", which nothing makes'),
    "a cycle": (one_node("Add", "v0"), "#0 Add reads its own result"),
    "a short tensor": (
        changed(lambda m: m.graph.initializer[0].dims.append(2)),
        "tensor .* is damaged",
    ),
    "endless functions": (calling(["own:f1"], ["own:f0"]), "functions cannot be inlined"),
    "a flood of functions": (
        calling(*([f"own:f{n}"] * 9 for n in range(1, 20)), ["Abs"]),
        "more than 1,000,000 nodes",
    ),
    "lite's own kernels": (
        changed(
            lambda m: (
                m.opset_import.add(domain="lite.avx2", version=1),
                setattr(m.graph.node[0], "domain", "lite.avx2"),
            )
        ),
        'domain "lite.avx2"',
    ),
    "the runtime's own format": (b"\x14\0\0\0ORTM" + bytes(9), "ONNX Runtime's own format"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_one_clear_error(name, capfd):
    data, words = BAD[name]
    with pytest.raises((lite.InvalidModel, lite.UnsupportedModel), match=f"(?s){words}"):
        lite.Network(data)
    assert capfd.readouterr().err == ""


def test_a_file_of_pytorchs_own_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "net.pt", "w") as archive:
        archive.writestr("net/data.pkl", b"\x80\x02")
    with pytest.raises(lite.InvalidModel, match=r"torch\.onnx\.export"):
        lite.Model(tmp_path / "net.pt")


def test_damage_anywhere_gives_lites_own_errors():
    f = File(11)
    x = f.op("Conv", f.input("x", ["n", 2, 4, 4]), np.ones((2, 2, 1, 1), "f"), strides=[1, 1])
    x = f.op("LogSoftmax", f.op("Pad", x, ints(0, 0, 1, 1, 0, 0, 1, 1)))
    branch = f.inner()
    graph = branch.graph(port(branch.op("Reshape", x, f.op("Shape", x)), "float32"))
    y = f.op(
        "If",
        f.op("Constant", value=numpy_helper.from_array(np.True_)),
        then_branch=graph,
        else_branch=graph,
    )
    whole, random, runs = f.bytes(y, f.op("ReduceMean", x, axes=[1])), np.random.default_rng(0), 0
    for _ in range(1500):
        data = bytearray(whole)
        data[random.integers(len(data))] = random.choice(
            [0, 1, 2, 7, 0x7F, 0xFF, random.integers(256)]
        )
        with contextlib.suppress(lite.Error):
            lite.Network(bytes(data), threads=1).run({"x": np.ones((1, 2, 4, 4), np.float32)})
            runs += 1
    assert 50 < runs < 1400


@pytest.fixture
def apart(tmp_path):
    """The classifier, with its weights in a file beside it."""
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "net.onnx"
    onnx.save(classifier(), path, save_as_external_data=True, location="net.data", size_threshold=0)
    return path


def with_location(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = location
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("low_memory", [False, True])
def test_external_weights_travel_with_the_model(apart, tmp_path, low_memory):
    model = lite.Model(apart, low_memory=low_memory)
    pickled = pickle.dumps(model)
    model.save(tmp_path / "whole.onnx")
    assert_classifies(model, low_memory=low_memory)
    apart.with_name("net.data").unlink()
    assert_classifies(pickle.loads(pickled))
    assert_classifies(tmp_path / "whole.onnx")


def test_the_cache_and_a_tuning_know_the_external_weights(apart, tmp_path):
    for _ in range(2):
        assert_classifies(apart, cache_dir=tmp_path / "cache")
    assert len(list((tmp_path / "cache").iterdir())) == 1
    tuning, side = lite.Tuning(loaded(lite.Model(apart)).sha256), apart.with_name("net.data")
    side.write_bytes(bytes(side.stat().st_size))
    assert not lite.Network(apart, cache_dir=tmp_path / "cache").run(X)["logits"].any()
    with pytest.raises(lite.InvalidInput, match="another model"):
        lite.Network(apart, tuning=tuning)


def test_external_weights_stay_in_the_models_folder(apart, tmp_path):
    outside = apart.with_name("net.data").rename(tmp_path / "net.data")
    apart.with_name("link").symlink_to(outside)
    apart.with_name("up").symlink_to(tmp_path)
    os.mkfifo(apart.with_name("pipe"))
    apart.with_name("short").write_bytes(outside.read_bytes()[:-1])
    for location, words in [
        ("../net.data", "outside its own folder"),
        ("..\\net.data", "outside its own folder"),
        (str(outside), "outside its own folder"),
        ("link", "a link out of its own folder"),
        ("up/net.data", "a link out of its own folder"),
        ("pipe", "no regular file"),
        ("net.data", "cannot be read: No such file"),
        ("short", '"short" is cut short'),
    ]:
        with pytest.raises(lite.InvalidModel, match=words):
            lite.Model(with_location(apart, location))


def test_external_weights_need_the_models_path(apart, monkeypatch):
    monkeypatch.chdir(apart.parent)
    with pytest.raises(lite.InvalidModel, match="Load it by its path"):
        lite.Model(apart.read_bytes())


def test_a_model_hubs_links(apart, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for number, name in enumerate(["net.onnx", "net.data"]):
        blob = apart.with_name(name).rename(apart.with_name(f"blob{number}"))
        (tmp_path / "snapshot" / name).symlink_to(blob)
    assert_classifies(tmp_path / "snapshot" / "net.onnx")


def test_a_subgraphs_external_weights_are_confined_too(tmp_path):
    f = File()
    branch = f.inner()
    graph = branch.graph(port(branch.op("Identity", floats(1, 2)), "float32"))
    onnx.external_data_helper.set_external_data(graph.initializer[0], "../secret")
    graph.initializer[0].ClearField("raw_data")
    y = f.op("If", f.input("flag", [], "bool"), then_branch=graph, else_branch=graph)
    (tmp_path / "net.onnx").write_bytes(f.bytes(y))
    with pytest.raises(lite.InvalidModel, match="outside its own folder"):
        lite.Model(tmp_path / "net.onnx")
