"""What the server says of itself and of a model, in the protocol's forms and in Triton's."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from lite.model import TensorInfo
from lite.network import Network
from lite.serving.protocol import VERSION
from lite.serving.tensors import datatype

_PLATFORM = "lite_mge"  # PROJECT_FORMAT, as the protocol advises


def server() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "classification", "model_configuration"]
    return {"name": "lite", "version": import_module("lite").__version__, "extensions": extensions}


def model(name: str, network: Network, batch_size: int | None) -> dict[str, Any]:
    def tensors(infos: Sequence[TensorInfo]) -> list[dict[str, Any]]:
        first = [-1] if batch_size else []
        return [
            {"name": i.name, "datatype": datatype(i.dtype), "shape": first + _dims(i, batch_size)}
            for i in infos
        ]

    ports = {"inputs": tensors(network.inputs), "outputs": tensors(network.outputs)}
    return {"name": name, "versions": [VERSION], "platform": _PLATFORM, **ports}


def configuration(name: str, network: Network, batch_size: int | None) -> dict[str, Any]:
    def tensors(infos: Sequence[TensorInfo]) -> list[dict[str, Any]]:
        return [
            {"name": i.name, "data_type": f"TYPE_{datatype(i.dtype)}", "dims": _dims(i, batch_size)}
            for i in infos
        ]

    ports = {"input": tensors(network.inputs), "output": tensors(network.outputs)}
    return {"name": name, "platform": _PLATFORM, "max_batch_size": batch_size or 0, **ports}


def _dims(info: TensorInfo, batch_size: int | None) -> list[int]:
    """The dumped sizes, without the axis of a batch."""
    return [-1 if size is None else size for size in info.shape[bool(batch_size) :]]
