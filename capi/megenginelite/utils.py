"""Defines TensorBatchCollector."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megenginelite._tensor import unwrap as _unwrap
from megenginelite.base import _require, _warn
from megenginelite.struct import LiteDataType, LiteDeviceType
from megenginelite.tensor import LiteLayout, LiteTensor


class TensorBatchCollector:
    """Fills a batch tensor item by item, from any number of threads."""

    def __init__(
        self,
        shape: Iterable[int],
        dtype: Any = LiteDataType.LITE_INT8,
        device_type: LiteDeviceType = LiteDeviceType.LITE_CUDA,
        device_id: int = 0,
        is_pinned_host: bool = False,
        tensor: LiteTensor | None = None,
    ) -> None:
        self.shape = list(shape)
        self._batch = tensor or LiteTensor(
            LiteLayout(self.shape, dtype), device_type, device_id, is_pinned_host
        )
        layout = self._batch.layout
        _require(
            layout.shapes == self.shape, f"the tensor's shape is {layout.shapes}, not {self.shape}"
        )
        self.dtype, self.is_pinned_host = layout.data_type, is_pinned_host
        self.dev_type, self.dev_id = device_type, device_id
        self.device_type, self.device_id = self._batch.device_type, self._batch.device_id
        self._lock = threading.Lock()
        self._free_list = list(range(self.shape[0]))

    def _slot(self, index: int) -> LiteTensor:
        _require(0 <= index < self.shape[0], f"there is no slot {index} among {self.shape[0]}")
        return self._batch.slice([index], [index + 1])

    def _filler(self, item: NDArray[Any] | LiteTensor) -> Callable[[LiteTensor], None]:
        _require(isinstance(item, np.ndarray | LiteTensor), "an item is an array or a LiteTensor")
        values = _unwrap(item) if isinstance(item, LiteTensor) else item
        given = f"{values.dtype}{list(values.shape)}"
        wanted = f"{_unwrap(self._batch).dtype}{self.shape[1:]}"
        _require(given == wanted, f"an item must be {wanted}, and this one is {given}")
        return lambda slot: _unwrap(slot).copy_from(values)

    def _fill_next(self, fill: Callable[[LiteTensor], None]) -> int:
        with self._lock:
            index = self._free_list.pop(0) if self._free_list else -1
        if index < 0:
            _warn("the batch is full: free a slot before collecting more")
            return index
        try:
            fill(self._slot(index))
        except BaseException:
            with self._lock:
                self._free_list.insert(0, index)
            raise
        return index

    def collect(self, array: NDArray[Any] | LiteTensor) -> int:
        """Returns the slot that the item went into, or -1 if the batch is full."""
        return self._fill_next(self._filler(array))

    def collect_by_ctypes(self, data: Any, length: int) -> int:
        return self._fill_next(lambda slot: slot.set_data_by_copy(data, length))

    def collect_id(self, array: NDArray[Any] | LiteTensor, batch_id: int) -> None:
        fill, slot = self._filler(array), self._slot(batch_id)
        with self._lock:
            if batch_id in self._free_list:
                self._free_list.remove(batch_id)
            else:
                _warn(f"slot {batch_id} was not free, and is overwritten")
        fill(slot)

    def free(self, indexes: Iterable[int]) -> None:
        with self._lock:
            for index in indexes:
                self._slot(index)
                if index in self._free_list:
                    _warn(f"slot {index} was already free")
                    self._free_list.remove(index)
                self._free_list.append(index)

    def get_tensor_at(self, idx: int) -> LiteTensor:
        slot = self._slot(idx)
        if idx in self._free_list:
            _warn(f"slot {idx} has not been collected")
        return slot

    def get(self) -> LiteTensor:
        return self._batch

    def to_numpy(self) -> NDArray[Any]:
        return self._batch.to_numpy()
