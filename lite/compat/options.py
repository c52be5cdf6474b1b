"""Looks up the keyword arguments of `Model` and `Network` by name, in their signatures."""

import functools
import inspect
from collections.abc import Collection, Mapping
from typing import Any, get_args, get_origin

from lite.errors import InvalidInput, quoted, require_known
from lite.model import Model
from lite.network import Network

_TRUTH = {"true": True, "1": True, "false": False, "0": False}


@functools.cache
def _keywords(cls: type) -> dict[str, Any]:
    """Returns the class's optional parameters, each with its annotated type."""
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.annotation for p in parameters if p.default is not p.empty}


def accepted_by(cls: type, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in _keywords(cls)}


def type_of(name: str) -> Any:
    known = _keywords(Network) | _keywords(Model)
    require_known("option", [name], known)
    return known[name]


def from_text(name: str, text: str, present: Any) -> Any:
    """Parses an option's value. Empty text gives None, and a list gets one item after `present`."""
    annotation = type_of(name)
    kinds = {get_origin(kind) or kind for kind in (annotation, *get_args(annotation))}
    if not text:
        return None
    if Collection in kinds:
        return (*(present or ()), text)
    if str in kinds:
        return text
    try:
        return _TRUTH[text] if bool in kinds else float(text) if float in kinds else int(text)
    except (KeyError, ValueError):
        wanted = "true or false" if bool in kinds else "a number"
        raise InvalidInput(f"`{name}` is {wanted}, not {quoted(text)}") from None
