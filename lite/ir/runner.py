"""Runs a list of passes, on a front end's graph or on nodes."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from lite.errors import Error, InvalidModel
from lite.settings import ALL, Settings


class Printable(Protocol):
    def check(self) -> None:
        """Raises InvalidModel unless the graph is well formed."""

    def text(self) -> str: ...


IR = TypeVar("IR", bound=Printable)
C = TypeVar("C")  # what the passes of a list may know


@dataclass(frozen=True)
class Pass(Generic[IR, C]):
    name: str
    run: Callable[[IR, C], IR]
    when: Callable[[C], bool] = lambda _: True
    required: bool = False  # The results would be wrong without it, so it cannot be skipped.


def run_passes(passes: Iterable[Pass[IR, C]], ir: IR, context: C, settings: Settings) -> IR:
    for step in passes:
        skipped = not step.required and not {step.name, ALL}.isdisjoint(settings.skip_passes)
        if skipped or not step.when(context):
            continue
        ir = step.run(ir, context)
        if not {step.name, ALL}.isdisjoint(settings.print_after):
            print(f"# after {step.name}\n{ir.text()}", file=sys.stderr)
        if settings.verify_passes:
            try:
                ir.check()
            except InvalidModel as fault:
                raise Error(f"the pass {step.name} left a malformed graph: {fault}") from None
    return ir
