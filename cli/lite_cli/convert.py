"""Implements `lite-run convert`."""

import os
import re

import numpy as np

import lite
from lite.errors import printable, quoted, quoted_path
from lite.inputs.arrays import read_numpy
from lite.inputs.seeded import seeded
from lite.inputs.texts import literal
from lite.tools.conversion.samples import DTYPES
from lite_cli.feeds import LITERAL, SHAPE, Feed, input_items
from lite_cli.inspect import port_rows
from lite_cli.options import Options
from lite_cli.reports import Report, port, progress

_TYPED_SHAPE = re.compile(rf"(?P<shape>{SHAPE.pattern})(?::\s*(?P<dtype>\w+))?")


def _read(name: str | None, value: str, random: np.random.Generator) -> Feed:
    """Reads one `--input` item, with no model yet to say an input's name or dtype."""
    if found := _TYPED_SHAPE.fullmatch(value):
        if (dtype := found["dtype"] or "float32") not in DTYPES:
            raise lite.InvalidInput(f"{quoted(dtype)} is none of {', '.join(DTYPES)}")
        shape = tuple(map(int, found["shape"][1:-1].split(",")))
        info = lite.TensorInfo(name or "data", shape, np.dtype(dtype))
        return {info.name: seeded(info, random)}
    if not os.path.exists(value) and not LITERAL.fullmatch(value):
        raise lite.InvalidInput(
            f"{quoted_path(value)} is no file, and no shape such as {{1,3,8,8}}"
        )
    held = read_numpy(value) if os.path.exists(value) else literal(value)
    if not isinstance(held, dict):
        return {name or "data": held}
    if name is not None and name not in held and len(held) != 1:
        raise lite.InvalidInput(f"{quoted_path(value)} holds no array {quoted(name)}")
    return held if name is None else {name: held.get(name, next(iter(held.values())))}


def _inputs(options: Options) -> Feed:
    given, random = Feed(), np.random.default_rng(0)
    for name, value in input_items(options.input, ()):
        if name is not None and SHAPE.fullmatch(name):  # a shape and a dtype, with no name
            name, value = None, f"{name}:{value}"
        for found, values in _read(name, value.strip(), random).items():
            if found in given:
                raise lite.InvalidInput(f"the input {quoted(found)} is given twice")
            given[found] = values
    return given


def main(options: Options) -> None:
    with progress("converting"):
        done = lite.convert(
            options.model,
            options.output,
            _inputs(options),
            code=options.code,
            python=options.python,
            key=options.key,
            ignore_weights=options.ignore_weights,
            fixed=options.fixed or False,
            tolerance=options.tolerance,
            quantize=options.quantize,
            one_path=options.one_path,
        )
    report = Report(options.json)
    report.table(port_rows(done.inputs, done.outputs))
    report.table(
        [("error", f"against the eager module in MegEngine {done.megengine}, on")]
        + [
            (f"{error:.2g}", ", ".join(f"{printable(n)} {list(s)}" for n, s in shapes.items()))
            for shapes, error in done.checks
        ],
        numbers=1,
    )
    if done.trained_error is not None:
        report.line(
            "against the trained module: each layer is within rounding, and the outputs differ "
            f"by {done.trained_error:.2g} of their largest value"
        )
    for info in done.inputs:
        free = done.free_axes[info.name]
        sizes = ",".join("?" if axis in free else str(n) for axis, n in enumerate(info.shape))
        verdict = f"free on axes {', '.join(map(str, free))}" if free else "fixed"
        report.line(f"sizes of {quoted(info.name)}: {verdict}, {{{sizes}}}")
    for warning in done.warnings:
        report.line(f"warning: {warning}")
    report.line(f"wrote {quoted_path(options.output)}")
    ports = {"inputs": list(map(port, done.inputs)), "outputs": list(map(port, done.outputs))}
    checks = [check._asdict() for check in done.checks]
    report.finish(done._asdict() | ports | {"checks": checks, "files": [options.output]})
