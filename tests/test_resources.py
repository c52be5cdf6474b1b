"""What a network takes from its process, and what it leaves as it was."""

import platform
import sys

import numpy as np
import pytest

import dumps
import lite
from lite.frontends.megengine import params as p
from sketches import sketched

LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits")
pytest.importorskip("lite.execution.ort._threads")


@pytest.mark.parametrize("shape", [(2, 3), (512, 1024)])
def test_a_result_owns_its_memory(shape):
    network = lite.Network(dumps.affine(shape))
    x = np.arange(np.prod(shape) * 2, dtype=np.float32).reshape(shape[0], -1)
    for given in (x[:, ::2], x[:, ::2].copy(), x):  # strided, dense, and of another size
        y = network.run({"x": given})["y"]
        assert y.flags.owndata and np.array_equal(y, given * 2 + 1)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("side", [8, 256])
def test_denormals_are_flushed_and_the_caller_keeps_its_own(threads, side):
    x = np.full((1, 16, side, side), 1e-40, np.float32)
    network = lite.Network(sketched(lambda x: x.conv(16, 3), x.shape), threads=threads)
    assert not network.run({"x": x})["y0"].any()
    network.input("x").copy_from(x)
    network.forward()
    assert not network.output("y0").numpy().any()
    assert (x * 2).view(np.uint32).all()


@LINUX
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads MXCSR")
def test_a_caller_that_flushes_still_does_after_the_first_load(python):
    python(
        "import ctypes, numpy as np, dumps, lite\n"
        "tiny = np.full(4, 1e-40, 'f')\n"
        "libm, state = ctypes.CDLL('libm.so.6'), (ctypes.c_uint32 * 8)()\n"
        "libm.fegetenv(state); state[7] |= 0x8000; libm.fesetenv(state)\n"
        "lite.Network(dumps.affine()).run({'x': np.ones((2, 3), 'f')})\n"
        "libm.fegetenv(state); assert state[7] & 0x8040 == 0x8000"
    )


@LINUX
def test_threads_that_cannot_start_are_an_error(python):
    done = python(
        "import resource, dumps, lite\n"
        "lite.Network(dumps.affine(), threads=1)\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)\n"
        "try: lite.Network(dumps.affine(), threads=1000)\n"
        "except lite.DeviceUnavailable as error: print(error)\n"
        "lite.Network(dumps.affine(), threads=2)"
    )
    assert "of 1000 threads can start" in done.stdout


def broadcast(w):
    return w.elemwise("EXP", w.op("Broadcast", None, w.const(1.5), w.const([8, 4096, 4096])))


def doubled(w):
    x = w.const(np.ones(1024))
    for _ in range(17):
        x = w.op("Concat", p.Axis(0), x, w.elemwise("NEGATE", x))
    return x


@LINUX
@pytest.mark.parametrize("constant", [broadcast, doubled])
def test_the_memory_limit_bounds_the_load(python, tmp_path, constant):
    """Each file is tiny, and describes a constant of 512 MiB."""
    w = dumps.Writer()
    y = w.elemwise("ADD", constant(w), w.input("x", (1,)))
    (tmp_path / "m.mge").write_bytes(w.v2(y=w.op("Reduce", p.Reduce("MAX", 0), y)))
    done = python(
        "import resource, dumps, lite\n"
        "lite.Network(dumps.affine(), threads=1)\n"
        "peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "before = peak()\n"
        "lite.Network('m.mge', threads=1, memory_limit=2**24)\n"
        "print(peak() - before)"
    )
    assert int(done.stdout) < 32 * 1024  # KiB
