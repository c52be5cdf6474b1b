"""Reads and writes lite's own part of a packed model's settings: picture options and labels.

It is read only when it is needed, so a model loads whatever stands there.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from lite.errors import InvalidModel, printable
from lite.model import Model, loaded

KEY = "lite_metadata"  # MegEngine Lite passes over keys that it does not know
_VERSION = 2
# What a pack of each version means where it does not state these picture options.
_UNSTATED: dict[int, dict[str, str]] = {1: {"channels": "rgb", "depth": "any"}, _VERSION: {}}


def metadata(pictures: Mapping[str, Any], labels: Sequence[str] | None) -> dict[str, Any]:
    """Returns the entry that stores these options and labels among a packed model's settings."""
    parts = {name: part for name, part in (("pictures", pictures), ("labels", labels)) if part}
    return {KEY: {"version": _VERSION, **parts}} if parts else {}


def _checked(model: Model) -> dict[str, Any]:
    found, label = loaded(model).file.settings.document.get(KEY), loaded(model).label
    if found is None:
        return {"version": _VERSION}
    if not isinstance(found, dict) or "version" not in found:
        raise InvalidModel(f'the "{KEY}" of {label} is no JSON object with a "version"')
    if found["version"] not in list(_UNSTATED):
        raise InvalidModel(
            f'{label} has version {printable(repr(found["version"]))} of "{KEY}", '
            f"and this lite knows only 1 to {_VERSION}"
        )
    return found


def stored(model: Model, name: str) -> Any:
    """Returns the part of the metadata that has this name, unchecked, or None if there is none."""
    return _checked(model).get(name)


def implied_pictures(model: Model) -> dict[str, str]:
    """Gives the picture options that the pack's version implies. The stored ones replace them."""
    return _UNSTATED[_checked(model)["version"]]
