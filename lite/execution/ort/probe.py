"""Holds the smallest useful graph, y = ConstantOfShape(x), which tests a device or an arena."""

from lite.program import OnnxStage


def _field(number: int, *parts: bytes) -> bytes:
    """Encodes a short protobuf field. Building the graph with `onnx` would cost that import."""
    return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)


_NODE = _field(1, _field(1, b"x"), _field(2, b"y"), _field(4, b"ConstantOfShape"))
_ONE = _field(2, _field(1, b"\x08\x01"))  # the shape [1]. Without one, OpenVINO sees a scalar
_X = _field(11, _field(1, b"x"), _field(2, _field(1, b"\x08\x07", _ONE)))  # int64
_ANY = _field(2, _field(1))
_Y = _field(12, _field(1, b"y"), _field(2, _field(1, b"\x08\x01", _ANY)))  # float32
_MODEL = b"\x08\x0a" + _field(7, _NODE, _field(2, b"g"), _X, _Y) + _field(8, b"\x10\x14")

ZEROS = OnnxStage(_MODEL, {}, ("x",), ("y",))
