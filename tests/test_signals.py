"""A command that is told to end leaves no draft, temporary folder or process behind."""

import os
import select
import shlex
import signal
import subprocess
import sys

import pytest

import c
import dumps
from command_line import LITE_RUN

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they use Linux's tools")


@pytest.fixture
def stalled(tmp_path):
    """Starts a command, and waits until a program that it runs has opened the pipe `alive`."""
    for name in ("out", "tmp", "bin"):
        (tmp_path / name).mkdir()
    os.mkfifo(tmp_path / "alive")
    alive, started = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), []

    def heard():
        assert select.select([alive], [], [], 60)[0]
        return os.read(alive, 99)

    def start(*arguments):
        variables = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
        variables["PATH"] = f"{tmp_path / 'bin'}:{variables['PATH']}"
        started.append(subprocess.Popen([LITE_RUN, *arguments], cwd=tmp_path, env=variables))
        assert heard() == b"\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
    assert not started or heard() == b""  # whoever held it open has ended
    os.close(alive)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def left(folder):
    return [*(folder / "out").iterdir(), *(folder / "tmp").iterdir()]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_convert(tmp_path, stalled, name):
    number = signal.Signals[name]
    if signal.getsignal(number) is signal.SIG_IGN:
        pytest.skip("the tests run with that signal ignored")
    (tmp_path / "w.pkl").write_bytes(b"\x80\x04")
    (tmp_path / "megengine.py").write_text(
        "import time\npipe = open('alive', 'w')\nprint(file=pipe, flush=True)\ntime.sleep(100)"
    )
    script(tmp_path / "bin/wrapper", f'{shlex.quote(sys.executable)} "$@"; exit')
    process = stalled("convert", "w.pkl", "--input", "x:{1}", "--python", "wrapper", "-o", "out/m")
    assert len(left(tmp_path)) == 2
    process.send_signal(number)
    if name != "SIGKILL":  # after which only the worker's end is promised
        assert process.wait(60) == 128 + number and left(tmp_path) == []


def test_bundle(tmp_path, stalled):
    c.library()
    script(tmp_path / "bin/patchelf", "")
    script(tmp_path / "bin/strip", "exec > alive; echo; exec sleep 100")
    process = stalled("bundle", "-o", "out/app")
    assert left(tmp_path)
    process.terminate()
    assert process.wait(60) == 143 and left(tmp_path) == []


def test_a_long_run_stops_at_once(tmp_path, python):
    (tmp_path / "m.mge").write_bytes(dumps.endless())
    side = dumps.ENDLESS_SIDE
    python(f"""
import os, resource, signal, sys, threading, time
from lite_cli.main import main

def terminate():
    while time.process_time() < 3:
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGTERM)

resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
threading.Thread(target=terminate, daemon=True).start()
sys.argv[1:] = "m.mge", "--input", "x:{{{side},{side}}}", "--threads", "1"
try:
    main()
except SystemExit as ending:
    assert ending.code == 143
""")
