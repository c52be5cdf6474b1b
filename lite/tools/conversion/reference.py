"""Runs a dump on the real MegEngine Lite, in an interpreter that has it."""

import contextlib
import io
import json
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from lite.errors import InvalidInput, RunFailed, printable, quoted_path
from lite.frontends.megengine.dump.container import without_test_header
from lite.ir.dtypes import Array
from lite.model import Model, loaded
from lite.tools.conversion.process import ending, no_interpreter, worker_environment

_LENGTH = struct.Struct("<Q")


class MegEngineProcess:
    """Talks to `worker/reference.py` through pipes, so that no weights are written to a disk."""

    def __init__(self, process: "subprocess.Popen[bytes]", log: IO[bytes], model: Model) -> None:
        self._process, self._log, self._outputs = process, log, model.output_names

    def _send(self, *messages: bytes | memoryview) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # Reading the answer will tell why it ended.
            for message in messages:
                self._process.stdin.writelines([_LENGTH.pack(len(message)), message])
            self._process.stdin.flush()

    def _receive(self) -> bytes:
        assert self._process.stdout
        if len(head := self._process.stdout.read(_LENGTH.size)) == _LENGTH.size:
            (size,) = _LENGTH.unpack(head)
            if len(message := self._process.stdout.read(size)) == size:
                return message
        raise EOFError

    def _ending(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        return ending(status, self._log.read())

    def _ask(self, doing: str, *messages: bytes | memoryview) -> bytes:
        self._send(*messages)
        try:
            failure, answer = self._receive(), self._receive()
        except EOFError:
            raise RunFailed(f"MegEngine's process died while {doing}: {self._ending()}") from None
        if failure:
            raise RunFailed(f"MegEngine failed while {doing}: {printable(failure.decode(), 400)}")
        return answer

    def load(self, python: str, model: Model) -> None:
        assert self._process.stdout
        if self._process.stdout.read(len(b"MegEngine")) != b"MegEngine":
            self._process.stdout.close()
            self.close()
            reason = f"{quoted_path(python)} has no MegEngine: {self._ending()}"
            raise no_interpreter(reason, "against_megengine")
        own = loaded(model)
        stated = own.file.settings.compressed
        job = {"compressed": own.reading.compressed if stated is None else stated}
        text = json.dumps(job | {"outputs": self._outputs}).encode()
        self._ask("loading the dump", text, without_test_header(own.file.plain))

    def run(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        np.savez(arrays := io.BytesIO(), *feed.values())
        answer = self._ask("running", json.dumps(list(feed)).encode(), arrays.getbuffer())
        with np.load(io.BytesIO(answer), allow_pickle=False) as held:
            return dict(zip(self._outputs, held.values(), strict=True))

    def close(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()


@contextlib.contextmanager
def real_megengine(python: str, model: Model) -> Iterator[MegEngineProcess]:
    """Loads the model's dump in a subprocess, which ends with the block."""
    if loaded(model).graph.is_onnx:
        raise InvalidInput(f"{loaded(model).label} is an ONNX file, and MegEngine runs only dumps")
    code = (Path(__file__).with_name("worker") / "reference.py").read_text("utf-8")
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                [python, "-B", "-c", code],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=worker_environment(),
            )
        except OSError as error:
            reason = f"cannot run {quoted_path(python)}: {error.strerror}"
            raise no_interpreter(reason, "against_megengine") from None
        with process:
            reference = MegEngineProcess(process, log, model)
            try:
                reference.load(python, model)
                yield reference
            finally:
                process.kill()
                reference.close()
