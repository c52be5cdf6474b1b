"""The contenders for steady runs: who runs which network, at how many threads, from which file."""

import contextlib
import json
from collections.abc import Collection
from pathlib import Path

from . import reference_options
from .environments import OFFLINE, Failed, figure_of, interpreter, launch, output_of
from .rounds import Candidate, Figure
from .suite import CONVOLUTIONAL, INT8, NO_TORCH_MODEL, Case

THREADS = {
    "reference": (1, 2),
    "reference_best": (1,),
    "lite": (1, 2),
    "lite_tuned": (1, 2),
    "lite_int8": (1,),
    "lite_resized": (1,),
    "lite_residuals": (1,),
    "onnxruntime": (1, 2),
    "openvino": (1, 2),
    "ncnn": (1,),
    "mnn": (1,),
}
ONLY_CONVOLUTIONAL = ("lite_int8", "ncnn", "mnn")
ON_FAMILIES = ("lite", "onnxruntime", "openvino")
TUNED = ("lite_tuned", "lite_int8")


def keys(case: Case, contenders: Collection[str]) -> list[str]:
    return [
        f"{contender}/{threads}"
        for contender, counts in THREADS.items()
        for threads in counts
        if contender in contenders
        and (contender not in ONLY_CONVOLUTIONAL or case.name in CONVOLUTIONAL)
        and (contender != "lite_residuals" or case.name in INT8)
        and (contender in ON_FAMILIES or not case.is_family)
    ]


def _tuning_file(case: Case, key: str) -> Path:
    return case.derived(f"{key.replace('/', '_')}.json")


def tune(case: Case, key: str) -> Figure:
    contender, threads = key.split("/")
    path = _tuning_file(case, key)
    path.unlink(missing_ok=True)
    samples = [case.derived("samples.npz")] if contender == "lite_int8" else []
    return figure_of(case.folder, "lite", "comparison.tunings", case.model, threads, path, *samples)


def candidate(case: Case, key: str) -> Candidate:
    contender, threads = key.split("/")
    settings = {"model": case.model, "threads": int(threads)}
    match contender:
        case "reference" | "lite":
            return Candidate(contender, "old_api", settings)
        case "reference_best":
            return reference_options.candidate(case, reference_options.best(case))
        case "lite_tuned" | "lite_int8":
            settings |= {"tuning": _tuning_file(case, key), "exact": contender == "lite_tuned"}
            return Candidate("lite", "tuned", settings)
        case "lite_resized":
            other = case.derived("other_size.mge")
            settings |= {"model": other, "first_feed": other.with_suffix(".npz")}
            return Candidate("lite", "old_api", settings)
        case "lite_residuals":  # one rounding less, so the integers are not the recorded ones
            return Candidate("lite", "with_residuals", settings | {"exact": False})
        case "ncnn":
            outputs = json.loads(case.model.with_suffix(".json").read_text())["outputs"]
            settings |= {"model": _converted(case, contender, "ncnn.param"), "outputs": outputs}
            return Candidate("peers", contender, settings)
        case "mnn":
            settings |= {"model": _converted(case, contender, "model.mnn")}
            return Candidate("peers", contender, settings)
    return Candidate("peers", contender, settings | {"model": _onnx_file(case)})


def _converted(case: Case, peer: str, name: str) -> Path:
    """If that fails, the worker reports the missing file."""
    path, python = case.derived(name), interpreter(case.folder, "peers")
    if not path.exists():
        command = (*OFFLINE, python, "-m", "comparison.converting", peer, _onnx_file(case), path)
        with contextlib.suppress(Failed):
            output_of(*command, **launch(case.folder, "peers"))
    return path


def _onnx_file(case: Case) -> Path:
    if case.name not in NO_TORCH_MODEL:
        return case.derived("pytorch.onnx")
    import lite

    lite.export(case.model, case.derived("lite.onnx"), fixed=True)
    return case.derived("lite.onnx")
