"""Small networks, each built around a kind of layer that takes the time in published models."""

from __future__ import annotations

from collections.abc import Sequence

import megengine.functional as F
import numpy as np
from megengine import Tensor

Stages = Sequence[Sequence[int]]


def width(x: Tensor, axis: int = 1) -> int:
    return int(x._tuple_shape[axis])


class Families:
    """Each network is a method. A new instance draws the same weights again."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(1)

    def weight(self, *shape: int, fan_in: int = 100, gain: float = 1.0) -> Tensor:
        return Tensor((self._rng.standard_normal(shape) * gain / fan_in**0.5).astype("float32"))

    def conv(
        self,
        x: Tensor,
        outputs: int,
        size: int | tuple[int, int] = 1,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        gain: float = 1.4,
    ) -> Tensor:
        window, inputs = (size, size) if isinstance(size, int) else size, width(x) // groups
        shape = (outputs, inputs) if groups == 1 else (groups, outputs // groups, inputs)
        weight = self.weight(*shape, *window, fan_in=inputs * window[0] * window[1], gain=gain)
        pads = tuple(side // 2 * dilation for side in window)
        return F.conv2d(x, weight, self.weight(1, outputs, 1, 1), stride, pads, dilation, groups)

    def linear(self, x: Tensor, outputs: int) -> Tensor:
        inputs = width(x, -1)
        return F.linear(x, self.weight(outputs, inputs, fan_in=inputs), self.weight(outputs))

    def layer_norm(self, x: Tensor) -> Tensor:
        size = width(x, -1)
        return F.layer_norm(x, (size,), True, 1 + self.weight(size), self.weight(size))

    def group_norm(self, x: Tensor, groups: int) -> Tensor:
        parts = x.reshape(x.shape[0], groups, -1)
        centred = parts - parts.mean(2, keepdims=True)
        y = (centred / F.sqrt((centred * centred).mean(2, keepdims=True) + 1e-5)).reshape(x.shape)
        return y * (1 + self.weight(1, width(x), 1, 1)) + self.weight(1, width(x), 1, 1)

    def grouped(self, x: Tensor, stages: Stages) -> Tensor:
        """ResNeXt and RegNet."""
        for channels, group, stride in stages:
            x = F.relu(self.conv(x, channels, 1, stride))
            for _ in range(2):
                y = F.relu(self.conv(x, channels, 3, groups=channels // group))
                x = F.relu(x + self.conv(y, channels, gain=0.5))
        return x

    def large_windows(self, x: Tensor, stages: Stages) -> Tensor:
        """RepLKNet."""
        for channels, size in stages:
            x = F.relu(self.conv(x, channels, 1, 2))
            large, small = (self.conv(x, channels, n, groups=channels) for n in (size, 5))
            x = x + self.conv(F.relu(large + small), channels, gain=0.5)
        return x

    def gated_silu(self, x: Tensor, stages: Stages) -> Tensor:
        """EfficientNet and YOLOX-nano."""
        for channels, size, stride in stages:
            wide = width(x) * 6
            y = F.silu(self.conv(x, wide, gain=1.6))
            y = F.silu(self.conv(y, wide, size, stride, wide, gain=1.6))
            squeezed = F.silu(self.conv(y.mean([2, 3], keepdims=True), 8))
            x = self.conv(y * F.sigmoid(self.conv(squeezed, wide)), channels, gain=1.6)
        return x

    def window_attention(self, x: Tensor, window: int, heads: int) -> Tensor:
        """Swin's first stage: many short sequences of narrow rows."""
        _, channels, rows, columns = x._tuple_shape
        length, depth = window**2, channels // heads
        x = x.reshape(-1, channels, rows // window, window, columns // window, window)
        x = x.transpose(0, 2, 4, 3, 5, 1).reshape(-1, length, channels)
        for _ in range(2):
            parts = self.linear(self.layer_norm(x), 3 * channels)
            parts = parts.reshape(-1, length, 3, heads, depth).transpose(2, 0, 3, 1, 4)
            scores = F.matmul(parts[0] * depth**-0.5, parts[1].transpose(0, 1, 3, 2))
            shares = F.softmax(scores + self.weight(1, heads, length, length, fan_in=1), -1)
            mixed = F.matmul(shares, parts[2]).transpose(0, 2, 1, 3).reshape(-1, length, channels)
            x = x + self.linear(mixed, channels)
            x = x + self.linear(F.gelu(self.linear(self.layer_norm(x), 4 * channels)), channels)
        return x

    def resolutions(self, x: Tensor, channels: int) -> Tensor:
        """HRNet's exchanges: strides of 2 down, and `repeat` up."""
        levels = [F.relu(self.conv(x, channels))]
        for level in (1, 2):
            levels.append(F.relu(self.conv(levels[-1], channels << level, 3, 2)))
        for _ in range(2):
            up = [
                F.repeat(F.repeat(self.conv(y, channels), 1 << n, 2), 1 << n, 3)
                for n, y in enumerate(levels[1:], 1)
            ]
            down = [
                F.relu(y + self.conv(levels[n], width(y), 3, 2, gain=0.7))
                for n, y in enumerate(levels[1:])
            ]
            levels = [F.relu(levels[0] + 0.3 * (up[0] + up[1])), *down]
        return levels[0]

    def transposed_head(self, x: Tensor, channels: int) -> Tensor:
        """A head for keypoints or flow, with a slope for each channel."""
        for _ in range(3):
            weight = self.weight(width(x), channels, 4, 4, fan_in=4 * width(x), gain=1.3)
            x = F.conv_transpose2d(x, weight, None, 2, 1)
            x = F.prelu(x, 0.2 + self.weight(1, channels, 1, 1))
        return self.conv(x, 17)

    def pyramid(self, x: Tensor, channels: int, rates: Sequence[int]) -> Tensor:
        """DeepLab's dilated branches, whose taps mostly lie in the padding."""
        branches = [F.relu(self.conv(x, channels, 3, dilation=rate)) for rate in rates]
        y = F.relu(self.conv(F.concat(branches, 1), channels))
        return F.vision.interpolate(self.conv(y, 21), scale_factor=4.0, mode="bilinear")

    def upscaler(self, x: Tensor, channels: int) -> Tensor:
        """The tail of a network for super-resolution."""
        x = self.conv(x, channels, 3, gain=1)
        for _ in range(2):
            x = F.pixel_shuffle(self.conv(x, 4 * channels, 3, gain=1), 2)
        return self.conv(x, 3, 3)

    def separable_gru(self, x: Tensor, channels: int) -> Tensor:
        """The update step of RAFT and CREStereo."""
        state = F.tanh(self.conv(x, channels))
        for size in ((1, 5), (5, 1)):
            both = F.concat([state, x], 1)
            update, reset = (F.sigmoid(self.conv(both, channels, size)) for _ in range(2))
            fresh = F.tanh(self.conv(F.concat([reset * state, x], 1), channels, size))
            state = (1 - update) * state + update * fresh
        return state

    def normed(self, x: Tensor, channels: int, groups: int) -> Tensor:
        """The blocks of diffusion models, and FCOS's towers."""
        x = self.conv(x, channels, 3)
        for _ in range(3):
            y = self.conv(F.silu(self.group_norm(x, groups)), channels, 3)
            x = x + self.conv(F.silu(self.group_norm(y, groups)), channels, 3)
        return F.avg_pool2d(x, 2)

    def small_crops(self, x: Tensor, widths: Sequence[int]) -> Tensor:
        """A batch of faces or characters, which ends in maps of a few pixels."""
        for channels in widths:
            x = F.relu(self.conv(x, channels, 3, 2))
            x = F.relu(x + self.conv(x, channels, 3, gain=0.7))
        return x.mean([2, 3])


# Each network has its input's shape and its other arguments.
USUAL = {
    "grouped": ((1, 32, 56, 56), ((128, 4, 1), (120, 24, 2), (336, 24, 2))),
    "large_windows": ((1, 32, 112, 112), ((128, 31), (256, 29), (512, 13))),
    "gated_silu": ((1, 16, 112, 112), ((24, 3, 2), (24, 3, 1), (40, 5, 2), (40, 5, 1), (80, 3, 2))),
    "window_attention": ((1, 96, 56, 56), 7, 3),
    "resolutions": ((1, 32, 56, 56), 18),
    "transposed_head": ((1, 512, 8, 6), 256),
    "pyramid": ((1, 512, 33, 33), 128, (6, 12, 18)),
    "upscaler": ((1, 3, 48, 48), 64),
    "separable_gru": ((1, 256, 32, 48), 128),
    "normed": ((1, 3, 32, 32), 128, 32),
    "small_crops": ((128, 3, 32, 32), (32, 64, 128, 256, 512)),
}
# These have other widths, sizes and batches.
OTHER = {
    "grouped": ((2, 24, 45, 61), ((96, 8, 1), (208, 16, 2), (440, 40, 2))),
    "large_windows": ((2, 24, 90, 70), ((72, 21), (200, 17), (320, 9))),
    "gated_silu": ((2, 24, 75, 95), ((32, 3, 2), (48, 5, 2), (48, 5, 1), (88, 3, 2))),
    "window_attention": ((2, 128, 24, 36), 12, 4),
    "resolutions": ((2, 48, 64, 48), 32),
    "transposed_head": ((3, 320, 7, 9), 96),
    "pyramid": ((2, 320, 28, 41), 96, (4, 8, 24)),
    "upscaler": ((2, 3, 37, 53), 40),
    "separable_gru": ((2, 146, 23, 39), 96),
    "normed": ((2, 3, 45, 29), 72, 8),
    "small_crops": ((50, 1, 48, 24), (24, 48, 96, 192, 384)),
}
