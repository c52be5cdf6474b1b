"""Provides LiteTensor, its layout, and LiteTensorConcat."""

from collections.abc import Sequence

from lite.compat.tensors import joined as _joined
from megenginelite._layout import MAX_DIM as MAX_DIM
from megenginelite._layout import LiteLayout as LiteLayout
from megenginelite._layout import ctype_to_lite_dtypes as ctype_to_lite_dtypes
from megenginelite._layout import lite_dtype_2_numpy as lite_dtype_2_numpy
from megenginelite._tensor import LiteTensor as LiteTensor
from megenginelite._tensor import unwrap as _unwrap
from megenginelite._tensor import wrap as _wrap
from megenginelite.struct import LiteDataType as LiteDataType
from megenginelite.struct import LiteDeviceType as LiteDeviceType
from megenginelite.struct import LiteIOType as LiteIOType


def LiteTensorConcat(
    tensors: Sequence[LiteTensor],
    dim: int,
    device_type: LiteDeviceType = LiteDeviceType.LITE_DEVICE_DEFAULT,
    device_id: int = -1,
) -> LiteTensor:
    return _wrap(_joined([_unwrap(t) for t in tensors], dim, device_type, device_id))
