"""The functions of tensor_c.h."""

import megenginelite as mge
from lite_capi._core import ffi, lib
from lite_capi.entries import Nullable, Pointer, Struct, entry
from lite_capi.handles import Table
from lite_capi.structs import address, layout_fields, read_layout
from megenginelite._tensor import unwrap

tensors: Table[mge.LiteTensor] = Table("tensor")
_callers: set[int] = set()  # the others belong to networks


def _give(tensor: mge.LiteTensor, result: Pointer) -> None:
    result[0] = handle = tensors.add(tensor)
    _callers.add(handle)


def _per_axis(numbers: Pointer, count: int) -> list[int]:
    if not 0 <= count <= lib.LAYOUT_MAX_DIM:
        raise ValueError(f"a tensor has at most {lib.LAYOUT_MAX_DIM} axes, not {count}")
    return list(numbers[0:count])


def _memory(tensor: mge.LiteTensor) -> Pointer:
    if not unwrap(tensor).shape:
        raise ValueError("the tensor has no layout yet, and so no memory")
    return ffi.cast("void*", unwrap(tensor).address)


@entry
def LITE_make_tensor(description: Struct, tensor: Pointer) -> None:
    layout, device = read_layout(description.layout), mge.LiteDeviceType(description.device_type)
    _give(mge.LiteTensor(layout, device, description.device_id, description.is_pinned_host), tensor)


@entry
def LITE_destroy_tensor(tensor: int) -> None:
    if tensors.get_unless_destroyed(tensor) is not None and tensor in _callers:
        _callers.discard(tensor)
        tensors.pop(tensor, None)


@entry
def LITE_set_tensor_layout(tensor: int, layout: Struct) -> None:
    tensors[tensor].layout = read_layout(layout)


@entry
def LITE_reset_tensor_memory(tensor: int, data: Pointer, size_in_bytes: int) -> None:
    unwrap(tensors[tensor]).share_address(address(data), size_in_bytes)


@entry
def LITE_reset_tensor(tensor: int, layout: Struct, data: Pointer) -> None:
    tensors[tensor].set_data_by_share(address(data), layout=read_layout(layout))


@entry
def LITE_tensor_reshape(tensor: int, shape: Pointer, size: int) -> None:
    tensors[tensor].reshape(_per_axis(shape, size))


@entry
def LITE_tensor_slice(
    tensor: int, start: Pointer, end: Pointer, step: Nullable, size: int, slice: Pointer
) -> None:
    whole, starts, ends = tensors[tensor], _per_axis(start, size), _per_axis(end, size)
    shape = whole.layout.shapes
    # Python would clamp the range, and a C caller would then read past the view.
    if size > len(shape) or not all(
        a <= b <= n for a, b, n in zip(starts, ends, shape, strict=False)
    ):
        raise ValueError(f"a tensor of shape {shape} has no slice from {starts} to {ends}")
    _give(whole.slice(starts, ends, _per_axis(step, size) if step else None), slice)


@entry
def LITE_tensor_fill_zero(tensor: int) -> None:
    tensors[tensor].fill_zero()


@entry
def LITE_tensor_copy(target: int, source: int) -> None:
    tensors[target].copy_from(tensors[source])


@entry
def LITE_tensor_share_memory_with(target: int, source: int) -> None:
    tensors[target].share_memory_with(tensors[source])


@entry
def LITE_get_tensor_memory(tensor: int, data: Pointer) -> None:
    data[0] = _memory(tensors[tensor])


@entry
def LITE_get_tensor_memory_with_index(
    tensor: int, index: Nullable, size: int, data: Pointer
) -> None:
    if size and not index:
        raise ValueError("index is NULL")
    whole, place = tensors[tensor], _per_axis(index, size) if size else []
    shape = whole.layout.shapes
    if size > len(shape) or not all(i < n for i, n in zip(place, shape, strict=False)):
        raise ValueError(f"a tensor of shape {shape} has no element {place}")
    data[0] = _memory(whole.slice(place, [i + 1 for i in place]) if size else whole)


@entry
def LITE_get_tensor_total_size_in_byte(tensor: int, size: Pointer) -> None:
    size[0] = tensors[tensor].nbytes


@entry
def LITE_get_tensor_layout(tensor: int, layout: Pointer) -> None:
    layout[0] = layout_fields(tensors[tensor].layout)


@entry
def LITE_get_tensor_device_type(tensor: int, device_type: Pointer) -> None:
    device_type[0] = tensors[tensor].device_type


@entry
def LITE_get_tensor_device_id(tensor: int, device_id: Pointer) -> None:
    device_id[0] = tensors[tensor].device_id


@entry
def LITE_is_pinned_host(tensor: int, is_pinned_host: Pointer) -> None:
    is_pinned_host[0] = tensors[tensor].is_pinned_host


@entry
def LITE_is_memory_continue(tensor: int, is_contiguous: Pointer) -> None:
    is_contiguous[0] = tensors[tensor].is_continue


@entry
def LITE_tensor_concat(
    parts: Pointer, count: int, dim: int, device_type: int, device_id: int, result: Pointer
) -> None:
    items = [tensors[parts[index]] for index in range(count)]
    _give(mge.LiteTensorConcat(items, dim, mge.LiteDeviceType(device_type), device_id), result)
