"""`lite.convert`. The tests that need MegEngine run if LITE_TEST_MEGENGINE names its Python."""

import ast
import io
import json
import os
import pickle
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import lite
from command_line import DIGITS
from lite.tools.conversion import process
from lite.tools.conversion.samples import resizings
from lite_cli.commands import SUBCOMMANDS

PYTHON = os.environ.get("LITE_TEST_MEGENGINE")
needs_megengine = pytest.mark.skipif(not PYTHON, reason="LITE_TEST_MEGENGINE is not set")
NETS = Path(__file__).with_name("converting") / "nets.py"
WEIGHTS = {"scale": np.float32([1, 2, 3]), "shift": np.float32([4, 5, 6])}
OTHERS = {name: values + 1 for name, values in WEIGHTS.items()}
X = np.float32([[1, -3, -2], [-4, -2, 0.5], [0, 1, 2]])
Y = X * WEIGHTS["scale"] + WEIGHTS["shift"]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    if not PYTHON:
        pytest.skip("LITE_TEST_MEGENGINE is not set")
    folder, pipe = tmp_path_factory.mktemp("checkpoints"), subprocess.PIPE
    command = [PYTHON, "-B", NETS.with_name("host.py"), folder, Path(process.__file__).parent]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as child:

        def run(command, **_):
            print(command[-2], file=child.stdin, flush=True)
            assert child.stdout.readline()
            return SimpleNamespace(returncode=0)

        assert child.stdout.readline()
        yield SimpleNamespace(folder=folder, run=run)


@pytest.fixture
def convert(host, tmp_path, monkeypatch):
    """Takes a saved checkpoint's name, or what to save. A failure must leave the old file."""
    monkeypatch.setattr(process.subprocess, "run", host.run)
    path = tmp_path / "out" / "net.mge"
    path.parent.mkdir()

    def convert(saved=WEIGHTS, call="Affine", inputs=None, **options):
        checkpoint = host.folder / saved if isinstance(saved, str) else tmp_path / "w.pkl"
        if not isinstance(saved, str):
            checkpoint.write_bytes(saved if isinstance(saved, bytes) else pickle.dumps(saved, 4))
        path.write_bytes(b"old")
        code, inputs = call and f"{NETS}:{call}", inputs or {"x": (1, 3)}
        try:
            done = lite.convert(checkpoint, path, inputs, code=code, python=PYTHON, **options)
        except lite.Error:
            assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
            raise
        return done, lite.Network(path, threads=1)

    return convert


def command(*arguments):
    return CliRunner().invoke(SUBCOMMANDS["convert"], list(map(str, arguments)))


