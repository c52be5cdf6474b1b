"""Reads and writes the file that holds one compiled program.

    "litecach", a CRC-32 of all that follows it, the header's length, the header, the blobs

The numbers are little-endian, of 4 bytes each. The header is JSON. The blobs are the ONNX graph and
the weights, each at a multiple of 64 bytes. Weights that the model's own file holds are not
repeated: the header gives their place there.
"""

import json
import mmap
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from lite.files import whole_file
from lite.ir.dtypes import Array
from lite.program import Check, OnnxStage, Port, Program

_MAGIC, _VERSION = b"litecach", 2
_HEAD = struct.Struct("<8sII")
_STEP = 64


def _flat(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def write(path: Path, stamp: str, program: Program, source: Array) -> None:
    """Writes a program of one stage as a cache entry. `source` holds the model's file."""
    (stage,) = program.stages
    assert isinstance(stage, OnnxStage)
    blobs: list[Array | bytes] = []
    size = 0

    def place(data: Array) -> tuple[str, int, int]:
        nonlocal size
        start = data.ctypes.data - source.ctypes.data
        if 0 <= start <= source.size - data.size:
            return "model", start, data.size
        blobs.extend((data, bytes(-data.size % _STEP)))
        start, size = size, size + data.size + len(blobs[-1])
        return "entry", start, data.size

    def ports(side: tuple[Port, ...]) -> list[Any]:
        return [(port.name, port.dtype.name, port.shape) for port in side]

    header = json.dumps(
        {
            "version": _VERSION,
            "stamp": stamp,
            "graph": place(np.frombuffer(stage.model, np.uint8)),
            "weights": {name: place(_flat(array)) for name, array in stage.weights.items()},
            "stage": [stage.inputs, stage.outputs, sorted(stage.ops)],
            "inputs": ports(program.inputs),
            "outputs": ports(program.outputs),
            "checks": program.checks,
            "origins": list(program.origins.items()),
            "is_random": program.is_random,
        }
    ).encode()
    header += b" " * (-(_HEAD.size + len(header)) % _STEP)
    checksum = zlib.crc32(struct.pack("<I", len(header)) + header)
    for blob in blobs:
        checksum = zlib.crc32(memoryview(blob), checksum)  # type: ignore[arg-type]
    with whole_file(path) as file:
        file.write(_HEAD.pack(_MAGIC, checksum, len(header)) + header)
        file.writelines(map(memoryview, blobs))  # type: ignore[arg-type]


def _contents(path: Path, mapped: bool) -> Array:
    with open(path, "rb", buffering=0) as file:
        if mapped:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        size = file.seek(0, 2)
        room = np.empty(size + _STEP, np.uint8)
        data = room[-room.ctypes.data % _STEP :][:size]
        at = file.seek(0)
        while at < size and (count := file.readinto(data[at:].data)):
            at += count
        return data[:at]


def read(path: Path, stamp: str, source: Array, mapped: bool) -> Program | None:
    """Returns an entry's program, or None if it is missing, damaged or has another `stamp`."""
    try:
        data = _contents(path, mapped) if path.is_file() else np.empty(0, np.uint8)
        magic, checksum, length = _HEAD.unpack(data[: _HEAD.size].tobytes())
        if magic != _MAGIC or zlib.crc32(data[12:].data) != checksum:
            return None
        header = json.loads(data[_HEAD.size :][:length].tobytes())
        if (header["version"], header["stamp"]) != (_VERSION, stamp):
            return None
    except (OSError, ValueError, struct.error, MemoryError):
        return None
    places = {"model": source, "entry": data[_HEAD.size + length :]}

    def blob(where: str, start: int, size: int) -> Array:
        return places[where][start : start + size]

    def ports(side: str) -> tuple[Port, ...]:
        return tuple(Port(name, np.dtype(kind), tuple(shape)) for name, kind, shape in header[side])

    reads, makes, ops = header["stage"]
    weights = {name: blob(*place) for name, place in header["weights"].items()}
    graph = blob(*header["graph"]).tobytes()
    stage = OnnxStage(graph, weights, tuple(reads), tuple(makes), frozenset(ops))
    checks = tuple(Check(*fields) for fields in header["checks"])
    origins = dict(header["origins"])
    return Program(
        (stage,), ports("inputs"), ports("outputs"), checks, origins, header["is_random"]
    )
