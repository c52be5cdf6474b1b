"""Holds what a LiteConfig and a LiteNetworkIO say of a network before it loads a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lite.compat import devices
from lite.compat.process import alert, warn
from lite.model import Model, Source, TensorInfo, as_dumped, known_fault, loaded, unchecked
from lite.program import described


class IoPort(NamedTuple):
    """Describes an input or output, as a LiteIO does."""

    name: str
    shape: tuple[int, ...]  # empty if it is not given, or not known
    dtype: np.dtype[Any]
    on_device: bool = False
    shape_only: bool = False

    @classmethod
    def of(cls, info: TensorInfo) -> "IoPort":
        sizes = tuple(size for size in info.shape if size is not None)
        return cls(info.name, (sizes or (1,)) if len(sizes) == len(info.shape) else (), info.dtype)


class Config(NamedTuple):
    device_type: int = devices.CPU
    decryption: str | None = None
    compressed: bool = False
    discrete_input: str = ""
    inputs: Sequence[IoPort] = ()
    outputs: Sequence[IoPort] = ()

    def read(self, source: Source, **options: Any) -> Model:
        own: dict[str, Any] = {"decryption": self.decryption, "compressed": self.compressed}
        model = unchecked(source, **own | options)
        if fault := known_fault(model):
            alert(f"in {loaded(model).label}, {fault}", 5)
        return as_dumped(model)


def _known(role: str, listed: Sequence[IoPort], names: Sequence[str]) -> dict[str, IoPort]:
    for port in listed:
        if port.name not in names:
            warn(f"the model has no {role} {port.name!r}; it has {list(names)}")
    return {port.name: port for port in listed if port.name in names}


class Listed:
    """Holds what a config says of the model's inputs, and of those outputs that are `wanted`."""

    def __init__(self, config: Config, model: Model, wanted: Sequence[str]) -> None:
        self.inputs = _known("input", config.inputs, [info.name for info in model.inputs])
        outputs = _known("output", config.outputs, model.output_names)
        self.outputs = {name: port for name, port in outputs.items() if name in wanted}
        self.shapes = {name: port.shape for name, port in self.inputs.items() if port.shape}
        self.shape_only = [name for name, port in self.outputs.items() if port.shape_only]
        both = (*self.inputs.values(), *self.outputs.values())
        self.on_device = [port.name for port in both if port.on_device]

    def check_outputs(self, outputs: Sequence[TensorInfo]) -> None:
        for info in outputs:
            given = self.outputs.get(info.name)
            comparable = given is not None and given.shape and None not in info.shape
            if given and comparable and (given.shape, given.dtype) != (info.shape, info.dtype):
                layout = described(given.dtype, given.shape)
                warn(f"the output {info} does not have the listed layout {layout}")
