"""Makes an int8 module from one of quantization-aware training (QAT), and compares the two.

They cannot be compared at their outputs alone. A QAT module simulates int8 in floats, so a sum near
a tie can round the other way, and in a deep network such steps add up to more than a fault might.
So they are compared layer by layer. The int8 module runs first, and what enters and leaves each of
its layers is kept. The QAT module then runs on the same input. At each of those places its tensor
must be within rounding of the kept one, and is replaced by it, so that no difference travels on.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from megengine import Tensor, quantization
from megengine.core.tensor.dtype import get_scale, is_quantize
from megengine.module.qat import QATModule
from megengine.module.quantized import QuantizedModule
from megengine.quantization.observer import MinMaxObserver, Observer, PassiveObserver

from .calling import call
from .failures import Refusal, listed

# A layer rounds once. Between two layers a tensor can be rounded twice, as by a resize and a pool.
_STEPS = 1.5
_FLOAT_ROUNDING = 1e-3  # of a tensor's largest value

USE_QAT = (
    "Convert the checkpoint of QAT training with `quantize`, and with `code` that gives the module "
    "as it was trained; or save the int8 module whole, with `megengine.save(module, path)`"
)


def _named(module: Any, kind: Any) -> dict[str, Any]:
    return {name: part for name, part in module.named_modules() if isinstance(part, kind)}


def is_qat(module: Any) -> bool:
    return bool(_named(module, QATModule))


def with_scales_outside_the_state(module: Any) -> list[str]:
    """Names the parts that keep a scale in a plain attribute, which `state_dict` leaves out."""
    return list(_named(module, (QuantizedModule, PassiveObserver)))


def _unchanged(x: Any) -> Any:
    return x


def freeze_scales(module: Any) -> None:
    """Stops every observer. Some go on learning in `eval` mode, and would learn from the sample."""
    for observer in _named(module, Observer).values():
        observer.forward = _unchanged
        if _has_scale(observer):
            observer.get_qparams = partial(_unchanged, observer.get_qparams())


def _has_scale(observer: Any) -> bool:
    if isinstance(observer, MinMaxObserver):
        return bool((observer.min_val <= observer.max_val).numpy().all())
    return observer.get_qparams() is not None


def _roundings(layer: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yields the observer and the fake quantizer of a QAT layer's weights, and of its result."""
    for role, present in (("weight", layer.with_weight), ("act", layer.with_act)):
        if present:
            yield role, getattr(layer, f"{role}_observer"), getattr(layer, f"{role}_fake_quant")


