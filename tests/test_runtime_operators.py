"""Compiled files give the right numbers: on recorded cases, ONNX's node tests and random graphs."""

import re

import numpy as np
import pytest

import c
import lite
import recorded
from lite.aot.runner import RuntimeNetwork
from onnx_files import plainly
from recorded import Case
from runtime import differential
from test_onnx_nodes import agrees, cases

pytestmark = pytest.mark.filterwarnings("ignore:.* is not checked against the Python engine")


@pytest.fixture(autouse=True)
def needs_the_runtime():
    c.runtime()


@pytest.mark.parametrize(("seed", "name"), list(enumerate(recorded.names())))
def test_recorded_case(seed, name):
    case = Case(name)
    try:
        results = differential.results(seed, case.model(), case.feeds)
    except lite.UnsupportedModel as error:
        assert re.search(
            r"#\d+ (SVD|MatrixInverse) .* with numpy, which the runtime lacks", str(error)
        )
        return
    for run, outputs in enumerate(results):
        case.check(outputs, run)


def test_node_tests(tmp_path):
    """Each case that plain ONNX Runtime passes is right, or is refused by name when compiling."""
    verdicts = {}
    for case, inputs, expected in cases():
        data = case.model.SerializeToString()
        feed = {port.name: x for port, x in zip(case.model.graph.input, inputs, strict=True)}
        try:
            if not agrees(plain := plainly(data, feed), expected, case):
                continue
        except Exception:
            continue
        try:
            lite.compile(data, tmp_path / "compiled", isa=["avx2"])
        except lite.UnsupportedModel as error:
            is_named = any(node.op_type in str(error) for node in case.model.graph.node)
            verdicts[case.name] = "refused" if is_named else str(error)
            continue
        with RuntimeNetwork((tmp_path / "compiled").read_bytes()) as runner:
            got = list(runner.run(feed).values())
        # The expected values round each step to float16, which neither engine does.
        is_right = agrees(got, map(np.atleast_1d, plain if "fp16" in case.name else expected), case)
        verdicts[case.name] = "right" if is_right else "wrong"
    assert {n: v for n, v in verdicts.items() if v not in ("right", "refused")} == {}
    assert list(verdicts.values()).count("right") > 1000


@pytest.mark.parametrize("seed", range(40))
def test_a_random_dump(seed):
    assert differential.check_dump(seed) is None


def test_random_onnx_graphs():
    verdicts = list(map(differential.check_onnx, range(60)))
    assert set(verdicts) == {None, "refused"} and verdicts.count(None) >= 40
