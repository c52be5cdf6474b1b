"""Writes small compiled files for the fuzzer, among them a few of each operator that it meets.

    python -m runtime.seeds OUT [FOLDER...]

Each folder has more recorded cases to choose from.
"""

import collections
import contextlib
import re
import sys
from pathlib import Path

import lite
import recorded
from fuzz_onnx import graph as random_onnx
from lite.aot.file import Preferences, file_bytes
from lite.aot.routines import RoutineCompiler
from lite.aot.targets import ISAS
from lite.compilation import Compiler
from lite.model import loaded
from recorded import MODELS, Case
from test_onnx_nodes import cases as node_tests

LARGEST, COPIES = 2**15, 6


def models(folders):
    yield lite.Model(MODELS / "digits.mge")
    for folder in (recorded.CASES, *folders):
        names = (name for name in recorded.names(folder=folder) if "networks/" not in name)
        yield from (Case(name, folder).model() for name in names)
    for case, *_ in node_tests():
        if re.search("nd_|squeeze|pad|gru|deform|roialign|tril", case.name):
            with contextlib.suppress(lite.Error):
                yield lite.Model(case.model.SerializeToString())
    for seed in range(60):
        data, feeds = random_onnx(seed)
        with contextlib.suppress(lite.Error):
            yield lite.Model(data).with_io({name: x.shape for name, x in feeds[0].items()})


def write(folder, *sources):
    folder.mkdir(parents=True)
    isa, seen = ISAS["portable"], collections.Counter()
    for number, model in enumerate(models(sources)):
        graph = loaded(model).graph
        own = [item.shape for item in graph.inputs]
        try:
            maker = RoutineCompiler(graph, Compiler(graph, target=isa.target()))
            routines = [maker.compile(own)]
        except Exception:
            continue
        with contextlib.suppress(Exception):
            routines.append(maker.compile([(None, *shape[1:]) for shape in own]))
        data = file_bytes(graph, Preferences(0, 0, ""), [(isa, routines)])
        ops = {step.op for step in routines[0].steps}
        if len(data) <= LARGEST and min((seen[op] for op in ops), default=COPIES) < COPIES:
            seen.update(ops)
            (folder / f"{number:03}").write_bytes(data)
    print(
        f"{len(list(folder.iterdir()))} files, with {len(seen)} operators: {' '.join(sorted(seen))}"
    )


if __name__ == "__main__":
    write(*map(Path, sys.argv[1:]))
