"""Reads element types and tensor values as a file stores them."""

import math
import struct
from typing import NamedTuple, get_args

import numpy as np

from lite.errors import InvalidModel, UnsupportedModel
from lite.frontends.megengine import enums
from lite.frontends.megengine.dump import limits
from lite.frontends.megengine.dump.flatbuffer import Damaged, Table
from lite.ir import dtypes
from lite.ir.dtypes import Array, DType
from lite.program import MAX_RANK

_DTYPE_NAMES = get_args(enums.DTypeName)
_FLAG = "`compressed` (`has_compression` in megenginelite and in a packed model's settings)"
_NOT_COMPRESSED = f"its weights are not compressed: load it without {_FLAG}"


class StoredTensor(NamedTuple):
    name: str | None
    shape: tuple[int, ...]
    dtype: DType
    data: memoryview


def read_dtype(table: Table) -> DType:
    index = table.scalar(0, "B")
    if index >= len(_DTYPE_NAMES):
        raise Damaged(f"there is no element type {index}")
    name = "uint8" if _DTYPE_NAMES[index] == "byte" else _DTYPE_NAMES[index]
    if name not in enums.HELD_DTYPES:
        raise UnsupportedModel(f"it holds tensors of type {name}, which is not supported")
    if not DType(name).quantized:
        return DType(name)
    quantization = table.required(2, "the scale of a quantized type")
    dtype = DType(name, quantization.scalar(0, "f", 0.0), quantization.scalar(1, "B"))
    if not 0 < dtype.scale < math.inf:
        raise Damaged(f"a quantized type has the scale {dtype.scale}")
    return dtype if dtype.limits[0] == 0 else dtype._replace(zero_point=0)


def read_tensor(table: Table, data: memoryview) -> StoredTensor:
    limits.at_most(MAX_RANK, table.length(1), "axes in a tensor")
    dtype = read_dtype(table.required(3, "a tensor's element type"))
    return StoredTensor(table.string(0), table.numbers(1), dtype, data)


def decode(tensor: StoredTensor, compressed: bool) -> Array:
    """Returns a tensor's values, as a view of the file's bytes where they need no conversion."""
    shape, data = tensor.shape or (0,), tensor.data
    count = math.prod(shape)
    limits.at_most(limits.INPUT_ELEMENTS, math.prod(n or 1 for n in shape), "elements in a tensor")
    if count == 0:
        return np.empty(shape, tensor.dtype.numpy)
    if compressed and len(data):
        if not _is_compressed(data, count, tensor.dtype) and len(data) == _plain_size(tensor):
            raise InvalidModel(_NOT_COMPRESSED)
        flag, data = data[0], data[1:]
        if flag:
            return _expand(flag, data, count, tensor.dtype).reshape(shape)
    match tensor.dtype.name:
        case "qint4" | "quint4":
            return _unpack_nibbles(data, shape, tensor.dtype)
        case "bfloat16":
            halves = _view(data, "<u2", count)
            return (halves.astype(np.uint32) << 16).view(np.float32).reshape(shape)
        case "bool":
            return np.not_equal(_view(data, "u1", count), 0).reshape(shape)
    return _view(data, tensor.dtype.numpy.str, count).reshape(shape)


def _plain_size(tensor: StoredTensor) -> int:
    *rows, width = tensor.shape
    if tensor.dtype.name in ("qint4", "quint4"):
        return math.prod(rows) * ((width + 1) // 2)
    size = 2 if tensor.dtype.name == "bfloat16" else tensor.dtype.numpy.itemsize
    return math.prod(rows) * width * size


def _is_compressed(data: memoryview, count: int, dtype: DType) -> bool:
    """Tells whether the data has the form of compressed floats.

    The first byte gives the bytes of a value. A step and a base follow, and then the values.
    """
    return dtype == dtypes.FLOAT32 and data[0] in (1, 2) and len(data) == 9 + count * data[0]


def _view(data: memoryview, code: str, count: int) -> Array:
    needed = count * np.dtype(code).itemsize
    if len(data) != needed:
        found = f"a tensor of {needed:,} bytes is stored in {len(data):,}"
        if len(data) in (needed + 1, count + 9, 2 * count + 9):
            raise InvalidModel(f"{found}. Its weights look compressed: set {_FLAG}")
        raise Damaged(found)
    return np.frombuffer(data, code)


def _expand(flag: int, data: memoryview, count: int, dtype: DType) -> Array:
    if flag > 2 or len(data) < 8 or dtype != dtypes.FLOAT32:
        raise InvalidModel(_NOT_COMPRESSED)
    step, base = struct.unpack_from("<ff", data)
    steps = _view(data[8:], f"<u{flag}", count).astype(np.float32)
    with np.errstate(all="ignore"):
        return steps * np.float32(step) + np.float32(base)


def _unpack_nibbles(data: memoryview, shape: tuple[int, ...], dtype: DType) -> Array:
    """Unpacks two values from each byte, low half first. Each row starts on a new byte."""
    rows, width = math.prod(shape[:-1]), shape[-1]
    pairs = _view(data, "u1", rows * ((width + 1) // 2)).reshape(rows, -1)
    halves: Array = np.stack([pairs << 4, pairs], axis=-1).view(dtype.numpy) >> 4
    return halves.reshape(rows, -1)[:, :width].reshape(shape)
