"""`lite.tune`, its file, and `lite-run tune`. Benchmarks are rigged: no test is timed."""

import dataclasses
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import lite
from command_line import DIGITS, SEVEN, fails, report, succeeds
from dumps import affine
from lite import variants
from lite.execution.ort.session import Session
from lite.frontends.megengine import params as p
from lite.model import loaded
from lite.tools.autotune import accuracy, autotuner, benchmark, search
from lite.tools.comparing import agrees
from lite.tuning.record import tuning_text
from recorded import MODELS, Case
from tunings import Layers, error, in_int8, noise

HELD_OUT = MODELS / "digits_held_out.npz"


@pytest.fixture
def challengers_win(monkeypatch):
    monkeypatch.setattr(
        autotuner, "compare_speed", lambda *_: benchmark.Result(0.5, True, ([2.0], [1.0]))
    )
    monkeypatch.setattr(autotuner, "time_round", lambda _: ([2.0], 2.0))
    monkeypatch.setattr(search, "VARIANTS", {"plain_layout": variants.VARIANTS["plain_layout"]})
    monkeypatch.setattr(search, "_gains_by_seven_bits", lambda _: False)
    monkeypatch.setattr("lite.tools.autotune.search._Search._thinned", lambda _, best, __: best)


def tune(model, feed=None, **more):
    return lite.tune(model, feed, **{"threads": 1, "devices": ["cpu"], **more})


def spoil(monkeypatch, change):
    """The variant's float results go wrong."""
    run = Session.run

    def spoiled(self, inputs):
        results = run(self, inputs)
        return [change(y) if self.settings.variants and y.dtype.kind == "f" else y for y in results]

    monkeypatch.setattr(Session, "run", spoiled)


def test_a_faster_variant_wins_and_is_used(challengers_win, tmp_path):
    tuning = tune(DIGITS)
    assert tuning.variants == ("plain_layout",) and [t.agrees for t in tuning.trials] == [True] * 2
    tuning.save(tmp_path / "t")
    assert lite.Tuning.load(tmp_path / "t") == tuning
    network = pickle.loads(pickle.dumps(lite.Network(DIGITS, tuning=tmp_path / "t")))
    assert network.threads == 1 and network.run({"pixels": np.load(SEVEN)})["digit"] == 7


@pytest.mark.parametrize("change", [lambda y: y * 1.001, lambda y: y * np.nan])
@pytest.mark.parametrize("output", ["small", "argmax", "saturated"])
def test_a_wrong_variant_loses_whatever_the_outputs_show(
    challengers_win, monkeypatch, change, output
):
    w = Layers()
    y = w.elemwise("MUL", w.conv(w.input("x", (1, 3, 4, 4)), 3, 8), w.const(1e-6))
    if output != "small":
        y = (
            w.op("Argmax", p.Axis(1), y)
            if output == "argmax"
            else w.elemwise("LT", y, w.const(0.0))
        )
    if output == "saturated":
        spoil(monkeypatch, lambda y: y if accuracy.is_discrete(y) else change(y))
    else:
        spoil(monkeypatch, change)
    tuning = tune(w.v2(y=y))
    assert tuning.variants == () and [trial.agrees for trial in tuning.trials] == [True, False]


def test_inputs_that_give_nan_leave_the_default(challengers_win):
    tuning = tune(DIGITS, {"pixels": np.full((1, 1, 8, 8), np.inf, np.float32)})
    assert tuning.variants == () and "NaN" in tuning.notes[0]


def test_a_quantized_model_may_differ_by_a_few_steps():
    assert accuracy.OutputAnalysis(
        loaded(lite.Model(MODELS / "digits_int8.mge")).graph, [(1, 1, 8, 8)]
    ).rounds
    assert not accuracy.OutputAnalysis(loaded(lite.Model(DIGITS)).graph, [(1, 1, 8, 8)]).rounds
    steps = np.arange(-127, 128, dtype=np.float32)
    near, far = steps + (steps % 5 == 0), steps + 9 * (steps == 0)
    assert agrees([near], [steps], True) and not agrees([near], [steps], False)
    assert not any(agrees([y], [steps], True) for y in (far, steps + 3, steps[1:]))


