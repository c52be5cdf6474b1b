"""Implements the functions of tensor_c.h."""

from typing import NamedTuple

import lite
from lite.compat import devices
from lite.compat.tensors import joined, sliced
from lite_capi._core import ffi, lib
from lite_capi.entries import Nullable, Pointer, Struct, entry
from lite_capi.handles import Table
from lite_capi.structs import address, layout_fields, member, read_layout


class TensorHandle(NamedTuple):
    tensor: lite.Tensor
    device_type: int  # both as the caller gave them
    device_id: int

    @classmethod
    def of(cls, tensor: lite.Tensor) -> "TensorHandle":
        return cls(tensor, *devices.place(tensor.device))


tensors: Table[TensorHandle] = Table("tensor")
_callers: set[int] = set()  # the handles that callers own; the others belong to networks


def _give(tensor: TensorHandle, result: Pointer) -> None:
    result[0] = handle = tensors.add(tensor)
    _callers.add(handle)


def _per_axis(numbers: Pointer, count: int) -> list[int]:
    if not 0 <= count <= lib.LAYOUT_MAX_DIM:
        raise ValueError(f"a tensor has at most {lib.LAYOUT_MAX_DIM} axes, not {count}")
    return list(numbers[0:count])


def _memory(tensor: lite.Tensor) -> Pointer:
    if not tensor.shape:
        raise ValueError("the tensor has no layout yet, and so no memory")
    return ffi.cast("void*", tensor.address)


@entry
def LITE_make_tensor(description: Struct, tensor: Pointer) -> None:
    place = member("LiteDeviceType", description.device_type), description.device_id
    device, pinned = devices.device_name(*place), bool(description.is_pinned_host)
    made = lite.Tensor(*read_layout(description.layout), device=device, pinned=pinned)
    _give(TensorHandle(made, *place), tensor)


@entry
def LITE_destroy_tensor(tensor: int) -> None:
    if tensors.get_unless_destroyed(tensor) is not None and tensor in _callers:
        _callers.discard(tensor)
        tensors.pop(tensor, None)


@entry
def LITE_set_tensor_layout(tensor: int, layout: Struct) -> None:
    tensors[tensor].tensor.resize(*read_layout(layout))


@entry
def LITE_reset_tensor_memory(tensor: int, data: Pointer, size_in_bytes: int) -> None:
    tensors[tensor].tensor.share_address(address(data), size_in_bytes)


@entry
def LITE_reset_tensor(tensor: int, layout: Struct, data: Pointer) -> None:
    inner = tensors[tensor].tensor
    inner.resize(*read_layout(layout))
    inner.share_address(address(data), inner.nbytes)


@entry
def LITE_tensor_reshape(tensor: int, shape: Pointer, size: int) -> None:
    tensors[tensor].tensor.reshape(_per_axis(shape, size))


@entry
def LITE_tensor_slice(
    tensor: int, start: Pointer, end: Pointer, step: Nullable, size: int, slice: Pointer
) -> None:
    whole = tensors[tensor]
    signed = (
        _per_axis(ffi.cast("ptrdiff_t*", given), size) for given in (start, end, step) if given
    )
    _give(whole._replace(tensor=sliced(whole.tensor, *signed)), slice)


@entry
def LITE_tensor_fill_zero(tensor: int) -> None:
    tensors[tensor].tensor.fill(0)


@entry
def LITE_tensor_copy(target: int, source: int) -> None:
    inner, values = tensors[target].tensor, tensors[source].tensor
    if not inner.shape:
        inner.resize((), values.dtype)
    inner.copy_from(values)


@entry
def LITE_tensor_share_memory_with(target: int, source: int) -> None:
    tensors[target].tensor.share(tensors[source].tensor)


@entry
def LITE_get_tensor_memory(tensor: int, data: Pointer) -> None:
    data[0] = _memory(tensors[tensor].tensor)


@entry
def LITE_get_tensor_memory_with_index(
    tensor: int, index: Nullable, size: int, data: Pointer
) -> None:
    if size and not index:
        raise ValueError("index is NULL")
    whole, place = tensors[tensor].tensor, _per_axis(index, size) if size else []
    shape = list(whole.shape)
    if size > len(shape) or not all(i < n for i, n in zip(place, shape, strict=False)):
        raise ValueError(f"a tensor of shape {shape} has no element {place}")
    data[0] = _memory(sliced(whole, place, [i + 1 for i in place]) if size else whole)


@entry
def LITE_get_tensor_total_size_in_byte(tensor: int, size: Pointer) -> None:
    size[0] = tensors[tensor].tensor.nbytes


@entry
def LITE_get_tensor_layout(tensor: int, layout: Pointer) -> None:
    inner = tensors[tensor].tensor
    layout[0] = layout_fields(inner.shape, inner.dtype)


@entry
def LITE_get_tensor_device_type(tensor: int, device_type: Pointer) -> None:
    device_type[0] = tensors[tensor].device_type


@entry
def LITE_get_tensor_device_id(tensor: int, device_id: Pointer) -> None:
    device_id[0] = tensors[tensor].device_id


@entry
def LITE_is_pinned_host(tensor: int, is_pinned_host: Pointer) -> None:
    is_pinned_host[0] = tensors[tensor].tensor.pinned


@entry
def LITE_is_memory_continue(tensor: int, is_contiguous: Pointer) -> None:
    is_contiguous[0] = tensors[tensor].tensor.contiguous


@entry
def LITE_tensor_concat(
    parts: Nullable, count: int, dim: int, device_type: int, device_id: int, result: Pointer
) -> None:
    if count < 0 or (count and not parts):
        raise ValueError(f"cannot join {count} tensors" if parts else "tensors is NULL")
    items = [tensors[parts[index]].tensor for index in range(count)]
    whole = joined(items, dim, member("LiteDeviceType", device_type), device_id)
    _give(TensorHandle.of(whole), result)
