"""Lists the forms of a graph that win on some networks or machines, and lose on others.

`tune` tries each. None may change finite results by more than rounding does, so a name in a tuning
file that is not listed here is passed over. A name is never used again for something else.
"""

from typing import NamedTuple


class Variant(NamedTuple):
    """Describes a variant. The passes look for its name in `Settings.variants`."""

    about: str
    devices: tuple[str, ...] = ("cpu",)  # the kinds that it can matter on


VARIANTS = {
    "plain_layout": Variant("channels stay unblocked"),
    "plain_linears": Variant("linear layers stay matrix products"),
    "onnxruntime_kernels": Variant("ONNX Runtime's kernels run in place of lite's own"),
    "untimed_kernels": Variant("lite's own kernels run, though this build is off by default"),
    "direct_convolutions": Variant("no convolution uses Winograd's algorithm"),
    "plain_convolutions": Variant("cuDNN takes in no bias and no activation", ("cuda",)),
}
