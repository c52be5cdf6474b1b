"""Compares what lite computes from a dump with what the eager module gave."""

from collections.abc import Mapping
from typing import NamedTuple

from lite.errors import UnsupportedModel, listed, quoted
from lite.network import Network
from lite.tools.comparing import scaled_difference
from lite.tools.conversion.process import EagerRun

_ROUNDING = 1e-2


class EagerCheck(NamedTuple):
    """Records one comparison with the eager module. `error` is that of the worst output."""

    shapes: Mapping[str, tuple[int, ...]]
    error: float


class Disagreement(UnsupportedModel):
    """The dump does not compute what the module does."""


def shapes_text(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return ", ".join(f"{quoted(name)} {list(shape)}" for name, shape in shapes.items())


def check(network: Network, run: EagerRun, tolerance: float) -> EagerCheck:
    shapes = {info.name: run.inputs[info.name].shape for info in network.inputs}
    got = network.run({name: run.inputs[name] for name in shapes})
    where = f"on {shapes_text(shapes)}"
    if got.keys() != run.outputs.keys():
        raise Disagreement(f"{where} the dump gives {listed(got)}, not {listed(run.outputs)}")
    found = (scaled_difference(name, got[name], run.outputs[name], tolerance) for name in got)
    worst = max(found, key=lambda entry: entry.error)
    if worst.ok:
        return EagerCheck(shapes, worst.error)
    how = worst.fault or f"the error is {worst.error:.3g}, and `tolerance` is {tolerance:g}"
    if worst.error < _ROUNDING:
        how += "; so little may be rounding, which is often less on real inputs"
    raise Disagreement(f"{where} the dump's {quoted(worst.name)} is not the module's ({how})")
