"""Makes the models of this folder. Needs MegEngine 1.13 and scikit-learn, which holds the digits.

The digits are the test set of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0): 1,797 images of 8x8 counts from 0 to 16.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import megengine as mge
import megengine.functional as F
import megengine.module as M
import numpy as np
from megengine import autodiff, jit, optimizer, quantization
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent
HELD_OUT = 360
EPOCHS = 30


class Digits(M.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = M.Sequential(
            M.QuantStub(),
            M.ConvBnRelu2d(1, 16, 3, padding=1),
            M.ConvBnRelu2d(16, 32, 3, padding=1),
            M.MaxPool2d(2),
        )
        self.head = M.Sequential(M.Linear(32 * 4 * 4, 10), M.DequantStub())

    def forward(self, pixels: mge.Tensor) -> mge.Tensor:
        return self.head(F.flatten(self.layers(pixels / 16), 1))


def train(network: M.Module, images: np.ndarray, labels: np.ndarray, epochs: int) -> None:
    manager = autodiff.GradManager().attach(network.parameters())
    adam = optimizer.Adam(network.parameters(), lr=1e-3)
    network.train()
    for _ in range(epochs):
        for batch in np.array_split(np.random.permutation(len(images)), len(images) // 32):
            with manager:
                logits = network(mge.tensor(images[batch]))
                manager.backward(F.nn.cross_entropy(logits, mge.tensor(labels[batch])))
            adam.step().clear_grad()


def dump(name: str, function: Callable[..., Any], sample: np.ndarray, **options: Any) -> None:
    traced = jit.trace(function, symbolic=True, capture_as_const=True)
    traced(mge.tensor(sample))
    traced.dump(str(FOLDER / name), **options)


def dump_classifier(name: str, network: M.Module, sample: np.ndarray) -> None:
    def classify(pixels: mge.Tensor) -> tuple[mge.Tensor, mge.Tensor]:
        logits = network(pixels)
        return F.argmax(logits, 1), F.softmax(logits)

    dump(name, classify, sample, arg_names=["pixels"], output_names=["digit", "probabilities"])


def main() -> None:
    np.random.seed(0)
    digits = load_digits()
    order = np.random.permutation(len(digits.target))
    images = digits.images[order, None].astype("float32")
    labels = digits.target[order].astype("int32")
    test_images, test_labels = images[:HELD_OUT], labels[:HELD_OUT]
    sample = test_images[test_labels == 7][:1]
    np.save(FOLDER / "seven.npy", sample)
    np.savez_compressed(FOLDER / "digits_held_out.npz", pixels=test_images, digit=test_labels)

    def finish(name: str, network: M.Module) -> None:
        network.eval()
        right = network(mge.tensor(test_images)).numpy().argmax(1) == test_labels
        print(f"{name}: {right.sum()} of {HELD_OUT} held-out digits")
        dump_classifier(name, network, sample)

    network = Digits()
    train(network, images[HELD_OUT:], labels[HELD_OUT:], EPOCHS)
    finish("digits.mge", network)
    quantization.quantize_qat(network)
    train(network, images[HELD_OUT:], labels[HELD_OUT:], 3)
    finish("digits_int8.mge", quantization.quantize(network))

    def edges(image: mge.Tensor) -> mge.Tensor:
        sobel = np.outer([1, 2, 1], [-1, 0, 1]).astype("float32")
        slopes = F.conv2d(image, mge.tensor(np.stack([sobel, sobel.T])[:, None]), padding=1)
        return F.sqrt((slopes * slopes).sum(1, keepdims=True))

    names = {"arg_names": ["image"], "output_names": ["edges"]}
    dump("edges_v1.mge", edges, sample, dump_format="FBS", **names)


if __name__ == "__main__":
    main()
