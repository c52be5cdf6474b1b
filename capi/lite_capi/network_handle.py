"""Holds a network, with everything that C borrows from it."""

from typing import Any

import lite
from lite.compat.config import Config, IoPort
from lite.compat.network import PortCallback, StagedNetwork
from lite_capi._core import ffi
from lite_capi.entries import Pointer
from lite_capi.handles import Table
from lite_capi.structs import Strings, io_fields
from lite_capi.tensors import TensorHandle, tensors


class NetworkHandle(StagedNetwork):
    def __init__(self, config: Config, device_id: int) -> None:
        super().__init__(config, device_id)
        self.strings = Strings()
        self._lent: dict[lite.Tensor, int] = {}

    def lend(self, tensor: lite.Tensor) -> int:
        """Returns the handle of one of the network's tensors, which is the same each time."""
        if tensor not in self._lent:
            self._lent.setdefault(tensor, tensors.add(TensorHandle.of(tensor)))
        return self._lent[tensor]

    def take_back(self) -> None:
        while self._lent:
            tensors.pop(self._lent.popitem()[1], None)

    def with_tensors(self, callback: Pointer, *extra: Any) -> PortCallback:
        """Wraps a C start or finish callback as a Python one."""

        def call(given: list[tuple[IoPort, lite.Tensor]]) -> None:
            ios = ffi.new("LiteIO[]", io_fields((port for port, _ in given), self.strings))
            callback(ios, [self.lend(tensor) for _, tensor in given], len(given), *extra)

        return call


networks: Table[NetworkHandle] = Table("network")