@pytest.mark.parametrize(
    ("ratios", "wins", "rounds"),
    [
        ([0.5], True, 5),
        ([0.95], True, 12),
        ([0.99], False, 12),
        ([0.5, 1.1], False, 8),
        ([50], False, 1),
    ],
)
def test_a_challenger_must_be_steadily_faster(monkeypatch, ratios, wins, rounds):
    monkeypatch.setattr(benchmark, "time_round", lambda run, _: ([spent := run()], spent))
    times = iter(ratios * 20)
    result = benchmark.compare_speed(lambda: 1.0, lambda: next(times), False)
    assert (result.wins, len(result.times[1])) == (wins, rounds)


def test_a_clock_that_stands_still_gives_way_to_the_wall_clock():
    times, least = benchmark.time_round(lambda: sum(range(1000)), clock=lambda: 5.0)
    assert least == min(times)


def test_digits_lose_under_one_point_in_int8(challengers_win):
    with np.load(HELD_OUT) as file:
        pixels, digits = file["pixels"], file["digit"]
    tuning = tune(DIGITS, samples={"pixels": pixels[:90], "digit": digits[:90]})
    assert len(tuning.int8.layers) == 3 and 0 < tuning.int8.error <= 0.05
    runs = (lite.Network(DIGITS, tuning=t).run({"pixels": pixels[90:]}) for t in (None, tuning))
    before, after = (np.mean(run["digit"] == digits[90:]) for run in runs)
    assert before > 0.95 and before - after < 0.01


def test_a_sensitive_layer_stays_in_float(challengers_win):
    """The first layer reads a large offset, in which 8 bits lose the signal."""
    w = Layers()
    x = w.elemwise("ADD", w.input("x", (64, 16)), w.const(300.0))
    x = first = w.op("MatrixMul", p.MatrixMul(), x, w.const(np.eye(16)))
    x = w.elemwise("SUB", x, w.const(300.0))
    for _ in range(3):
        x = w.op("MatrixMul", p.MatrixMul(), x, w.weights(16, 16, terms=16))
    model = lite.Model(w.v2(y=x))
    tuning = tune(model, samples=iter(noise(model)))
    assert len(tuning.int8.layers) == 3 and first not in tuning.int8.layers
    assert error(model, tuning, noise(model, seed=2)[0]) < 0.05
    strict = tune(model, samples=noise(model), max_error=1e-5)
    assert strict.int8 is None and "more error than 1e-05" in strict.notes[0]


def test_the_error_is_that_of_samples_left_out(challengers_win):
    w = Layers()
    model = lite.Model(w.v2(y=w.conv(w.input("x", (1, 4, 8, 8)), 4, 16)))
    feeds = noise(model)
    assert tune(model, samples=feeds).int8 is not None
    feeds[1]["x"] *= 10
    assert tune(model, samples=feeds).int8 is None


def test_a_large_part_of_an_output_hides_no_small_one(challengers_win):
    w = Layers()
    x = w.input("x", (1, 4, 8, 8))
    y = w.op("Concat", p.Axis(1), w.conv(x, 4, 16), w.elemwise("MUL", x, w.const(1e4)))
    model = lite.Model(w.v2(y=y))
    assert tune(model, samples=noise(model)).int8.error > 0.003


@pytest.mark.parametrize(("ratio", "is_kept"), [(0.95, False), (0.89, True)])
def test_int8_must_gain_a_tenth(challengers_win, monkeypatch, ratio, is_kept):
    result = benchmark.Result(ratio, True, ([1.0], [ratio]))
    monkeypatch.setattr(autotuner, "compare_speed", lambda *_: result)
    tuning = tune(DIGITS, samples=noise(lite.Model(DIGITS)), max_error=1)
    assert (tuning.int8 is not None) == is_kept
    assert is_kept or "gains only 5%, and must gain 10%" in tuning.notes[0]


def close_classes():
    """Its classes differ by so little that int8 changes many top ones, with a tiny error."""
    w = Layers()
    x = w.op(
        "Reshape",
        p.OptionalAxis(),
        w.conv(w.input("x", (1, 16, 4, 4)), 16, 16),
        w.const(np.int32([1, 256])),
    )
    weights = w.random.standard_normal((256, 1)) + 0.003 * w.random.standard_normal((256, 10))
    return lite.Model(w.v2(y=w.op("MatrixMul", p.MatrixMul(), x, w.const(weights))))


