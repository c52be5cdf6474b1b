"""Runs MegEngine model dumps on ONNX Runtime, with no MegEngine."""

import importlib
from typing import TYPE_CHECKING, Any

from lite import kernel_cache
from lite.errors import (
    DeviceUnavailable,
    Error,
    InvalidInput,
    InvalidModel,
    OutOfMemory,
    RunFailed,
    UnsupportedModel,
)
from lite.execution.hardware import devices
from lite.execution.ort.providers import device_count
from lite.frontends.megengine.dump.ciphers import encrypt, register_cipher, update_cipher
from lite.model import Model, TensorInfo
from lite.network import Network
from lite.pictures.options import Pictures
from lite.tensor import Tensor
from lite.tools.comparing import Difference, compare
from lite.tuning.record import Tuning

__version__ = "0.3.0"

if TYPE_CHECKING:
    from lite import batch, serving
    from lite.aot.compiling import Compiled, compile
    from lite.frontends.megengine.dump.packing import pack
    from lite.observing.profiling import OperatorProfile, Profile
    from lite.observing.timeline import Timeline, scope
    from lite.observing.tracing import Assertion, Trace
    from lite.observing.value_dumps import read_dumps
    from lite.tools.agreement import Agreement
    from lite.tools.autotune.search import tune
    from lite.tools.conversion.converting import Conversion, convert
    from lite.tools.exporting import export
    from lite.tools.gates import OutputVerdict
    from lite.tools.inspection import Inspection, inspect
    from lite.tools.signing_off import Verification, verify
else:
    # These take time to import, and a program that only runs a model needs none of them.
    _LATER = {
        "batch": "batch",
        "serving": "serving",
        "Compiled": "aot.compiling",
        "compile": "aot.compiling",
        "pack": "frontends.megengine.dump.packing",
        "Conversion": "tools.conversion.converting",
        "convert": "tools.conversion.converting",
        "Agreement": "tools.agreement",
        "export": "tools.exporting",
        "Inspection": "tools.inspection",
        "inspect": "tools.inspection",
        "OutputVerdict": "tools.gates",
        "Verification": "tools.signing_off",
        "verify": "tools.signing_off",
        "OperatorProfile": "observing.profiling",
        "Profile": "observing.profiling",
        "Timeline": "observing.timeline",
        "scope": "observing.timeline",
        "Assertion": "observing.tracing",
        "Trace": "observing.tracing",
        "tune": "tools.autotune.search",
        "read_dumps": "observing.value_dumps",
    }

    def __getattr__(name: str) -> Any:
        if name not in _LATER:
            raise AttributeError(f"module 'lite' has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_LATER[name]}")
        return module if _LATER[name] == name else getattr(module, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATER})


__all__ = [
    "Agreement",
    "Assertion",
    "Compiled",
    "Conversion",
    "DeviceUnavailable",
    "Difference",
    "Error",
    "Inspection",
    "InvalidInput",
    "InvalidModel",
    "Model",
    "Network",
    "OperatorProfile",
    "OutOfMemory",
    "OutputVerdict",
    "Pictures",
    "Profile",
    "RunFailed",
    "Tensor",
    "TensorInfo",
    "Timeline",
    "Trace",
    "Tuning",
    "UnsupportedModel",
    "Verification",
    "batch",
    "compare",
    "compile",
    "convert",
    "device_count",
    "devices",
    "encrypt",
    "export",
    "inspect",
    "kernel_cache",
    "pack",
    "read_dumps",
    "register_cipher",
    "scope",
    "serving",
    "tune",
    "update_cipher",
    "verify",
]