LAYOUTS = {
    "bare": WEIGHTS,
    "state_dict": {"epoch": 3, "best": np.float64(1), "state_dict": WEIGHTS},
    "beside an optimizer": {"model": WEIGHTS, "optimizer": {"state": {0: {"step": X}}}},
    "wrapped": {"net": {f"module.{name}": values for name, values in WEIGHTS.items()}},
    "in a list, twice": [WEIGHTS, {"copy": WEIGHTS}],
    "float64": {name: values.astype("float64") for name, values in WEIGHTS.items()},
    "tensors": "tensors.pkl",
    "of a module": "traced.tm",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_a_checkpoint(convert, layout):
    done, network = convert(LAYOUTS[layout])
    assert (network.run({"x": X})["output"] == Y).all()
    assert (done.free_axes, done.warnings) == ({"x": (0,)}, ())
    assert [check.shapes["x"] for check in done.checks] == [(1, 3), (1, 3), (2, 3)]


@pytest.mark.parametrize(
    ("saved", "call"), [("traced.tm", None), ("whole.pkl", None), ("whole.pkl", "Difference")]
)
def test_a_saved_module_takes_its_inputs_by_name(convert, saved, call):
    done, network = convert(saved, call, {"b": (1, 3), "a": (1, 3)})
    assert (network.run({"a": X, "b": X * X})["output"] == (Y - X * X).clip(-1, 1)).all()
    assert done.warnings == () and 0 in done.free_axes["a"]


def safetensors(arrays, kind="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in arrays.items():
        halves = (values.view("<u4") >> 16).astype("<u2")
        stored = {"BF16": halves, "F16": values.astype("<f2")}.get(kind, values).tobytes()
        ends = [len(data), len(data := data + stored)]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": ends}
    return len(text := json.dumps(header).encode()).to_bytes(8, "little") + text + data


def npz(arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


OF_PYTORCH = WEIGHTS | {"norm.num_batches_tracked": np.float32([7])}
ARRAY_FILES = {kind: safetensors(OF_PYTORCH, kind) for kind in ("F32", "F16", "BF16")}
ARRAY_FILES["npz"] = npz(OF_PYTORCH)


@pytest.mark.parametrize("kind", ARRAY_FILES)
def test_weights_in_a_file_of_arrays(convert, kind):
    done, network = convert(ARRAY_FILES[kind])
    assert (network.run({"x": X})["output"] == Y).all() and done.warnings == ()
    with pytest.raises(lite.InvalidInput, match="cut short"):
        convert(ARRAY_FILES[kind][:-9])


def test_pytorchs_grouped_filters_get_their_axis(convert):
    filters = np.arange(12, dtype=np.float32).reshape(6, 2, 1, 1)
    call, x = "M.Conv2d(4, 6, 1, groups=2, bias=False)", np.float32([1, 10, 100, 1000])
    network = convert(safetensors({"weight": filters}), call, {"inp": (1, 4, 2, 2)})[1]
    got = network.run({"inp": x.reshape(1, 4, 1, 1)})["output"]
    assert got.ravel().tolist() == [10, 32, 54, 7600, 9800, 12000]


def test_a_file_of_arrays_holds_nothing_else(convert):
    with pytest.raises(lite.InvalidInput, match="more than arrays"):
        convert(npz({"scale": np.array([print], object)}))
    with pytest.raises(lite.InvalidInput, match='"scale" has the type F8_E4M3'):
        convert(safetensors(WEIGHTS, "F8_E4M3"))


def test_weights_that_fit_equally_are_chosen_by_key(convert):
    saved = {"model": OTHERS, "ema": WEIGHTS}
    with pytest.raises(lite.InvalidInput, match='"model", "ema" all fit: choose with `key`'):
        convert(saved)
    with pytest.raises(lite.InvalidInput, match=r'no weights under "best".* "model", "ema"'):
        convert(saved, key="best")
    assert (convert(saved, key="ema")[1].run({"x": X})["output"] == Y).all()


def test_weights_that_do_not_fit_are_named(convert):
    saved = {"scale": WEIGHTS["scale"], "aux.w": X, "aux.b": X}
    misfits = r'missing: "shift"; unexpected: "aux.w", "aux.b"; .*"scale" .*\[3\].*\[4\]'
    with pytest.raises(lite.InvalidInput, match=misfits):
        convert(saved, "Affine(width=4)")
    with pytest.raises(lite.InvalidInput, match=r'code; missing: "shift"\. '):
        convert(saved, ignore_weights=["aux.*"])
    done, network = convert(saved, ignore_weights=["aux.*", "shift"])
    assert (network.run({"x": X})["output"] == X * WEIGHTS["scale"]).all()
    assert '"shift"' in done.warnings[0] and '"aux.w", "aux.b"' in done.warnings[1]


def test_several_inputs_and_nested_outputs(convert):
    rows = np.array([2, 0])
    inputs = {"rows": rows, "first": (1, 3), "second": X[:1].astype("float64"), "unused": (5,)}
    done, network = convert(call="Nested", inputs=inputs)
    got, y = network.run({"first": X, "second": X * X, "rows": np.int32(rows)}), Y - X * X
    same = {f"same.{n}": value for n, value in enumerate([y, y, X * X, [y.sum()], [y.sum()]])}
    expected = {"pair.low": y.clip(-1, 0), "pair.high": y.clip(0, 1), "picked": y[:, rows]} | same
    np.testing.assert_equal(got, {name: np.array(value) for name, value in expected.items()})
    assert '"count"' in done.warnings[0] and '"unused"' in done.warnings[1]
    assert done.free_axes == {"first": (0,), "second": (0,), "rows": (0,)}


def test_norms_are_dumped_right_and_in_eval_mode(convert):
    done, _ = convert("norms.pkl", "Norms", {"x": (1, 4, 4, 4)})
    assert done.free_axes == {"x": (0, 2, 3)} and len(done.checks) == 5


PICTURE = {"x": (1, 4, 4, 4)}


@pytest.mark.parametrize(
    ("saved", "call", "quantize", "trained"),
    [
        ("qat.pkl", "qat", True, "qat"),
        ("qat_whole.pkl", None, True, "qat"),
        ("qat.tm", None, True, "qat"),
        ("tqt.pkl", "qat('tqt')", True, "tqt"),
        ("passive_whole.pkl", None, True, "passive"),
        ("sync.pkl", "qat('sync_ema_fakequant')", True, "sync"),
        ("calibrated.pkl", "qat('min_max_fakequant', rounds=False)", True, "calibrated"),
        ("int8_whole.pkl", None, False, "qat"),
        ("int8.tm", None, False, "qat"),
    ],
)
def test_an_int8_dump_gives_the_trained_results(host, convert, saved, call, quantize, trained):
    done, network = convert(saved, call, PICTURE, quantize=quantize)
    assert "ConvBiasForward" in lite.inspect(network.model).operators
    assert done.free_axes == {"x": (0, 2, 3)} and done.warnings == ()
    assert done.trained_error < 0.01 if quantize else done.trained_error is None
    with np.load(host.folder / "trained.npz") as held:
        got, expected = network.run({"x": held["x"]})["output"], held[trained]
    np.testing.assert_allclose(got, expected, rtol=0, atol=np.abs(expected).max() / 127)  # one step


def test_rounding_that_training_lacks_is_allowed_and_reported(convert):
    done, _ = convert("qat.pkl", "qat(between=blurred)", PICTURE, quantize=True)
    assert 0 < done.trained_error < 0.1


@pytest.mark.parametrize(("config", "name"), [("ema_fakequant", "qat"), ("tqt", "tqt")])
def test_without_quantize_a_qat_module_stays_in_floats(host, convert, config, name):
    done, network = convert(f"{name}.pkl", f"qat({config!r})", PICTURE)
    assert "`quantize` makes it int8" in done.warnings[0]
    with np.load(host.folder / "trained.npz") as held:
        np.testing.assert_allclose(network.run({"x": held["x"]})["output"], held[name], atol=1e-5)


@pytest.mark.parametrize(
    ("saved", "call", "quantize", "message"),
    [
        ("int8.pkl", "int8", False, "lacks the scales .* QAT training with `quantize`"),
        ("int8.pkl", "qat", True, "lacks the scales"),
        ("int8.pkl", "Residual", False, "lacks the scales"),
        ("qat.pkl", "int8", True, "lacks the scales"),
        ("int8_whole.pkl", "int8", False, "lacks the scales .* name only its file"),
        ("passive.pkl", "qat('passive')", True, "lacks the scales"),
        ("int8_whole.pkl", None, True, "quantized already"),
        ("float.pkl", "Residual", True, "this one is float"),
        ("float.pkl", "qat", True, "the checkpoint has no scales"),
        ("qat.pkl", "Residual", True, "is of QAT training.*quantize_qat"),
        ("untrained.pkl", "qat", True, '"quant", .* no observer of theirs has seen data'),
        ("untrained.pkl", "qat", False, "no observer of theirs has seen data"),
        ("qat.pkl", "qat(between=unlike_in_int8)", True, 'the input of "concat" is off by'),
    ],
)
def test_no_dump_gets_wrong_scales(convert, saved, call, quantize, message):
    with pytest.raises(lite.InvalidInput, match=message):
        convert(saved, call, PICTURE, quantize=quantize)


FROZEN = "Then(lambda y: y / int(y.shape[1]))"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (FROZEN, r"on \"x\" \[2, 8, 3\] .* freeze a size.* `fixed` 1$"),
        ("Then(lambda y: y.reshape(int(y.shape[0]), -1))", r"expected float32\[4,12\].*`fixed` 0"),
        ("Then(lambda y: y / int(y.shape[1]) * 1e-9)", "freeze a size"),
        ("Then(lambda y: y - y.max().item())", "other values than the sample's"),
        ("Then(lambda y: mge.tensor(y.numpy()) + y)", "other values than the sample's"),
        ("Then(lambda y: y + np.random.rand())", "draws random numbers"),
        ("Then(lambda y: y * (1 + 0.001 * int(y.shape[1])))", "may be rounding"),
        ("Then(lambda y: F.log(y * 0 - 1))", "no finite value .* nothing can be checked"),
        ("Then(lambda y: (y, y.numpy()))", '"output.1" are computed in numpy'),
        ("Then(lambda y: None)", "returns no tensor"),
        ("Then(lambda y: y.oops)", r'AttributeError at line \d+ of ".*nets.py": .*oops'),
        ("with_noise", "the state dict leaves out something"),
        ("Then", "building the module failed with TypeError.*step"),
        ("Net", "NameError.*Net"),
        ("Pair(1, 2)", "gives a Pair, not a megengine Module"),
        (None, "weights without a graph: .* `code`"),
    ],
)
def test_nothing_is_written_for(convert, call, message):
    with pytest.raises(lite.Error, match=message):
        convert(call=call, inputs={"x": (2, 4, 3)})


def test_a_dump_refuses_other_sizes_on_fixed_axes(convert):
    done, network = convert(call=FROZEN, inputs={"x": (2, 4, 3)}, fixed=[1])
    assert done.free_axes == {"x": (0,)}
    for batch in (2, 3, 5):
        got = network.run({"x": np.zeros((batch, 4, 3), "f")})["output"]
        assert np.array_equal(got, np.tile(WEIGHTS["shift"] / 4, (batch, 4, 1)))
        for shape in ((batch, 8, 3), (batch, 1, 3), (4, batch, 3)):
            with pytest.raises(lite.Error, match="reshape"):
                network.run({"x": np.zeros(shape, "f")})
    assert convert(call=FROZEN, inputs={"x": (2, 4, 3)}, fixed=True)[0].free_axes == {"x": ()}


def test_a_size_that_the_dump_or_the_module_refuses_is_reported(convert):
    done, _ = convert(call="Then(lambda y: y.reshape(int(y.shape[0]), 3))")
    assert done.free_axes == {"x": ()} and 'refuses "x" [2, 3]' in done.warnings[0]
    done, _ = convert(call="Then(lambda y: y.reshape(3))")
    assert done.free_axes == {"x": ()} and "takes no other batch size" in done.warnings[0]


@pytest.mark.parametrize("step", ["y.reshape((3,) + y.shape[:1] + (1,))", "y * len(y.shape * 2)"])
def test_code_that_needs_a_shape_to_be_a_tuple(convert, step):
    done, network = convert(call=f"Then(lambda y: {step})", fixed=True)
    expected = eval(step, {"y": Y[:1]})
    assert np.array_equal(network.run({"x": X[:1]})["output"], expected) and len(done.checks) == 2


def test_a_branch_that_the_checks_did_not_take_is_refused_unless_vouched_for(convert):
    branching = "Then(lambda y: y if y.max() < 1000 else -y)"
    with pytest.raises(lite.UnsupportedModel, match=r"reads a tensor's values at line.*`one_path`"):
        convert(call=branching)
    assert convert(call="Careful")[0].warnings == ()
    done, _ = convert(call=branching, one_path=True)
    assert re.match(r"the code reads a tensor's values at line \d+ of \".*nets.py", *done.warnings)
    assert (
        convert(call="Then(lambda y: F.repeat(y, 2, 0).reshape(mge.tensor([-1])))")[0].warnings
        == ()
    )


def test_axes_that_only_happen_to_be_alike_change_apart():
    sample = {"image": np.zeros((1, 3, 4, 4)), "words": np.zeros((1, 5, 4))}
    changes = resizings(sample, [1])
    assert changes[0] == [("image", 0, 2), ("words", 0, 2)]
    assert changes.index([("image", 2, 8)]) < changes.index([("image", 2, 8), ("words", 2, 8)])


def test_the_command_reads_each_kind_of_input(convert, tmp_path):
    np.save(tmp_path / "a.npy", X)
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(WEIGHTS))
    given = f"a:{tmp_path / 'a.npy'}; b:[1.,2,3];rows:{{ 2 }}:int32"
    flags = ["--code", f"{NETS}:Nested", "--input", given, "--python", PYTHON, "--fixed", "1"]
    done = command(tmp_path / "w.pkl", *flags, "-o", tmp_path / "m.mge")
    assert 'sizes of "a": free on axes 0, {?,3}' in done.output, done.output
    assert sorted(map(str, lite.Model(tmp_path / "m.mge").inputs)) == [
        '"a" float32[3,3]',
        '"b" float32[1,3]',
        '"rows" int32[2]',
    ]