def test_the_top_classes_are_reported_and_can_be_bounded(challengers_win):
    model, lines, steps = close_classes(), [], set()
    samples = noise(model, 90)
    free = tune(model, samples=samples, log=lines.append, progress=lambda step, _: steps.add(step))
    networks = [lite.Network(model, tuning=each) for each in (free, None)]
    same = [len({int(n.run(x)["y"].argmax()) for n in networks}) == 1 for x in samples[1::3]]
    assert free.top1 == np.mean(same) < 0.9 and free.int8.error < 0.05
    assert any("top-1 agreement" in line for line in lines) and "measuring the error" in steps
    bound = tune(model, samples=samples, min_top1=0.9)
    assert bound.top1 >= 0.9 and len(bound.int8.layers) < len(free.int8.layers)


def test_a_bound_on_top_classes_needs_classes():
    w = Layers()
    model = lite.Model(w.v2(y=w.conv(w.input("x", (1, 4, 4, 4)), 4, 4)))
    with pytest.raises(lite.InvalidInput, match="no output holds scores"):
        tune(model, samples=noise(model), min_top1=0.9)
    with pytest.raises(lite.InvalidInput, match="share from 0 to 1"):
        tune(model, samples=noise(model), min_top1=99)


def test_each_line_of_the_log_names_another_trial(monkeypatch):
    lost = benchmark.Result(1.1, False, ([1.0], [1.1]))
    monkeypatch.setattr(autotuner, "compare_speed", lambda *_: lost)
    monkeypatch.setattr(search, "VARIANTS", {})
    tune(DIGITS, samples=noise(lite.Model(DIGITS)), max_error=1, log=(lines := []).append)
    thinned = [line.partition(":")[0] for line in lines if " in float:" in line and "#" in line]
    assert len(set(thinned)) == len(thinned) == 3


def test_int8_that_is_no_faster_is_not_kept(monkeypatch):
    monkeypatch.setattr(
        autotuner, "compare_speed", lambda *_: benchmark.Result(1.0, False, ([1.0], [1.0]))
    )
    tuning = tune(DIGITS, samples=noise(lite.Model(DIGITS)), max_error=1)
    assert tuning.int8 is None and "no faster" in tuning.notes[0]


@pytest.mark.parametrize("has_vnni", [False, True])
def test_each_layer_gets_the_form_that_is_fastest(monkeypatch, has_vnni):
    """By this clock 7 bits are faster, and the first layer is the one that is slow in int8."""
    w = Layers()
    x = first = w.op("MatrixMul", p.MatrixMul(), w.input("x", (8, 16)), w.weights(16, 16, terms=16))
    for _ in range(2):
        x = w.op("MatrixMul", p.MatrixMul(), x, w.weights(16, 16, terms=16))
    model = lite.Model(w.v2(y=x))

    def cost(int8):
        return sum(1 if n == first else -2 - int8.reduced for n in int8.layers) if int8 else 0

    def challenge(self, best, challenger):
        wins = cost(challenger.int8) < cost(best.int8)
        return benchmark.Result(0.5 if wins else 1, wins, ([1.0], [1.0]))

    monkeypatch.setattr(autotuner.Autotuner, "challenge", challenge)
    library = SimpleNamespace(has_dot_products=lambda: has_vnni)
    monkeypatch.setattr(search, "libraries", SimpleNamespace(chosen=lambda *_, **__: library))
    int8 = tune(model, samples=noise(model), max_error=1).int8
    assert len(int8.layers) == 2 and first not in int8.layers and int8.reduced != has_vnni


def test_a_model_without_float_layers(challengers_win):
    case = Case("networks/resnet18_int8_fmt1")
    tuning = tune(case.model(), samples=[case.feeds[0]] * 2)
    assert tuning.int8 is None and "no float32" in tuning.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threads": 0}, "threads"),
        ({"devices": []}, "no devices"),
        ({"devices": ["tpu"]}, "no device"),
        ({"feed": [1]}, "dict by name"),
        ({"feed": {"z": np.zeros(3, "f")}}, '"z"'),
        ({"feed": {"x": np.zeros(3)}}, "float32"),
        ({"max_error": float("nan")}, "max_error"),
        ({"samples": "folder"}, "not a str"),
        ({"samples": []}, "at least 2"),
        ({"samples": [1, 2]}, "dict by name"),
        ({"samples": {"z": np.zeros((4, 3), "f")}}, "no input"),
        ({"samples": [], "devices": ["cuda"]}, '"cpu"'),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(lite.InvalidInput, match=message):
        tune(affine(), **arguments)


