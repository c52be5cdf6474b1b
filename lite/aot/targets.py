"""Lists the instruction sets that a compiled file can serve."""

import platform
from collections.abc import Collection
from typing import NamedTuple

from lite.errors import require_known
from lite.execution.ort.session import Session
from lite.kernels import libraries
from lite.kernels.builds import BUILDS
from lite.program import Target
from lite.settings import Settings


class Isa(NamedTuple):
    """Describes an instruction set. Its programs run on any build of the kernels of its width."""

    name: str
    build: str
    dot_products: bool = False  # The int8 kernels may use VNNI, or NEON's dot products.

    @property
    def lanes(self) -> int:
        return BUILDS[self.build].lanes

    def target(self) -> Target:
        return Target(
            own_runtime=True,
            signed_weights=True,
            channel_block=self.lanes,
            extra_ops=frozenset({"QLinearConv"}),  # This keeps bytes with their channels last.
            run=lambda program: Session(program, Settings()).run([]),
            kernels=f"lite.{self.build}",
            int8_kernels=f"lite.{self.build}",
            dot_products=self.dot_products,
        )


# Of two with one width, the runtime takes the first that it can run.
ISAS = {
    isa.name: isa
    for isa in (
        Isa("avx512_vnni", "avx512", True),
        Isa("avx512", "avx512"),
        Isa("avx2_vnni", "avx2", True),
        Isa("avx2", "avx2"),
        Isa("neon_dot", "neon", True),
        Isa("neon", "neon"),
        Isa("portable", "neon"),
    )
}
_BASELINES = {"x86_64": "avx2", "aarch64": "neon"}


def chosen_isas(names: Collection[str]) -> list[Isa]:
    """Returns the named instruction sets, the best first.

    With no names, those are this processor's best, and the one that its whole family has.
    """
    require_known("instruction set", names, ISAS)
    if not names:
        best = next(iter(libraries.usable().values()), None)
        own = (best.name, best.has_dot_products()) if best else None
        matching = [isa.name for isa in ISAS.values() if isa[1:] == own]
        names = [_BASELINES.get(platform.machine(), "portable"), *(matching or ["portable"])[:1]]
    return [isa for isa in ISAS.values() if isa.name in names]


def without_dot_products(isa: Isa) -> Isa:
    return ISAS[isa.build] if isa.dot_products else isa
