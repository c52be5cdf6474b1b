"""Lets the programs of one model share their weights, so that a new size costs little.

Packing a filter takes time and memory, and its result seldom depends on the input's size. This
module finds the arrays that an earlier program still holds. It keeps none alive by itself.
"""

import weakref
from collections.abc import Callable, Hashable

import numpy as np

from lite.ir.dtypes import Array, is_plain

_LEAST_BYTES = 4096  # A smaller array is not worth a look.
_SAMPLE = 16  # So many numbers from each end tell nearly all different arrays apart.


class SharedWeights:
    def __init__(self) -> None:
        self._by_sample = weakref.WeakValueDictionary[Hashable, Array]()
        self._by_source = weakref.WeakValueDictionary[Hashable, Array]()
        # An address stands for an array's contents only while the owner of that memory lives.
        self._owners = weakref.WeakValueDictionary[Hashable, Array]()

    def shared(self, array: Array) -> Array:
        """Returns an earlier array with the same bits, or else this one."""
        if array.nbytes < _LEAST_BYTES or not (array.flags.c_contiguous and is_plain(array.dtype)):
            return array
        bits = _bits(array)
        ends = bits[:_SAMPLE].tobytes(), bits[-_SAMPLE:].tobytes()
        alignment = array.ctypes.data % 64 == 0  # A kernel's filter must keep its own.
        known = self._by_sample.setdefault((array.dtype, array.shape, alignment, *ends), array)
        is_elsewhere = known.ctypes.data != array.ctypes.data
        return known if is_elsewhere and np.array_equal(_bits(known), bits) else array

    def derived(self, source: Array, how: Hashable, make: Callable[[], Array]) -> Array:
        """Returns what `make` derives from an array, and calls that only once for each `how`."""
        owner = source
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        key = (source.ctypes.data, source.dtype, source.shape, source.strides, how)
        made = self._by_source.get(key)
        if made is None or self._owners.get(key) is not owner:
            self._by_source[key] = made = self.shared(make())
            self._owners[key] = owner
        return made


def _bits(array: Array) -> Array:
    """Views an array as whole numbers, so that a NaN equals itself and -0 differs from 0."""
    return array.reshape(-1).view(f"u{array.itemsize}")
