"""`lite.compile` and `lite-run compile`: what a file serves, what is refused, and the check."""

import numpy as np
import pytest

import c
import dumps
import lite
from command_line import DIGITS, SEVEN, fails, in_process, report, succeeds
from lite.aot import instructions, targets
from lite.aot.runner import RuntimeNetwork
from lite.frontends.megengine import params
from lite.frontends.megengine.dump import ciphers
from lite.kernels import libraries
from onnx_files import File
from recorded import MODELS, ROOT, Case

PIXELS = {"pixels": np.load(SEVEN)}
RANDOM = np.random.default_rng(0)


@pytest.fixture
def target(tmp_path):
    c.runtime()
    return tmp_path / "compiled"


def run(path, feed, **options):
    with RuntimeNetwork(path.read_bytes(), **options) as runner:
        return runner.run(feed)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def test_by_default_it_serves_this_family_and_the_sizes_that_the_model_allows(target):
    made = lite.compile(DIGITS, target)
    assert made.bytes == target.stat().st_size and made.checked_runs == 2
    assert set(libraries.usable()) <= set(made.isas)
    assert [shapes["pixels"] for shapes in made.shapes] == [(1, 1, 8, 8), (None, 1, 8, 8)]
    assert run(target, {"pixels": PIXELS["pixels"].repeat(5, 0)})["digit"].tolist() == [7] * 5


def test_an_empty_batch_has_a_program_of_its_own(target):
    made = lite.compile(dumps.affine(), target)
    assert [shapes["x"] for shapes in made.shapes] == [(2, 3), (None, None), (0, 3)]
    assert run(target, {"x": normal(0, 3)})["y"].shape == (0, 3)


def test_an_export_keeps_its_channels_fixed(target, tmp_path):
    lite.export(DIGITS, tmp_path / "digits.onnx")
    made = lite.compile(tmp_path / "digits.onnx", target)
    assert made.shapes[1] == {"pixels": (None, 1, 8, 8)}


def test_the_same_model_gives_the_same_bytes(target):
    lite.compile(DIGITS, target)
    first = target.read_bytes()
    succeeds("compile", DIGITS, "-o", target)
    assert target.read_bytes() == first


def test_each_instruction_set_of_an_int8_model(target):
    model = MODELS / "digits_int8.mge"
    made, expected = (
        lite.compile(model, target, isa=list(targets.ISAS)),
        lite.Network(model).run(PIXELS),
    )
    assert made.isas == tuple(targets.ISAS)[:-1]  # `portable` is the programs of `neon`
    for isa in made.isas:
        got = run(target, PIXELS, isa=isa)["probabilities"]
        np.testing.assert_allclose(got, expected["probabilities"], rtol=1e-4)


def test_weights_are_stored_once(target):
    w = dumps.Writer()
    model = w.v2(
        y=w.op("MatrixMul", params.MatrixMul(), w.input("x", (1, 256)), w.const(normal(256, 256)))
    )
    made = lite.compile(model, target, isa=["avx2", "avx2_vnni"], shapes=[{"x": (9, 256)}])
    assert (made.isas, len(made.shapes)) == (("avx2",), 4) and made.bytes < 1.05 * 4 * 256**2


def test_fixed_and_listed_shapes(target):
    made = lite.compile(
        dumps.affine(), target, fixed=True, shapes=[{"x": [None]}, {"x": (4, 5, 6)}]
    )
    assert [shapes["x"] for shapes in made.shapes] == [(2, 3), (4, 5, 6), (None,)]
    for x in (normal(7), normal(4, 5, 6)):
        np.testing.assert_allclose(run(target, {"x": x})["y"], 2 * x + 1, 1e-6, 1e-6)
    with pytest.raises(lite.InvalidInput, match="not compiled for"):
        run(target, {"x": normal(3, 3)})


def test_sizes_of_one_name_must_be_equal(target):
    f = File(17)
    y = f.op("Add", f.input("a", ["n", 3]), f.input("b", ["n", 3]))
    lite.compile(f.model(y).SerializeToString(), target)
    a, b = normal(4, 3), normal(4, 3)
    assert np.array_equal(*run(target, {"a": a, "b": b}).values(), a + b)
    with pytest.raises(lite.InvalidInput, match="not compiled for"):
        run(target, {"a": a, "b": b[:1]})


