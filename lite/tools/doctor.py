"""Reports each device: what lite finds for it, and why it cannot work, if so."""

import importlib.metadata
import platform
from typing import NamedTuple

from lite import installation
from lite.errors import Error
from lite.execution import hardware
from lite.execution.ort import nvidia
from lite.execution.ort.cpus import usable_cpus
from lite.execution.ort.providers import PROVIDERS, device_count, device_named, runtime_version
from lite.kernels import libraries
from lite.settings import CPU, Device, Settings


class Finding(NamedTuple):
    device: str
    problem: str | None  # its cause and remedy, in the words of a load's error
    facts: dict[str, str | None]  # None stands for what is missing


def versions() -> dict[str, str]:
    own = importlib.metadata.version("lite")
    return {"lite": own, "Python": platform.python_version(), **runtime_version()}


def _cpu_facts() -> dict[str, str | None]:
    settings = Settings(kernels=libraries.requested())
    floats, int8 = libraries.chosen(settings), libraries.chosen(settings, untimed=True)
    others = "ONNX Runtime's" + (
        "" if libraries.usable() else "; lite's are not built for this CPU"
    )
    dot = " with dot products (VNNI)" if int8 and int8.has_dot_products() else ""
    return {
        "CPUs": f"{usable_cpus()} ({platform.machine()})",
        "float kernels": f"lite's for {floats.name}" if floats else others,
        "int8 kernels": f"lite's for {int8.name}{dot}" if int8 else others,
        **({"not compiled": "; ".join(parts)} if (parts := installation.missing()) else {}),
    }


def _finding(device: Device) -> Finding:
    provider, facts = PROVIDERS[device.kind], dict[str, str | None]()
    try:
        installation.require_device(device)
        if device == CPU:
            facts = _cpu_facts()
        elif provider.libraries:
            facts = nvidia.facts(device, provider.libraries)
        hardware.try_out(device)
    except Error as error:
        return Finding(str(device), str(error), facts)
    return Finding(str(device), None, facts)


def examine(device: str | None = None) -> list[Finding]:
    """Examines one device, or all. It opens each, so call it in a process of its own."""
    if device is not None:
        return [_finding(device_named(device))]
    return [
        _finding(Device(kind, number, provider.cuda_memory))
        for kind, provider in PROVIDERS.items()
        for number in range(max(device_count(kind), 1) if provider.cuda_memory else 1)
    ]