@contextlib.contextmanager
def _watching(layers: Mapping[str, Any], watch: Callable[[str, Any], Any]) -> Iterator[None]:
    """Passes each tensor that enters or leaves a layer through `watch`, which may replace it."""

    def each(place: str, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(each(place, item) for item in value)
        return watch(place, value) if isinstance(value, Tensor) else value

    with contextlib.ExitStack() as hooks:
        for name, layer in layers.items():
            before, after = (partial(each, f'the {end} of "{name}"') for end in ("input", "result"))
            hooks.callback(layer.register_forward_pre_hook(lambda _, x, f=before: f(x)).remove)
            hooks.callback(layer.register_forward_hook(lambda _, x, y, f=after: f(y)).remove)
        yield


def _run(module: Any, feed: Mapping[str, Any]) -> dict[str, Any]:
    return call(module, {name: Tensor(values) for name, values in feed.items()})[0]


def require_scales(module: Any, feed: Mapping[str, Any], to_int8: bool) -> None:
    """Refuses a QAT layer that would round with no scale. One that does not run needs none."""
    lacking: dict[str, None] = {}

    def note(name: str, tensor: Any) -> Any:
        lacking[name] = None
        return tensor

    with contextlib.ExitStack() as patches:
        for name, layer in _named(module, QATModule).items():
            for role, observer, fake in _roundings(layer):
                rounds = to_int8 or (fake is not None and fake.enabled)
                learnt = hasattr(fake, "get_qparams")  # TQT and LSQ need no observer
                if rounds and not learnt and (observer is None or not _has_scale(observer)):
                    method = "apply_quant_weight" if role == "weight" else "apply_quant_activation"
                    patches.enter_context(mock.patch.object(layer, method, partial(note, name)))
        if is_qat(module):
            _run(copy.deepcopy(module), feed)  # so that the trace is still its first run
    if lacking:
        raise Refusal(
            f"the QAT layers {listed(list(lacking))} have no scales, as no observer of theirs has "
            "seen data. Train or calibrate the module, and convert the checkpoint from then"
        )


def simulate_int8(module: Any) -> None:
    """Has each QAT layer round as int8 does, even if it was calibrated with no rounding."""
    for layer in _named(module, QATModule).values():
        for role, observer, fake in _roundings(layer):
            if fake is None and observer is not None:
                setattr(layer, f"{role}_fake_quant", quantization.FakeQuantize(observer.dtype))
    quantization.enable_fake_quant(module)


def int8_of(trained: Any) -> Any:
    """Returns an int8 copy of the module. `trained` simulates int8 from then on."""
    if not is_qat(trained) and _named(trained, QuantizedModule):
        raise Refusal("the module is quantized already: convert it without `quantize`")
    if not is_qat(trained):
        raise Refusal(
            "`quantize` needs a module of QAT training, and this one is float, with no scales. "
            "`code` must give it as it was trained, after MegEngine's `quantize_qat`"
        )
    simulate_int8(trained)
    int8 = quantization.quantize(copy.deepcopy(trained))
    int8.eval()
    return int8


def _real(tensor: Any) -> Any:
    return (tensor.astype("float32") if is_quantize(tensor.dtype) else tensor).numpy()


def _require_close(place: str, int8: Any, trained: Any) -> None:
    got, expected = _real(int8).astype("float64"), _real(trained).astype("float64")
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    allowed = _STEPS * get_scale(int8.dtype) if is_quantize(int8.dtype) else 0
    allowed = allowed or _FLOAT_ROUNDING * largest
    if got.shape != expected.shape:
        how = f"has the shape {list(got.shape)}, not {list(expected.shape)}"
    elif not np.allclose(got, expected, rtol=0, atol=allowed, equal_nan=True):
        how = f"is off by {np.abs(got - expected).max():.3g}, where rounding explains {allowed:.3g}"
    else:
        return
    raise Refusal(
        f"MegEngine's int8 module is not the trained one: {place} {how}. Between QuantStub and "
        "DequantStub, compute with layers that can be quantized, such as Elemwise and Concat. "
        "Without `quantize`, the dump simulates int8 in floats, as training did"
    )


def require_alike(int8: Any, trained: Any, feed: Mapping[str, Any]) -> None:
    """Compares the int8 module with the trained one layer by layer, as described above."""
    layers = _named(int8, QuantizedModule)
    kept: dict[str, list[Any]] = {}

    def keep(place: str, tensor: Any) -> Any:
        kept.setdefault(place, []).append(Tensor(tensor))  # the code may change it in place
        return tensor

    def replace(place: str, tensor: Any) -> Any:
        if not kept.get(place):
            raise Refusal(
                f"MegEngine's int8 module is not the trained one: it computes {place} less often. "
                "A layer that the module holds under two names is quantized under one only"
            )
        counterpart = kept[place].pop(0)
        _require_close(place, counterpart, tensor)
        replacement = Tensor(_real(counterpart))
        replacement.qparams.update(tensor.qparams)  # the next layer rounds its bias by them
        return replacement

    with _watching(layers, keep):
        outputs = _run(int8, feed)
    with _watching({n: m for n, m in _named(trained, QATModule).items() if n in layers}, replace):
        for name, expected in _run(trained, feed).items():
            _require_close(f'the output "{name}"', outputs[name], expected)


def outputs_error(int8: Any, trained: Any, feed: Mapping[str, Any]) -> float:
    """Returns how far the two modules' outputs are apart, in units of the largest value."""
    outputs, errors = _run(int8, feed), [0.0]
    for name, tensor in _run(trained, feed).items():
        got, expected = _real(outputs[name]), _real(tensor)
        if got.shape != expected.shape:  # rounding changed how many pass a threshold
            errors.append(1.0)
        elif expected.dtype.kind != "f":
            errors.append(np.sum(got != expected) / max(got.size, 1))
        else:
            finite = np.isfinite(got) & np.isfinite(expected)
            largest = np.abs(expected[finite]).max(initial=0)
            errors.append(np.abs(got[finite] - expected[finite]).max(initial=0) / (largest or 1))
    return float(max(errors))
