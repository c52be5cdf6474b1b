"""Turns the tensors of an ONNX file into arrays, with no copy where the file has their bytes."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lite.errors import InvalidModel, UnsupportedModel, quoted
from lite.frontends.onnx.side_files import SideFiles
from lite.ir.dtypes import Array, is_plain

_LEAST_SHARED = 4096  # bytes; a smaller tensor is not worth the search
_NEEDLE = 32  # bytes
_RAW_DATA = 0x4A  # the tag of that field, which its length follows in groups of 7 bits
_MOST_DENSE = 2**28  # elements of a sparse tensor, which a few bytes can claim


class Tensors:
    """Reads the tensors of one file, whose bytes are `data`."""

    def __init__(self, data: memoryview, side_files: SideFiles) -> None:
        self._data, self._side_files = data, side_files
        self._searched = 0  # Tensors are read in the file's order, so no search goes back.
        self._misses = 8  # After so many fruitless searches, copying is quicker.

    def array(self, tensor: onnx.TensorProto) -> Array:
        try:
            return self._array(tensor)
        except (ValueError, TypeError, KeyError, OverflowError, MemoryError):
            raise InvalidModel(
                f"the tensor {quoted(tensor.name)} is damaged: its data does not fit its type and "
                "its shape"
            ) from None

    def dense(self, sparse: onnx.SparseTensorProto) -> Array:
        values, places = self.array(sparse.values), self.array(sparse.indices)
        name, shape = quoted(sparse.values.name), tuple(sparse.dims)
        if math.prod(shape) > _MOST_DENSE:
            raise UnsupportedModel(f"the sparse tensor {name} has over {_MOST_DENSE:,} elements")
        try:
            array = np.zeros(shape, values.dtype)
            flat = places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), shape)
            array.reshape(-1)[flat] = values
        except (ValueError, TypeError, IndexError):
            raise InvalidModel(f"the sparse tensor {name} is damaged") from None
        return array

    def embed(self, tensor: onnx.TensorProto) -> None:
        """Moves a tensor's external bytes into it, so that no other program looks for a file."""
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.raw_data = bytes(self._external(tensor))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")

    def _array(self, tensor: onnx.TensorProto) -> Array:
        dtype, shape = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise ValueError
        if not is_plain(dtype) or dtype.kind == "b":
            self.embed(tensor)
        elif tensor.data_location == onnx.TensorProto.EXTERNAL:
            return np.frombuffer(self._external(tensor), dtype).reshape(shape)
        elif tensor.HasField("raw_data"):
            return np.frombuffer(self._in_file(tensor.raw_data), dtype).reshape(shape)
        array = numpy_helper.to_array(tensor)
        return np.asarray(array.view(np.uint8) != 0) if dtype.kind == "b" else array

    def _in_file(self, raw: bytes) -> bytes | memoryview:
        """Returns the file's own copy of these bytes, if a quick search finds it."""
        if len(raw) < _LEAST_SHARED or not self._misses:
            return raw
        # The field's tag and length come first, and tell a tensor of zeros from the one before.
        groups = [len(raw) >> shift & 127 | 128 for shift in range(0, len(raw).bit_length(), 7)]
        field = bytes([_RAW_DATA, *groups[:-1], groups[-1] & 127])
        needle, head = re.escape(field + raw[:_NEEDLE]), len(field)
        for start in (self._searched, 0):
            if found := re.compile(needle).search(self._data, start):
                own = self._data[found.start() + head :][: len(raw)]
                if np.array_equal(np.frombuffer(own, np.uint8), np.frombuffer(raw, np.uint8)):
                    self._searched = found.start() + head + len(raw)
                    return own
            self._misses -= bool(self._misses)
        return raw

    def _external(self, tensor: onnx.TensorProto) -> memoryview:
        place = {entry.key: entry.value for entry in tensor.external_data}
        name, about = place.get("location"), f"the tensor {quoted(tensor.name)}"
        numbers = [str(place.get(key, "0")) for key in ("offset", "length")]
        if not isinstance(name, str) or not all(re.fullmatch("[0-9]{1,19}", n) for n in numbers):
            raise InvalidModel(f"{about} does not say where its external data lies")
        whole, (start, size) = memoryview(self._side_files[name]), map(int, numbers)
        if not size and is_plain(dtype := _dtype(tensor)):
            size = math.prod(tensor.dims) * dtype.itemsize
        if start + size > len(whole):
            raise InvalidModel(
                f"{quoted(name)} is cut short, and lacks {about}. Copy or download it again"
            )
        return whole[start : start + size if size or 0 in tensor.dims else None]


def _dtype(tensor: onnx.TensorProto) -> np.dtype[Any]:
    if tensor.data_type not in helper.get_all_tensor_dtypes():
        raise InvalidModel(f"the tensor {quoted(tensor.name)} has an unknown type")
    return np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type))


def tensors_of(holder: onnx.GraphProto | onnx.NodeProto) -> Iterator[onnx.TensorProto]:
    """Yields every tensor within a graph or a node, however deep it lies."""
    if isinstance(holder, onnx.GraphProto):
        yield from holder.initializer
        sparse, inner = list(holder.sparse_initializer), list[Any](holder.node)
    else:
        sparse, inner = [], []
        for attribute in holder.attribute:
            yield from (attribute.t, *attribute.tensors)
            sparse += [attribute.sparse_tensor, *attribute.sparse_tensors]
            inner += (
                [attribute.g, *attribute.graphs] if attribute.HasField("g") else attribute.graphs
            )
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))
    for item in inner:
        yield from tensors_of(item)


def embedded(data: bytes, side_files: SideFiles) -> bytes:
    """Returns an ONNX file with its external weights inside it."""
    model, tensors = onnx.load_from_string(data), Tensors(memoryview(data), side_files)
    for holder in (model.graph, *(node for f in model.functions for node in f.node)):
        for tensor in tensors_of(holder):
            tensors.embed(tensor)
    return bytes(model.SerializeToString())
