"""Asks ONNX Runtime for the types of results, where only it knows an operator."""

import re

import onnxruntime

from lite.errors import UnsupportedModel, printable
from lite.execution.ort.opening import open_file
from lite.execution.ort.origins import ERROR_PREFIX
from lite.settings import Settings


def output_types(model: bytes) -> list[tuple[str, list[int | str | None]]]:
    """Returns the type and the sizes of each output of a model, in ONNX Runtime's words."""
    try:
        return [(port.type, port.shape) for port in open_file(model, Settings()).get_outputs()]
    except Exception as error:
        text = re.sub(ERROR_PREFIX, "", " ".join(str(error).split()))
        if re.search("not a registered function|No Op registered|find an implementation", text):
            text = f"ONNX Runtime {onnxruntime.__version__} has no such operator for these types"
        raise UnsupportedModel(printable(text, 200)) from None
