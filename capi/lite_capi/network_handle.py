"""A network, with everything that C borrows from it."""

import contextlib
from collections.abc import Callable
from typing import Any

import lite
import megenginelite as mge
from lite_capi._core import ffi
from lite_capi.entries import Pointer
from lite_capi.handles import Table
from lite_capi.structs import Strings, io_fields
from lite_capi.tensors import tensors
from megenginelite._loading import read_model
from megenginelite._tensor import unwrap


class NetworkHandle(mge.LiteNetwork):
    def __init__(self, config: mge.LiteConfig, io: mge.LiteNetworkIO) -> None:
        super().__init__(config, io)
        self.strings = Strings()
        self._lent: dict[lite.Tensor, int] = {}

    def lend(self, tensor: mge.LiteTensor) -> int:
        """The handle of one of the network's tensors, which is the same each time."""
        inner = unwrap(tensor)
        if inner not in self._lent:
            self._lent.setdefault(inner, tensors.add(tensor))
        return self._lent[inner]

    def with_tensors(
        self, callback: Pointer, *extra: Any
    ) -> Callable[[dict[mge.LiteIO, mge.LiteTensor]], None]:
        """A C start or finish callback, as a Python one."""

        def call(given: dict[mge.LiteIO, mge.LiteTensor]) -> None:
            ios = ffi.new("LiteIO[]", io_fields(given, self.strings))
            callback(ios, [self.lend(tensor) for tensor in given.values()], len(given), *extra)

        return call

    def load(self, file: Any) -> None:
        """C programs load a network again, most often after sharing the same model's weights."""
        model, earlier = read_model(file, self.config, self._use_settings), self._network
        if earlier is None:
            self._open(model)
        elif model.data != earlier.model.data:
            self._finish(earlier)
            self._open(model)
            self._release(earlier)

    def start_pass(self) -> bool:
        """`forward`. Returns whether it leaves nothing for `wait` to do."""
        watched = self._on_start or self._on_finish or self._dump_paths
        if self._network is None or watched or self._profile_path is not None:
            self.forward()
            return False
        return self._network.forward(self._in_place)

    @property
    def device_type(self) -> int:
        """Once loaded, the one in use: a packed model may have chosen it."""
        if self._network is None:
            return int(self.config.device_type)
        on_cpu = ":" not in self._network.device  # the tensors of the others are on the host
        return mge.LiteDeviceType.LITE_CPU if on_cpu else mge.LiteDeviceType.LITE_CUDA

    def settle(self) -> None:
        """Let a pass end, without waiting for any callback."""
        if (network := self._network) is None:
            return
        with contextlib.suppress(lite.Error):
            if network.inputs:  # unlike an output, it leaves a failure for the caller to see
                _ = network.input(network.inputs[0].name).shape
            else:
                _ = network.output(network.outputs[0].name).shape

    def close(self) -> None:
        if self._network is not None:
            self._finish(self._network)
            self._release(self._network)
        self._network = self._on_start = self._on_finish = self._on_done = None
        vars(self).pop("_origin", None)  # now, not when the cycle collector comes

    def _finish(self, network: lite.Network) -> None:
        """Wait until the library uses neither the caller's memory nor its async callback."""
        if network.on_done is not None:
            with contextlib.suppress(lite.Error):  # nobody has asked for the result
                network.wait()

    def _release(self, network: lite.Network) -> None:
        network.close()
        network.on_start = network.on_finish = network.on_done = None
        while self._lent:
            tensors.pop(self._lent.popitem()[1], None)


networks: Table[NetworkHandle] = Table("network")
