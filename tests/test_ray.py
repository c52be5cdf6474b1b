"""Batch jobs and serving on Ray, with every socket of every process watched."""

import contextlib
import importlib.util
import ipaddress
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from c import missing, tool

SCENARIOS = Path(__file__).with_name("ray_scenarios.py")
# A network with nothing but loopback, and processes that all end with the first.
APART = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc sh -c".split()
APART += ['ip link set lo up && "$@"', "-"]
# strace stops a new thread at every call until one is traced. All start with set_robust_list.
WATCHED = "-f --seccomp-bpf -qq -e signal=none -e trace=bind,connect,set_robust_list -o".split()

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="strace is for Linux")


def can_run_apart():
    with contextlib.suppress(OSError):
        return subprocess.run([*APART, "true"], capture_output=True).returncode == 0
    return False


def addresses(trace):
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace)
    return {getattr(a, "ipv4_mapped", None) or a for a in map(ipaddress.ip_address, found)}


@pytest.mark.parametrize("name", ["two_nodes", "own_cluster", "serving", "manual"])
def test_scenario(name, tmp_path):
    if importlib.util.find_spec("ray") is None:
        missing("Ray is not installed")
    home, work, trace = tmp_path / "home", tmp_path / "work", tmp_path / "trace"
    home.mkdir(), work.mkdir()
    status = tmp_path / "status"
    scenario = ["sh", "-c", '"$@"; echo $? >"$0"', status, sys.executable, SCENARIOS, name]
    command = [tool("strace"), *WATCHED, trace, *scenario]
    with (
        tempfile.TemporaryDirectory() as short,  # for Ray's sockets, whose paths have a limit
        open(tmp_path / "log", "w") as log,
        subprocess.Popen(
            APART * can_run_apart() + command,
            cwd=work,
            env=os.environ | {"HOME": str(home), "RAY_TMPDIR": short},
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        try:
            # strace also waits for any process that Ray has orphaned, so its end tells nothing.
            deadline = time.monotonic() + 900
            while process.poll() is None and not status.exists() and time.monotonic() < deadline:
                time.sleep(0.2)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert status.exists() and status.read_text() == "0\n", (tmp_path / "log").read_text()
    seen = trace.read_text()
    assert addresses(seen) and all(address.is_loopback for address in addresses(seen))
    assert "htons(53)" not in seen  # a question to a name server on loopback
    assert not list(home.iterdir())
