"""Calls a module with inputs by name, and names what it returns."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from megengine import Tensor

from .failures import Refusal, listed


def _parameters(module: Any) -> list[inspect.Parameter]:
    spec = getattr(module, "argspec", None)
    if isinstance(spec, inspect.FullArgSpec):  # a TracedModule, whose `forward` takes anything
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return [inspect.Parameter(name, kind) for name in (*spec.args[1:], *spec.kwonlyargs)]
    return list(inspect.signature(module.forward).parameters.values())


def _arguments(module: Any, inputs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Gives each input to the parameter of its name.

    The other inputs fill what is left, in order.
    """
    parameters = _parameters(module)
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    keywords = {name: value for name, value in inputs.items() if name in names}
    others = [value for name, value in inputs.items() if name not in names]
    positional = []
    for name in names:
        if others:
            positional.append(keywords.pop(name) if name in keywords else others.pop(0))
    return positional + others, keywords


def _leaves(result: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(result):
        result = vars(result)
    elif isinstance(result, tuple) and hasattr(result, "_fields"):
        result = dict(zip(result._fields, result))
    if isinstance(result, Mapping):
        for key, item in result.items():
            yield from _leaves(item, (*path, str(key)))
    elif isinstance(result, (list, tuple)):
        for index, item in enumerate(result):
            yield from _leaves(item, (*(path or ("output",)), str(index)))
    elif result is not None:
        yield ".".join(path) or "output", result


def call(module: Any, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Calls the module, and returns its tensors by name and the names of its other results."""
    positional, keywords = _arguments(module, inputs)
    leaves = list(_leaves(module(*positional, **keywords), ()))
    names = [name for name, _ in leaves]
    if len(set(names)) < len(names):
        raise Refusal(f"two outputs would have one name, among {listed(names)}")
    arrays = [name for name, leaf in leaves if isinstance(leaf, np.ndarray)]
    if arrays:
        raise Refusal(f"the outputs {listed(arrays)} are computed in numpy, which no dump can hold")
    tensors = {name: leaf for name, leaf in leaves if isinstance(leaf, Tensor)}
    if not tensors:
        raise Refusal("the module returns no tensor")
    return tensors, [name for name in names if name not in tensors]
