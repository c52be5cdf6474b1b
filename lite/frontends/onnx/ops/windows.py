"""Imports the operators that slide a window: convolutions and poolings, of any rank."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lite.frontends.onnx.registry import Site, imports, require, require_floats
from lite.ir import pooling
from lite.ir.faults import Mismatch
from lite.ir.kernel_choices import PoolMode
from lite.ir.value import UINT8, Size, Sizes, Value, differ, shown
from lite.ir.windows import Geometry

_LARGEST = 2**12  # No kernel of lite's takes a greater window, stride, dilation or padding.


def _over(size: Size, step: int) -> Size:
    """Divides a size. A truncating division takes a run one node, and `//` takes three."""
    return size // step if isinstance(size, int) else size / step


class Window(NamedTuple):
    """Describes how a window slides, with every number stated."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]  # before each axis, and then after each

    @property
    def attributes(self) -> dict[str, Any]:
        return {"strides": self.strides, "pads": self.pads, "dilations": self.dilations}

    @property
    def reach(self) -> list[int]:
        return [(size - 1) * d + 1 for size, d in zip(self.kernel, self.dilations, strict=True)]

    @property
    def geometry(self) -> Geometry | None:
        """Gives the same window with one padding for both sides, if it has that."""
        before, after = self.pads[: len(self.kernel)], self.pads[len(self.kernel) :]
        return Geometry(self.strides, before, self.dilations) if before == after else None

    def padding(self, axis: int) -> int:
        return self.pads[axis] + self.pads[axis + len(self.kernel)]

    def output(self, x: Value) -> list[Size]:
        """Counts the places of the window along each spatial axis of `x`."""
        parts = enumerate(zip(x.shape[2:], self.reach, self.strides, strict=True))
        # Each size gets one sum, so that equal unknown sizes are seen to be equal.
        sizes = [_over(n + (self.padding(i) - reach + step), step) for i, (n, reach, step) in parts]
        require(all(not isinstance(n, int) or n > 0 for n in sizes))
        return sizes

    def pooled(self, x: Value) -> list[Size]:
        """Does what `output` does, for a pooling, which the runtime lets stick out of its input."""
        parts = enumerate(zip(x.shape[2:], self.output(x), self.reach, self.strides, strict=True))
        return [
            (n + (self.padding(i) - reach)) / step + 1
            if isinstance(n, Value) and step > 1 and reach - self.padding(i) > 1
            else size
            for i, (n, size, reach, step) in parts
        ]


