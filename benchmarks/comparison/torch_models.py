"""The zoo's networks in PyTorch, with the same weights, exported to ONNX with fixed shapes.

Usage: python -m comparison.torch_models FOLDER NAME [PRECISION]

`forward` registers the forward pass of a module type; `m` is that module as
derive.py wrote it down. An int8 network becomes QuantizeLinear and DequantizeLinear pairs on uint8.
"""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .recorded import Recorded
from .suite import Case

Feed = dict[str, np.ndarray]

OPSET = 20  # the first with Gelu
FORWARD: dict[str, Callable[..., Any]] = {}


def forward(*types: str) -> Callable[[Callable[..., Any]], None]:
    return lambda function: FORWARD.update(dict.fromkeys(types, function))


def call(m: Any, x: Tensor, *more: Any) -> Any:
    if not isinstance(m, list):
        return FORWARD[m.type](m, x, *more)
    for layer in m:
        x = call(layer, x)
    return x


def sizes(x: Tensor) -> list[int]:
    """Plain numbers, so that the export holds no arithmetic on shapes."""
    return [int(size) for size in x.shape]


class Dequantize(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, integers: Tensor, scale: float) -> Tensor:
        return integers.float() * scale

    @staticmethod
    def symbolic(g: Any, integers: Any, scale: float) -> Any:
        zero = torch.tensor(0, dtype=integers.type().dtype())
        constants = (g.op("Constant", value_t=t) for t in (torch.tensor(scale), zero))
        return g.op("DequantizeLinear", integers, *constants)


def weight(tensor: Tensor | None) -> Tensor | None:
    scale = getattr(tensor, "step", None)
    return Dequantize.apply(tensor, scale) if scale else tensor


def rounded(x: Tensor, scale: float | None, relu: bool = False) -> Tensor:
    """The output of a layer. In int8, a zero point of 0 is the ReLU, as quantizers write it."""
    if scale is None:
        return F.relu(x) if relu else x
    x = torch.fake_quantize_per_tensor_affine(x, scale, 0 if relu else 128, 0, 255)
    x.grid = scale, relu
    return x


def on_grid_of(source: Tensor, x: Tensor) -> Tensor:
    return rounded(x, *source.grid) if hasattr(source, "grid") else x


def scale_of(m: Any) -> float | None:
    return getattr(m, "output_dtype", None)


# Layers

forward("Identity", "DequantStub")(lambda m, x: x)
forward("QuantStub")(lambda m, x: rounded(x, scale_of(m)))
forward("ReLU")(lambda m, x: F.relu(x))
forward("Relu6")(lambda m, x: F.relu6(x))
forward("SiLU")(lambda m, x: F.silu(x))
forward("GELU")(lambda m, x: F.gelu(x))
forward("LeakyReLU")(lambda m, x: F.leaky_relu(x, m.negative_slope))
forward("Embedding")(lambda m, x: F.embedding(x, m.weight))
forward("LayerNorm")(lambda m, x: F.layer_norm(x, m.normalized_shape, m.weight, m.bias, m.eps))
forward("Linear")(lambda m, x: rounded(F.linear(x, weight(m.weight), weight(m.bias)), scale_of(m)))
forward("ConvTranspose2d")(lambda m, x: F.conv_transpose2d(x, m.weight, m.bias, m.stride))


@forward("MaxPool2d")
def max_pool(m: Any, x: Tensor) -> Tensor:
    return on_grid_of(x, F.max_pool2d(x, m.kernel_size, m.stride, m.padding))


@forward("BatchNorm2d")
def batch_norm(m: Any, x: Tensor) -> Tensor:
    return F.batch_norm(x, m.running_mean, m.running_var, m.weight, m.bias, eps=m.eps)


@forward("Conv2d", "ConvBn2d", "ConvBnRelu2d")
def convolution(m: Any, x: Tensor) -> Tensor:
    if hasattr(m, "bn"):
        x = call([m.conv, m.bn], x)
    else:
        x = F.conv2d(x, weight(m.weight), weight(m.bias), m.stride, m.padding, m.dilation, m.groups)
    return rounded(x, scale_of(m), "Relu" in m.type)


# Classifiers


@forward("Classifier")
def classifier(m: Any, x: Tensor) -> Tensor:
    x = call([m.quant, m.features], x)
    x = on_grid_of(x, F.adaptive_avg_pool2d(x, 1))
    return call(m.head, on_grid_of(x, x.flatten(1)))


@forward("Residual")
def residual(m: Any, x: Tensor) -> Tensor:
    x = call(m.branch, x) + call(m.shortcut, x)
    return rounded(x, scale_of(m.join), "relu" in m.join.method)


@forward("ShuffleUnit")
def shuffle_unit(m: Any, x: Tensor) -> Tensor:
    left, right = (call(m.left, x), x) if m.stride > 1 else x.split(m.half, 1)
    x = torch.cat([left, call(m.right, right)], 1)
    batch, channels, *plane = sizes(x)
    return x.view(batch, 2, m.half, *plane).transpose(1, 2).reshape(batch, channels, *plane)


# YOLOX


@forward("CrossStage")
def cross_stage(m: Any, x: Tensor) -> Tensor:
    return call(m.merge, torch.cat([call(m.through, x), call(m.by, x)], 1))


