"""Runs MegEngine model dumps on ONNX Runtime, with no MegEngine."""

from lite import kernel_cache
from lite.comparing import Difference, compare
from lite.dump.ciphers import encrypt, register_cipher, update_cipher
from lite.dump.packing import pack
from lite.errors import (
    DeviceUnavailable,
    Error,
    InvalidInput,
    InvalidModel,
    RunFailed,
    UnsupportedModel,
)
from lite.exporting import export
from lite.inspection import Inspection, inspect
from lite.model import Model, TensorInfo
from lite.network import Network
from lite.profiling import OperatorProfile, Profile
from lite.runtime.devices import device_count
from lite.tensor import Tensor
from lite.timeline import Timeline, scope
from lite.tracing import Assertion, Trace
from lite.value_dumps import read_dumps

__all__ = [
    "Assertion",
    "DeviceUnavailable",
    "Difference",
    "Error",
    "Inspection",
    "InvalidInput",
    "InvalidModel",
    "Model",
    "Network",
    "OperatorProfile",
    "Profile",
    "RunFailed",
    "Tensor",
    "TensorInfo",
    "Timeline",
    "Trace",
    "UnsupportedModel",
    "compare",
    "device_count",
    "encrypt",
    "export",
    "inspect",
    "kernel_cache",
    "pack",
    "read_dumps",
    "register_cipher",
    "scope",
    "update_cipher",
]
