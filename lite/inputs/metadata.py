"""What lite keeps among a packed model's settings: picture preprocessing and labels.

It is read only when it is needed, so a model loads whatever stands there.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from lite.errors import InvalidModel, printable
from lite.model import Model, loaded

KEY = "lite_metadata"  # MegEngine Lite passes over keys that it does not know
_VERSION = 1


def metadata(pictures: Mapping[str, Any], labels: Sequence[str] | None) -> dict[str, Any]:
    """The settings to add."""
    parts = {name: part for name, part in (("pictures", pictures), ("labels", labels)) if part}
    return {KEY: {"version": _VERSION, **parts}} if parts else {}


def stored(model: Model, name: str) -> Any:
    """The part of that name, unchecked; None if there is none."""
    found, label = loaded(model).file.settings.document.get(KEY), loaded(model).label
    if found is None:
        return None
    if not isinstance(found, dict) or "version" not in found:
        raise InvalidModel(f'the "{KEY}" of {label} is no JSON object with a "version"')
    if found["version"] != _VERSION:
        raise InvalidModel(
            f'{label} has version {printable(repr(found["version"]))} of "{KEY}", '
            f"and this lite knows only {_VERSION}"
        )
    return found.get(name)
