"""Describes the server and its models, in the protocol's forms, in Triton's and in lite's own."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from lite.model import TensorInfo, loaded
from lite.serving.endpoint import Endpoint
from lite.serving.protocol import VERSION
from lite.serving.tensors import datatype
from lite.workers.independence import batched_inputs


def _platform(endpoint: Endpoint) -> str:
    """Names the project and the model's format, as the protocol advises."""
    return "lite_onnx" if loaded(endpoint.spec.model).graph.is_onnx else "lite_mge"


def server() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "classification", "model_configuration"]
    return {"name": "lite", "version": import_module("lite").__version__, "extensions": extensions}


def _ports(endpoint: Endpoint) -> tuple[list[TensorInfo], list[TensorInfo]]:
    """Gives the inputs and the outputs, with -1 on each axis that was compiled to vary."""
    spec = endpoint.spec
    ranges = {sizes.name: zip(sizes.min, sizes.max, strict=True) for sizes in spec.shape_ranges}
    batched = batched_inputs(spec.model) if spec.batch_size else {}

    def opened(info: TensorInfo, sizes: Sequence[int | None], has_rows: bool) -> TensorInfo:
        shape = [-1 if size is None else size for size in sizes]
        return info._replace(shape=(-1, *shape[1:]) if has_rows else tuple(shape))

    inputs = []
    for info in spec.inputs:
        sizes = [least if least == most else None for least, most in ranges.get(info.name, ())]
        inputs.append(opened(info, sizes or info.shape, info.name in batched))
    return inputs, [opened(info, info.shape, bool(batched)) for info in endpoint.network.outputs]


def model(endpoint: Endpoint) -> dict[str, Any]:
    inputs, outputs = (
        [{"name": i.name, "datatype": datatype(i.dtype), "shape": i.shape} for i in infos]
        for infos in _ports(endpoint)
    )
    about = {"name": endpoint.name, "versions": [VERSION], "platform": _platform(endpoint)}
    return about | {"inputs": inputs, "outputs": outputs}


def configuration(endpoint: Endpoint) -> dict[str, Any]:
    """Describes a model as Triton's configuration, which leaves the batch axis out of `dims`."""
    batch_size = endpoint.spec.batch_size or 0
    inputs, outputs = (
        [
            {"name": name, "data_type": f"TYPE_{datatype(dtype)}", "dims": shape[batch_size > 0 :]}
            for name, shape, dtype in infos
        ]
        for infos in _ports(endpoint)
    )
    about = {"name": endpoint.name, "platform": _platform(endpoint), "max_batch_size": batch_size}
    return about | {"input": inputs, "output": outputs}


def description(endpoint: Endpoint) -> dict[str, Any]:
    """Describes a model for plain requests: the dumped shapes, and the axes that are open."""

    def entry(info: TensorInfo, opened: TensorInfo) -> dict[str, Any]:
        axes = [axis for axis, size in enumerate(opened.shape) if size == -1]
        about = {"name": info.name, "shape": info.shape, "dtype": info.dtype.name}
        return about | ({"open_axes": axes} if axes else {})

    inputs, outputs = _ports(endpoint)
    return {
        "inputs": list(map(entry, endpoint.network.inputs, inputs)),
        "outputs": list(map(entry, endpoint.network.outputs, outputs)),
    }
