"""Slices and joins tensors by MegEngine Lite's rules."""

from collections.abc import Sequence

from lite.compat import devices
from lite.errors import InvalidInput
from lite.tensor import Tensor


def sliced(
    tensor: Tensor, starts: Sequence[int], ends: Sequence[int], steps: Sequence[int] = ()
) -> Tensor:
    """Returns a view as Python's slices do, but refuses a bound before the start of its axis."""
    shape = list(tensor.shape)
    if len(starts) > len(shape) or any(
        min(start, end) < -size for start, end, size in zip(starts, ends, shape, strict=False)
    ):
        raise InvalidInput(f"a tensor of shape {shape} has no slice from {starts} to {ends}")
    return tensor[tuple(map(slice, starts, ends, steps or [1] * len(starts)))]


def joined(parts: Sequence[Tensor], axis: int, device_type: int, device_id: int) -> Tensor:
    """Joins tensors, by default on the first one's device.

    No parts give a tensor with no layout.
    """
    if not parts:
        return Tensor()
    chosen = device_type != devices.DEFAULT
    return Tensor.concat(
        parts, axis, device=devices.device_name(device_type, device_id) if chosen else None
    )
