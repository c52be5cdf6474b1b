"""Image classifiers. The stubs and Elemwise modules matter only once quantized."""

from __future__ import annotations

from collections.abc import Sequence

import megengine.functional as F
import megengine.module as M
import numpy as np
from megengine import Tensor

from .weights import scaled

BRANCH_GAIN = 0.4  # Residual branches of trained networks are weaker than their shortcuts.


def conv_bn(
    source: int,
    target: int,
    kernel: int,
    stride: int = 1,
    *,
    groups: int = 1,
    dilation: int = 1,
    relu: bool = True,
    gain: float = 1.0,
) -> M.Module:
    kind = M.ConvBnRelu2d if relu else M.ConvBn2d
    padding = kernel // 2 * dilation
    layer = kind(source, target, kernel, stride, padding, dilation, groups, bias=False)
    scaled(layer.bn, gain)
    return layer


class Classifier(M.Module):
    """Features, global average, logits."""

    def __init__(self, features: Sequence[M.Module], channels: int, classes: int) -> None:
        super().__init__()
        self.quant = M.QuantStub()
        self.features = M.Sequential(*features)
        self.head = M.Linear(channels, classes)
        self.dequant = M.DequantStub()

    def forward(self, x: Tensor) -> Tensor:
        x = F.adaptive_avg_pool2d(self.features(self.quant(x)), 1)
        return self.dequant(self.head(F.flatten(x, 1)))


class Residual(M.Module):
    def __init__(self, branch: Sequence[M.Module], shortcut: M.Module, join: str) -> None:
        super().__init__()
        self.branch = M.Sequential(*branch)
        self.shortcut = shortcut
        self.join = M.Elemwise(join)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(self.branch(x), self.shortcut(x))


def resnet_block(
    source: int, target: int, stride: int = 1, *, bottleneck: bool = False, dilation: int = 1
) -> M.Module:
    if bottleneck:
        inner = target // 4
        branch = [
            conv_bn(source, inner, 1),
            conv_bn(inner, inner, 3, stride, dilation=dilation),
            conv_bn(inner, target, 1, relu=False, gain=BRANCH_GAIN),
        ]
    else:
        branch = [
            conv_bn(source, target, 3, stride, dilation=dilation),
            conv_bn(target, target, 3, dilation=dilation, relu=False, gain=BRANCH_GAIN),
        ]
    same = source == target and stride == 1
    shortcut = M.Identity() if same else conv_bn(source, target, 1, stride, relu=False)
    return Residual(branch, shortcut, "fuse_add_relu")


def resnet_stem(width: int) -> M.Module:
    return M.Sequential(conv_bn(3, width, 7, 2), M.MaxPool2d(3, 2, 1))


def resnet(
    stem: int, widths: Sequence[int], depths: Sequence[int], classes: int, bottleneck: bool = False
) -> M.Module:
    """He et al. 2015, with a bottleneck's stride on its 3x3 convolution."""
    layers, source = [resnet_stem(stem)], stem
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=False)):
        for index in range(depth):
            stride = 2 if stage and not index else 1
            layers.append(resnet_block(source, width, stride, bottleneck=bottleneck))
            source = width
    return Classifier(layers, source, classes)


class Relu6(M.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


def mobilenet_v2(
    stem: int, stages: Sequence[tuple[int, int, int, int]], last: int, classes: int, relu6: bool
) -> M.Module:
    """Sandler et al. 2018. A stage is (expansion, channels, blocks, stride).

    The quantized modules have no ReLU6, so the int8 network uses ReLU.
    """

    def unit(source: int, target: int, kernel: int, stride: int = 1, groups: int = 1) -> M.Module:
        # The gain lets some activations reach the cap of 6.
        layer = conv_bn(source, target, kernel, stride, groups=groups, relu=not relu6, gain=1.5)
        return M.Sequential(layer, Relu6()) if relu6 else layer

    layers, source = [unit(3, stem, 3, 2)], stem
    for expansion, target, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            inner = source * expansion
            branch = [unit(source, inner, 1)] if expansion > 1 else []
            branch.append(unit(inner, inner, 3, stride, groups=inner))
            if source == target and stride == 1:
                branch.append(conv_bn(inner, target, 1, relu=False, gain=BRANCH_GAIN))
                layers.append(Residual(branch, M.Identity(), "add"))
            else:
                layers += [*branch, conv_bn(inner, target, 1, relu=False)]
            source = target
    return Classifier([*layers, unit(source, last, 1)], last, classes)


class ShuffleUnit(M.Module):
    def __init__(self, source: int, target: int, stride: int) -> None:
        super().__init__()
        self.half, self.stride = target // 2, stride
        self.right = M.Sequential(
            conv_bn(source if stride > 1 else self.half, self.half, 1),
            conv_bn(self.half, self.half, 3, stride, groups=self.half, relu=False),
            conv_bn(self.half, self.half, 1),
        )
        if stride > 1:
            self.left = M.Sequential(
                conv_bn(source, source, 3, stride, groups=source, relu=False),
                conv_bn(source, self.half, 1),
            )

    def forward(self, x: Tensor) -> Tensor:
        if self.stride > 1:
            x = F.concat([self.left(x), self.right(x)], 1)
        else:
            x = F.concat([x[:, : self.half], self.right(x[:, self.half :])], 1)
        batch, height, width = x.shape[0], x.shape[2], x.shape[3]
        x = x.reshape(batch, 2, self.half, height, width).transpose(0, 2, 1, 3, 4)
        return x.reshape(batch, 2 * self.half, height, width)


def shufflenet_v2(
    widths: Sequence[int], depths: Sequence[int], last: int, classes: int
) -> M.Module:
    """Ma et al. 2018. `widths` holds the stem's, then each stage's."""
    layers = [conv_bn(3, widths[0], 3, 2), M.MaxPool2d(3, 2, 1)]
    for source, target, depth in zip(widths, widths[1:], depths, strict=False):
        layers.append(ShuffleUnit(source, target, 2))
        layers += [ShuffleUnit(target, target, 1) for _ in range(depth - 1)]
    return Classifier([*layers, conv_bn(widths[-1], last, 1)], last, classes)


class FromCamera(M.Module):
    """Warp uint8 NHWC frames to `side` pixels and normalise them ahead of `network`."""

    def __init__(self, network: M.Module, side: int) -> None:
        super().__init__()
        self.network, self.side = network, side

    def forward(self, frames: Tensor, matrix: Tensor) -> Tensor:
        x = F.vision.warp_perspective(frames, matrix, (self.side, self.side), format="NHWC")
        x = x.transpose(0, 3, 1, 2).astype("float32")
        mean = np.array([104, 116, 124], np.float32).reshape(1, 3, 1, 1)
        deviation = np.array([57, 56, 58], np.float32).reshape(1, 3, 1, 1)
        return self.network((x - mean) / deviation)


def tiny_mlp() -> M.Module:
    return M.Sequential(scaled(M.Linear(16, 32), 2**0.5), M.ReLU(), M.Linear(32, 4))
