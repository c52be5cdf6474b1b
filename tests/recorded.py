"""Cases recorded with MegEngine 1.13: STEM.mge, its runs in STEM.npz, and STEM.json."""

import json
from pathlib import Path

import numpy as np

import lite

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
MODELS = ROOT / "models"


class Case:
    def __init__(self, name, folder=CASES):
        self.path = folder / f"{name}.mge"
        self.facts = json.loads(self.path.with_suffix(".json").read_text())
        with np.load(self.path.with_suffix(".npz")) as file:
            arrays = dict(file)
        runs = range(self.facts["runs"])
        self.feeds = [{n: arrays[f"{run}/in/{n}"] for n in self.facts["inputs"]} for run in runs]
        self.expected = [
            {name: arrays[f"{run}/out/{place}"] for place, name in enumerate(self.facts["outputs"])}
            for run in runs
        ]

    def model(self):
        return lite.Model(self.path, decryption=self.facts.get("decryption"))

    def network(self, **options):
        return lite.Network(self.model(), **options)

    def check(self, outputs, run=0):
        assert list(outputs) == self.facts["outputs"]
        for name, got in outputs.items():
            assert_close(np.asarray(got), self.expected[run][name], self.facts["tolerance"])


def assert_close(got, want, tolerance):
    """A share `loose_share` of the values may be off by a rounding step, `loose_atol`."""
    if got.size == want.size == 0:  # MegEngine gives every empty result the shape (0,)
        return
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    rtol, atol = (tolerance["rtol"], tolerance["atol"]) if want.dtype.kind == "f" else (0, 0)
    got, want = got.astype(np.float64), want.astype(np.float64)
    missed = ~np.isclose(got, want, rtol, atol, equal_nan=True)
    assert missed.mean() <= tolerance["loose_share"], (got[missed], want[missed])
    assert (np.abs(got[missed] - want[missed]) <= tolerance["loose_atol"]).all()


def names(family="", folder=CASES):
    paths = sorted((folder / family).rglob("*.json"))
    return [path.relative_to(folder).with_suffix("").as_posix() for path in paths]
