"""Runs an ONNX file as it is written: on the CPU, with no optimiser."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lite.errors import Error, InvalidModel, RunFailed, listed, printable, quoted, quoted_path
from lite.execution.ort.opening import open_file
from lite.execution.ort.origins import ERROR_PREFIX
from lite.execution.ort.threads import flushing
from lite.settings import Settings


def _said(error: Exception) -> str:
    text = " ".join(str(error).split())
    return printable(re.sub(ERROR_PREFIX, "", text), 400)


def _paired(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Pairs equal names. If each side then has one name left, it pairs those two as well."""
    pairs = {name: name for name in ours if name in theirs}
    left, right = ([name for name in side if name not in pairs] for side in (ours, theirs))
    return pairs | ({left[0]: right[0]} if len(left) == len(right) == 1 else {})


class OnnxFile:
    """Runs an ONNX file under a model's names of `inputs` and `outputs`. It needs all outputs."""

    def __init__(
        self, path: str, inputs: Sequence[str], outputs: Sequence[str], threads: int
    ) -> None:
        self._label = quoted_path(path)
        open(path, "rb").close()  # for the system's own error
        try:
            self._session = open_file(path, Settings(threads=threads))
        except Error:
            raise
        except Exception as error:
            raise InvalidModel(f"cannot load {self._label} as ONNX: {_said(error)}") from None
        takes = [port.name for port in self._session.get_inputs()]
        self._scalars = [port.name for port in self._session.get_inputs() if not port.shape]
        gives = [port.name for port in self._session.get_outputs()]
        self._inputs, self._outputs = _paired(takes, inputs), _paired(outputs, gives)
        for name in (name for name in takes if name not in self._inputs):
            raise InvalidModel(
                f"{self._label} has the input {quoted(name)}; the model's are {listed(inputs)}"
            )
        for name in (name for name in outputs if name not in self._outputs):
            raise InvalidModel(
                f"{self._label} lacks the output {quoted(name)}; it has {listed(gives)}"
            )

    def run(self, feed: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        given = {own: np.ascontiguousarray(feed[name]) for own, name in self._inputs.items()}
        given |= {name: given[name].reshape(()) for name in self._scalars if given[name].size == 1}
        try:
            results = flushing(self._session.run, list(self._outputs.values()), given)
        except Exception as error:
            raise RunFailed(f"{self._label} fails: {_said(error)}") from None
        return dict(zip(self._outputs, map(np.asarray, results), strict=True))
