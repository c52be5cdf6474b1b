"""Defines `compile`, which writes a model as a file for the C runtime."""

import contextlib
import json
import os
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from lite.aot import runner
from lite.aot.assembly import Routine
from lite.aot.checking import Checker
from lite.aot.file import Preferences, encrypted, file_bytes, shapes_text
from lite.aot.routines import RoutineCompiler
from lite.aot.shapes import (
    Opening,
    Shapes,
    filled,
    listed_shapes,
    openings,
    spanning,
    without_items,
)
from lite.aot.targets import Isa, chosen_isas, without_dot_products
from lite.arguments import as_path, name_list, require_type
from lite.compilation import Compiler
from lite.errors import InvalidInput, ShapeError, UnsupportedModel, quoted, quoted_path
from lite.files import whole_file
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.dump import ciphers
from lite.inputs.labels import Labels, labels_for
from lite.inputs.preprocessing import Preprocessing, preprocessing_text
from lite.ir.faults import SizesNeeded
from lite.model import Model, Source, as_model, loaded, untuned
from lite.network import Feed
from lite.network.choices import tuned, tuning_for
from lite.network.feeds import feeds_of
from lite.network.shape_ranges import checked_ranges
from lite.program import MAX_RANK, Shape
from lite.settings import Settings
from lite.tools.annotating import annotated
from lite.tuning.record import Tuning


class Compiled(NamedTuple):
    """Describes a file that `compile` has written."""

    bytes: int
    isas: tuple[str, ...]  # the instruction sets that it serves
    shapes: tuple[
        dict[str, Shape], ...
    ]  # the inputs that it takes; None stands for any size from 1
    cipher: str | None
    checked_runs: int  # It has agreed with the Python engine on so many sets of inputs.


def compile(
    model: Model | Source,
    path: str | os.PathLike[str],
    *,
    isa: Collection[str] = (),
    shapes: Sequence[Mapping[str, Sequence[int | None]]] = (),
    fixed: bool = False,
    outputs: Collection[str] | None = None,
    tuning: Tuning | str | os.PathLike[str] | None = None,
    encrypt: str | None = None,
    clear: bool = False,
    samples: Feed | Iterable[Feed] | None = None,
    pictures: Preprocessing | None = None,
    labels: Labels | None = None,
    picture_input: str | None = None,
) -> Compiled:
    """Writes `model` as a file for the C runtime, once that has agreed with the Python engine.

    `isa` names the instruction sets to serve, and defaults to this machine's family. The file takes
    the model's own input shapes, each of `shapes`, and unless it is `fixed`, any other sizes that
    the model allows. With `outputs`, it holds only what those need.

    An encrypted model is encrypted again with its cipher, unless `encrypt` names another or `clear`
    is set. The check runs on made-up data, and on `samples` if there are any.

    The file stores the model's own `pictures` and `labels`, or those given here. With a
    `picture_input` of "rgb" or "bgr" it takes decoded pictures of any size, and prepares them.
    """
    model = annotated(as_model(model, outputs=outputs), pictures, labels, picture_input)
    path, tuning, feeds = as_path("path", path), tuning_for(model, tuning), feeds_of(samples)
    isas, graph = chosen_isas(name_list("isa", isa)), loaded(model).graph
    cipher = _cipher(model, encrypt, clear)
    require_type("shapes", shapes, Sequence | Mapping, "a list of dicts")
    listed = [
        listed_shapes(graph, s) for s in ([shapes] if isinstance(shapes, Mapping) else shapes)
    ]
    if not fixed and (ranges := checked_ranges(model.inputs, model.shape_ranges)):
        listed += spanning(ranges)
    runner.library()
    with loaded(model).named_errors("compile"):
        _require_plain_ports(graph)
        settings = tuned(Settings(), tuning) if tuning else Settings()
        routines, trials = _routines(graph, settings, isas, listed, fixed)
    file = file_bytes(graph, _preferences(model, tuning), routines)
    steps = {step.op for _, own in routines for routine in own for step in routine.steps}
    rounds = any(op.startswith(("Int8", "Quantize")) for op in steps)
    checker = Checker(untuned(model), tuning, file, [isa.name for isa, _ in routines], rounds)
    for trial in trials:
        checker.check_shapes(trial)
    if feeds is not None:
        checker.check_samples(feeds)
    if not checker.runs or (checker.doubt and samples is None):
        why = checker.doubt or "the model takes none of the made-up inputs"
        warnings.warn(
            f"{quoted_path(path)} is not checked against the Python engine in full: {why}. "
            "Give it real `samples`",
            stacklevel=2,
        )
    data = encrypted(file, cipher) if cipher else file
    with whole_file(path) as target:
        target.write(data)
    names = [item.name for item in graph.inputs]
    served = (dict(zip(names, (s for _, s in r.inputs), strict=True)) for r in routines[0][1])
    return Compiled(
        len(data), tuple(i.name for i, _ in routines), tuple(served), cipher, checker.runs
    )