@pytest.fixture(scope="module")
def saved():
    return in_int8(lite.Model(DIGITS), [{"pixels": np.load(HELD_OUT)["pixels"]}])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "version 3.*Upgrade"),
        ('"version": 1', '"version": 2', '"reduced"'),
        ('"carry"', '"reduced": true, "carry"', 'unknown field "reduced"'),
        ('"version": 1', '"version": true', '"version"'),
        ("lite-tuning", "other", "no tuning file"),
        ("\n}", "", "no tuning file"),
        ('"threads": 1', '"threads": 1.5', '"threads"'),
        ('"threads"', '"thread"', 'unknown field "thread"'),
        ('"cuda_graph": false', '"cuda_graph": "no"', '"cuda_graph"'),
        ('"variants": []', '"variants": [[]]', '"variants"'),
        ("[0.0,", "[NaN,", '"ranges"'),
        ("[0.0,", "[-1.0,", "checksum"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(saved, tmp_path, old, new, message):
    assert old in tuning_text(saved)
    (tmp_path / "t").write_text(tuning_text(saved).replace(old, new))
    with pytest.raises(lite.InvalidInput, match=message):
        lite.Network(DIGITS, tuning=tmp_path / "t")


def test_only_seven_bits_need_version_2(saved, tmp_path):
    reduced = dataclasses.replace(saved, int8=saved.int8._replace(reduced=True))
    for version, tuning in enumerate((saved, reduced), 1):
        tuning.save(path := tmp_path / "t")
        assert json.loads(path.read_text())["version"] == version
        assert lite.Tuning.load(path) == tuning
    path.write_text(path.read_text().replace('"reduced": true', '"reduced": false'))
    with pytest.raises(lite.InvalidInput, match="checksum"):
        lite.Tuning.load(path)


def test_a_file_may_be_formatted_anew(saved, tmp_path):
    text = json.dumps(json.loads(tuning_text(saved)), indent=4, sort_keys=True).replace(
        " 0.0,", " 0,"
    )
    (tmp_path / "t").write_bytes(text.encode("utf-16"))
    assert lite.Tuning.load(tmp_path / "t") == saved


def test_another_model_is_refused(saved):
    with pytest.raises(lite.InvalidInput, match="another model"):
        lite.Network(affine(), tuning=saved)


def test_an_unknown_variant_is_passed_over(saved):
    network = lite.Network(DIGITS, tuning=dataclasses.replace(saved, variants=("later",)))
    assert network.run({"pixels": np.load(SEVEN)})["digit"] == 7


def test_loading_needs_no_onnx(saved, python, tmp_path):
    saved.save(tmp_path / "t")
    python("import lite, sys; lite.Tuning.load('t'); assert 'onnx' not in sys.modules")


def test_the_command(tmp_path):
    (tmp_path / "m.mge").write_bytes(DIGITS.read_bytes())
    found = report("tune", tmp_path / "m.mge", "--int8", HELD_OUT, "--threads", 1)
    assert found["files"] == [str(tmp_path / "m.mge.tuning.json")]
    assert {trial["int8"] for trial in found["tried"]} == {False, True}
    assert report(DIGITS, "--tuning", *found["files"])["threads"] == 1


def test_samples_in_a_folder(tmp_path):
    (folder := tmp_path / "a [1]").mkdir()
    (folder / "notes.txt").write_text("no sample")
    pixels = np.load(HELD_OUT)["pixels"]
    np.save(folder / "0.npy", pixels[0].astype(float))
    np.savez(folder / "1.npz", pixels=pixels[1:2], digit=3)
    Image.fromarray((pixels[2, 0] * 15).astype(np.uint8)).save(folder / "2.PNG")
    text = succeeds("tune", DIGITS, "--int8", folder, "--threads", 1, "-o", tmp_path / "t")
    assert "calibrated on 2 samples, and left out 1" in text
    (folder / "3.npy").write_text("cut")
    assert "3.npy" in fails("tune", DIGITS, "--int8", folder, "-o", tmp_path / "t")


def test_the_command_refuses_before_it_searches(tmp_path):
    assert "model itself" in fails("tune", DIGITS, "-o", DIGITS)
    assert "No such file" in fails("tune", DIGITS, "-o", tmp_path / "no" / "t")
    assert "no file" in fails("tune", DIGITS, "-o", tmp_path / "t", "--int8", tmp_path)
    assert "--int8" in fails("tune", DIGITS, "--max-error", 1, status=2)


def test_trials_run_on_the_kernels_that_are_asked_for(monkeypatch):
    monkeypatch.setenv("LITE_KERNELS", "onnxruntime")
    assert autotuner.settings_for(lite.Tuning("0" * 64)).kernels == "onnxruntime"
