"""The benchmark counts no time whose outputs were wrong, and its page takes its tables."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import c
import lite
from recorded import MODELS, ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def record_digits(tmp_path: Path) -> None:
    pixels = np.load(MODELS / "seven.npy")
    expected = lite.Network(MODELS / "digits.mge").run({"pixels": pixels / 4})["probabilities"]
    np.savez(tmp_path / "digits.npz", **{"0/in/pixels": pixels / 4, "0/out/0": expected})
    (tmp_path / "digits.json").write_text(
        '{"inputs": ["pixels"], "outputs": ["probabilities"], "tolerance":'
        ' {"rtol": 1e-4, "atol": 1e-5, "loose_share": 0, "loose_atol": 0}}'
    )


def test_a_benchmark_tells_right_from_wrong_and_missing(tmp_path):
    from comparison.rounds import Candidate, benchmark
    from comparison.suite import Case

    record_digits(tmp_path)
    exact = MODELS / "digits.mge"
    models = {"right": exact, "wrong": MODELS / "digits_int8.mge", "none": tmp_path / "none.mge"}
    candidates = {
        k: Candidate("lite", "old_api", {"model": m, "threads": 1}) for k, m in models.items()
    }
    figures = benchmark(Case(tmp_path, "digits"), candidates, rounds=2, seconds=0.001)
    assert list(figures["right"]) == ["ms"]
    assert "values differ" in figures["wrong"]["fault"]
    assert "none.mge" in figures["none"]["fault"] and "ms" not in figures["none"]


def test_a_start_in_c_tells_right_from_wrong_and_missing(tmp_path: Path) -> None:
    from comparison import starting
    from comparison.suite import Case

    c.library()
    c.tool("cc")
    record_digits(tmp_path)
    case, key = Case(tmp_path, "digits"), "start_c/lite"
    assert "digits.mge" in starting.measure(case, 1, (key,))[key]["fault"]
    shutil.copyfile(MODELS / "digits_int8.mge", case.model)
    assert "values differ" in starting.measure(case, 1, (key,))[key]["fault"]
    shutil.copyfile(MODELS / "digits.mge", case.model)
    figures = starting.measure(case, 1, (key, "start_c/lite_cached"))
    assert [sorted(figure) for figure in figures.values()] == [["mb", "ms"]] * 2


def test_the_page_takes_only_whole_and_right_results(tmp_path, monkeypatch):
    import report
    from comparison import starting, steady
    from comparison.results import Results
    from comparison.suite import SUITE, Case

    (tmp_path / "bench").mkdir()
    results = Results(tmp_path)
    for name, ms in zip(SUITE, [1, 4] * 5, strict=True):
        keys = [*steady.keys(Case(tmp_path, name), steady.THREADS), *starting.KEYS]
        results.add(name, {key: {"ms": 12, "mb": 1} for key in keys}, "")
        results.add(name, {"lite/1": {"ms": ms}, "reference/1": {"ms": 20}}, "")
    page = tmp_path / "performance.md"
    monkeypatch.setattr(report, "PAGE", shutil.copyfile(report.PAGE, page))
    report.write_docs(Results(tmp_path))
    written = page.read_text()
    assert "| Speed over MegEngine Lite, 1 thread | 6.0x | 3.0x (resnet50) |" in written
    assert re.search(r">6\.0<", page.with_suffix(".svg").read_text())

    results.add("bert", {"lite/1": {"ms": 0.1, "fault": "1 of 3 values differ"}}, "")
    results.add("bert", {"lite/1": {"ms": 0.2}}, "")
    with pytest.raises(SystemExit, match="missing or wrong"):
        report.write_docs(Results(tmp_path))
    assert page.read_text() == written
