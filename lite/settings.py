"""Defines `Settings`, which says how a model is compiled and run. Every layer reads it."""

import dataclasses
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lite.errors import InvalidInput, quoted

ALL = "all"  # stands for every pass in `skip_passes` and `print_after`


class Device(NamedTuple):
    kind: str = "cpu"
    number: int = 0
    numbered: bool = False

    @classmethod
    def named(cls, name: str, forms: Sequence[str] = ("cpu", "cuda:N")) -> "Device":
        """Parses a device's name. The default `forms` are the places where a tensor can be."""
        match = (
            re.fullmatch(r"([a-z-]+)(?::([0-9]{1,4}))?", name) if isinstance(name, str) else None
        )
        if match and f"{match[1]}:N" in forms:
            return cls(match[1], int(match[2] or 0), True)
        if match and name in forms:
            return cls(name)
        known = ", ".join(form.replace(":N", "[:N]") for form in forms)
        raise InvalidInput(f"there is no device {quoted(name)}: use one of {known}")

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}" if self.numbered else self.kind


CPU = Device()


class Int8(NamedTuple):
    """Holds the layers of a float model that run in int8, and the ranges of their values."""

    layers: tuple[int, ...]  # by their positions in the dump
    ranges: Mapping[str, tuple[float, float]]
    carry: bool  # how weights are rounded
    error: float  # as measured on the samples that calibration left out
    reduced: bool = False  # most layers read 7 bits, which is faster without VNNI

    @property
    def crc32(self) -> int:
        """Gives a checksum, since a damaged range would give wrong results and no error."""
        ranges = [[name, *map(float, self.ranges[name])] for name in sorted(self.ranges)]
        covered = [sorted(self.layers), ranges, self.carry, *["reduced"] * self.reduced]
        return zlib.crc32(json.dumps(covered).encode())


class ShapeRange(NamedTuple):
    """Holds the range of one input's shapes. TensorRT picks its kernels for `opt`."""

    name: str
    min: tuple[int, ...]
    opt: tuple[int, ...]
    max: tuple[int, ...]


def _keyed(default: Any) -> Any:
    """Declares a field that changes the compiled program, and so is part of the cache's key."""
    return dataclasses.field(default=default, metadata={"key": True})


@dataclasses.dataclass(frozen=True)
class Settings:
    """Holds a network's options. A field means what the keyword of `Network` of its name does."""

    device: Device = _keyed(CPU)  # noqa: RUF009
    precision: str = _keyed("float32")
    low_memory: bool = _keyed(False)  # the weights stay in the file, so no large one may be copied
    variants: tuple[str, ...] = _keyed(())  # sorted names from `lite.variants`
    kernels: str = _keyed("auto")  # or an instruction set, or "onnxruntime"
    int8: Int8 | None = _keyed(None)  # noqa: RUF009
    skip_passes: tuple[str, ...] = _keyed(())  # sorted
    shape_ranges: tuple[ShapeRange, ...] = _keyed(())  # one for each input, or none
    qdq: bool = _keyed(False)
    print_after: tuple[str, ...] = ()
    verify_passes: bool = False
    threads: int = 1
    deterministic: bool = _keyed(False)
    search_kernels: bool = False
    reuse_memory: bool = True
    assertions: bool = True
    stream: int | None = None
    cuda_graph: bool = False
    memory_limit: int | None = _keyed(None)  # it bounds constant folding too
    profile_prefix: str | None = None
    record_placement: bool = False
    engine_folder: str | None = None  # for a provider's own compiled code, of this program alone
    ops: frozenset[str] = frozenset()  # those of the stage that is being opened

    def cache_key(self) -> list[Any]:
        return [getattr(self, field.name) for field in dataclasses.fields(self) if field.metadata]


DEFAULT = Settings()
