"""Forks, signals, exits, and a machine that gives little: each works or fails clearly."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

import dumps
from command_line import DIGITS, LITE_RUN, SEVEN, succeeds
from lite.execution.ort.cpus import usable_cpus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's interfaces")

START = """
import os, resource, signal, sys, threading, time, warnings, numpy as np, dumps, lite, megenginelite
warnings.simplefilter("ignore", DeprecationWarning)  # of forks beside threads
"""

# Unless it is stopped, a run on HUGE uses up the time that the process may have.
ENDLESS = f"""{START}
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
network = lite.Network(dumps.endless(), threads=1)
SMALL, HUGE = np.ones((1, 1), "f"), np.ones((dumps.ENDLESS_SIDE,) * 2, "f")
for x in (SMALL, HUGE[:2, :2]):  # opens the session for all sizes
    network.run({{"x": x}})
"""


@pytest.fixture
def ctrl_c_works():
    """A shell's background jobs ignore SIGINT, and their children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    "run",
    [
        "network.run({'x': HUGE})",
        "network.forward(block=True)",
        "network.forward(); network.wait()",
        "network.forward(); time.sleep(0.1); network.output('y').numpy()",
    ],
)
@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_ends_a_long_run(python, run):
    python(f"""{ENDLESS}
network.input("x").copy_from(HUGE)
ctrl_c = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
try:
    ctrl_c.start()
    {run}
    sys.exit("it was not interrupted")
except KeyboardInterrupt:
    pass
network.input("x").copy_from(SMALL)
network.forward()
assert network.output("y").numpy() == network.run({{"x": SMALL}})["y"] == 1
assert signal.set_wakeup_fd(-1) == -1
""")


@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_ends_the_command(tmp_path):
    (tmp_path / "m.mge").write_bytes(dumps.endless())
    side = dumps.ENDLESS_SIDE
    command = [LITE_RUN, tmp_path / "m.mge", "--input", f"x:{{{side},{side}}}", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            while process.poll() is None and cpu_seconds(process.pid) < 3:
                time.sleep(0.1)
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (15, 15))
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].strip() == b""
            assert process.returncode == 130
        finally:
            process.kill()


def cpu_seconds(process):
    with open(f"/proc/{process}/stat") as file:
        return int(file.read().split()[13]) / os.sysconf("SC_CLK_TCK")


def test_other_signals_and_their_handlers_are_left_alone(python):
    python(f"""{START}
import socket
seen, x = [], np.ones((384, 384), "f")
signal.signal(signal.SIGALRM, lambda *_: seen.append(1))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
assert (lite.Network(dumps.slow()).run({{"x": x}})["y"] == 1).all() and seen
signal.setitimer(signal.ITIMER_REAL, 0)
ours, _ = socket.socketpair()
ours.setblocking(False)
signal.set_wakeup_fd(ours.fileno())
lite.Network(dumps.slow()).run({{"x": x}})
assert signal.set_wakeup_fd(-1) == ours.fileno()
""")


@pytest.mark.parametrize(
    "work",
    [
        "network.run({'x': SMALL})",
        "network.run({'x': HUGE})",
        "quick.forward(block=True)",
        "lite.Network(dumps.affine()).run({'x': SMALL})",
    ],
)
def test_exit_while_daemon_threads_run(python, work):
    done = python(f"""{ENDLESS}
def work():
    quick = lite.Network(dumps.affine(), threads=2)
    while True:
        {work}
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.5)
""")
    assert done.stderr == ""


def test_an_exit_handler_may_still_run_on_a_thread(python):
    done = python(f"""
import atexit
atexit.register(lambda: go.set() or thread.join())
{START}
network, go = lite.Network(dumps.affine()), threading.Event()
work = lambda: go.wait() and print(network.run({{"x": np.ones(1, "f")}})["y"])
thread = threading.Thread(target=work, daemon=True)
thread.start()
""")
    assert done.stdout == "[3.]\n"


# `networks()` opens the digits in each way that has state of its own.
DIGIT_NETWORKS = f"""{START}
import shutil, multiprocessing
shutil.copy({str(DIGITS)!r}, "m.mge")
seven = np.load({str(SEVEN)!r})
lite.Tuning(lite.model.loaded(lite.Model("m.mge")).sha256).save("tuning.json")
OPTIONS = [
    {{}},
    {{"cache_dir": "cache"}},
    {{"cache_dir": "cache", "low_memory": True}},
    {{"low_memory": True}},
    {{"memory_limit": 2**26}},
    {{"tuning": "tuning.json"}},
]
def networks():
    return [lite.Network("m.mge", threads=2, **each) for each in OPTIONS]
def reads(network, count=1):
    network.input("pixels").copy_from(seven.repeat(count, 0))
    network.forward()
    digits = network.run({{"pixels": seven.repeat(count, 0)}})["digit"], network.output("digit")
    return np.array_equal(digits, [[7] * count] * 2)
"""


def test_forked_workers_use_open_and_close_networks(python):
    python(f"""{DIGIT_NETWORKS}
inherited = networks()
assert all(map(reads, inherited))
def work(count):
    for network in [*inherited, *networks()]:
        with network:
            assert reads(network) and reads(network, count)
workers = [multiprocessing.get_context("fork").Process(target=work, args=(n,)) for n in (2, 300)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
assert [worker.exitcode for worker in workers] == [0, 0] and all(map(reads, inherited))
""")


