"""Writes model files, for what no recorded case holds."""

import json
import struct
from typing import get_args

import flatbuffers
import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from lite.frontends.megengine import enums
from lite.frontends.megengine import params as p
from lite.frontends.megengine.dump import rc4
from lite.frontends.megengine.dump.parameters import TABLES, fields
from lite.frontends.megengine.dump.type_ids import xxh64
from lite.ir.dtypes import DType

RC4_KEYS = (0x686B66676A65696C, 0x7A7B7D78797E7F7C)
_SCALARS = {"?": "Bool", "b": "Int8", "B": "Uint8", "i": "Int32", "I": "Uint32", "Q": "Uint64"}
_SCALARS |= {"f": "Float32", "d": "Float64"}


class Table(dict):
    """Fields by slot: (code, number), str, an array, a Table, or a list of those."""


class Structs:
    def __init__(self, layout, rows):
        self.count, self.data = len(rows), b"".join(struct.pack(layout, *row) for row in rows)


def _write(builder, item):
    if isinstance(item, str):
        return builder.CreateSharedString(item)
    if isinstance(item, np.ndarray):
        return builder.CreateNumpyVector(item)
    if isinstance(item, Structs):
        at = builder.CreateByteVector(item.data)
        struct.pack_into("<I", builder.Bytes, len(builder.Bytes) - at, item.count)
        return at
    if isinstance(item, list):
        offsets = [_write(builder, element) for element in item]
        builder.StartVector(4, len(item), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    given = {slot: field for slot, field in item.items() if field is not None}
    children = {slot: _write(builder, f) for slot, f in given.items() if not isinstance(f, tuple)}
    builder.StartObject(max(item, default=0) + 1)
    for slot, field in given.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            getattr(builder, f"Prepend{_SCALARS[field[0]]}Slot")(slot, field[1], None)
    return builder.EndObject()


def flatbuffer(root, identifier=None):
    builder = flatbuffers.Builder()
    offset = _write(builder, root)
    builder.FinishSizePrefixed(offset, identifier) if identifier else builder.Finish(offset)
    return bytes(builder.Output())


def _dtype(dtype):
    dtype = dtype if isinstance(dtype, DType) else DType(np.dtype(dtype).name)
    scale = Table({0: ("f", dtype.scale), 1: ("B", dtype.zero_point)}) if dtype.quantized else None
    return Table({0: ("B", get_args(enums.DTypeName).index(dtype.name)), 1: ("B", 1), 2: scale})


def _params(params):
    tag = max(tag for tag, table in TABLES.items() if table is type(params))
    if isinstance(params, DType):
        return tag, _dtype(params)
    table = Table()
    for slot, (field, value) in enumerate(zip(fields(type(params)), params, strict=True)):
        if field.item is int:
            table[slot] = np.array(value, np.int32)
        elif field.item is p.IndexItem:
            table[slot] = Structs("<b4?", value)
        elif field.item is p.AxisChange:
            table[slot] = Structs("<bxxxi", [(method == "REMOVE", axis) for method, axis in value])
        else:
            table[slot] = (field.code, field.members.index(value) if field.members else value)
    return tag, table


class Writer:
    """Each call adds an operator, and returns the number of its last output."""

    def __init__(self):
        self.records, self.count = [], 0

    def op(self, kind, params, *inputs, dtype=None, outputs=1, name=None, tensor=None):
        """`params` is a declaration's value, or a union tag and a raw Table."""
        tag, table = params if type(params) is tuple else _params(params or p.Empty())
        made = np.arange(self.count, self.count + outputs, dtype=np.uint32)
        fields = (kind, name, ("B", tag), table, np.array(inputs, np.uint32), made)
        self.records.append((*fields, dtype and _dtype(dtype), tensor))
        self.count += outputs
        return self.count - 1

    def input(self, name, shape, dtype="float32"):
        return self.op("Host2DeviceCopy", None, tensor=(name, shape, dtype, b""))

    def const(self, value, dtype=None, shape=None):
        value = np.asarray(value)
        if value.dtype.itemsize == 8:
            value = value.astype(np.float32 if value.dtype.kind == "f" else np.int32)
        tensor = (None, shape or value.shape or (1,), dtype or value.dtype, value.tobytes())
        return self.op("ImmutableTensor", None, tensor=tensor)

    def elemwise(self, mode, *inputs, **more):
        return self.op("Elemwise", p.Elemwise(mode), *inputs, **more)

    def v2(self, version=101300, /, **outputs):
        names = {variable: name for name, variable in outputs.items()}
        operators = []
        for kind, name, tag, table, inputs, made, dtype, tensor in self.records:
            tensors = [_tensor(tensor, {6: np.frombuffer(tensor[3], np.uint8)})] if tensor else None
            slots = (0, 2, 3, 4, 7, 8, 10, 11)
            operators.append(
                Table(
                    zip(slots, (kind, name, tag, table, inputs, made, dtype, tensors), strict=True)
                )
            )
        variables = [Table({0: names.get(variable)}) for variable in range(self.count)]
        listed = [Table({0: ("I", variable), 1: ("I", variable)}) for variable in outputs.values()]
        return flatbuffer(
            Table({0: ("I", version), 2: operators, 3: variables, 4: listed}), b"mgv2"
        )

    def v1(self, version, output, metadata=False, magic=b"MGBS"):
        """MGBS is the format of releases up to 1.7. For MGBC, types need their version suffix."""
        end, features = (b"", b"") if magic == b"MGBS" else (b"\0", bytes(8))
        operators, values = [], b""
        for kind, _, tag, table, inputs, _, dtype, tensor in self.records:
            tensors = [_tensor(tensor, {4: ("I", len(tensor[3]))})] if tensor else None
            values += tensor[3] if tensor else b""
            type_id = ("Q", xxh64(kind.encode() + end))
            operators.append(Table({0: type_id, 1: tag, 2: table, 3: inputs, 6: dtype, 7: tensors}))
        root = Table({0: ("I", version), 3: operators, 4: Structs("<II", [(output, 0)])})
        root[5] = Table() if metadata else None
        header = magic + features + struct.pack("<IQ", 0, len(values))
        return header + values + flatbuffer(root, b"mgb1")


def _tensor(tensor, more):
    name, shape, dtype, _ = tensor
    return Table({0: name, 1: np.array(shape, np.uint32), 3: _dtype(dtype), **more})


def affine(shape=(2, 3), dtype="float32"):
    """y = 2x + 1"""
    w = Writer()
    x, two, one = w.input("x", shape, dtype), *(w.const(np.array([n], dtype)) for n in (2, 1))
    return w.v2(y=w.elemwise("FUSE_MUL_ADD3", x, two, one))


def branches():
    """`checked` fails unless b is zeros, and doubled = 2a."""
    w = Writer()
    a, b, zeros = w.input("a", (2,)), w.input("b", (2,)), w.const([0.0, 0.0])
    largest = w.op("Reduce", p.Reduce("MAX", 0), w.elemwise("ABS", b))
    checked = w.op("AssertEqual", p.AssertEqual(), zeros, b, largest)
    return w.v2(checked=checked, doubled=w.elemwise("ADD", a, a))


def slow(size=384, depth=12):
    """y = x, by way of enough arithmetic to run in the background."""
    w = Writer()
    y, eye = w.input("x", (size, size)), w.const(np.eye(size))
    for _ in range(depth):
        y = w.op("MatrixMul", p.MatrixMul(), y, eye)
    return w.v2(y=y)


ENDLESS_SIDE = 2048


def endless():
    """y = x for x = [[1]]. A square of ENDLESS_SIDE takes a minute, in short kernels."""
    w = Writer()
    y = x = w.input("x", (1, 1))
    for _ in range(400):
        y = w.op("MatrixMul", p.MatrixMul(), y, x)
    return w.v2(y=y)


def packed(dump, settings=None, cipher="NONE", parser="LITE_default"):
    def data(content):
        return Table({0: np.frombuffer(content, np.uint8)})

    if isinstance(settings, dict):
        settings = json.dumps(
            {"name": "net", "valid": True, "version": "1.13.0", **settings}
        ).encode()
    header = Table({0: "net", 1: "NONE", 2: parser, 3: cipher})
    model = Table({0: header, 1: settings and data(settings), 2: data(dump)})
    return b"packed_model" + flatbuffer(Table({0: [model]}))


def aes(plain, key=bytes(range(32))):
    padding, iv = 16 - len(plain) % 16, bytes(range(16, 32))
    encryptor = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    return iv + encryptor.update(plain + bytes([padding]) * padding) + len(plain).to_bytes(8, "big")


def double_rc4(plain, keys=RC4_KEYS):
    work = memoryview(bytearray(plain + bytes(-len(plain) % 8 + 8)))
    inner_key = rc4.digest(work[:-8], keys[0])
    rc4.apply_stream(work[:-8], inner_key)
    work[-8:] = (inner_key ^ rc4.digest(work[:-8], keys[0])).to_bytes(8, "little")
    rc4.apply_stream(work, keys[1])
    return bytes(work)
