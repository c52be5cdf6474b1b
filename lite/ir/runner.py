"""Runs a list of passes, on a graph of operators or on ONNX nodes."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from lite.errors import Error, InvalidModel
from lite.program import Target
from lite.settings import ALL, Settings


class Printable(Protocol):
    def check(self) -> None:
        """Raise InvalidModel unless it is well formed."""

    def text(self) -> str: ...


IR = TypeVar("IR", bound=Printable)


class Context(NamedTuple):
    settings: Settings
    target: Target

    @property
    def is_tuned_to_int8(self) -> bool:
        """A GPU lacks the int8 kernels, and stays in float, unless it takes Q/DQ pairs."""
        return self.settings.int8 is not None and (self.target.qdq or not self.target.on_gpu)


@dataclass(frozen=True)
class Pass(Generic[IR]):
    name: str
    run: Callable[[IR, Context], IR]
    when: Callable[[Context], bool] = lambda _: True
    required: bool = False  # the results would be wrong without it, so it cannot be skipped


def run_passes(passes: Iterable[Pass[IR]], ir: IR, context: Context) -> IR:
    settings = context.settings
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
