"""Makes up the names that MegEngine's loader does where a file has none. Programs look them up."""

from collections.abc import Sequence
from typing import Any, get_args

from lite.frontends.graph import Constant
from lite.frontends.megengine.catalogue import OPERATORS, SOURCES
from lite.ir.dtypes import DType

# The loader adds one helper, with two ids, after the first operator of these types.
_SEARCHES_KERNELS = (
    "Conv",
    "BatchConv",
    "DeformableConv",
    "RegionRestricted",
    "Pooling",
    "MatrixMul",
    "BatchedMatrixMul",
    "BatchNorm",
)
_FIXED_IDS = {"BatchNorm": 7, "TopK": 3, "SVD": 4}  # with the outputs that a mode hides
_TYPE_LABELS = {
    "qint8": "QuantizedS8",
    "quint8": "Quantized8Asymm",
    "qint4": "QuantizedS4",
    "quint4": "Quantized4Asymm",
    "qint16": "QuantizedS16",
    "qint32": "QuantizedS32",
    "bfloat16": "BFloat16",
}


class Namer:
    """Follows the loader's one counter of operators and their variables."""

    def __init__(self) -> None:
        self._next_id = 0
        self._has_helper = False
        self.latest_id = 0  # of the operator named last; its outputs follow it

    def _take(self, variables: int) -> int:
        own = self.latest_id = self._next_id
        self._next_id += 1 + variables
        return own

    def source(self, kind: str, constants: Sequence[Constant]) -> str:
        label = SOURCES[kind]
        if label == "const":
            value = constants[0].value
            shape = "{" + ",".join(map(str, value.shape)) + "}"
            if value.size == 1:
                shape = f"<{float(value.flat[0]):.3g}>{shape if value.ndim > 1 else ''}"
            label += shape
        return f"{label}[{self._take(max(len(constants), 1))}]"

    def unknown(self, kind: str, outputs: int) -> str:
        return f"{kind}[{self._take(outputs)}]"

    def operator(self, kind: str, params: Any, inputs: Sequence[str], outputs: int) -> str:
        signature = OPERATORS[kind]
        own = self._take(_FIXED_IDS.get(kind, outputs + signature.hidden))
        if not self._has_helper and kind.startswith(_SEARCHES_KERNELS):
            self._has_helper = True
            self._next_id += 2
        if isinstance(params, DType):
            label = "as" + _TYPE_LABELS.get(params.name, params.name.capitalize())
        elif kind == "Reduce":
            label = f"reduce{get_args(type(params).__annotations__['mode']).index(params.mode)}"
        elif "{" in signature.label:
            label = signature.label.format(**params._asdict())
        else:
            label = signature.label
        name = label + "("
        for position, source in enumerate(inputs[: signature.named_after]):
            name += "," * (position > 0)
            if len(name) >= 64:
                name += "..."
                break
            head, bracket, tail = source.partition("(")
            name += head + tail.rpartition(")")[2] if bracket else source
        return f"{name})[{own}]"
