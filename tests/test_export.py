"""lite.export writes standard ONNX."""

import numpy as np
import onnx
import onnxruntime
import pytest

import dumps
import lite
import recorded
from dumps import Writer
from lite.frontends.megengine import params as p
from recorded import Case


def opened(path):
    onnx.checker.check_model(path, full_check=True)
    assert {opset.domain for opset in onnx.load(path, load_external_data=False).opset_import} == {
        ""
    }
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize(
    "name", [n for f in ("networks", "containers", "quantized") for n in recorded.names(f)]
)
def test_an_export_gives_the_recorded_outputs(name, tmp_path):
    case = Case(name)
    lite.export(case.model(), tmp_path / "m.onnx")
    session = opened(tmp_path / "m.onnx")
    names = [output.name for output in session.get_outputs()]
    for run, feed in enumerate(case.feeds):
        case.check(dict(zip(names, session.run(None, feed), strict=True)), run)


def test_sizes_are_fixed_on_request_or_where_needed(tmp_path):
    lite.export(dumps.affine(), tmp_path / "m.onnx", fixed=True)
    assert opened(tmp_path / "m.onnx").get_inputs()[0].shape == [2, 3]
    w = Writer()
    lite.export(w.v2(y=w.op("MatrixInverse", None, w.input("x", (5, 2, 2)))), tmp_path / "m.onnx")
    batch, *_, columns = opened(tmp_path / "m.onnx").get_inputs()[0].shape
    assert isinstance(batch, str) and columns == 2


def test_names_may_be_anything(tmp_path):
    w = Writer()
    x = w.input("op0_1", (2,))
    lite.export(w.v2(**{"_op1_2": w.elemwise("NEGATE", w.elemwise("ABS", x))}), tmp_path / "m.onnx")
    assert opened(tmp_path / "m.onnx").run(["_op1_2"], {"op0_1": np.float32([1])}) == [-1]


def test_large_weights_go_into_a_side_file(tmp_path, monkeypatch):
    monkeypatch.setattr("lite.tools.exporting._PROTOBUF_LIMIT", 10_000)
    lite.export(dumps.slow(size=64, depth=2), tmp_path / "m.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    x = np.ones((3, 64), np.float32)
    assert (opened(tmp_path / "m.onnx").run(None, {"x": x})[0] == x).all()


def test_a_refusal_names_the_operator_and_keeps_the_old_file(tmp_path):
    (tmp_path / "m.onnx").write_text("old")
    w = Writer()
    y = w.op("SVD", p.SVD(compute_uv=False), w.input("x", (2, 2)), name="values")
    with pytest.raises(lite.UnsupportedModel, match=r'(?s)cannot export.*SVD "values"'):
        lite.export(w.v2(y=y), tmp_path / "m.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none/m\.onnx"):
        lite.export(dumps.affine(), tmp_path / "none" / "m.onnx")
