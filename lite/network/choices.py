"""Checks the arguments of a `Network`, and fills in what its model or its tuning asks for."""

import os
from dataclasses import replace
from typing import Any

from lite.arguments import name_list
from lite.errors import DeviceUnavailable, InvalidInput, quoted
from lite.execution.ort.cpus import usable_cpus
from lite.execution.ort.providers import PRECISIONS, PROVIDERS, device_named
from lite.kernels import libraries
from lite.model import Model, loaded
from lite.network.shape_ranges import checked_ranges, named_ranges
from lite.settings import ALL, Device, Settings
from lite.tuning.record import Tuning, as_tuning
from lite.variants import VARIANTS

_MOST_THREADS = 1024
_SWITCHES = (
    "deterministic search_kernels reuse_memory assertions cuda_graph low_memory verify_passes qdq"
).split()
_PASS_LISTS = ("skip_passes", "print_after")
# The fields of `Settings` that are keyword arguments of `Network` too.
KEYWORDS = (*_SWITCHES, *_PASS_LISTS, "precision", "stream", "memory_limit", "shape_ranges")


def settings_for(
    model: Model, tuning: Tuning | None, device: str | None, threads: int | None, **given: Any
) -> Settings:
    """Returns the checked settings. An argument overrides the tuning, and that a packed model's."""
    given |= {name: bool(given[name]) for name in _SWITCHES}
    given |= {name: _pass_names(name, given[name]) for name in _PASS_LISTS}
    tuning = tuning_for(model, tuning)
    is_fixed = given["cuda_graph"] or (tuning is not None and tuning.cuda_graph)
    ranges = ({} if is_fixed else model.shape_ranges) | named_ranges(given["shape_ranges"])
    given["shape_ranges"] = checked_ranges(model.inputs, ranges)
    if isinstance(given["stream"], int) and given["stream"] == 0:  # CUDA's default stream
        given["stream"] = None
    if tuning is not None:
        device = tuning.device if device is None else device
    place = _device(model, device)
    if threads is None:
        threads = min(tuning.threads if tuning else model.threads or _MOST_THREADS, usable_cpus())
    _require_number("threads", threads, _MOST_THREADS)
    settings = Settings(device=place, threads=threads, kernels=libraries.requested(), **given)
    settings = settings if tuning is None else tuned(settings, tuning)
    _require_support(settings)
    return settings


def tuning_for(model: Model, given: Tuning | str | os.PathLike[str] | None) -> Tuning | None:
    """Returns the given tuning, or else the one that the model stores, if it is that model's.

    A tuning names the graph and its weights, or the whole file that was tuned.
    """
    tuning, own = as_tuning(given) or model.tuning, loaded(model)
    if tuning and not own.is_named_by(tuning.model_sha256):
        raise InvalidInput(f"the tuning was made for another model than {own.label}. Tune this one")
    return tuning


def tuned(settings: Settings, tuning: Tuning) -> Settings:
    """Applies a tuning to the settings. On another kind of device, only its int8 layers apply."""
    if settings.device.kind != device_named(tuning.device).kind:
        return replace(settings, int8=tuning.int8)
    return replace(
        settings,
        int8=tuning.int8,
        variants=tuple(sorted(VARIANTS.keys() & tuning.variants)),
        search_kernels=settings.search_kernels or tuning.search_kernels,
        cuda_graph=settings.cuda_graph or tuning.cuda_graph,
    )


def _pass_names(argument: str, given: object) -> tuple[str, ...]:
    if not (names := name_list(argument, given)):
        return ()
    from lite.compilation import OPTIONAL, PASSES

    skips = argument == "skip_passes"
    role, known = ("optional pass", OPTIONAL) if skips else ("pass", tuple(PASSES))
    if unknown := set(names) - {*known, ALL}:  # `no_such` would list only the first few.
        choices = ", ".join(map(quoted, (*known, ALL)))
        raise InvalidInput(f"there is no {role} {quoted(min(unknown))}; there are {choices}")
    return tuple(sorted(set(names)))


def _device(model: Model, name: str | None) -> Device:
    if name is None and model.device and not model.device.startswith(("cpu", "cuda:")):
        raise DeviceUnavailable(
            f"{loaded(model).label} asks for the device {quoted(model.device)}, which lite does "
            "not have. Name another device, or load it without its settings"
        )
    return device_named(model.device or "cpu" if name is None else name)


def _require_number(name: str, number: object, most: int) -> None:
    if not isinstance(number, int) or not 1 <= number <= most:
        raise InvalidInput(f"{name} must be a number from 1 to {most}, not {number!r}")


def _require_support(settings: Settings) -> None:
    device, provider = settings.device, PROVIDERS[settings.device.kind]
    if settings.precision not in PRECISIONS:
        raise InvalidInput(
            f"there is no precision {quoted(settings.precision)}: use {', '.join(PRECISIONS)}"
        )
    if settings.precision not in provider.precisions:
        raise InvalidInput(f"{device} cannot compute in {settings.precision}")
    for name, asked, able in (
        ("stream", settings.stream is not None, provider.cuda_memory),
        ("cuda_graph", settings.cuda_graph, device.kind == "cuda"),
        ("qdq", settings.qdq, provider.compiles),
        ("memory_limit", settings.memory_limit is not None, device.kind in ("cpu", "cuda")),
    ):
        if asked and not able:
            raise InvalidInput(f"{name} cannot be used on {device}")
    if settings.cuda_graph and settings.shape_ranges:
        raise InvalidInput("`cuda_graph` is for fixed shapes, and cannot go with `shape_ranges`")
    for name, number in (("stream", settings.stream), ("memory_limit", settings.memory_limit)):
        if number is not None:
            _require_number(name, number, 2**63 - 1)
