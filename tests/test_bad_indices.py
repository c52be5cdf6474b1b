"""An index out of range fails the run on every device, though only the CPU's kernels notice it."""

import numpy as np
import pytest

import dumps
import lite
from lite.compiler.emit import emit, own_results
from lite.compiler.pipeline import NODE_PASSES
from lite.execution.ort.session import Session
from lite.frontends.megengine import params as p
from lite.settings import Settings
from onnx_files import File, ints, plainly, port
from recorded import Case
from routes import GPU, compiled
from test_devices import on

TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)
AT = p.Indexing((p.IndexItem(0, False, False, False, True),))


def with_index(function):
    """Makes files that read the index `i` as it is given, and after some arithmetic."""

    def make(is_computed, rows=5):
        f = File()
        x, index = f.input("x", [rows, 3]), f.input("i", [2], "int64")
        return f.bytes(y=function(f, x, f.op("Neg", f.op("Neg", index)) if is_computed else index))

    return make


def column(f, index):
    return f.op("Reshape", index, ints(2, 1))


def in_a_branch(f, x, index):
    taken, other = f.inner(), f.inner()
    branches = {
        "then_branch": taken.graph(taken.op("Gather", x, index)),
        "else_branch": other.graph(other.op("Identity", TABLE[:2])),
    }
    return f.op("If", f.op("Greater", f.op("ReduceSum", x, keepdims=0), np.float32(0)), **branches)


def of_unknown_rank(f, x, index):
    sizes = f.op(
        "Compress", ints(5, 3, 7), f.op("Less", f.op("Gather", x, np.int64(0)), np.float32(2))
    )
    return f.op("Gather", f.op("Reshape", x, sizes), index, axis=-2)


def dump(is_computed, rows=5):
    w = dumps.Writer()  # A dump takes any number of rows.
    x, index = w.input("x", TABLE.shape), w.input("i", (2,), "int32")
    index = w.elemwise("NEGATE", w.elemwise("NEGATE", index)) if is_computed else index
    return w.v2(y=w.op("IndexingMultiAxisVec", AT, x, index))


MODELS = {
    "a dump": dump,
    "Gather": with_index(lambda f, x, i: f.op("Gather", x, i)),
    "GatherElements": with_index(lambda f, x, i: f.op("GatherElements", x, column(f, i), axis=-2)),
    "GatherND": with_index(lambda f, x, i: f.op("GatherND", x, column(f, i))),
    "GatherND of pairs": with_index(
        lambda f, x, i: f.op("GatherND", x, f.op("Concat", column(f, i), ints([0], [2]), axis=1))
    ),
    "ScatterElements": with_index(
        lambda f, x, i: f.op("ScatterElements", x, column(f, i), TABLE[:2, :1], reduction="max")
    ),
    "ScatterND": with_index(lambda f, x, i: f.op("ScatterND", x, column(f, i), -TABLE[:2])),
    "a table of unknown rank": with_index(of_unknown_rank),
    "a branch": with_index(in_a_branch),
}


def feed_of(model, *indices):
    given = {"x": TABLE, "i": np.array(indices)}
    return {info.name: given[info.name].astype(info.dtype) for info in model.inputs}


@pytest.mark.parametrize("device", on("cpu", "cuda:0", "tensorrt:0", "openvino", "webgpu"))
@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_bad_index_fails_the_run(name, is_computed, device):
    model = lite.Model(MODELS[name](is_computed))
    network, good = lite.Network(model, device), feed_of(model, 4, -5)
    for bad in (5, -6, 99, 2**31 - 1):
        with pytest.raises(lite.RunFailed):
            network.run(feed_of(model, 0, bad))
    np.testing.assert_array_equal(network.run(good)["y"], lite.Network(model).run(good)["y"])


