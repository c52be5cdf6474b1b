"""Has MegEngine dump a checkpoint, and keeps the dump if lite computes the same from it."""

import ast
import os
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lite.arguments import as_path, name_list, require_type
from lite.errors import (
    InvalidInput,
    InvalidModel,
    RunFailed,
    UnsupportedModel,
    listed,
    printable,
    quoted,
    quoted_path,
)
from lite.files import whole_file
from lite.frontends.megengine.dump.container import PACKED
from lite.frontends.megengine.dump.diagnosis import failed_download, is_of_pytorch
from lite.frontends.megengine.dump.formats import is_dump
from lite.ir.dtypes import Array
from lite.model import TensorInfo
from lite.network import Network
from lite.program import MAX_RANK
from lite.tools.conversion.checking import Disagreement, EagerCheck, check, shapes_text
from lite.tools.conversion.process import Results, no_interpreter, run_worker
from lite.tools.conversion.samples import other_values, resizings, sample_of

FilePath = str | os.PathLike[str]


class Conversion(NamedTuple):
    """Describes what `convert` wrote, and how it was checked."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    free_axes: Mapping[str, tuple[int, ...]]  # by input: those that were right at another size
    checks: tuple[EagerCheck, ...]
    megengine: str  # its version
    warnings: tuple[str, ...]
    # With `quantize`: how far int8 is from the trained module, in units of the largest output.
    trained_error: float | None = None


class _WrongAtTheSample(Disagreement):
    """The dump is wrong on the very sample that was traced. Another way of tracing may mend it."""


def convert(
    checkpoint: FilePath,
    path: FilePath,
    inputs: Mapping[str, Array | Sequence[int]],
    *,
    code: str | None = None,
    python: FilePath | None = None,
    key: str | None = None,
    ignore_weights: Collection[str] = (),
    fixed: bool | Collection[int] = False,
    tolerance: float = 1e-3,
    quantize: bool = False,
    one_path: bool = False,
) -> Conversion:
    """Writes a dump of a checkpoint or TracedModule to `path`, if lite runs it as the module runs.

    The checkpoint may also be a .safetensors or .npz file of weights. This EXECUTES the code, and
    a checkpoint that is a pickle: in a subprocess, under the interpreter `python`, which has
    MegEngine. `code` is as in "net.py:Net" or
    "models.resnet:make(depth=18)". `inputs` gives a shape or a sample array by name. With
    `quantize`, the checkpoint is one of quantization-aware training, and the dump is int8.
    docs/converting.md explains the other options.
    """
    checkpoint, path = as_path("checkpoint", checkpoint), as_path("path", path)
    require_type("key", key, str | None, "a string")
    require_type("quantize", quantize, bool, "True or False")
    require_type("one_path", one_path, bool, "True or False")
    require_type("tolerance", tolerance, Real, "a number")
    if not tolerance >= 0:
        raise InvalidInput(f"`tolerance` is a number from 0 up, not {tolerance}")
    source, call = _split(code)
    _require_checkpoint(checkpoint)
    for own in (checkpoint, source):
        if os.path.exists(path) and os.path.exists(own) and os.path.samefile(path, own):
            raise InvalidInput(f"{quoted_path(path)} is being converted; write to another file")
    if python is None:
        raise no_interpreter("a conversion needs a Python interpreter that has MegEngine")
    python, sample = as_path("python", python), sample_of(inputs)
    samples = [sample, {name: other_values(values) for name, values in sample.items()}]
    axes = _axes(fixed, max(values.ndim for values in sample.values()))
    job = {
        "checkpoint": os.path.abspath(checkpoint),
        "source": source,
        "call": call,
        "key": key,
        "ignored": name_list("ignore_weights", ignore_weights),
        "fixed": axes,
        "quantize": quantize,
        "resizings": resizings(sample, axes),
    }

    def attempt(symbolic_shape: bool) -> tuple[bytes, Conversion]:
        with tempfile.TemporaryDirectory(prefix="lite-convert-") as folder:
            given = job | {"symbolic_shape": symbolic_shape}
            results = run_worker(python, Path(folder), given, samples)
            return results.dump, _checked(results, tolerance, axes, one_path)

    with whole_file(path) as file:  # first, so that a folder that is not there costs no wait
        try:
            dump, conversion = attempt(True)
        except _WrongAtTheSample:  # code that takes a shape for a tuple can go astray on a tensor
            dump, conversion = attempt(False)
        file.write(dump)
    return conversion


def _split(code: str | None) -> tuple[str, str]:
    """Splits `code` into its file or module and the network's expression. Either may be empty."""
    require_type("code", code, str | None, "a string")
    if code is None:
        return "", ""
    found = re.fullmatch(r"(.+?\.py|[\w.]+)(?::(.*))?", code.strip(), re.DOTALL)
    try:
        if found is None:
            raise ValueError
        source, call = found[1], (found[2] or "").strip()
        ast.parse(call or "None", mode="eval")
    except (SyntaxError, ValueError):
        raise InvalidInput(
            f"`code` is as in net.py:Net or models.resnet:make(depth=18), not {quoted(code)}"
        ) from None
    if source.endswith(".py"):
        source = os.path.expanduser(source)  # a shell leaves it in the quotes that a call needs
        os.stat(source)
    return source, call


