"""Reads a run's inputs from `--input`, and makes up the others."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

import lite
from lite.errors import no_such, quoted, quoted_path
from lite.inputs import NUMPY_START, PICTURE_KINDS, PICTURE_START
from lite.inputs.arrays import parse_numpy
from lite.inputs.seeded import completed, seeded
from lite.inputs.texts import literal, read_json_arrays
from lite.ir.dtypes import Array
from lite_cli.options import Options
from lite_cli.pictures import read_picture

Feed = dict[str, Array]

SHAPE = re.compile(r"\{\s*\d{1,18}\s*(,\s*\d{1,18}\s*)*\}")
LITERAL = re.compile(r"[][\s,.+\-eE\d]*\d[][\s,.]*")


def _split(item: str, names: Sequence[str]) -> tuple[str | None, str]:
    """Splits NAME:VALUE. Both may hold colons, so the model's names and existing files decide."""
    for name in sorted(names, key=len, reverse=True):
        if item.startswith(f"{name}:"):
            return name, item[len(name) + 1 :]
    name, colon, value = item.partition(":")
    return (name, value) if colon and not os.path.exists(item) else (None, item)


def input_items(flags: Sequence[str], names: Sequence[str]) -> Iterator[tuple[str | None, str]]:
    for flag in flags:
        whole = os.path.exists(_split(flag, names)[1])
        for item in [flag] if whole else filter(None, map(str.strip, flag.split(";"))):
            yield _split(item, names)


def _read_file(
    path: str, model: lite.Model, target: Callable[[], lite.TensorInfo], options: Options
) -> Array | Feed:
    """Reads arrays or a picture by the file's content: a browser may save WebP as photo.jpg."""
    with open(path, "rb") as file:
        start, what = file.peek(32), quoted_path(path)
        if start.startswith(NUMPY_START) or not start:
            return parse_numpy(file, start, what)
        if not PICTURE_START.match(start):
            raise lite.InvalidInput(
                f"{what} is of an unknown kind. An input is a .npy, .npz or .json file, or a "
                f"picture: {PICTURE_KINDS}"
            )
        return read_picture(file, what, model, target(), options)


def _read(name: str | None, value: str, model: lite.Model, options: Options) -> Feed:
    infos = {info.name: info for info in model.inputs}

    def target() -> lite.TensorInfo:
        return _input(name or (next(iter(infos)) if len(infos) == 1 else "data"), infos)

    found: Array | Feed
    if SHAPE.fullmatch(value):
        shape = tuple(map(int, value[1:-1].split(",")))
        found = seeded(target()._replace(shape=shape), np.random.default_rng(0))
    elif LITERAL.fullmatch(value) and not os.path.exists(value):
        found = literal(value)
    elif value.lower().endswith(".json"):
        found = read_json_arrays(value)
    else:
        found = _read_file(value, model, target, options)
    if not isinstance(found, dict):
        return {target().name: found}
    if len(found) == 1 and (name is not None or len(infos) == 1):
        return {target().name: next(iter(found.values()))}
    if not found or (name is not None and name not in found):
        raise lite.InvalidInput(f"{quoted_path(value)} holds no array {quoted(name or 'at all')}")
    return found if name is None else {name: found[name]}


def _input(name: str, infos: Mapping[str, lite.TensorInfo]) -> lite.TensorInfo:
    if name not in infos:
        raise no_such("input", name, infos)
    return infos[name]


def given_inputs(model: lite.Model, options: Options) -> Feed:
    infos, given = {info.name: info for info in model.inputs}, Feed()
    for item in input_items(options.input, list(infos)):
        for name, values in _read(*item, model, options).items():
            if _input(name, infos).name in given:
                raise lite.InvalidInput(f"the input {quoted(name)} is given twice")
            given[name] = values
    return given


def make_feeds(model: lite.Model, options: Options, given: Feed | None = None) -> list[Feed]:
    given = given_inputs(model, options) if given is None else given
    return completed(model, given, options.batch_size)
