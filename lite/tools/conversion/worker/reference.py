"""Runs one dump on MegEngine Lite, for each feed that arrives on the standard input.

This file is a program of its own. Each message is its length and its bytes. Each answer is two
messages: an error's text, which is empty if there is none, and the result.
"""

from __future__ import annotations

import contextlib
import ctypes
import io
import json
import os
import struct
import sys
from typing import Any


def receive() -> bytes:
    head = sys.stdin.buffer.read(8)
    if len(head) < 8:
        os._exit(0)
    return sys.stdin.buffer.read(struct.unpack("<Q", head)[0])


def load(job: dict[str, Any], dump: bytes) -> Any:
    import megenginelite

    config = megenginelite.LiteConfig()
    config.has_compression = job["compressed"]
    network = megenginelite.LiteNetwork(config)
    network.load(io.BufferedReader(io.BytesIO(dump)))  # type: ignore[type-var,arg-type,unused-ignore]
    return network


def run(network: Any, inputs: list[str], arrays: bytes, outputs: list[str]) -> bytes:
    import numpy as np

    with np.load(io.BytesIO(arrays)) as held:
        for name, values in zip(inputs, held.values()):
            # MegEngine's own setters know only some of its types.
            tensor = network.get_io_tensor(name)
            layout = tensor.layout
            layout.shapes, layout.ndim = list(values.shape), values.ndim
            tensor.layout = layout
            if values.size:
                ctypes.memmove(tensor.get_ctypes_memory(), values.tobytes(), values.nbytes)
    network.forward()
    network.wait()
    results = io.BytesIO()
    np.savez(results, *(network.get_io_tensor(name).to_numpy() for name in outputs))
    return results.getvalue()


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # MegEngine logs to the standard output.
    with contextlib.suppress(ValueError):
        sys.path.remove("")  # A file in the current folder must not stand for a package.
    import megenginelite

    if "lite.compat" in sys.modules:
        sys.exit(f"its megenginelite is lite's own, {megenginelite.__file__}")

    def answer(failure: str, result: bytes = b"") -> None:
        for message in (failure.encode(errors="replace"), result):
            answers.write(struct.pack("<Q", len(message)) + message)
        answers.flush()

    answers.write(b"MegEngine")
    answers.flush()
    job, dump = json.loads(receive()), receive()
    try:
        network = load(job, dump)
        answer("")
        while True:
            answer("", run(network, json.loads(receive()), receive(), job["outputs"]))
    except Exception as error:
        text = " ".join(str(error).partition("backtrace:")[0].split())
        answer(f"{type(error).__name__}: {text}")


if __name__ == "__main__":
    main()
