"""Defines what `tune` found for one model, and its file. docs/tuning.md describes the format."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from lite.arguments import as_path, name_list, require_type
from lite.errors import InvalidInput, quoted, quoted_path
from lite.files import whole_file
from lite.settings import Int8 as Int8  # older pickles name it here

_FORMAT, _VERSION = "lite-tuning", 2
_MOST_BYTES = 2**24
_LARGEST = 3e38  # about that of float32


class Trial(NamedTuple):
    """Describes one candidate that `tune` tried."""

    device: str
    threads: int
    variants: tuple[str, ...]
    search_kernels: bool
    cuda_graph: bool
    int8: bool
    p50_ms: float
    agrees: bool  # False: its outputs were found to be off


@dataclasses.dataclass(frozen=True)
class Tuning:
    """Says how to run one model. Pass it, or the path of its file, as a `Network`'s `tuning`.

    `trials`, `notes` and `top1` tell how `tune` came to it, and are not saved. `top1` is the
    share of the samples left out whose top class stays the same in int8, if the model has classes.
    """

    model_sha256: str
    device: str = "cpu"
    threads: int = 1
    variants: tuple[str, ...] = ()
    search_kernels: bool = False
    cuda_graph: bool = False
    int8: Int8 | None = dataclasses.field(default=None, hash=False, repr=False)
    trials: tuple[Trial, ...] = dataclasses.field(default=(), compare=False, repr=False)
    notes: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)
    top1: float | None = dataclasses.field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        require_type("model_sha256", self.model_sha256, str, "a string")
        require_type("device", self.device, str, "a name")
        require_type("threads", self.threads, int, "a number")
        require_type("int8", self.int8, Int8 | None, "what `tune` found")
        object.__setattr__(self, "variants", name_list("variants", self.variants))

    def __str__(self) -> str:
        on = [name for name in ("search_kernels", "cuda_graph", "int8") if getattr(self, name)]
        return ", ".join([self.device, f"threads {self.threads}", *self.variants, *on])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with open(path := as_path("path", path), "rb") as file:
            data = file.read(_MOST_BYTES)
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{quoted_path(path)} is no tuning file: {error}") from None
        return cls(**_fields_of(fields, quoted_path(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        with whole_file(path) as file:
            file.write(tuning_text(self).encode())


def _fields_of(document: Any, what: str) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise InvalidInput(f"{what} is no tuning file")
    fields = {name: value for name, value in document.items() if name != "format"}
    if _is_count(version := fields.pop("version", None)) and version > _VERSION:
        raise InvalidInput(
            f"{what} is a tuning of version {version}, and this release reads "
            f"up to {_VERSION}. Upgrade lite, or tune again"
        )
    try:
        _require("version", _is_count(version) and version > 0)
        return _checked(fields, version)
    except ValueError as error:
        raise InvalidInput(f"{what} is damaged: {error}") from None


def parsed_tuning(document: Any, what: str) -> Tuning:
    """Makes a tuning of the JSON of its file. `what` names that in an error."""
    return Tuning(**_fields_of(document, what))


def as_tuning(given: Tuning | str | os.PathLike[str] | None) -> Tuning | None:
    require_type("tuning", given, Tuning | str | os.PathLike | None, "a Tuning or a path")
    return given if isinstance(given, Tuning | None) else Tuning.load(given)


def tuning_text(tuning: Tuning) -> str:
    """Returns the text of a tuning's file, in the oldest version that can hold it.

    A batch job resumes only while this text stays the same.
    """
    version = 2 if tuning.int8 and tuning.int8.reduced else 1
    fields = {"format": _FORMAT, "version": version}
    fields |= {name: getattr(tuning, name) for name in _FIELDS}
    if tuning.int8:
        fields["int8"] = {name: getattr(tuning.int8, name) for name in _INT8_FIELDS[version]}
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _is_count(item: Any) -> bool:
    return type(item) is int and item >= 0


def _is_number(item: Any) -> bool:
    return type(item) in (int, float) and abs(item) <= _LARGEST


def _is_range(item: Any) -> bool:
    is_pair = isinstance(item, list) and len(item) == 2 and all(map(_is_number, item))
    return is_pair and item[0] <= item[1]


_FIELDS = {
    "model_sha256": lambda x: isinstance(x, str) and re.fullmatch("[0-9a-f]{64}", x),
    "device": lambda x: isinstance(x, str) and re.fullmatch("[a-z]+(:[0-9]{1,4})?", x),
    "threads": lambda x: _is_count(x) and x > 0,
    "variants": lambda x: isinstance(x, list) and all(isinstance(name, str) for name in x),
    "search_kernels": lambda x: isinstance(x, bool),
    "cuda_graph": lambda x: isinstance(x, bool),
    "int8": lambda x: isinstance(x, dict | None),
}
_FIRST_INT8_FIELDS = {
    "crc32": _is_count,
    "layers": lambda x: isinstance(x, list) and all(map(_is_count, x)),
    "ranges": lambda x: isinstance(x, dict) and all(map(_is_range, x.values())),
    "carry": lambda x: isinstance(x, bool),
    "error": _is_number,
}
_INT8_FIELDS = {  # by version
    1: _FIRST_INT8_FIELDS,
    2: {**_FIRST_INT8_FIELDS, "reduced": lambda x: isinstance(x, bool)},
}


def _require(name: str, holds: object) -> None:
    if not holds:
        raise ValueError(f"{quoted(name)} is missing or wrong")


def _require_all(fields: dict[str, Any], tests: Mapping[str, Any]) -> None:
    if unknown := [name for name in fields if name not in tests]:
        raise ValueError(f"it has the unknown field {quoted(unknown[0])}")
    for name, test in tests.items():
        _require(name, name in fields and test(fields[name]))


def _checked(fields: dict[str, Any], version: int) -> dict[str, Any]:
    _require_all(fields, _FIELDS)
    if (held := fields["int8"]) is not None:
        _require_all(held, _INT8_FIELDS[version])
        ranges = {name: (float(low), float(high)) for name, (low, high) in held["ranges"].items()}
        rest = held["carry"], held["error"], held.get("reduced", False)
        fields["int8"] = Int8(tuple(held["layers"]), ranges, *rest)
        if fields["int8"].crc32 != held["crc32"]:
            raise ValueError("its int8 layers and ranges do not match their checksum")
    return fields | {"variants": tuple(fields["variants"])}
