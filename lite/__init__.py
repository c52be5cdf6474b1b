"""Runs MegEngine model dumps on ONNX Runtime, with no MegEngine."""

from lite import kernel_cache
from lite.dump.ciphers import register_cipher, update_cipher
from lite.errors import (
    DeviceUnavailable,
    Error,
    InvalidInput,
    InvalidModel,
    RunFailed,
    UnsupportedModel,
)
from lite.exporting import export
from lite.model import Model, TensorInfo
from lite.network import Network
from lite.profiling import OperatorProfile, Profile
from lite.runtime.devices import device_count
from lite.tensor import Tensor
from lite.tracing import Trace

__all__ = [
    "DeviceUnavailable",
    "Error",
    "InvalidInput",
    "InvalidModel",
    "Model",
    "Network",
    "OperatorProfile",
    "Profile",
    "RunFailed",
    "Tensor",
    "TensorInfo",
    "Trace",
    "UnsupportedModel",
    "device_count",
    "export",
    "kernel_cache",
    "register_cipher",
    "update_cipher",
]
