"""The library inside a host program: how it starts, and what it leaves alone."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

import c
import lite
from dumps import slow

PYTHON = f"python{sysconfig.get_python_version()}"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """With no search path of its own, so that each test chooses the library."""
    target, folder = tmp_path_factory.mktemp("host") / "host", c.library().parent
    program = c.build(
        c.HERE / "host.c", target, *c.flags("--cflags"), f"-L{folder}", "-llite", "-lm"
    )

    def play(scenario, model=c.MODEL, folder=folder, **more):
        environment = {**c.BARE_ENVIRONMENT, "LD_LIBRARY_PATH": str(folder), **more}
        done = c.attempt(program, scenario, model, env=environment)
        return done.returncode, done.stdout + done.stderr

    return play


@pytest.mark.parametrize(
    "scenario",
    "racing_start small_stack forks call_after_exit errors_on_threads floats odd_flag".split(),
)
def test_a_host_may(host, scenario):
    assert host(scenario) == (0, "")


@pytest.mark.parametrize("more", [{}, {"LANG": "C.UTF-8", "PYTHONHOME": "/no/such/folder"}])
def test_signals_and_locale_stay_the_hosts(host, more):
    assert host("settings", **more) == (0, "")


@pytest.mark.parametrize("scenario", ["while_busy", "during_first_load", "without_wait"])
def test_exit_is_clean(host, scenario, tmp_path):
    (tmp_path / "slow.mge").write_bytes(slow())
    for _ in range(3):
        assert host(f"exit_{scenario}", tmp_path / "slow.mge") == (0, "")


def test_a_warning_is_one_line(tmp_path):
    (tmp_path / "warn.c").write_text(
        '#include "lite-c/global_c.h"\n'
        "int main(void) { LITE_set_log_level(WARN); return LITE_set_loader_lib_path(__FILE__); }\n"
    )
    program = c.build(tmp_path / "warn.c", tmp_path / "warn", *c.flags("--cflags", "--libs"))
    done = c.attempt(program, env=c.BARE_ENVIRONMENT)
    assert done.stderr.startswith("lite: warning: lite loads no vendor")
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)


def link_packages(site):
    """As an installer does that links each file into its cache. Gives the library's folder."""
    source = c.library().parents[2]
    for package in ("megenginelite", "lite_capi"):
        for file in (source / package).rglob("*"):
            if file.suffix in (".py", ".so"):
                link = site / file.relative_to(source)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
    return site / "megenginelite" / "libs"


@pytest.fixture
def environment(tmp_path):
    """The packages' folder of a new virtual environment."""
    c.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    return tmp_path / "venv" / "lib" / PYTHON / "site-packages"


def add_dependencies(site):
    folders = [Path(lite.__file__).parents[1], sysconfig.get_path("platlib")]
    (site / "dependencies.pth").write_text("".join(f"{folder}\n" for folder in folders))


def test_it_finds_the_environment_that_it_lies_in(host, environment):
    add_dependencies(environment)
    assert host("once", folder=link_packages(environment), PATH="") == (0, "")


def test_outside_an_environment_it_looks_on_path(host, environment, tmp_path):
    folder = link_packages(tmp_path / "target")
    add_dependencies(tmp_path / "target")
    assert host("once", folder=folder, PATH=str(environment.parents[2] / "bin")) == (0, "")
    status, output = host("once", folder=folder, PATH=str(tmp_path))
    assert status == 1 and f"lite cannot start: there is no {PYTHON}" in output


def test_a_link_to_the_library_works_and_a_copy_says_why_not(host, tmp_path):
    (tmp_path / "liblite.so").symlink_to(c.library())
    assert host("once", folder=tmp_path) == (0, "")
    (tmp_path / "liblite.so").unlink()
    shutil.copy(c.library(), tmp_path)
    status, output = host("once", folder=tmp_path)
    assert status == 1 and "is not inside an installation of lite" in output


def test_a_missing_dependency_is_an_error(host, environment):
    status, output = host("once", folder=link_packages(environment))
    assert status == 1 and "lite cannot start: ModuleNotFoundError" in output


def test_no_call_uses_setenv_and_telemetry_is_off(host):
    assert host("environment") == (0, "")


def test_two_threads_that_hold_the_gil_may_start_it(python):
    python(
        """
import ctypes, os, sys, threading
library, statuses, putenv = ctypes.PyDLL(sys.argv[1]), [], os.putenv
def make():
    statuses.append(library.LITE_make_default_network(ctypes.byref(ctypes.c_void_p())))
threads = [threading.Thread(target=make) for _ in range(2)]
for step in (threading.Thread.start, threading.Thread.join):
    list(map(step, threads))
assert statuses == [0, 0] and os.putenv is putenv and "megenginelite" not in sys.modules
""",
        c.library(),
    )


def test_a_host_that_embeds_python(tmp_path):
    setting = sysconfig.get_config_var
    flags = [*c.flags("--cflags", "--libs"), "-isystem", sysconfig.get_path("include")]
    flags += [f"-L{setting('LIBDIR')}", f"-Wl,-rpath,{setting('LIBDIR')}"]
    flags += [f"-l:libpython{setting('LDVERSION')}.so.1.0"]
    program = c.build(c.HERE / "embedder.c", tmp_path / "embedder", *flags)
    environment = {**c.BARE_ENVIRONMENT, "PATH": str(Path(sys.executable).parent)}
    endings = {"again": "stopped", "later": "ran", "subinterpreter": "stopped", "worker": "ran"}
    for scenario, last in endings.items():
        assert c.run(program, scenario, c.MODEL, env=environment) == f"ran\n{last}\n"


OWN_LITE = """
import numpy as np
from megenginelite import LiteNetwork

def answer(model):
    network = LiteNetwork()
    network.load(model)
    network.enable_profile_performance("profile.json")  # imports more of lite
    network.get_io_tensor("x").set_data_by_copy(np.ones((2, 3), "float32"))
    network.forward()
    network.wait()
    return network.get_io_tensor("y").to_numpy().sum()

if __name__ == "__main__":
    import sys
    print(answer(sys.argv[1]))
"""


@pytest.mark.parametrize("first", [None, "", "import megenginelite"])
def test_a_program_may_have_its_own_lite_py(tmp_path, first):
    (tmp_path / "lite.py").write_text(OWN_LITE)
    (tmp_path / "main.py").write_text(f"{first}\nimport lite, sys\nprint(lite.answer(sys.argv[1]))")
    script = "lite.py" if first is None else "main.py"
    assert c.run(sys.executable, script, c.MODEL, cwd=tmp_path) == "18.0\n"