def test_an_integer_product_with_known_weights_runs_on_the_kernels(target):
    f, weight = File(17), RANDOM.integers(-128, 128, (70, 33), np.int8)
    y = f.op(
        "MatMulInteger", f.input("x", ["n", 5, 70], "uint8"), weight, f.input("z", [], "uint8")
    )
    lite.compile(f.model(y).SerializeToString(), target, isa=["avx2", "neon_dot"])
    assert b"Int8ConvToSums\0" in target.read_bytes()
    x = RANDOM.integers(256, size=(3, 5, 70), dtype=np.uint8)
    for isa in ("avx2", "neon_dot"):
        (got,) = run(target, {"x": x, "z": np.array(200, np.uint8)}, isa=isa).values()
        assert np.array_equal(got, (x.astype(np.int32) - 200) @ weight)


@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4), ("RNN", 1)])
def test_recurrent_layers_as_pytorch_writes_them(target, op, gates):
    f, width = File(17), 37
    weights = [normal(2, gates * width, n) / 4 for n in (6, width)] + [normal(2, 2 * gates * width)]
    more = {"linear_before_reset": 1} if op == "GRU" else {}
    x = f.input("x", ["steps", "n", 6])
    made = f.op(op, x, *weights, results=2, hidden_size=width, direction="bidirectional", **more)
    data, feed = f.model(*made).SerializeToString(), {"x": normal(9, 7, 6)}
    lite.compile(data, target)
    for name, expected in lite.Network(data).run(feed).items():
        np.testing.assert_allclose(run(target, feed)[name], expected, atol=1e-5)


def test_a_tuning(target):
    saved = ROOT / "tests/saved/0.2.0"
    lite.compile(DIGITS, target, tuning=saved / "int8.tuning.json")
    np.testing.assert_allclose(
        run(target, PIXELS)["probabilities"], np.load(saved / "int8.npy"), 1e-4
    )
    assert "another model" in fails(
        "compile", c.MODEL, "-o", target, "--tuning", saved / "int8.tuning.json"
    )


def test_every_operator_that_the_runtime_lacks_is_named(target):
    f = File(17)
    x = f.input("x", [2, 2])
    kept, lacking = f.op("Relu", x), [f.op(op, x) for op in ("Det", "RandomNormalLike", "Hardmax")]
    data = f.model(kept, *lacking).SerializeToString()
    target.write_text("before")
    with pytest.raises(lite.UnsupportedModel, match=r"(?s)3 operators.*Det.*RandomNormal.*Hardmax"):
        lite.compile(data, target)
    assert target.read_text() == "before"
    lite.compile(data, target, outputs=[kept])
    assert run(target, {"x": -np.ones((2, 2), np.float32)})[kept].tolist() == [[0, 0], [0, 0]]


def test_a_file_that_differs_from_the_engine_is_not_written(target, monkeypatch):
    monkeypatch.setitem(instructions.assembles, "Softmax", lambda s, x, *, axis: s.add("Exp", x))
    with pytest.raises(lite.Error, match='differs from the Python engine in the output "probab'):
        lite.compile(DIGITS, target)
    assert not list(target.parent.iterdir())


def test_a_slight_difference_warns_on_made_up_data_and_refuses_on_samples(target, monkeypatch):
    def almost(s, x, *, axis):
        return s.add("Mul", s.add("Softmax", x), s.const(1.005, np.float32))

    monkeypatch.setitem(instructions.assembles, "Softmax", almost)
    with pytest.warns(UserWarning, match=r"on made-up data .* \(by up to 0.00\d+\). Give it real"):
        lite.compile(DIGITS, target)
    with pytest.raises(lite.Error, match="was not compiled: on sample 0"):
        lite.compile(DIGITS, target, samples=PIXELS)


