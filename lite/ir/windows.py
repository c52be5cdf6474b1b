"""Describes how a window slides over an image, and defines the node that gathers windows."""

from typing import Any, NamedTuple

from lite.ir import arrays as a
from lite.ir import composites
from lite.ir.faults import Mismatch
from lite.ir.value import Size, Sizes, Value, shown

PATCHES = "lite:Patches"


class Geometry(NamedTuple):
    """Holds a window's strides, padding and dilations by axis. The padding is on both sides."""

    strides: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0)
    dilations: tuple[int, ...] = (1, 1)

    @property
    def attributes(self) -> dict[str, Any]:
        """Spells the geometry as ONNX's convolutions do."""
        return {"strides": self.strides, "pads": self.padding * 2, "dilations": self.dilations}

    def reach(self, kernel: Sizes) -> list[Size]:
        """Returns how many pixels a dilated window spans along each axis."""
        return [(size - 1) * d + 1 for size, d in zip(kernel, self.dilations, strict=True)]

    def output(self, x: Value, kernel: Sizes) -> list[Size]:
        """Counts the places of the window along each axis of `x`."""
        sizes = a.dims(x, len(self.strides) + 2)[2:]
        parts = zip(sizes, self.padding, self.reach(kernel), self.strides, strict=True)
        # Each size gets one sum, so that equal unknown sizes are seen to be equal.
        results = [(n + (2 * pad - reach + step)) // step for n, pad, reach, step in parts]
        if any(isinstance(n, int) and n < 1 for n in results):
            raise Mismatch(f"a window of {shown(kernel)} does not fit into {shown(x.shape)}")
        return results

    def transposed_output(self, x: Value, kernel: Sizes) -> list[Size]:
        """Returns the sizes of a transposed convolution's result."""
        parts = zip(x.shape[2:], self.strides, self.reach(kernel), self.padding, strict=True)
        return [(size - 1) * stride + reach - 2 * pad for size, stride, reach, pad in parts]


def patches(x: Value, kernel: tuple[int, int], geometry: Geometry) -> Value:
    """Gathers the windows of images (N, C, H, W) as (N, C, rows, columns, *kernel)."""
    shape = _patches(x, kernel, geometry).shape  # This also makes sure that the window fits.
    return composites.add(PATCHES, x, shape=shape, kernel=kernel, geometry=geometry)


@composites.expands(PATCHES)
def _patches(x: Value, kernel: tuple[int, int], geometry: Geometry) -> Value:
    return a.sliding(x, kernel, *geometry)
