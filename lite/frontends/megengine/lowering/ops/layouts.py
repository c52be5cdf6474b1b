"""Lowers changes of layout: a file's RelayoutFormat, and what `passes.layouts` inserts."""

from typing import NamedTuple

from lite.frontends.megengine import params
from lite.frontends.megengine.layouts import LAYOUTS
from lite.frontends.megengine.lowering import casts
from lite.frontends.megengine.lowering.registry import OperatorBuilder, lowers
from lite.ir import arrays as a
from lite.ir import quantization as q
from lite.ir.builder import Builder
from lite.ir.faults import Mismatch
from lite.ir.value import FLOAT, UINT8, Value, differ, shown


def _plain(axes: str) -> str:
    return "n ck h w" if "k" in axes else "n c d h w" if "d" in axes else "n c h w"


def unpacked(x: Value, layout: str) -> Value:
    axes = LAYOUTS[layout].axes
    return a.rearrange(x, f"{axes} -> {_plain(axes)}")


def packed(x: Value, layout: str) -> Value:
    axes, block = LAYOUTS[layout]
    return a.rearrange(x, f"{_plain(axes)} -> {axes}", k=block)


@lowers("Unpack", operands="stored")
def unpack(b: Builder, p: params.Relayout, x: Value) -> Value:
    if x.rank == 4 and p.layout in ("NCHW44", "NCHW44_DOT", "NCHW88"):
        return x  # a first layer takes plain data
    if (block := LAYOUTS[p.layout].block) > 1 and differ(x.shape[-1], block):
        raise Mismatch(f"{shown(x.shape)} is not in format {p.layout}")
    return unpacked(x, p.layout)


@lowers("Pack", operands="stored")
def pack(b: Builder, p: params.Relayout, x: Value) -> Value:
    return packed(x, p.layout)


# A dense filter's axes, by layout and rank. `p` and `q` are the blocks of `o` and `i`.
_FILTERS = {
    "NHWC": {4: "o h w i"},
    "NDHWC": {5: "o d h w i"},
    "CHWN4": {5: "i h w o q"},
    "NHWCD4": {5: "o h w i p", 6: "o h w i p q"},
    "NCHW44": {5: "o h w i p", 6: "o i h w q p"},
    "NCHW88": {5: "o h w i p", 6: "o i h w q p"},
    "NCHW44_DOT": {5: "o h w i p", 6: "o i h w p q"},
    **{name: {5: "o i h w q"} for name in ("NCHW4", "NCHW8", "NCHW32", "NCHW64")},
}
_DEPTHWISE = {("NHWCD4", 5): "g 1 h w k"}
_DEPTHWISE |= {(name, 6): "g 1 1 h w k" for name in ("NCHW44", "NCHW44_DOT", "NCHW88")}


@lowers("UnpackFilter", operands="typed")
def unpack_filter(b: Builder, p: params.Relayout, weight: Value) -> Value:
    group = "g " * (p.sparse == "GROUP")
    axes = _FILTERS[p.layout].get(weight.rank - bool(group))
    if group and (p.layout, weight.rank) in _DEPTHWISE:
        pattern = f"{_DEPTHWISE[p.layout, weight.rank]} -> gk 1 1 h w"
    elif axes is not None:
        plain = f"o{'p' * ('p' in axes)} i{'q' * ('q' in axes)} {'d ' * ('d' in axes)}h w"
        pattern = f"{group}{axes} -> {group}{plain}"
    else:
        raise Mismatch(f"{shown(weight.shape)} is no filter of format {p.layout}")
    return a.rearrange(weight, pattern).with_logical_dtype(weight.logical_dtype)


class Change(NamedTuple):
    """Describes a mode of RelayoutFormat as a pattern for `rearrange`.

    An axis that `k`, `p` or `q` splits is first padded with zeros to a multiple of `block`.
    """

    pattern: str
    block: int = 4


