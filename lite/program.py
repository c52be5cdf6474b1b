"""Defines the program that the compiler hands to the runtime, as plain data.

This module imports neither the compiler nor the runtime.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int | None, ...]  # None: known only after a run
MAX_RANK = 7
COMPILED_MAGIC = b"\x89lite\r\n\x1a"  # A file of `lite.compile` starts with these bytes.


def described(dtype: np.dtype[Any], shape: Shape) -> str:
    return f"{dtype}[{','.join('?' if size is None else str(size) for size in shape)}]"


class Target(NamedTuple):
    """Describes what the machine that will run a program offers."""

    own_runtime: bool = False  # lite's, which has ONNX Runtime's extra operators and numpy stages
    signed_weights: bool = False  # its uint8 x int8 products do not saturate
    on_gpu: bool = False  # it has few integer kernels, and no blocked layouts
    compiles: bool = False  # it makes its own kernels of a whole graph, as TensorRT does
    has_cudnn: bool = False  # its convolutions are whichever kernels cuDNN ranks first
    converts_precision: bool = False  # it turns a graph into float16 by itself
    channel_block: int = 0  # channels in a block of its convolution kernels; 0: it has none
    extra_ops: frozenset[str] = frozenset()  # those of ONNX Runtime's own that it has kernels for
    run: "Callable[[Program], Sequence[NDArray[Any]]] | None" = None  # runs one with no inputs
    kernels: str = ""  # the domain of lite's own kernels, where they run
    int8_kernels: str = ""  # the domain of lite's int8 kernels, where they run
    dot_products: bool = False  # the int8 kernels have VNNI, or NEON's dot products


PORTABLE = Target()  # any runtime of standard ONNX


class Port(NamedTuple):
    name: str  # inside the program
    dtype: np.dtype[Any]
    shape: Shape


class OnnxStage(NamedTuple):
    model: bytes
    weights: Mapping[str, NDArray[Any]]  # the "external files" that the model refers to
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    ops: frozenset[str] = frozenset()  # those of its nodes, which some options of a provider follow


class HostStage(NamedTuple):
    """Holds a numpy step, for what ONNX cannot express."""

    function: Callable[..., Sequence[NDArray[Any]]]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origin: str


class Check(NamedTuple):
    """A run fails unless `value`, a scalar or a whole input, lies between `least` and `limit`."""

    value: str
    limit: float
    message: str  # `{}` stands for the value
    origin: str
    is_assertion: bool  # the model's own, not a guard against a wrong result
    least: float = 0


class Program(NamedTuple):
    stages: tuple[OnnxStage | HostStage, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    checks: tuple[Check, ...]
    origins: Mapping[int, str]  # a node or value named `op12_3` was made for `origins[12]`
    is_random: bool = False  # each run draws new numbers
