"""Finds a module's weights in a checkpoint, and loads them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from megengine import Tensor
from megengine.core.tensor.dtype import is_quantize
from megengine.module import Module

from .failures import Refusal, listed
from .quantized import USE_QAT, is_qat, with_scales_outside_the_state

_DEEPEST = 3  # levels of a checkpoint that are searched
_PER_CHANNEL = 1  # releases differ in the axes of size 1 that they give a norm's weights


def held(saved: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields each module and each state dict in a checkpoint, with the keys that lead to it."""
    if isinstance(saved, Module) or (isinstance(saved, Mapping) and _arrays(saved)):
        yield ".".join(path), saved
    if isinstance(saved, (Mapping, list, tuple)) and len(path) < _DEEPEST:
        for key, entry in saved.items() if isinstance(saved, Mapping) else enumerate(saved):
            yield from held(entry, (*path, str(key)))


def _arrays(entry: Any) -> dict[str, Any]:
    items = (entry.state_dict() if isinstance(entry, Module) else entry).items()
    return {
        name: value.numpy() if isinstance(value, Tensor) else np.asarray(value)
        for name, value in items
        if isinstance(name, str) and isinstance(value, (Tensor, np.ndarray, np.generic))
    }


def _unwrapped(state: dict[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the state dict without a prefix, such as "module.", that a wrapper added."""
    forms = [state]
    while len({name.partition(".")[0] for name in state}) == 1 and all("." in n for n in state):
        state = {name.partition(".")[2]: value for name, value in state.items()}
        forms.append(state)
    return max(forms, key=lambda form: len(form.keys() & wanted.keys()))


def _best(entries: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    states = {key: _unwrapped(_arrays(entry), wanted) for key, entry in entries.items()}
    fit = {key: (len(state.keys() & wanted.keys()), len(state)) for key, state in states.items()}
    best = max(fit, key=fit.__getitem__)
    shared = states[best].keys() & wanted.keys()
    rivals = [
        key
        for key, state in states.items()
        if key != best
        and state.keys() >= shared
        and not all(np.array_equal(state[name], states[best][name]) for name in shared)
    ]
    if rivals:
        raise Refusal(f"the weights under {listed([best, *rivals])} all fit: choose with `key`")
    return states[best]


def _fitted(value: Any, own: Any) -> Any:
    """Returns a weight in the module's own shape and float type, or None if it does not fit."""
    sizes, own_sizes = ([size for size in array.shape if size != 1] for array in (value, own))
    # MegEngine's filters have an axis for the groups, which PyTorch's have within their first.
    is_grouped = own.ndim == 5 and value.shape == (own.shape[0] * own.shape[1], *own.shape[2:])
    if (
        value.shape != own.shape
        and not is_grouped
        and (sizes != own_sizes or len(sizes) > _PER_CHANNEL)
    ):
        return None
    value = value.reshape(own.shape)
    return value.astype(own.dtype) if value.dtype.kind == own.dtype.kind == "f" else value


def _require_scales(
    module: Any, entries: Mapping[str, Any], state: Mapping[str, Any], wanted: Mapping[str, Any]
) -> None:
    """Refuses a quantized state dict, which has its weights' scales but not its activations'."""
    floats = [name for name, own in wanted.items() if own.dtype.kind == "f" and name in state]
    lacking = with_scales_outside_the_state(module) or [
        name for name in floats if is_quantize(state[name].dtype) or state[name].dtype == np.int8
    ]
    if lacking:
        advice = USE_QAT
        if any(isinstance(entry, Module) for entry in entries.values()):
            advice = "The checkpoint holds a whole module: let `code` name only its file"
        raise Refusal(
            "a quantized module's state dict lacks the scales of its activations, so a dump of it "
            f"would be wrong at {listed(lacking)}. {advice}"
        )


def _advice(module: Any, state: Mapping[str, Any]) -> str:
    trained = any("act_observer." in name or "act_fake_quant." in name for name in state)
    if trained and not is_qat(module):
        return (
            "The checkpoint is of QAT training: `code` must give the module as it was trained, "
            "after MegEngine's `quantize_qat`"
        )
    if is_qat(module) and not trained:
        return "The code gives a QAT module, and the checkpoint has no scales for it"
    return "Check the code's arguments, or pass over weights with `ignore_weights`"


def load_weights(module: Any, entries: Mapping[str, Any], ignored: list[str]) -> list[str]:
    """Loads the weights, and returns warnings. A name that `ignored` matches need not fit."""
    wanted = _arrays(module)
    state = _best(entries, wanted)
    _require_scales(module, entries, state, wanted)
    fitted = {name: _fitted(state[name], own) for name, own in wanted.items() if name in state}
    misfits = {
        "missing": [name for name in wanted if name not in state],
        "unexpected": [name for name in state if name not in wanted],
        "of another shape": [name for name, value in fitted.items() if value is None],
    }
    faults, warnings = [], []
    for kind, names in misfits.items():
        excused = [name for name in names if any(fnmatchcase(name, glob) for glob in ignored)]
        left = sorted(set(names).difference(excused), key=names.index)
        if left:
            faults.append(f"{kind}: {listed(left)}")
        if left and left[0] in fitted:
            found, own = (list(arrays[left[0]].shape) for arrays in (state, wanted))
            faults[-1] += f" (the first is {found}, and the code has {own})"
        if excused:
            fate = "are left out" if kind == "unexpected" else "keep their initial values"
            warnings.append(f"weights that are {kind} {fate}: {listed(excused)}")
    if faults:
        raise Refusal(
            f"the weights do not fit the code; {'; '.join(faults)}. {_advice(module, state)}"
        )
    module.load_state_dict(lambda name, _: fitted.get(name), strict=False)
    return warnings
