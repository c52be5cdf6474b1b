"""lite-run, through its real entry point."""

import numpy as np
import pytest

import lite
from command_line import DIGITS, SEVEN, lite_run, report
from dumps import Writer
from recorded import CASES


@pytest.mark.parametrize("given", [f"pixels:{SEVEN}", SEVEN])
def test_it_reads_the_seven(given):
    done = lite_run(DIGITS, "--input", given, "--iter", 3, "--threads", 1)
    assert (done.returncode, done.stderr) == (0, "")
    assert 'output "digit" int32[1]: [7]' in done.stdout and "on cpu, threads 1" in done.stdout


@pytest.mark.parametrize("name", ["networks/bert_fmt2", "containers/testcases_assert_v2"])
def test_without_inputs_the_data_is_the_same_every_time(name):
    first, second = (report(CASES / f"{name}.mge")["outputs"] for _ in range(2))
    assert first == second != []


def test_names_may_hold_colons_and_escapes(tmp_path):
    w = Writer()
    (tmp_path / "m.mge").write_bytes(w.v2(**{"\x1b[2J": w.input("a:0", (1,))}))
    np.save(tmp_path / "x:1.npy", np.float32([np.inf, 2]))
    done = lite_run(tmp_path / "m.mge", "--input", f"a:0:{tmp_path}/x:1.npy")
    assert 'output "\\x1b[2J" float32[2]: [inf, 2], largest at [0], 1 not finite' in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mge"], "missing.mge"),
        ([SEVEN], "not a model"),
        ([DIGITS, "--input", f"image:{SEVEN}"], 'no input "image"'),
        ([DIGITS, "--input", f"pixels:{DIGITS}"], "is of an unknown kind"),
        ([DIGITS, "--input", f"{SEVEN};{SEVEN}"], "given twice"),
        ([DIGITS, "--device", "cuda:99"], "cuda:99"),
    ],
)
def test_a_failure_is_one_line(arguments, message):
    done = lite_run(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and done.stderr.count("\n") == 1


def test_the_version_has_one_source():
    assert lite_run("--version").stdout == f"lite {lite.__version__}\n"


def test_config_needs_a_flag():
    done = lite_run("config")
    assert done.returncode == 2 and "--cflags, --libs or both" in done.stderr


def test_config_says_what_a_missing_library_needs(python):
    done = python("""
import sys
sys.modules["lite_capi._core"] = None
sys.argv = ["lite-run", "config", "--libs"]
from lite_cli.main import main
try:
    main()
except SystemExit as end:
    assert end.code == 1
""")
    assert done.stdout == "" and "no C library" in done.stderr and "compiler" in done.stderr
