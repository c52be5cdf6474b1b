"""Object detectors that decode their boxes inside the graph."""

from __future__ import annotations

from collections.abc import Sequence

import megengine.functional as F
import megengine.module as M
import numpy as np
from megengine import Tensor

from .classifiers import BRANCH_GAIN, Residual, resnet_block, resnet_stem
from .weights import scaled


def cell_grid(feature: Tensor) -> Tensor:
    """The (x, y) of each cell of an NCHW tensor, row by row: [H * W, 2]."""
    height, width = feature.shape[2], feature.shape[3]
    xs = F.broadcast_to(F.arange(width).reshape(1, -1), (height, width))
    ys = F.broadcast_to(F.arange(height).reshape(-1, 1), (height, width))
    return F.stack([xs, ys], 2).reshape(-1, 2)


def rows(feature: Tensor, columns: int) -> Tensor:
    """NCHW as [N, rows, columns], cell by cell."""
    return feature.transpose(0, 2, 3, 1).reshape(feature.shape[0], -1, columns)


def doubled(x: Tensor) -> Tensor:
    return F.vision.interpolate(x, scale_factor=2, mode="nearest")


def conv_silu(
    source: int, target: int, kernel: int, stride: int = 1, gain: float = 1.0
) -> M.Module:
    conv = M.Conv2d(source, target, kernel, stride, kernel // 2, bias=False)
    return M.Sequential(conv, scaled(M.BatchNorm2d(target), gain), M.SiLU())


class CrossStage(M.Module):
    """Half the channels pass through bottlenecks, half pass by (Wang et al. 2019)."""

    def __init__(self, source: int, target: int, depth: int, residual: bool = True) -> None:
        super().__init__()
        half = target // 2
        layers = [conv_silu(source, half, 1)]
        for _ in range(depth):
            gain = BRANCH_GAIN if residual else 1.0
            pair = [conv_silu(half, half, 1), conv_silu(half, half, 3, gain=gain)]
            layers += [Residual(pair, M.Identity(), "add")] if residual else pair
        self.through = M.Sequential(*layers)
        self.by = conv_silu(source, half, 1)
        self.merge = conv_silu(target, target, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(F.concat([self.through(x), self.by(x)], 1))


class PyramidPool(M.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = conv_silu(channels, channels // 2, 1)
        self.merge = conv_silu(channels * 2, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.narrow(x)
        return self.merge(F.concat([x] + [F.max_pool2d(x, k, 1, k // 2) for k in (5, 9, 13)], 1))


class DecoupledHead(M.Module):
    def __init__(self, source: int, width: int, depth: int, classes: int, stride: int) -> None:
        super().__init__()
        self.stride, self.classes = stride, classes
        self.stem = conv_silu(source, width, 1)
        self.what = M.Sequential(*(conv_silu(width, width, 3) for _ in range(depth)))
        self.where = M.Sequential(*(conv_silu(width, width, 3) for _ in range(depth)))
        self.label = M.Conv2d(width, classes, 1)
        self.box = scaled(M.Conv2d(width, 4, 1), 0.5)
        self.presence = M.Conv2d(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        where = self.where(x)
        scores = F.sigmoid(F.concat([self.presence(where), self.label(self.what(x))], 1))
        box = rows(self.box(where), 4)
        centre = (box[..., :2] + cell_grid(x)) * self.stride
        size = F.exp(box[..., 2:]) * self.stride
        return F.concat([centre, size, rows(scores, 1 + self.classes)], 2)


class Yolox(M.Module):
    """After Ge et al. 2021. Each output row is x, y, w, h, objectness, class scores."""

    def __init__(self, widths: Sequence[int], depth: int, head_depth: int, classes: int) -> None:
        super().__init__()
        c1, c2, c3, c4, c5 = widths
        self.to3 = M.Sequential(
            conv_silu(12, c1, 3),
            conv_silu(c1, c2, 3, 2),
            CrossStage(c2, c2, 1),
            conv_silu(c2, c3, 3, 2),
            CrossStage(c3, c3, depth),
        )
        self.to4 = M.Sequential(conv_silu(c3, c4, 3, 2), CrossStage(c4, c4, depth))
        self.to5 = M.Sequential(
            conv_silu(c4, c5, 3, 2),
            PyramidPool(c5),
            CrossStage(c5, c5, 1, residual=False),
            conv_silu(c5, c4, 1),
        )
        self.up4 = M.Sequential(CrossStage(2 * c4, c4, 1, residual=False), conv_silu(c4, c3, 1))
        self.up3 = CrossStage(2 * c3, c3, 1, residual=False)
        self.shrink3, self.shrink4 = conv_silu(c3, c3, 3, 2), conv_silu(c4, c4, 3, 2)
        self.down4 = CrossStage(2 * c3, c4, 1, residual=False)
        self.down5 = CrossStage(2 * c4, c5, 1, residual=False)
        self.heads = [
            DecoupledHead(source, c3, head_depth, classes, stride)
            for source, stride in ((c3, 8), (c4, 16), (c5, 32))
        ]

    def forward(self, x: Tensor) -> Tensor:
        x3 = self.to3(F.concat([x[..., i::2, j::2] for j in (0, 1) for i in (0, 1)], 1))
        x4 = self.to4(x3)
        x5 = self.to5(x4)
        x4 = self.up4(F.concat([doubled(x5), x4], 1))
        x3 = self.up3(F.concat([doubled(x4), x3], 1))
        x4 = self.down4(F.concat([self.shrink3(x3), x4], 1))
        x5 = self.down5(F.concat([self.shrink4(x4), x5], 1))
        return F.concat(
            [head(level) for head, level in zip(self.heads, (x3, x4, x5), strict=False)], 1
        )


class RetinaNet(M.Module):
    """After Lin et al. 2017: boxes, scores and labels of the first image, after top-k and NMS."""

    STRIDES = (8, 16, 32)
    RATIOS = (0.5, 1.0, 2.0)
    CANDIDATES = 40

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.stem = resnet_stem(width)
        self.stages = [resnet_block(width, width, 2) for _ in self.STRIDES]
        self.laterals = [M.Conv2d(width, width, 1) for _ in self.STRIDES]
        self.smooths = [M.Conv2d(width, width, 3, 1, 1) for _ in self.STRIDES]
        self.label, self.box = (
            M.Sequential(
                M.Conv2d(width, width, 3, 1, 1),
                M.ReLU(),
                scaled(M.Conv2d(width, len(self.RATIOS) * columns, 3, 1, 1), gain),
            )
            for columns, gain in ((classes, 0.8), (4, 0.2))
        )

    def pyramid(self, x: Tensor) -> list[Tensor]:
        x, levels = self.stem(x), []
        for stage, lateral in zip(self.stages, self.laterals, strict=False):
            x = stage(x)
            levels.append(lateral(x))
        for index in reversed(range(len(levels) - 1)):
            levels[index] = levels[index] + F.vision.interpolate(levels[index + 1], scale_factor=2)
        return [smooth(level) for smooth, level in zip(self.smooths, levels, strict=False)]

    def corners(self, level: Tensor, stride: int) -> Tensor:
        anchors = np.array([[r**-0.5, r**0.5] for r in self.RATIOS], np.float32) * 4 * stride
        deltas = rows(self.box(level), 4)[0].reshape(-1, len(self.RATIOS), 4)
        # Scale, then slice: the reference's CPU kernel gets `deltas[..., :2] * anchors` wrong.
        deltas = deltas * np.concatenate([anchors, np.ones_like(anchors)], 1)
        centre = F.expand_dims((cell_grid(level) + 0.5) * stride, 1) + deltas[..., :2]
        half = F.exp(deltas[..., 2:]) * (anchors / 2)
        return F.concat([centre - half, centre + half], 2).reshape(-1, 4)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        levels = self.pyramid(x)
        boxes = F.concat([self.corners(*pair) for pair in zip(levels, self.STRIDES, strict=False)])
        logits = F.concat([rows(self.label(level), self.classes)[0] for level in levels])
        scores, best = F.topk(F.sigmoid(logits - 2).flatten(), self.CANDIDATES, descending=True)
        boxes, labels = boxes[best // self.classes], best % self.classes
        # Moving each class far from the others makes one NMS act per class.
        apart = boxes + F.expand_dims(labels, 1).astype("float32") * 512
        kept = F.vision.nms(apart, scores, 0.5, self.CANDIDATES)
        return boxes[kept], scores[kept], labels[kept]
