"""Runs one operator: in ONNX Runtime, or in a program built from the source and driver.c."""

import concurrent.futures
import contextlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from onnx import helper

import lite.kernels
from c import run, tool

SOURCE = Path(lite.kernels.__file__).with_name("src")


class Refused(Exception):
    pass


class Call(NamedTuple):
    op: str
    inputs: list
    attributes: dict


def element_type(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


class Runtime:
    def __init__(self, library):
        self.library, self.lanes = library, library.lanes

    def session(self, call, threads=1):
        names = [f"x{i}" for i in range(len(call.inputs))]
        ports = [
            helper.make_tensor_value_info(name, element_type(x), x.shape)
            for name, x in zip(names, call.inputs, strict=True)
        ]
        attributes = {name: numbers for name, numbers in call.attributes.items() if numbers}
        node = helper.make_node(call.op, names, ["y"], domain=self.library.domain, **attributes)
        graph = helper.make_graph([node], "g", ports, [helper.make_empty_tensor_value_info("y")])
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(self.library.domain, 1)]
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, threads
        options.add_session_config_entry("lite.threads", str(threads))
        options.register_custom_ops_library(str(self.library.path))
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
        return session, dict(zip(names, map(np.ascontiguousarray, call.inputs), strict=True))

    def __call__(self, call, threads=1):
        session, feed = self.session(call, threads)
        try:
            return session.run(None, feed)[0]
        except Exception as error:
            raise Refused(str(error)) from None


def numbers(*values):
    return np.array(values, np.int64).tobytes()


def text(name):
    return numbers(len(name) + 1) + name.encode() + b"\0"


class Driver:
    def __init__(self, process, lanes):
        self.process, self.lanes = process, lanes

    def _read(self, size):
        data = self.process.stdout.read(size)
        assert len(data) == size, "the driver crashed"
        return data

    def __call__(self, call, threads=1, allocations=-1):
        """Only so many `allocations` succeed."""
        message = [numbers(threads, allocations), text(call.op), numbers(len(call.attributes))]
        for name, values in call.attributes.items():
            kind = np.float32 if any(isinstance(n, float) for n in values) else np.int64
            message += [text(name), numbers(len(values)), np.array(values, kind).tobytes()]
        message.append(numbers(len(call.inputs)))
        for x in call.inputs:
            message += [numbers(element_type(x), x.ndim, *x.shape), x.tobytes()]
        self.process.stdin.write(b"".join(message))
        self.process.stdin.flush()
        kind, count = np.frombuffer(self._read(16), np.int64).tolist()
        if not kind:
            raise Refused(self._read(count).decode())
        shape = np.frombuffer(self._read(8 * count), np.int64)
        dtype = helper.tensor_dtype_to_np_dtype(kind)
        return np.frombuffer(self._read(shape.prod() * dtype.itemsize), dtype).reshape(shape)


def any_tool(names):
    return tool(next(filter(shutil.which, names), names[0]))


@contextlib.contextmanager
def driver(build, folder, compiler=("cc",), more=(), emulator=()):
    """The compiler and the emulator are given by the names that they may have."""
    command = [any_tool(compiler), *build.flags(), "-Werror", "-pthread", "-I.", *more]
    launcher = [any_tool(emulator)] if emulator else []
    sources = [path for path in SOURCE.glob("*.c") if path.name != "ort.c"]
    sources.append(Path(__file__).with_name("driver.c"))
    cache = ["ccache"] if shutil.which("ccache") else []

    def compile_one(source):  # by a relative path, so that the cache serves every checkout
        target = folder / f"{source.stem}.o"
        run(*cache, *command, "-c", os.path.relpath(source, SOURCE), "-o", target, cwd=SOURCE)

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, sources))
    run(*command, *folder.glob("*.o"), "-o", folder / "driver")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # The leak checker needs ptrace, which containers often refuse. The kernels allocate nothing.
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    with subprocess.Popen([*launcher, folder / "driver"], env=environment, **pipes) as process:
        yield Driver(process, build.lanes)
