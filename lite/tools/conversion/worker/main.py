"""Does the job in a folder: reads job.json, and leaves a dump, arrays and report.json there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import megengine
import numpy as np

from .dumping import dump
from .eager import require_whole_state, resized, run_eagerly
from .failures import Refusal, described
from .loading import import_code, module_of, read_checkpoint
from .quantized import (
    freeze_scales,
    int8_of,
    is_qat,
    outputs_error,
    require_alike,
    require_scales,
    simulate_int8,
)


class ConversionJob:
    def __init__(self, folder: Path) -> None:
        self.folder, self.given = folder, json.loads((folder / "job.json").read_text())
        self.report: dict[str, Any] = {"version": megengine.__version__, "runs": [], "warnings": []}

    def tell(self, **news: Any) -> None:
        """Updates the report on disk at once, so that lite can name the step in which it died."""
        self.report.update(news)
        (self.folder / "report.json").write_text(json.dumps(self.report))

    def sample(self, number: int) -> dict[str, Any]:
        with np.load(self.folder / f"sample{number}.npz") as held:
            return dict(zip(self.given["inputs"], held.values()))

    def load(self) -> tuple[Any, Any]:
        """Returns the module, and a second one with its weights if it was built from code."""
        given = self.given
        self.tell(step="importing the code")
        code = import_code(given["source"]) if given["source"] else None
        self.tell(step="reading the checkpoint")
        saved = read_checkpoint(given["checkpoint"], code)
        self.tell(step="building the module")
        module, rebuilt, warnings = module_of(
            saved, code, given["call"], given["key"], given["ignored"]
        )
        self.report["warnings"] += warnings
        for each in (module,) if rebuilt is None else (module, rebuilt):
            each.eval()
            freeze_scales(each)
        return module, rebuilt

    def to_dump(self, trained: Any, feed: Mapping[str, Any]) -> Any:
        self.tell(step="reading the module's scales")
        require_scales(trained, feed, self.given["quantize"])
        if self.given["quantize"]:
            self.tell(step="quantizing the module")
            return int8_of(trained)
        if is_qat(trained):
            self.report["warnings"].append(
                "this is a QAT module, so the dump computes in floats. `quantize` makes it int8"
            )
        return trained

    def dump(self, module: Any, feed: Mapping[str, Any], symbolic_shape: bool) -> None:
        self.tell(step="tracing the module")
        dump(module, feed, self.given["fixed"], symbolic_shape, str(self.folder / "model.mge"))

    def record(self, module: Any, feed: Mapping[str, Any], axes: list[Any]) -> None:
        shapes = ", ".join(f'"{name}" {list(values.shape)}' for name, values in feed.items())
        self.tell(step=f"running the module on {shapes}")
        outputs, reads, warnings = run_eagerly(module, feed)
        runs = self.report["runs"]
        np.savez(self.folder / f"run{len(runs)}.npz", *feed.values(), *outputs.values())
        runs.append({"axes": axes, "outputs": list(outputs)})
        self.report["reads"] = list(dict.fromkeys([*self.report.get("reads", ()), *reads]))
        self.report["warnings"] += warnings

    def run(self) -> None:
        (trained, rebuilt), first, second = self.load(), self.sample(0), self.sample(1)
        module = self.to_dump(trained, first)
        # The trace comes first, or it would take what the module caches by size for constants.
        if self.given["symbolic_shape"]:
            try:
                self.dump(module, first, True)
            except Exception as error:  # if the module itself is at fault, the eager run says so
                self.tell(symbolic_failure=described(error))
        self.record(module, first, [])
        if not self.given["symbolic_shape"] or "symbolic_failure" in self.report:
            self.dump(module, first, False)
        if rebuilt is not None:
            self.tell(step="running a second module with the same weights")
            if self.given["quantize"]:
                simulate_int8(rebuilt)
            require_whole_state(trained, rebuilt, first)
        if self.given["quantize"]:
            self.tell(step="comparing the int8 module with the trained one")
            require_alike(module, trained, first)
            self.tell(trained_error=outputs_error(module, trained, first))
        try:
            self.record(module, second, [])
        except Exception as error:
            self.report["warnings"].append(f"only the sample could be checked: {described(error)}")
        self.record_other_sizes(module, first, second)

    def record_other_sizes(
        self, module: Any, first: Mapping[str, Any], second: Mapping[str, Any]
    ) -> None:
        taken: list[Any] = []
        failures: dict[int, str] = {}
        for sizes in self.given["resizings"]:
            axes = [[name, axis] for name, axis, _ in sizes]
            if not all(axis in taken for axis in axes):
                try:
                    self.record(module, resized(first, second, sizes), axes)
                    taken += axes
                except Exception as error:
                    failures.setdefault(axes[0][1], described(error))
        # That is to be expected of other axes, such as the channels.
        if 0 in failures and all(axis for _, axis in taken):
            self.report["warnings"].append(f"the module takes no other batch size: {failures[0]}")


def main(folder: str) -> None:
    job = ConversionJob(Path(folder))
    try:
        megengine.config.async_level = 0  # or an error surfaces in some later call
        job.run()
        job.tell(done=True)
    except Refusal as refusal:
        job.tell(failure=str(refusal))
    except (Exception, SystemExit) as error:
        job.tell(failure=f"{job.report['step']} failed with {described(error)}")