def test_a_fork_beside_running_threads(python):
    python(f"""{DIGIT_NETWORKS}
import itertools
shared, done = networks(), threading.Event()
def work():
    for network in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(shared)):
        network.run({{"pixels": seven}})
threads = [threading.Thread(target=work) for _ in range(3)]
for thread in threads:
    thread.start()
try:
    for _ in range(10):
        time.sleep(0.005)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(not all(map(reads, shared)))
        assert os.wait()[1] == 0
finally:
    done.set()
""")


def test_a_small_cpu_set_is_kept_to(python):
    python(f"""
import os
only = {{max(os.sched_getaffinity(0))}}
os.sched_setaffinity(0, only)
{START}
default, crowded = (lite.Network(dumps.slow(), threads=count) for count in (None, 4))
assert default.threads == lite.device_count("cpu") == 1
assert (crowded.run({{"x": np.ones((384, 384), "f")}})["y"] == 1).all()
assert all(os.sched_getaffinity(int(thread)) == only for thread in os.listdir("/proc/self/task"))
""")


def test_the_model_and_its_files_may_go_once_it_is_loaded(python):
    done = python(f"""{DIGIT_NETWORKS}
import glob
networks()
loaded = networks()
files = ["m.mge", "tuning.json", *glob.glob("cache/*")]
for path in files:  # as a deployment does; the old file stays reachable
    os.link(path, path + ".old")
    open("new", "wb").write(dumps.affine())
    os.replace("new", path)
assert len(files) > 3 and all(reads(network, 2) for network in loaded)
for path in files:
    os.truncate(path + ".old", 0)
assert all(reads(n, 3) for n, each in zip(loaded, OPTIONS) if "low_memory" not in each)
""")
    assert done.stderr == ""


@pytest.mark.parametrize("home", ["/proc/no-home", "."])
def test_nothing_needs_or_writes_a_home(tmp_path, home):
    """Even root cannot write in /proc."""
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "TMPDIR"), str(tmp_path / home))
    succeeds(DIGITS, env={**os.environ, **places}, cwd=tmp_path if home == "." else "/proc")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_gets_one_line_and_loses_no_file(python):
    python(f"""{DIGIT_NETWORKS}
import contextlib, io, pathlib, tempfile
from lite_cli.main import main
def files():
    return {{path: path.read_bytes() for path in pathlib.Path().rglob("*") if path.is_file()}}
def lite_run(command):
    sys.argv[1:], said = command.split(), io.StringIO()
    with contextlib.redirect_stderr(said), contextlib.redirect_stdout(io.StringIO()):
        try:
            main()
        except SystemExit as end:
            return end.code, said.getvalue()
tempfile.tempdir = os.getcwd()
pathlib.Path("out").write_bytes(b"precious")
before = files()
resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))
for command in [
    "export m.mge -o out",
    "pack m.mge -o out",
    "m.mge --save-outputs out",
    "m.mge --bin_io_dump .",
    "m.mge --profile out",
    "profile m.mge -o .",
    "tune m.mge --threads 1 --device cpu -o out",
]:
    status, said = lite_run(command)
    assert (status, said.count("\\n"), files() == before) == (1, 1, True), (command, said)
with warnings.catch_warnings(record=True) as caught:
    assert all(map(reads, networks()))
assert "keeps no cache" in str(caught[0].message) and files() == before
""")


def test_a_quota_counts_at_every_level(tmp_path):
    (tmp_path / "own").write_text("0::/a.slice/b.service\n")
    (tmp_path / "a.slice/b.service").mkdir(parents=True)
    (tmp_path / "a.slice/b.service/cpu.max").write_text("max 100000\n")
    assert usable_cpus(tmp_path, tmp_path / "own") == len(os.sched_getaffinity(0))
    (tmp_path / "a.slice/cpu.max").write_text("50000 100000\n")
    assert usable_cpus(tmp_path, tmp_path / "own") == 1


@pytest.mark.parametrize("command", [[LITE_RUN, DIGITS], [sys.executable, "-c", "import lite"]])
def test_a_gutted_onnxruntime_says_how_to_mend_it(tmp_path, command):
    (tmp_path / "onnxruntime.py").touch()
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    folders = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": folders}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert "both installed" in done.stderr and "pip uninstall -y" in done.stderr.splitlines()[-1]
    assert done.returncode == 1 and (command[0] != LITE_RUN or "Traceback" not in done.stderr)


def test_no_thread_starts_where_threads_are_emulated(python):
    """Under gevent, one that waits on a pipe would stop the whole process."""
    python(f"""{START}
import _thread
_thread.start_new_thread = threading.Thread.start = lambda *_: sys.exit("it started a thread")
assert lite.Network(dumps.affine()).run({{"x": np.ones(1, "f")}})["y"] == 3
""")


def test_closing_frees_the_weights_without_the_collector(python):
    python(f"""{DIGIT_NETWORKS}
import gc
gc.disable()
for network in networks():
    with network:
        assert reads(network) and reads(network, 2)
assert "m.mge" not in open("/proc/self/maps").read()
""")