@pytest.mark.parametrize("device", on("cuda:0"))
@pytest.mark.parametrize("is_computed", [False, True])
def test_a_bad_index_fails_a_cuda_graph(is_computed, device):
    model = lite.Model(dump(is_computed))
    network = lite.Network(model, device, cuda_graph=True)
    with pytest.raises(lite.RunFailed, match="index"):
        network.run(feed_of(model, 0, 5))
    np.testing.assert_array_equal(network.run(feed_of(model, 4, -5))["y"], TABLE[[4, 0]])


def verdicts_alone(model, shapes=None):
    """Runs only the checks of the form for a GPU, or the CPU's kernels would notice first."""
    made = compiled(model, shapes, GPU)
    graph = made.optimised([step for step in NODE_PASSES if step.name != "outputs"])
    graph.outputs = graph.inputs[:1]
    session = Session(emit(own_results(graph)), Settings())
    return lambda feed: session.run(list(feed.values()))


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "a branch"])
def test_the_check_for_a_gpu_is_exact(name, is_computed, is_known):
    model = lite.Model(MODELS[name](is_computed, 5 if is_known else "rows"))
    shapes = [(None, 3) if info.name == "x" else info.shape for info in model.inputs]
    run = verdicts_alone(model, None if is_known else shapes)
    run(feed_of(model, 4, -5))
    for bad in (5, -6, 2**31 - 1):
        with pytest.raises(lite.RunFailed, match=r"^#\d+ (Gather|Scatter|Indexing).* index "):
            run(feed_of(model, 0, bad))


def test_a_check_in_a_branch_fails_before_its_node():
    data = MODELS["a branch"](True)
    session = Session(compiled(model := lite.Model(data), None, GPU).program(), Settings())
    (got,) = session.run([*feed_of(model, 4, -5).values()])
    np.testing.assert_array_equal(got, plainly(data, feed_of(model, 4, -5))[0])
    with pytest.raises(lite.RunFailed, match="cannot be reshaped"):
        session.run([*feed_of(model, 0, 5).values()])


def test_positions_beyond_their_table_are_found_from_the_sizes():
    f = File()
    length = f.op("Gather", f.op("Shape", f.input("x", ["length"])), np.int64(0))
    positions = f.op("Range", np.int64(0), length, np.int64(1))
    run = verdicts_alone(lite.Model(f.bytes(f.op("Gather", TABLE, positions))))
    run({"x": np.zeros(5, np.float32)})
    with pytest.raises(lite.RunFailed, match="an index is out of range"):
        run({"x": np.zeros(6, np.float32)})


def test_tokens_are_checked_on_the_host_and_sure_indices_nowhere():
    program = compiled(Case("networks/bert_fmt2").model(), None, GPU).program()
    assert [(c.least, c.limit) for c in program.checks] == [(-100, 99), (-2, 1)]
    assert {c.value for c in program.checks} < {item.name for item in program.inputs}
    f = File()
    x = f.input("x", ["n", 3])
    best = f.op("Gather", x, f.op("ArgMax", x, axis=0))
    assert not compiled(lite.Model(f.bytes(best)), None, GPU).program().checks


def test_indices_in_a_subgraph_that_lite_leaves_alone_are_refused_by_name():
    f = File()
    body = f.inner()
    rows = body.graph(port(body.op("Gather", TABLE, body.input("", [], "int64")), "float32", [3]))
    data = f.bytes(f.op("Scan", f.input("i", [2], "int64"), body=rows, num_scan_inputs=1))
    with pytest.raises(lite.UnsupportedModel, match=r"Scan.*cannot check the indices"):
        compiled(lite.Model(data), None, GPU).program()


def test_a_constant_index_there_can_be_out_of_range_too():
    f = File()
    body = f.inner()
    picked = body.op("Gather", body.input("", ["width"]), np.int64(5))
    rows = body.graph(port(picked, "float32", []))
    data = f.bytes(f.op("Scan", f.input("x", [2, "width"]), body=rows, num_scan_inputs=1))
    assert lite.Network(data).run({"x": np.ones((2, 6), np.float32)})
    with pytest.raises(lite.UnsupportedModel, match=r"Scan.*cannot check the indices"):
        compiled(lite.Model(data), None, GPU).program()