def _require_checkpoint(path: str) -> None:
    with open(path, "rb") as file:
        head = file.read(4096)
    if is_dump(memoryview(head)) or head.startswith((PACKED, b"mgbtest0")):
        raise InvalidInput(f"{quoted_path(path)} is a dump already, and needs no conversion")
    if is_of_pytorch(head):
        raise InvalidModel(
            f"{quoted_path(path)} is a file of PyTorch's own: save its weights as .safetensors"
        )
    is_npz = head.startswith(b"PK") and b".npy" in head[:512]
    if not is_npz and (reason := failed_download(head)):
        raise InvalidModel(f"cannot convert {quoted_path(path)}: {reason}")


def _axes(fixed: bool | Collection[int], rank: int) -> list[int]:
    if isinstance(fixed, bool):
        return list(range(MAX_RANK * fixed))
    require_type("fixed", fixed, Collection, "True or a list of axes")
    for axis in fixed:
        if axis not in range(rank):
            raise InvalidInput(f"`fixed` takes axes from 0 to {rank - 1}, not {printable(axis)}")
    return sorted(map(int, fixed))


def _checked(results: Results, tolerance: float, fixed: list[int], one_path: bool) -> Conversion:
    warnings = [printable(text, 10_000) for text in dict.fromkeys(results.report["warnings"])]
    reads = [printable(where, 1000) for where in results.report.get("reads", ())]
    warnings += [
        f"the code reads a tensor's values{where}; the dump keeps what followed from the sample's"
        for where in reads
    ]
    if failure := results.report.get("symbolic_failure"):
        warnings.append(f"the trace took sizes as constants, after {printable(failure, 1000)}")
    checks, wrong = list[EagerCheck](), list[tuple[Disagreement, list[tuple[str, int]]]]()
    with Network(results.dump, "cpu") as network:
        free = {info.name: set[int]() for info in network.inputs}
        if unused := [name for name in results.inputs if name not in free]:
            warnings.append(f"inputs that no output depends on are left out: {listed(unused)}")
        for number, run in enumerate(results.runs()):
            if number == 0:
                warnings += _unchecked(run.outputs)
            try:
                checks.append(check(network, run, tolerance))
            except Disagreement as error:
                if not run.axes:
                    raise _with_cause(error, number == 0, warnings) from None
                wrong.append((error, run.axes))
            except (InvalidInput, RunFailed, UnsupportedModel) as error:
                if not run.axes:
                    raise
                shapes = shapes_text({name: run.inputs[name].shape for name in free})
                warnings.append(f"the dump refuses {shapes}, which the module takes: {error}")
            else:
                for name, axis in run.axes:
                    free.get(name, set()).add(axis)
    if wrong:
        axes = sorted({*fixed, *(axis for _, changed in wrong for _, axis in changed)})
        raise UnsupportedModel(
            f"{wrong[0][0]}. A trace can freeze a size, as with `int(x.shape[0])`. Mend the "
            f"code, or have the dump refuse other sizes with `fixed` {','.join(map(str, axes))}"
        )
    if reads and not one_path:
        raise UnsupportedModel(
            f"the code reads a tensor's values{reads[0]}. A dump keeps what followed from the "
            "sample's, and would be wrong for an input that takes another branch. Compute with "
            "tensors there, as with F.where; or give `one_path` if all inputs take this path"
        )
    free_axes = {name: tuple(sorted(axes)) for name, axes in free.items()}
    version = printable(results.report["version"])
    ports = (network.inputs, network.outputs)
    trained_error = results.report.get("trained_error")
    return Conversion(*ports, free_axes, tuple(checks), version, tuple(warnings), trained_error)


def _unchecked(outputs: Mapping[str, Array]) -> list[str]:
    """Warns of outputs with no finite value, whose check means nothing. Raises if all are so."""
    blank = [name for name, values in outputs.items() if not np.isfinite(values).any()]
    reason = f"the module gives no finite value for {listed(blank)} on this sample"
    if len(blank) == len(outputs):
        raise InvalidInput(f"{reason}, so nothing can be checked. Give real inputs")
    return [f"{reason}, so these are not checked"] if blank else []


def _with_cause(error: Disagreement, at_the_sample: bool, warnings: list[str]) -> UnsupportedModel:
    if at_the_sample:
        return _WrongAtTheSample(
            f"{error}. A module that draws random numbers or keeps a state cannot be checked"
        )
    return UnsupportedModel(
        f"{error}, with other values than the sample's. A dump holds one path through the code, "
        "and nothing that Python or numpy computed" + "".join(f"; {text}" for text in warnings)
    )