@needs_megengine
def test_a_crash_names_its_step(tmp_path):
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(WEIGHTS))
    options = {"code": f"{NETS}:crash", "python": PYTHON}
    with pytest.raises(lite.RunFailed, match="died while building the module: Killed"):
        lite.convert(tmp_path / "w.pkl", tmp_path / "m.mge", {"x": (1, 3)}, **options)


# These need no MegEngine.


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the checkpoint was unpickled in lite's process",)


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("w.pkl").write_bytes(pickle.dumps(Bomb()))
    yield "w.pkl"
    assert os.listdir() == ["w.pkl"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ([], "needs a Python interpreter"),
        (["--python", "nowhere/python"], "cannot run"),
        (["--python", sys.executable], "No module named 'megengine'"),
    ],
)
def test_without_megengine_it_tells_how_to_install_it(checkpoint, flags, reason):
    done = command(checkpoint, "--input", "x:{1}", "-o", "m.mge", *flags)
    assert done.exit_code == 1 and reason in done.stderr and "as --python" in done.stderr
    assert "; ".join(process._SETUP) in done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"checkpoint": DIGITS}, "is a dump already"),
        ({"path": "w.pkl"}, "write to another file"),
        ({"code": "net.py:Net("}, "`code` is as in"),
        ({"code": "net.txt Net"}, "`code` is as in"),
        ({"inputs": {}}, "a shape or an array for each input"),
        ({"inputs": {"x": (1, 0)}}, "is empty"),
        ({"inputs": {"x": (1, -3)}}, "is no shape"),
        ({"inputs": {"x": np.int64([2**40])}}, "cannot hold"),
        ({"fixed": [2]}, "axes from 0 to 1, not 2"),
        ({"tolerance": float("nan")}, "from 0 up"),
    ],
)
def test_bad_arguments(checkpoint, change, message):
    arguments = {"checkpoint": checkpoint, "path": "m.mge", "inputs": {"x": (1, 3)}}
    with pytest.raises(lite.Error, match=message):
        lite.convert(**arguments | change, python="nowhere")