def test_a_model_that_takes_no_made_up_data_asks_for_samples(target):
    f = File(17)
    data = f.model(
        f.op("Reshape", f.input("x", [6]), f.input("sizes", [2], "int64"))
    ).SerializeToString()
    with pytest.warns(UserWarning, match="not checked .* `samples`"):
        assert lite.compile(data, target).checked_runs == 0
    assert lite.compile(
        data, target, samples={"x": normal(6), "sizes": np.array([3, 2])}
    ).checked_runs


def test_a_failed_assertion_shows_its_value(target):
    lite.compile(dumps.branches(), target)
    feed = {"a": np.ones(2, np.float32), "b": np.float32([0, 0.25])}
    with pytest.raises(lite.RunFailed, match=r"AssertEqual.* 0\.25"):
        run(target, feed)
    assert run(target, feed, assertions="false")["doubled"].tolist() == [2, 2]


def weights_show(path):
    return np.float32(1234.5).tobytes() * 4 in path.read_bytes()


def secret():
    w = dumps.Writer()
    return w.v2(y=w.elemwise("ADD", w.input("x", (8,)), w.const([1234.5] * 7 + [0])))


@pytest.mark.parametrize("is_packed", [False, True])
def test_an_encrypted_model_stays_encrypted_unless_asked(target, is_packed):
    data = dumps.aes(secret())
    model = (
        dumps.packed(data, cipher="AES_default")
        if is_packed
        else lite.Model(data, decryption="AES_default")
    )
    for options, cipher in (
        ({}, "AES_default"),
        ({"encrypt": "RC4_default"}, "RC4_default"),
        ({"clear": True}, None),
    ):
        assert lite.compile(model, target, **options).cipher == cipher
        assert weights_show(target) == (cipher is None)
        assert run(target, {"x": np.ones(8, np.float32)})["y"][0] == 1235.5


def test_a_cipher_that_lite_cannot_write_is_refused(target, monkeypatch):
    monkeypatch.setattr(ciphers, "_ciphers", dict(ciphers._ciphers))
    lite.register_cipher("backwards", lambda data, key: bytes(data)[::-1])
    model = lite.Model(secret()[::-1], decryption="backwards")
    with pytest.raises(lite.InvalidInput, match='"backwards", which lite can only decrypt'):
        lite.compile(model, target)
    assert not target.exists()


def test_the_command(target):
    shapes = ["--shape", "pixels:2x1x8x8", "--shape", " {?, 1, 8, 8} ", "--fixed"]
    made = report(
        "compile", DIGITS, "-o", target, "--isa", "avx2, neon", *shapes, "--only", "digit"
    )
    assert made["isas"] == ["avx2", "neon"]
    assert [each["pixels"][0] for each in made["shapes"]] == [1, 2, None]
    assert run(target, PIXELS) == {"digit": [7]}
    printed = in_process("compile", DIGITS, "-o", target, "--fixed", "--input", f"pixels:{SEVEN}")
    assert printed.endswith("takes pixels:1x1x8x8\nruns that agree with the Python engine: 2\n")
    assert "only the C runtime loads" in fails(target)


def test_a_packs_settings_are_compiled_in(target):
    case = Case("containers/packed_full_info_v2")
    succeeds("compile", case.path, "-o", target)
    case.check(run(target, case.feeds[0]))
    assert b'{"labels":["a","b"],"threshold":0.5}' in target.read_bytes()


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--isa", "sse"], 1, 'no instruction set "sse"'),
        (["--shape", "pixels:1xx8"], 2, "--shape takes"),
        (["--shape", "pixel:1x8"], 1, 'no input "pixel"'),
        (["--shape", "1x3x8x8"], 1, 'cannot take "pixels" [1, 3, 8, 8]'),
        (["--encrypt", "AES_default"], 2, "needs either --key-file"),
        (["--encrypt", "", "--builtin-key"], 1, "cannot encrypt"),
        (["--encrypt", "AES_default", "--builtin-key", "--clear"], 1, "--encrypt and --clear"),
        (["-o", DIGITS], 1, "is the model itself"),
    ],
)
def test_bad_flags(target, flags, status, words):
    assert words in fails("compile", DIGITS, "-o", target, *flags, status=status)
    assert not target.exists()
