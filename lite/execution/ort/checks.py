"""Judges a program's checks: those of its inputs before a run, and the computed ones after it."""

from collections.abc import Mapping, Sequence

import numpy as np

from lite.errors import RunFailed
from lite.execution.ort import cuda
from lite.ir.dtypes import Array
from lite.program import Check, Port, Program
from lite.settings import Settings


def _failure(check: Check, *numbers: float) -> RunFailed | None:
    for number in numbers:
        if not check.least <= number <= check.limit:
            return RunFailed(f"{check.origin}: {check.message.format(number)}")
    return None


class Checks:
    def __init__(self, program: Program, settings: Settings) -> None:
        places = {port.name: at for at, port in enumerate(program.inputs)}
        wanted = [c for c in program.checks if settings.assertions or not c.is_assertion]
        self._settings = settings
        self._of_inputs = [(places[c.value], c) for c in wanted if c.value in places]
        self._computed = [
            c._replace(limit=float(np.float32(c.limit))) for c in wanted if c.value not in places
        ]
        # A run gives these scalars beside the program's outputs.
        self.verdicts = [Port(check.value, np.dtype("float32"), ()) for check in self._computed]

    def require_inputs(self, inputs: Sequence[Array]) -> None:
        for place, check in self._of_inputs:
            if (x := self._on_host(inputs[place])).size and (
                failure := _failure(check, x.min().item(), x.max().item())
            ):
                raise failure

    def failure(self, values: Mapping[str, Array]) -> RunFailed | None:
        """Returns the error of the first check that is among the values, and has failed."""
        given = (check for check in self._computed if check.value in values)
        found = (_failure(check, self._on_host(values[check.value]).item()) for check in given)
        return next(filter(None, found), None)

    def require(self, verdicts: Sequence[Array]) -> None:
        """Raises the error of the first failed check, given an array for each of `verdicts`."""
        pairs = zip(self.verdicts, verdicts, strict=True)
        if failure := self.failure({port.name: verdict for port, verdict in pairs}):
            raise failure

    def _on_host(self, x: Array) -> Array:
        if not isinstance(x, cuda.DeviceArray):
            return x
        if self._settings.stream is not None:  # The caller's work there may be writing it.
            cuda.finish(self._settings.device.number, self._settings.stream)
        return cuda.download(self._settings.device.number, x)