@pytest.mark.parametrize(
    ("member", "message"), [("w.pkl", "zip archive"), ("m/data.pkl", "PyTorch's own")]
)
def test_other_archives_than_numpys_are_named(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "w.zip", "w") as archive:
        archive.writestr(member, b"?")
    with pytest.raises(lite.InvalidModel, match=message):
        lite.convert(tmp_path / "w.zip", tmp_path / "m.mge", {"x": (1, 3)}, python="nowhere")


def test_the_help_says_that_the_file_is_executed():
    assert "executes the file" in command("--help").output


@pytest.mark.parametrize(("saved", "code"), [(1, True), ("megengine.traced_module", False)])
def test_loading_a_checkpoint_gives_the_command(saved, code, tmp_path):
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(saved))
    with pytest.raises(lite.InvalidModel, match="`lite-run convert`"):
        lite.Model(tmp_path / "w.pkl")
    message = CliRunner().invoke(SUBCOMMANDS["inspect"], [str(tmp_path / "w.pkl")]).stderr
    advised = shlex.split(re.search("`lite-run convert (.*?)`", message)[1])
    given = SUBCOMMANDS["convert"].make_context("convert", advised).params
    assert given["python"] and bool(given["code"]) == code


def test_the_worker_has_the_syntax_of_old_pythons():
    for path in Path(process.__file__).with_name("worker").glob("*.py"):
        assert ast.parse(path.read_text(), feature_version=(3, 7)).body
