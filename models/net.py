"""A small network to try `lite-run convert` on. Run under MegEngine, it saves the checkpoint w.pkl.

Its GroupNorm and its `clip` are both among what MegEngine 1.13.0 dumps wrongly by default.
"""

import megengine as mge
import megengine.functional as F
import megengine.module as M
import numpy as np


class Net(M.Module):
    def __init__(self, width: int = 8, classes: int = 10) -> None:
        super().__init__()
        self.stem = M.ConvBnRelu2d(3, width, 3, padding=1)
        self.norm = M.GroupNorm(2, width)
        self.head = M.Linear(width, classes)

    def forward(self, x: mge.Tensor) -> dict:
        features = F.clip(self.norm(self.stem(x)), -1, 1).mean(axis=(2, 3))
        return {"logits": self.head(features), "features": features}


if __name__ == "__main__":
    random = np.random.default_rng(0)
    weights = {
        name: random.uniform(0.5 if "var" in name else -1, 1, values.shape).astype("float32")
        for name, values in Net().state_dict().items()
    }
    mge.save({"epoch": 0, "state_dict": weights}, "w.pkl")
