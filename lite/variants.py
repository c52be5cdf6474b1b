"""Forms of a graph that win on some networks or machines and lose on others. `tune` tries each.

Tuning files store these names, so a name keeps its place for good. None may change finite results
by more than rounding does.
"""

from typing import NamedTuple


class Variant(NamedTuple):
    """The passes and lowerings find a variant's name in `Settings.variants`."""

    about: str
    devices: tuple[str, ...] = ("cpu",)  # the kinds that it can matter on


VARIANTS = {
    "plain_layout": Variant("channels stay unblocked"),
    "plain_linears": Variant("linear layers stay matrix products"),
    "quick_rounding": Variant("a number within a float's error of a half may round either way"),
    "onnxruntime_kernels": Variant("ONNX Runtime's kernels run in place of lite's own"),
    "untimed_kernels": Variant("lite's own kernels run, though this build is off by default"),
    "direct_convolutions": Variant("no convolution uses Winograd's algorithm"),
}
# A kernel does their work by default. A tuning may still name them, to no effect.
RETIRED = ("stacked_rows", "winograd")
