"""Writes the samples that keep a version of the compiled format, which must never be written again.

    python -m runtime.samples tests/saved/compiled

They are recorded cases, chosen so that few and small files hold every operator and attribute that
any of the cases has.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import lite
import recorded
from lite.aot.routines import RoutineCompiler
from lite.aot.targets import ISAS
from lite.compilation import Compiler
from lite.model import loaded
from recorded import Case

LARGEST = 200_000


def candidate(name, scratch):
    case = Case(name)
    shapes = {key: x.shape for key, x in case.feeds[0].items()}
    model = case.model().with_io(shapes)
    made = lite.compile(model, scratch, isa=list(ISAS), fixed=True)
    graph = loaded(model).graph
    maker = RoutineCompiler(graph, Compiler(graph, target=ISAS["avx2"].target()))
    steps = maker.compile([item.shape for item in graph.inputs]).steps
    features = {(step.op, key) for step in steps for key in ("", *step.attributes)}
    return name, scratch.read_bytes(), features | {made.cipher}


def write(folder):
    found = []
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        for name in recorded.names():
            with contextlib.suppress(lite.UnsupportedModel):
                found.append(candidate(name, Path(scratch, "compiled")))
    found, held = [each for each in found if len(each[1]) <= LARGEST], set()
    while found := [each for each in found if each[2] - held]:
        name, data, features = max(
            found, key=lambda each: len(each[2] - held) / (len(each[1]) + 8000)
        )
        held |= features
        version = int.from_bytes(data[8:16], "little")
        with open(folder / f"{name.replace('/', '+')}.v{version}.lite", "xb") as file:
            file.write(data)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
