"""Converts between MegEngine Lite's numbers for devices and lite's names."""

from lite.errors import DeviceUnavailable
from lite.execution.ort.providers import device_count

CPU, CUDA, DEFAULT = 0, 1, 7


def device_name(kind: int, number: int) -> str:
    if kind in (CPU, DEFAULT):
        return "cpu"
    if kind != CUDA:
        raise DeviceUnavailable(
            f"lite runs on the CPU and on CUDA, not on the device type {kind!r}"
        )
    return f"cuda:{max(number, 0)}"


def place(device: str) -> tuple[int, int]:
    """Returns the type and number of the memory that a device's tensors are in."""
    _, numbered, number = device.partition(":")
    return (CUDA, int(number)) if numbered else (CPU, 0)


def count(kind: int) -> int:
    return device_count("cuda" if kind == CUDA else "cpu") if kind in (CPU, CUDA, DEFAULT) else 0
