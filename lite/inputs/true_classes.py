"""Reads the true class of each input of a classifier."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from lite.arguments import wrong_type
from lite.errors import InvalidInput, printable, quoted, quoted_path
from lite.inputs.arrays import read_numpy
from lite.inputs.texts import read_json, read_text

# The classes in the order of the items, by the name of each input's file, or a file of either.
Classes = Sequence[int | str] | Mapping[str, int | str] | str | os.PathLike[str]
FOLDERS = "folders"  # Each input's folder is named after its class.

_SEPARATOR = re.compile(r"\s*[,;\t]\s*|\s+")


def _tails(path: str) -> list[str]:
    """Lists the ways to name a file: its whole path, and then ever shorter ends of that."""
    parts = Path(os.path.abspath(path)).parts
    return [Path(*parts[start:]).as_posix() for start in range(len(parts))]


def _tidy(name: str) -> str:
    return PurePosixPath(name.strip().strip('"').replace("\\", "/")).as_posix()


def _from_text(text: str, paths: Sequence[str]) -> list[str] | dict[str, str]:
    """Reads lines of a file's name and its class, or, if none names an input, of a class alone."""
    lines, named = [line.strip() for line in text.splitlines() if line.strip()], dict[str, str]()
    known = {tail for path in paths for tail in _tails(path)}
    for line in lines:
        cuts = ((_tidy(line[: at.start()]), line[at.end() :]) for at in _SEPARATOR.finditer(line))
        found = next(((name, rest) for name, rest in cuts if name in known), None)
        if found and named.setdefault(*found) != found[1]:
            raise InvalidInput(f"`classes` gives {quoted(found[0])} two classes")
    return named or lines


def _from_file(path: str, paths: Sequence[str]) -> Any:
    if path.lower().endswith(".json"):
        return read_json(path)
    return read_numpy(path) if path.lower().endswith(".npy") else _from_text(read_text(path), paths)


def _by_file(table: Mapping[str, Any], paths: Sequence[str]) -> list[Any]:
    if not paths:
        raise InvalidInput("`classes` are by file, and the inputs come from no folder")
    table, owners = {_tidy(str(name)): entry for name, entry in table.items()}, dict[str, str]()
    for path in paths:
        if (name := next((tail for tail in _tails(path) if tail in table), None)) is None:
            raise InvalidInput(f"`classes` has no class for {quoted_path(path)}")
        if owners.setdefault(name, path) != path:
            raise InvalidInput(
                f"{quoted(name)} in `classes` names several inputs: add their folders"
            )
    return [table[name] for name in owners]


def _number(entry: object, labels: Mapping[str, list[int]]) -> int:
    """Returns a class's number. A label comes first, since it may be a number too."""
    entry = entry.item() if isinstance(entry, np.generic) else entry
    if isinstance(entry, str):
        entry = entry.strip(" \t,;").strip('"')
        if len(places := labels.get(entry, [])) > 1:
            raise InvalidInput(f"the label {quoted(entry)} names several classes: give its number")
        with contextlib.suppress(ValueError):
            entry = places[0] if places else float(entry)
    if not (isinstance(entry, int | float) and 0 <= entry < 2**31 and entry == int(entry)):
        shown = quoted(entry) if isinstance(entry, str) else printable(repr(entry))
        raise InvalidInput(f"{shown} in `classes` is no number from 0, and none of the `labels`")
    return int(entry)


def true_classes(given: Classes, paths: Sequence[str], labels: Sequence[str] | None) -> list[int]:
    """Returns the number of each item's class. `paths` are the inputs' files, if they have any."""
    found: Any = given
    if isinstance(given, str) and given == FOLDERS:
        found = {_tails(path)[0]: Path(_tails(path)[0]).parent.name for path in paths}
    elif isinstance(given, str | os.PathLike):
        found = _from_file(os.fspath(given), paths)
    if isinstance(found, Mapping):
        found = _by_file(found, paths)
    if isinstance(found, np.ndarray):
        found = found.ravel().tolist()
    if isinstance(found, str | bytes) or not isinstance(found, Iterable):
        raise wrong_type("`classes`", "a list of classes, or a dict of them by file", found)
    places: dict[str, list[int]] = {}
    for place, label in enumerate(labels or ()):
        places.setdefault(label, []).append(place)
    return [_number(entry, places) for entry in found]