def window(
    x: Value,
    kernel: Sizes,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Window:
    """Fills in ONNX's defaults, and turns `auto_pad` into numbers."""
    count = x.rank - 2
    steps, gaps = (tuple(given or (1,) * count) for given in (strides, dilations))
    made = Window(tuple(map(int, kernel)), steps, gaps, tuple(pads or (0,) * 2 * count))
    require(count > 0 and list(map(len, made)) == [count, count, count, 2 * count])
    require(min(*made.kernel, *steps, *gaps) > 0 and min(made.pads) >= 0)
    require(max(map(max, made)) <= _LARGEST)
    if auto_pad in ("NOTSET", ""):
        return made
    require(auto_pad in ("VALID", "SAME_UPPER", "SAME_LOWER") and not any(made.pads))
    if auto_pad == "VALID":
        return made
    axes = zip(x.shape[2:], made.reach, steps, strict=True)
    totals = [reach - 1 - (0 if step == 1 else (int(n) - 1) % step) for n, reach, step in axes]
    require(min(totals) >= 0)  # The runtime shifts a window that is narrower than its stride.
    before = [(total + (auto_pad == "SAME_LOWER")) // 2 for total in totals]
    return made._replace(pads=(*before, *(t - n for t, n in zip(totals, before, strict=True))))


def _check_filter(weight: Value, kernel_shape: Sequence[int], rank: int) -> None:
    require(weight.rank == rank and 0 not in weight.shape)
    require(not kernel_shape or tuple(kernel_shape) == weight.shape[2:])


def _check_channels(x: Value, inputs: Size, bias: Value | None, outputs: Size) -> None:
    if differ(x.shape[1], inputs):
        raise Mismatch(f"its filter takes {inputs} channels, and gets {x.shape[1]}")
    if bias is not None and (bias.rank != 1 or differ(bias.shape[0], outputs)):
        raise Mismatch(f"it makes {outputs} channels, and its bias is {shown(bias.shape)}")


def conv_window(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **how: Any,
) -> Window:
    """Checks the operands of a convolution, and returns its window."""
    _check_filter(weight, kernel_shape, x.rank)
    made = window(x, weight.shape[2:], **how)
    require(group > 0 and int(weight.shape[0]) % group == 0)
    _check_channels(x, weight.shape[1] * group, bias, weight.shape[0])
    return made


@imports("Conv")
def conv(at: Site, x: Value, weight: Value, bias: Value | None = None, **how: Any) -> Value:
    """Imports a convolution. ONNX's checker has seen that `how` holds only known attributes."""
    require(x.is_float and all(v is None or v.dtype == x.dtype for v in (weight, bias)))
    made = conv_window(x, weight, bias, **how)
    shape = (x.shape[0], weight.shape[0], *made.output(x))
    if padded := at.padded.get(x.name):  # The kernel pads for nothing.
        pads = tuple(map(sum, zip(made.pads, padded.pads, strict=True)))
        if max(pads) <= _LARGEST and at.b.may_be_zero.isdisjoint(padded.x.shape):
            x, made = padded.x, made._replace(pads=pads)
    return at.b.op(
        "Conv", x, weight, bias, **made.attributes, group=how.get("group", 1), shape=shape
    )


@imports("ConvTranspose")
def conv_transpose(
    at: Site,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    require_floats(x, weight, bias)
    _check_filter(weight, kernel_shape, x.rank)
    require(auto_pad in ("NOTSET", "VALID") and group > 0 and int(weight.shape[0]) % group == 0)
    made = window(x, weight.shape[2:], auto_pad, dilations, pads, strides)
    extra = tuple(output_padding or (0,) * len(made.kernel))
    require(all(0 <= n < step for n, step in zip(extra, made.strides, strict=True)))
    _check_channels(x, weight.shape[0], bias, outputs := weight.shape[1] * group)
    axes = enumerate(zip(x.shape[2:], made.strides, made.reach, extra, strict=True))
    sizes = [
        n * step + (reach + more - step - made.padding(i)) for i, (n, step, reach, more) in axes
    ]
    require(all(not isinstance(n, int) or n > 0 for n in sizes))
    settings = {**made.attributes, "group": group, "output_padding": extra}
    return at.b.op(
        "ConvTranspose", x, weight, bias, **settings, shape=(x.shape[0], outputs, *sizes)
    )


def _pooling_window(x: Value, kernel: Sequence[int], ceil_mode: int, **how: Any) -> Window:
    """Returns a pooling's window. Rounding the size up becomes more padding at the end."""
    made = window(x, tuple(kernel), **how)
    require(set(made.dilations) == {1})
    count, pads = len(kernel), list(made.pads)
    require(not ceil_mode or how["auto_pad"] in ("NOTSET", ""))
    for axis, (size, step) in enumerate(zip(x.shape[2:], made.strides, strict=True)):
        if ceil_mode and isinstance(size, int):
            pads[count + axis] += -(size + made.padding(axis) - kernel[axis]) % step
        elif ceil_mode:
            pads[count + axis] += step - 1
    require(all(pad < size for pad, size in zip(pads, (*kernel, *kernel), strict=True)))
    return made._replace(pads=tuple(pads))


@imports("MaxPool")
def max_pool(
    at: Site,
    x: Value,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
    **how: Any,
) -> Value:
    made = _pooling_window(x, kernel_shape, ceil_mode, auto_pad=auto_pad, **how)
    require(x.rank <= 5 and (x.is_float or (x.dtype == UINT8 and x.rank == 4)))
    shape = (*x.shape[:2], *made.pooled(x))
    if x.quantized and made.geometry:
        return pooling.pool(x, (made.kernel[0], made.kernel[1]), made.geometry, PoolMode.MAXIMUM)
    settings: dict[str, Any] = {"strides": made.strides, "pads": made.pads}
    return at.b.op("MaxPool", x, kernel_shape=made.kernel, **settings, shape=shape)


@imports("AveragePool")
def average_pool(
    at: Site,
    x: Value,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **how: Any,
) -> Value:
    require_floats(x)
    made = _pooling_window(x, kernel_shape, ceil_mode, auto_pad=auto_pad, **how)
    stated = _pooling_window(x, kernel_shape, 0, auto_pad=auto_pad, **how)
    # What `ceil_mode` adds is never counted.
    counts = int(bool(count_include_pad) and any(stated.pads))
    require(x.rank <= 5 and (made == stated or not counts))
    settings: dict[str, Any] = {"strides": made.strides, "pads": made.pads}
    settings |= {"count_include_pad": counts, "shape": (*x.shape[:2], *made.pooled(x))}
    return at.b.op("AveragePool", x, kernel_shape=made.kernel, **settings)


@imports("GlobalAveragePool")
def global_average_pool(at: Site, x: Value) -> Value:
    require(x.rank > 2 and 0 not in x.shape)
    return at.b.op("GlobalAveragePool", x, shape=(*x.shape[:2], *[1] * (x.rank - 2)))
