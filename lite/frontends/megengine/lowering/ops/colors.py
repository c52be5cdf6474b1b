"""Lowers colour conversions of NHWC images, with MegEngine's coefficients and rounding."""

from lite.frontends.megengine import params
from lite.frontends.megengine.lowering.registry import lowers
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.value import INT32, UINT8, Value, differ, shown

_ONE = 2**14
_PICKS = {
    "GRAY2RGB": (0, 0, 0),
    "RGBA2RGB": (0, 1, 2),
    "RGBA2BGR": (2, 1, 0),
    "RGB2BGR": (2, 1, 0),
    "BGR2RGB": (2, 1, 0),
}
# Each factor for floats, and in 14-bit fixed point.
_LUMA = ((0.299, 4899), (0.587, 9617), (0.114, 1868))
_TO_U, _TO_V = (0.492, 8061), (0.877, 14369)
_FROM_U, _FROM_V = ((2.032, 33292), (-0.395, -6472)), ((-0.581, -9519), (1.140, 18678))


def _weighted(*terms: tuple[Value, tuple[float, int]]) -> Value:
    if terms[0][0].is_float:
        return m.added(x * factor for x, (factor, _) in terms)
    return (m.added(x * factor for x, (_, factor) in terms) + _ONE // 2) // _ONE


def _by_channel(mode: str, first: Value, second: Value, third: Value) -> list[Value]:
    middle = 0.5 if first.is_float else 128
    if mode == "YUV2RGB":
        u, v = second - middle, third - middle
        shares = [((u, _FROM_U[0]),), ((v, _FROM_V[0]), (u, _FROM_U[1])), ((v, _FROM_V[1]),)]
        return [first + _weighted(*share) for share in shares]
    # RGB2YUV takes channel 0 for blue.
    factors = _LUMA[::-1] if mode in ("BGR2GRAY", "RGB2YUV") else _LUMA
    luma = _weighted(*zip((first, second, third), factors, strict=True))
    if mode != "RGB2YUV":
        return [luma]
    return [luma, *(_weighted((x - luma, k)) + middle for x, k in ((first, _TO_U), (third, _TO_V)))]


def _from_planes(mode: str, x: Value) -> list[Value]:
    """Converts YUV 4:2:0, which has a plane of luma above half as many rows of chroma."""
    n, rows, width = x.shape[:3]
    height = rows // 3 * 2
    even = (x.b.size(rows) % 3 + x.b.size(width) % 2).eq(0)
    x.b.require(even, "a YUV image has an even height and width")
    luma = a.window(x, 1, 0, height)
    if "GRAY" in mode:
        return [luma]
    packing, grid = "NV21" if mode.startswith("YCrCb") else mode[-4:], (height // 2, width // 2)
    if packing.startswith("NV"):
        chroma = a.unstack(a.reshape(a.window(x, 1, height, height // 2), (n, *grid, 2)), 3)
    else:
        chroma = [
            a.window(a.reshape(x, (n, rows * width)), 1, start * width, a.product(grid))
            for start in (height, height + height // 4)
        ]
    u, v = (
        a.reshape(plane, (n, grid[0], 1, grid[1], 1)) - 128
        for plane in (chroma if packing in ("NV12", "YU12") else chroma[::-1])
    )
    y = a.reshape(luma, (n, grid[0], 2, grid[1], 2))
    if mode.startswith("BT601"):
        y = y * (0x0101 * 18997) // 2**16 - 1160
        rgb = [(y + v * 102) // 64, (y - u * 25 - v * 52) // 64, (y + u * 128) // 64]
    else:
        rgb = [y + v * 359 // 256, y - (u * 88 + v * 183) // 256, y + u * 454 // 256]
    return [a.reshape(plane, luma.shape) for plane in (rgb[::-1] if "2BGR" in mode else rgb)]


@lowers("CvtColor")
def convert_color(b: Builder, p: params.CvtColor, x: Value) -> Value:
    subsampled = "_" in p.mode or p.mode.startswith("YCrCb")
    channels = 1 if subsampled or p.mode == "GRAY2RGB" else 4 if "RGBA" in p.mode else 3
    if differ(a.dims(x, 4)[3], channels) or (subsampled and x.dtype != UINT8):
        raise Mismatch(f"{p.mode} does not take {x.dtype}{shown(x.shape)}")
    x = a.reshape(x, (*x.shape[:3], channels))
    if p.mode in _PICKS:
        return a.take(x, 3, b.const(_PICKS[p.mode]))
    wide = x if x.is_float else x.cast(INT32)
    if subsampled:
        planes = _from_planes(p.mode, wide)
    else:
        planes = _by_channel(p.mode, *(a.window(wide, 3, i, 1) for i in range(3)))
    y = a.concat(planes, 3)
    return y if x.is_float else m.clip(y, 0, 255).cast(UINT8)
