"""Networks that output pictures."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import megengine.functional as F
import megengine.module as M
from megengine import Tensor

from .classifiers import conv_bn, resnet_block, resnet_stem
from .weights import scaled


def conv_leaky(source: int, target: int, stride: int = 1) -> M.Module:
    return M.Sequential(scaled(M.Conv2d(source, target, 3, stride, 1), 2**0.5), M.LeakyReLU(0.1))


class TemporalShift(M.Module):
    """Take some channels from the next frame and some from the last (Lin et al. 2019)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fold = channels // 8

    def forward(self, x: Tensor) -> Tensor:
        early, late = x[:, : self.fold], x[:, self.fold : 2 * self.fold]
        early = F.concat([early[1:], early[-1:]])
        late = F.concat([late[:1], late[:-1]])
        return F.concat([early, late, x[:, 2 * self.fold :]], 1)


class VideoUnet(M.Module):
    """A U-Net (Ronneberger et al. 2015) that subtracts noise from [frames, 4, H, W] raw video."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.first = M.Sequential(conv_leaky(4, widths[0]), conv_leaky(widths[0], widths[0]))
        self.downs = [
            M.Sequential(conv_leaky(fine, wide, 2), TemporalShift(wide), conv_leaky(wide, wide))
            for fine, wide in steps
        ]
        self.ups = [M.ConvTranspose2d(wide, fine, 2, 2) for fine, wide in reversed(steps)]
        self.merges = [conv_leaky(2 * fine, fine) for fine, _ in reversed(steps)]
        self.noise = M.Conv2d(widths[0], 4, 3, 1, 1)

    def forward(self, frames: Tensor) -> Tensor:
        x, skips = self.first(frames), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.ups, self.merges, strict=False):
            x = merge(F.concat([up(x), skips.pop()], 1))
        return frames - self.noise(x)


class DeepLab(M.Module):
    """After DeepLabv3+ (Chen et al. 2018): per-pixel logits at the input's size."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        wide = 2 * width
        self.shallow = M.Sequential(resnet_stem(width), resnet_block(width, width))
        self.deep = M.Sequential(resnet_block(width, wide, 2), resnet_block(wide, wide, dilation=2))
        self.atrous = [conv_bn(wide, width, 1)]
        self.atrous += [conv_bn(wide, width, 3, dilation=rate) for rate in (2, 3, 4)]
        self.whole = conv_bn(wide, width, 1)
        self.project = conv_bn(5 * width, wide, 1)
        self.detail = conv_bn(width, width, 1)
        self.decoder = M.Sequential(conv_bn(wide + width, wide, 3), M.Conv2d(wide, classes, 1))

    def forward(self, picture: Tensor) -> Tensor:
        def resized(x: Tensor, like: Tensor, align_corners: bool = False) -> Tensor:
            size = (like.shape[2], like.shape[3])
            return F.vision.interpolate(x, size, mode="bilinear", align_corners=align_corners)

        shallow = self.shallow(picture)
        x = self.deep(shallow)
        whole = resized(self.whole(x.mean((2, 3), keepdims=True)), x)
        x = self.project(F.concat([branch(x) for branch in self.atrous] + [whole], 1))
        x = self.decoder(F.concat([resized(x, shallow), self.detail(shallow)], 1))
        return resized(x, picture, align_corners=True)


class Generator(M.Module):
    """The DCGAN generator that WGAN trains (Arjovsky et al. 2017)."""

    def __init__(self, latent: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width = widths[0]
        self.project = M.Linear(latent, widths[0] * 16)
        layers = []
        for source, target in zip(widths, [*widths[1:], 3], strict=False):
            layers += [M.BatchNorm2d(source), M.ReLU(), M.ConvTranspose2d(source, target, 4, 2, 1)]
        self.grow = M.Sequential(*layers)

    def forward(self, noise: Tensor) -> Tensor:
        return F.tanh(self.grow(self.project(noise).reshape(-1, self.width, 4, 4)))
