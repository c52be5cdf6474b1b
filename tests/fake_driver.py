"""A stand-in for NVIDIA's driver."""

import ctypes


class FakeDriver:
    """One GPU. Its addresses are shifted out of reach, so that a stray access crashes."""

    SHIFT = 2**60

    def __init__(self):
        self.blocks, self.awaited = {}, []
        self.version, self.capability = 13000, (9, 0)

    def __getattr__(self, name):
        return lambda *arguments: 0

    def cuDeviceGetCount(self, count):
        count._obj.value = 1

    def cuDriverGetVersion(self, version):
        version._obj.value = self.version

    def cuDeviceGetName(self, name, size, device):
        name.value = b"Stand-in"

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = self.capability[attribute - 75]

    def cuStreamSynchronize(self, stream):
        self.awaited.append(getattr(stream, "value", None))

    def cuMemHostAlloc(self, address, size, flags, shift=0):
        block = ctypes.create_string_buffer(b"\xff" * size.value, size.value)
        address._obj.value = ctypes.addressof(block) + shift
        self.blocks[address._obj.value] = block

    def cuMemAlloc_v2(self, address, size):
        self.cuMemHostAlloc(address, size, 0, self.SHIFT)

    def cuMemFree_v2(self, address):
        del self.blocks[address.value]

    cuMemFreeHost = cuMemFree_v2

    def cuMemsetD8_v2(self, address, byte, size):
        ctypes.memset(address.value % self.SHIFT, byte, size.value)

    def cuMemcpy(self, target, source, size):
        assert abs(target.value - source.value) >= size.value, "the two overlap"
        ctypes.memmove(target.value % self.SHIFT, source.value % self.SHIFT, size.value)
