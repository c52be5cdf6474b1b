"""ONNX's own node tests: lite passes those that plain ONNX Runtime does, or refuses by name."""

import functools
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import lite
from lite.ir.dtypes import is_plain
from onnx_files import plainly
from routes import GPU, compiled, run_compiled


def arrays(values):
    """The values as arrays, or None unless all are tensors of numpy's number types."""
    values = [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]
    are_tensors = all(isinstance(x, np.ndarray | np.generic) and is_plain(x.dtype) for x in values)
    return list(map(np.asarray, values)) if are_tensors else None


def agrees(got, expected, case):
    return all(
        (y.shape, y.dtype) == (want.shape, want.dtype)
        and np.allclose(y, want, case.rtol, case.atol, equal_nan=True)
        for y, want in zip(got, expected, strict=True)
    )


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        found = collect_testcases()
    sets = ((case, *map(arrays, case.data_sets[0])) for case in found)
    return [(case, *sides) for case, *sides in sets if None not in sides]


def with_constants(model, inputs):
    """Makes every input but the first a constant."""
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    for port, array in list(zip(model.graph.input, inputs, strict=True))[1:]:
        changed.graph.initializer.append(numpy_helper.from_array(array, port.name))
    del changed.graph.input[1:]
    return changed


def on_the_cpu(data, feed):
    return list(lite.Network(data, threads=1, verify_passes=True).run(feed).values())


def in_the_form_for_a_gpu(data, feed):
    model = lite.Model(data)
    given = [feed[info.name] for info in model.inputs]
    return run_compiled(compiled(model, [x.shape for x in given], GPU), given)


def verdicts(has_constants, run=on_the_cpu):
    """Yields the name of each case that ONNX Runtime passes, and what lite makes of it."""
    for case, inputs, expected in cases():
        model = with_constants(case.model, inputs) if has_constants else case.model
        data = model.SerializeToString()
        feed = {port.name: x for port, x in zip(model.graph.input, inputs, strict=False)}
        try:
            if not agrees(plainly(data, feed), expected, case):
                continue
        except Exception:
            continue
        try:
            got = run(data, feed)
        except lite.UnsupportedModel as error:
            is_named = any(node.op_type in str(error) for node in model.graph.node)
            yield case.name, "refused" if is_named else f"no name in: {error}"
        except Exception as error:
            yield case.name, f"{type(error).__name__}: {error}"
        else:
            yield case.name, "right" if agrees(got, expected, case) else "wrong"


@pytest.mark.parametrize(
    ("has_constants", "run"),
    [(False, on_the_cpu), (True, on_the_cpu), (False, in_the_form_for_a_gpu)],
)
def test_node_tests(has_constants, run):
    found = dict(verdicts(has_constants, run))
    assert {n: v for n, v in found.items() if v not in ("right", "refused")} == {}
    refused = [name for name, verdict in found.items() if verdict == "refused"]
    assert len(found) > 1200 and len(refused) <= len(found) // 100, refused