def _cipher(model: Model, encrypt: str | None, clear: bool) -> str | None:
    require_type("encrypt", encrypt, str | None, "a cipher's name")
    if encrypt is not None and clear:
        raise InvalidInput("`encrypt` and `clear` cannot go together")
    own = None if clear else loaded(model).file.cipher
    if encrypt is None and own and not ciphers.can_encrypt(own):
        raise InvalidInput(
            f"{loaded(model).label} is encrypted with {quoted(own)}, which lite can only decrypt. "
            "Name a built-in cipher in `encrypt`, or set `clear` and encrypt the file yourself"
        )
    if encrypt is not None:
        ciphers.encrypt(b"?", encrypt)  # A wrong name or key shows before the work.
    return encrypt or own


def _require_plain_ports(graph: OperatorGraph) -> None:
    for name in (port.name for ports in (graph.inputs, graph.outputs) for port in ports):
        if "\0" in name:
            raise UnsupportedModel(f"the name {quoted(name)} holds a NUL, which ends a name in C")
    for item in graph.inputs:
        if len(item.shape) > MAX_RANK:
            raise UnsupportedModel(f"input {quoted(item.name)} has more than {MAX_RANK} axes")


def _preferences(model: Model, tuning: Tuning | None) -> Preferences:
    extra = "" if model.extra_info is None else json.dumps(model.extra_info, separators=(",", ":"))
    tuned_threads = tuning.threads if tuning and tuning.device == "cpu" else 0
    labels = labels_for(model, None) or []
    if odd := [label for label in labels if re.search("[\0\ud800-\udfff]", label)]:
        raise InvalidInput(
            f"the label {quoted(odd[0])} holds a NUL or is no text, so C cannot have it"
        )
    return Preferences(model.threads or 0, tuned_threads, extra, preprocessing_text(model), labels)


def _is_open(shapes: Shapes) -> bool:
    return any(None in shape for shape in shapes)


def _first_routines(
    graph: OperatorGraph, compiler: Compiler, listed: list[Shapes], fixed: bool
) -> tuple[dict[Shapes, Routine], list[Shapes]]:
    """Compiles for one instruction set, and so finds the shapes to serve and those to check on."""
    own, maker = graph.batch_of_one(), RoutineCompiler(graph, compiler)
    made: dict[Shapes, Routine] = {}
    if not _is_open(own):
        try:
            made[own] = maker.compile(own)
        except ShapeError:
            if not graph.has_open_sizes:  # There a batch of one is only a guess.
                raise
    for shapes in sorted(listed, key=_is_open):
        try:
            made[shapes] = made.get(shapes) or maker.compile(shapes)
        except ShapeError as error:
            raise InvalidInput(
                f"the model cannot take {shapes_text(graph, shapes)}: {error}"
            ) from None
    trials = [trial for shapes in made for trial in filled(graph, shapes)]
    for opening in [] if fixed else openings(compiler):
        if _add_opening(made, maker, opening):
            empty = without_items(own, opening.shapes)
            with contextlib.suppress(ShapeError, UnsupportedModel):
                if not _is_open(empty) and empty not in made:
                    made[empty] = maker.compile(empty)
                    trials.append(empty)
            return made, list(dict.fromkeys([*trials, *opening.trials]))
    if not made:
        raise InvalidInput("the model leaves sizes open, so `fixed` needs `shapes`")
    return made, list(dict.fromkeys(trials))


def _add_opening(made: dict[Shapes, Routine], maker: RoutineCompiler, opening: Opening) -> bool:
    try:
        made[opening.shapes] = made.get(opening.shapes) or maker.compile(opening.shapes)
    except (ShapeError, UnsupportedModel) as error:
        if made:
            return False
        if isinstance(error, SizesNeeded) or "of this form" in str(error):
            raise UnsupportedModel(f"{error}\nWith its sizes in `shapes`, it may compile") from None
        raise
    return True


def _routines(
    graph: OperatorGraph, settings: Settings, isas: list[Isa], listed: list[Shapes], fixed: bool
) -> tuple[list[tuple[Isa, list[Routine]]], list[Shapes]]:
    """Returns each instruction set's programs, and the shapes to check them on."""
    first, trials = _first_routines(
        graph, Compiler(graph, settings, isas[0].target()), listed, fixed
    )
    has_int8 = any(step.op.startswith("Int8Conv") for r in first.values() for step in r.steps)
    found: dict[tuple[int, bool], tuple[Isa, list[Routine]]] = {}
    for isa in isas if has_int8 else map(without_dot_products, isas):
        if (key := (isa.lanes, isa.dot_products)) not in found:
            maker = found and RoutineCompiler(graph, Compiler(graph, settings, isa.target()))
            found[key] = isa, list(map(maker.compile, first) if maker else first.values())
    return list(found.values()), trials
