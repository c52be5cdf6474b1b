"""Dumps a pretrained ResNet-18, and writes ImageNet's class names beside it.

Usage: make_resnet18.py FOLDER

Needs MegEngine 1.13, `huggingface_hub` and `safetensors`. The weights are `timm/resnet18.a1_in1k`,
and the class names come from the configuration of `microsoft/resnet-50`.
"""

import json
import sys
from pathlib import Path

import megengine as mge
import megengine.functional as F
import megengine.module as M
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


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
        return F.softmax(self.fc(F.flatten(F.adaptive_avg_pool2d(x, 1), 1)), axis=1)


def main(folder: Path) -> None:
    network = ResNet18()
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    network.load_state_dict(
        {name: weights[name].reshape(old.shape) for name, old in network.state_dict().items()}
    )
    network.eval()
    traced = mge.jit.trace(lambda x: network(x), symbolic=True, capture_as_const=True)
    traced(mge.tensor(np.zeros((1, 3, 224, 224), np.float32)))
    folder.mkdir(parents=True, exist_ok=True)
    traced.dump(str(folder / "resnet18.mge"), arg_names=["data"], output_names=["probabilities"])
    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    names = json.loads(config.read_text("utf-8"))["id2label"]
    (folder / "imagenet.txt").write_text(
        "".join(f"{names[str(n)]}\n" for n in range(1000)), "utf-8"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