_CHANGES = {
    "NHWC_NHWCD4": Change("n h w ck -> n h c w k"),
    "NHWCD4_NHWC": Change("n h c w k -> n h w ck"),
    "NCHW_NHWCD4": Change("n ck h w -> n h c w k"),
    "NHWCD4_NCHW": Change("n h c w k -> n ck h w"),
    "INTER_WEIGHT_DENSE": Change("op iq h w -> o h w iq p"),
    "INTER_WEIGHT_GROUP": Change("g op i h w -> g o h w i p"),
    "INTER_WEIGHT_CHAN": Change("gk 1 1 h w -> g 1 h w k"),
    "INTER_WEIGHT_DENSE_DOT": Change("op iq h w -> o h w i p q"),
    "INTER_WEIGHT_GROUP_DOT": Change("g op iq h w -> g o h w i p q"),
    "NCHW4_CHWN4": Change("n c h w x -> c h w n x"),
    "CHWN4_NCHW4": Change("c h w n x -> n c h w x"),
    "NCHW_NCHW88_CONV_DENSE_WEIGHT": Change("op iq h w -> o i h w q p", 8),
    "NCHW_NCHW88_CONV_CHAN_WEIGHT": Change("gk o i h w -> g o i h w k", 8),
    "NCHW_NCHW88_CONV_GROUP_WEIGHT": Change("g op iq h w -> g o i h w q p", 8),
    "NCHW_NCHW88": Change("n ck h w -> n c h w k", 8),
    "NCHW88_NCHW": Change("n c h w k -> n ck h w", 8),
    "NCHW_NCHW4_IC_SMALL": Change("n ck h w -> n c h w k"),
    "NCHW_NCHW4_IC_SMALL_CONV_DENSE_WEIGHT": Change("o iq h w -> o i h w q"),
    "NCHW_NCHW4": Change("n g ck h w -> n gc h w k"),
    "NCHW4_NCHW": Change("n c h w k -> n ck h w"),
    "NCHW_NCHW4_WEIGHT": Change("op iq h w -> op i h w q"),
    "NCHW_NCHW4_GROUP_WEIGHT": Change("g op iq h w -> g op i h w q"),
    "NCHW_NCHW64": Change("n ck h w -> n c h w k", 64),
    "NCHW64_NCHW": Change("n c h w k -> n ck h w", 64),
    "NCHW_NHWC": Change("n c h w -> n h w c"),
    "NHWC_NCHW": Change("n h w c -> n c h w"),
}


@lowers("RelayoutFormat", operands="typed")
def relayout_format(b: OperatorBuilder, p: params.RelayoutFormat, x: Value) -> Value:
    dtype = b.output_dtype or x.model_dtype
    if x.dtype == UINT8 and not x.quantized and dtype.quantized:
        x = x.cast(FLOAT) - 128
    x = casts.convert(x, dtype)
    zero, mode = q.zero_of(x) if x.quantized else 0, str(p.mode)
    for image in ("D4I", "DENSEI", "GROUPI", "CHANI"):  # the same values, held as an OpenCL image
        mode = mode.replace(image, image[:-1])
    if mode == "NCHW_NCHW4_WEIGHT" and x.rank == 5:
        mode = "NCHW_NCHW4_GROUP_WEIGHT"
    pattern, block = _CHANGES[mode]
    y = a.rearrange(x, "n gc h w -> n g c h w", g=p.group) if mode == "NCHW_NCHW4" else x
    words = pattern.split("->")[0].split()
    sizes = zip(words, a.dims(y, len(words)), strict=True)
    y = a.pad(y, [0] * y.rank, [-n % block if len(word) == 2 else 0 for word, n in sizes], zero)
    y = a.rearrange(y, pattern, **{word[1]: block for word in words if len(word) == 2})
    if mode in ("NCHW4_NCHW", "NCHW64_NCHW") and p.oc:
        groups = a.rearrange(y, "n gc h w -> n g c h w", g=p.group)
        y = a.rearrange(a.slice_axis(groups, 2, 0, p.oc // p.group), "n g c h w -> n gc h w")
    return y.with_logical_dtype(x.logical_dtype)