@forward("PyramidPool")
def pyramid_pool(m: Any, x: Tensor) -> Tensor:
    x = call(m.narrow, x)
    return call(m.merge, torch.cat([x, *(F.max_pool2d(x, k, 1, k // 2) for k in (5, 9, 13))], 1))


@forward("DecoupledHead")
def decoupled_head(m: Any, x: Tensor) -> Tensor:
    x = call(m.stem, x)
    batch, _, height, width = sizes(x)
    where = call(m.where, x)
    scores = torch.cat([call(m.presence, where), call([m.what, m.label], x)], 1).sigmoid()
    box, scores = (
        y.view(batch, -1, height * width).transpose(1, 2) for y in (call(m.box, where), scores)
    )
    if not hasattr(m, "cells"):  # once: a CUDA graph cannot hold a copy from the host
        m.cells = x.new_tensor([[i, j] for j in range(height) for i in range(width)])
    centres = (box[..., :2] + m.cells) * m.stride
    return torch.cat([centres, box[..., 2:].exp() * m.stride, scores], 2)


@forward("Yolox")
def yolox(m: Any, x: Tensor) -> Tensor:
    x3 = call(m.to3, torch.cat([x[..., i::2, j::2] for j in (0, 1) for i in (0, 1)], 1))
    x4 = call(m.to4, x3)
    x5 = call(m.to5, x4)
    x4 = call(m.up4, torch.cat([F.interpolate(x5, scale_factor=2), x4], 1))
    x3 = call(m.up3, torch.cat([F.interpolate(x4, scale_factor=2), x3], 1))
    x4 = call(m.down4, torch.cat([call(m.shrink3, x3), x4], 1))
    x5 = call(m.down5, torch.cat([call(m.shrink4, x4), x5], 1))
    return torch.cat([call(*pair) for pair in zip(m.heads, (x3, x4, x5), strict=True)], 1)


# U-Net


@forward("TemporalShift")
def temporal_shift(m: Any, x: Tensor) -> Tensor:
    early, late, rest = x.split([m.fold, m.fold, sizes(x)[1] - 2 * m.fold], 1)
    early, late = torch.cat([early[1:], early[-1:]]), torch.cat([late[:1], late[:-1]])
    return torch.cat([early, late, rest], 1)


@forward("VideoUnet")
def video_unet(m: Any, frames: Tensor) -> Tensor:
    x, skips = call(m.first, frames), []
    for down in m.downs:
        skips.append(x)
        x = call(down, x)
    for up, merge in zip(m.ups, m.merges, strict=True):
        x = call(merge, torch.cat([call(up, x), skips.pop()], 1))
    return frames - call(m.noise, x)


# Transformers


@forward("Attention")
def attention(m: Any, x: Tensor, mask: Tensor | None) -> Tensor:
    batch, length, width = sizes(x)
    query, key, value = (
        call(layer, x).view(batch, length, m.heads, -1).transpose(1, 2)
        for layer in (m.query, m.key, m.value)
    )
    scores = query @ key.transpose(2, 3) / (width // m.heads) ** 0.5
    mixed = (scores if mask is None else scores + mask).softmax(-1) @ value
    return call(m.out, mixed.transpose(1, 2).reshape(batch, length, width))


@forward("EncoderLayer")
def encoder_layer(m: Any, x: Tensor, mask: Tensor | None = None) -> Tensor:
    if m.norm_first:
        x = x + call(m.attention, call(m.norm1, x), mask)
        return x + call([m.norm2, m.mlp], x)
    x = call(m.norm1, x + call(m.attention, x, mask))
    return call(m.norm2, x + call(m.mlp, x))


@forward("Bert")
def bert(m: Any, tokens: Tensor, segments: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    x = call(m.words, tokens) + call(m.segments, segments) + m.positions[: sizes(tokens)[1]]
    x, mask = call(m.norm, x), (1 - mask[:, None, None].to(x.dtype)) * -10000
    for layer in m.layers:
        x = call(layer, x, mask)
    return x, call(m.head, call(m.pool, x[:, 0]).tanh())


@forward("VisionTransformer")
def vision_transformer(m: Any, picture: Tensor) -> Tensor:
    x = call(m.patches, picture).view(1, m.width, -1).transpose(1, 2)
    x = call([m.layers, m.norm], torch.cat([m.summary, x], 1) + m.positions)
    return call(m.head, x[:, 0])


class TorchModel(torch.nn.Module):
    def __init__(self, case: Case, device: str = "cpu", precision: str = "float32") -> None:
        super().__init__()
        self.device, self.precision = device, precision
        self.arrays = np.load(case.derived("layers.npz"))
        self.tree = json.loads(case.derived("layers.json").read_text(), object_hook=self.restored)

    def restored(self, fields: dict[str, Any]) -> Any:
        if "array" not in fields:
            return SimpleNamespace(**fields)
        tensor = self.placed(self.arrays[fields["array"]])
        tensor.step = fields["scale"]
        self.register_buffer(f"weight{fields['array']}", tensor)
        return tensor

    def placed(self, array: np.ndarray) -> Tensor:
        array = array.astype(self.precision) if array.dtype == np.float32 else array
        return torch.from_numpy(array).to(self.device)

    def inputs(self, feed: Feed) -> tuple[Tensor, ...]:
        return tuple(self.placed(feed[name]) for name in self.tree.arguments)

    def forward(self, *inputs: Tensor) -> Any:
        return call(self.tree.network, *inputs)


def export(
    case: Case, path: Path, feed: Feed, outputs: Iterable[str], precision: str = "float32"
) -> None:
    module, partial = TorchModel(case, "cpu", precision), path.with_suffix(".part")
    torch.onnx.export(
        module.eval(),
        module.inputs(feed),
        partial,
        input_names=module.tree.arguments,
        output_names=list(outputs),
        opset_version=OPSET,
        dynamo=False,
    )
    partial.rename(path)


if __name__ == "__main__":
    case = Case(Path(sys.argv[1]), sys.argv[2])
    recorded = Recorded(case.model)
    path = case.derived(".".join(["pytorch", *sys.argv[3:], "onnx"]))
    export(case, path, recorded.feed, recorded.outputs, *sys.argv[3:])
