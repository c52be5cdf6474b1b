"""Defines ResNet-18 in MegEngine, for the pretrained weights of `timm/resnet18.a1_in1k`.

docs/converting.md takes it from those weights to a server and a C program.
"""

import megengine as mge
import megengine.functional as F
import megengine.module as M


class Block(M.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1 = M.Conv2d(before, after, 3, stride, 1, bias=False)
        self.bn1 = M.BatchNorm2d(after)
        self.conv2 = M.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = M.BatchNorm2d(after)
        self.downsample = (
            M.Sequential(M.Conv2d(before, after, 1, stride, bias=False), M.BatchNorm2d(after))
            if stride > 1
            else M.Identity()
        )

    def forward(self, x: mge.Tensor) -> mge.Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(y + self.downsample(x))


class ResNet18(M.Module):
    """Its modules have the names that the weights use."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = M.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = M.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            M.Sequential(Block(max(width // 2, 64), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = M.Linear(512, 1000)

    def forward(self, x: mge.Tensor) -> mge.Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.flatten(F.adaptive_avg_pool2d(x, 1), 1))
