"""The nodes that a GPU gets give the plain program's values, here on the CPU's provider."""

import numpy as np
import pytest

import dumps
import lite
from family_graphs import attention, times
from fuzz_passes import check_gpu_form
from lite.compiler.emit import emit, own_results
from lite.compiler.pipeline import NODE_PASSES
from lite.execution.ort.session import Session
from lite.frontends.megengine import params as p
from lite.ir import arrays, maths
from lite.settings import Settings
from onnx_files import File, floats, ints, node_counts, plainly
from recorded import Case
from routes import GPU, compiled, run_compiled
from sketches import same_results, sketched
from test_transformers import FREE_AXES, OTHER_FORMS, SHAPE, by_key, by_pair

IMAGE = (2, 8, 9, 10)
TENSORRT = GPU | {"compiles": True, "has_cudnn": False, "extra_ops": frozenset()}


def on_gpu(function, shape=IMAGE, free=(), **settings):
    return same_results(sketched(function, shape), free, target=GPU, **settings)


def block(x, masks=(), norm_first=False):
    def mlp(x):
        hidden = x.reshape(-1, 24).linear(24, 50).apply("GELU")
        return hidden.linear(50, 24).reshape(x.size(0), x.size(1), 24)

    if norm_first:
        x = x + attention(x.layer_norm(24), 24, 3, masks)
        return (x + mlp(x.layer_norm(24))).layer_norm(24)
    x = (x + attention(x, 24, 3, masks)).layer_norm(24)
    return (x + mlp(x)).layer_norm(24)


MASKS = {
    "none": lambda x: [],
    "by key": lambda x: [by_key(x)],
    "by pair": lambda x: [by_pair(x)],
    "by head": lambda x: [x.random(3, 1, 1)],
    "of sizes that only a run tells": lambda x: [by_key(x.cut(0, 0, 9).cut(1, 0, 99))],
}


@FREE_AXES
@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("mask", MASKS)
def test_a_transformer_reaches_the_fused_operators(mask, norm_first, free):
    found = on_gpu(lambda x: block(x, MASKS[mask](x), norm_first), SHAPE, free)
    assert (found["Attention"], found["SkipLayerNormalization"], found["BiasGelu"]) == (1, 2, 1)
    assert found.keys().isdisjoint({"Softmax", "Gelu"}) and (
        mask == "by pair" or not found["Transpose"]
    )


@pytest.mark.parametrize("name", OTHER_FORMS)
def test_other_formulas_are_no_attention(name):
    assert on_gpu(OTHER_FORMS[name], SHAPE)["Softmax"] == 1


def cross_attention(sizes, scale=0.25, gives=lambda f, scores, heads: [heads]):
    """As PyTorch exports it: queries of x, keys and values of `memory`, and an added mask."""
    f = File()
    x, memory = f.input("x", [sizes[0], sizes[1], 8]), f.input("memory", [sizes[0], sizes[2], 8])
    mask = f.input("mask", [sizes[3], 1, 1, sizes[2]])

    def heads(x, order):
        return f.op("Transpose", f.op("Reshape", x, ints(0, 0, 2, 4)), perm=order)

    scores = f.op("MatMul", heads(x, [0, 2, 1, 3]), heads(memory, [0, 2, 3, 1]))
    shares = f.op("Softmax", f.op("Add", f.op("Mul", scores, np.float32(scale)), mask), axis=-1)
    mixed = f.op("MatMul", shares, heads(f.op("Neg", memory), [0, 2, 1, 3]))
    return f.bytes(*gives(f, shares, mixed))


def agrees(data, feed, shapes=None, **settings):
    """Checks the values against plain ONNX Runtime's, and counts the nodes."""
    got = run_compiled(compiled(lite.Model(data), shapes, GPU, **settings), list(feed.values()))
    for y, want in zip(got, plainly(data, feed), strict=True):
        np.testing.assert_allclose(y, want, 1e-5, 1e-5, strict=True)
    return node_counts(data, shapes, target=GPU, **settings)


def normal(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("sizes", "batches", "options", "is_fused"),
    [
        ((3, 5, 7, 3), (3, 3), {}, True),
        ((3, 5, 7, 1), (3, 1), {}, True),
        (("n", "s", "t", "n"), (3, 3), {}, True),
        ((1, 5, 7, 3), (1, 3), {}, False),  # The mask enlarges the scores,
        (("n", "s", "t", "m"), (1, 3), {}, False),  # or may do so.
        ((3, 5, 7, 3), (3, 3), {"scale": -1}, False),
        ((3, 5, 7, 3), (3, 3), {"gives": lambda f, shares, y: [shares, y]}, False),
    ],
)
def test_attention_to_another_sequence(sizes, batches, options, is_fused):
    feed = normal(x=(batches[0], 5, 8), memory=(batches[0], 7, 8), mask=(batches[1], 1, 1, 7))
    assert agrees(cross_attention(sizes, **options), feed)["MultiHeadAttention"] == is_fused


def test_the_lowest_float32_as_a_mask_stays_finite_in_float16():
    """A row of infinities would give NaN on CUDA."""
    feed = normal(x=(2, 5, 8), memory=(2, 7, 8), mask=(2, 1, 1, 7))
    feed["mask"][..., 3:] = np.finfo("f").min
    data = cross_attention((2, 5, 7, 2))
    half = compiled(lite.Model(data), None, GPU, precision="float16")
    (got,) = run_compiled(half, [*feed.values()])
    np.testing.assert_allclose(got, plainly(data, feed)[0], atol=1e-2)
    graph = half.optimised()
    (graph.outputs,) = ([node.inputs[5]] for node in graph.nodes if "Attention" in node.op)
    (mask,) = Session(emit(own_results(graph)), Settings()).run([*feed.values()])
    assert mask.dtype == "float16" and mask.min() == np.finfo("float16").min


def test_a_norm_outside_a_transformer_keeps_its_precise_kernel():
    found = on_gpu(
        lambda x: (x + x.reshape(-1, 24).linear(24, 24).reshape(*SHAPE)).layer_norm(24), SHAPE
    )
    assert found["LayerNormalization"] == 1


@pytest.mark.parametrize("known", [True, False])
def test_bert_enters_float16_once(known):
    case = Case("networks/bert_fmt2")
    given, shapes = list(case.feeds[0].values()), None if known else [(None, None)] * 3
    half = compiled(case.model(), shapes, GPU, precision="float16")
    assert sum(node.op == "Cast" for node in half.optimised().nodes) < 10
    for got, want in zip(run_compiled(half, given), case.expected[0].values(), strict=True):
        assert np.linalg.norm(got - want) < 0.01 * np.linalg.norm(want)


def relu(x):
    return x.apply("RELU")


def pooled(x):
    return x.op("AdaptivePooling", p.AdaptivePooling("AVERAGE"), x.sizes(1, 1))


TRUNKS = {
    "a bias": (lambda x: pooled(relu(x.conv(8, 3) + x.random())), 1),
    "no bias": (lambda x: pooled(relu(x.conv(8, 3, groups=8))), 1),
    "a residual": (lambda x: pooled(relu(x + relu(x.conv(8, 3)).conv(8))), 2),
    "a residual that broadcasts": (lambda x: pooled(relu(x.conv(8) + x.cut(1, 0, 1))), 0),
    "two means": (lambda x: relu(x.pool(stride=2).conv(8)).mean(3, 2), 1),
    "a gate": (lambda x: pooled((y := relu(x.conv(8))) * relu(pooled(y).conv(8))), 2),
    "a clip": (lambda x: pooled(x.conv(8).clip(0, 6)), 0),
    "an image as the output": (lambda x: relu(x.conv(8)).conv(8), 0),
    "an image beside the mean": (lambda x: [y := relu(x.conv(8)), pooled(relu(y.conv(8)))], 1),
}


@pytest.mark.parametrize("free", [(), (0, 2, 3)])
@pytest.mark.parametrize("name", TRUNKS)
def test_a_relu_is_fused_on_the_way_to_a_whole_mean(name, free):
    function, count = TRUNKS[name]
    assert on_gpu(function, free=free)["FusedConv"] == count


@pytest.mark.parametrize("name", [name for name in TRUNKS if name != "two means"])
def test_a_nan_that_the_fused_kernel_drops_still_shows_in_its_image_alone(name):
    model, x = sketched(TRUNKS[name][0], IMAGE), normal(x=IMAGE)["x"]
    x[1, 2, 3, 4] = np.nan
    graph = compiled(model, None, GPU).optimised([s for s in NODE_PASSES if s.name != "outputs"])
    for node in (node for node in graph.nodes if node.op.endswith("FusedConv")):
        (y,) = graph.b.repeat(node, node.inputs)  # As on CUDA, it now gives 0 for a NaN.
        graph.replacements[node.outputs[0].name] = lambda y=y: arrays.where(maths.is_nan(y), 0, y)
    graph.apply_replacements()
    for y in Session(emit(own_results(graph)), Settings()).run([x]):
        assert np.isfinite(y[0]).all() and np.isnan(y[1]).any()


CONVOLUTIONS = {
    "siblings": (
        lambda x: [x.conv(5, 3).apply("SILU"), x.conv(5, 3).apply("SILU")],
        {"Conv": 1, "QuickGelu": 1, "Split": 1},
    ),
    "unlike siblings": (
        lambda x: [x.conv(5, 3).apply("SILU"), x.conv(5, 3, dilation=2).apply("SILU")],
        {"Conv": 2, "QuickGelu": 2},
    ),
    "a slice of a slice": (lambda x: x.cut(1, 2, 7).cut(3, 8, 1, -2), {"Slice": 1}),
    "two slices of one axis": (lambda x: x.cut(3, 2, 9).cut(3, 1, 5, 2), {"Slice": 2}),
    "a shuffle": (
        lambda x: x.shuffle().cut(1, 0, 4).conv(4),
        {"Reshape": 2, "Transpose": 1, "Slice": 1, "Conv": 1},
    ),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_few_nodes_are_launched(name):
    function, nodes = CONVOLUTIONS[name]
    assert on_gpu(function) == nodes
    found = on_gpu(lambda x: function(x.pool(stride=2)), free=(0, 2, 3))
    assert all(found[op] == nodes.get(op, 0) for op in ("Conv", "Split"))


def test_a_variant_keeps_the_convolutions_plain():
    found = on_gpu(TRUNKS["a bias"][0], variants=("plain_convolutions",))
    assert found == {"Conv": 1, "Relu": 1, "GlobalAveragePool": 1}


@pytest.mark.parametrize("seed", [seed for seed in range(48) if seed != 24])
def test_random_graphs(seed):
    """Seed 24 sums a whole picture, which the CPU's provider does too coarsely."""
    assert check_gpu_form(seed, deterministic=seed % 4 == 0) is None


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("seed", range(24))
def test_deterministic_convolutions_are_matrix_products(seed, is_known):
    rng, f, op = np.random.default_rng(seed), File(), ("Conv", "ConvTranspose")[seed % 2]
    rank, groups = 1 + seed % 3, int(rng.integers(1, 4))

    def some(least, most, count=rank):
        return rng.integers(least, most + 1, count).tolist()

    how = {"strides": some(1, 3), "dilations": some(1, 2), "pads": some(0, 2, 2 * rank)}
    filters = (3 * groups, 2) if op == "Conv" else (2 * groups, 3)
    if op == "ConvTranspose":
        how["output_padding"] = [int(rng.integers(step)) for step in how["strides"]]
    shape = (2, 2 * groups, *some(6, 8))
    x = f.input("x", shape if is_known else ["n", shape[1], *"dhw"[:rank]])
    weights = normal(weight=(*filters, *some(1, 3)), bias=(3 * groups,)).values()
    data = f.bytes(f.op(op, x, *weights, group=groups, **how))
    found = agrees(data, normal(x=shape), deterministic=True)
    assert found["MatMul"] + found["FusedMatMul"] == 1 and not found[op]


def test_deterministic_sums_at_repeated_places_are_left_to_numpy():
    case = Case("ops/gradient/correlation_roi_warp_v2")
    made = compiled(case.model(), None, GPU, deterministic=True)
    scatters = [node for node in made.optimised().nodes if node.op == "ScatterElements"]
    assert scatters and all(node.host or node.inputs[1].const is not None for node in scatters)
    given = [case.feeds[0][info.name] for info in case.model().inputs]
    case.check(dict(zip(case.facts["outputs"], run_compiled(made, given), strict=True)))


def test_what_cannot_be_deterministic_is_refused_by_name():
    f = File()
    data = f.bytes(
        f.op("ScatterND", f.input("x", [4]), ints([1], [1]), floats(1, 2), reduction="add")
    )
    with pytest.raises(lite.UnsupportedModel, match=r"ScatterND.*`deterministic`"):
        compiled(lite.Model(data), None, GPU, deterministic=True).program()


def padded(dtype, mode):
    w, offsets = dumps.Writer(), (1, 0, *[0] * 5, 2, 3, *[0] * 5)
    return lite.Model(
        w.v2(y=w.op("Padding", p.Padding(*offsets, 7, mode), w.input("x", (3, 4), dtype)))
    )


@pytest.mark.parametrize("shape", [(3, 4), (None, None)])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
@pytest.mark.parametrize(
    ("mode", "how"),
    [
        ("CONSTANT", {"constant_values": 7}),
        ("REPLICATE", {"mode": "edge"}),
        ("REFLECT", {"mode": "reflect"}),
    ],
)
def test_integers_are_padded_exactly(mode, how, dtype, shape):
    x = np.iinfo(dtype).max - np.arange(12, dtype=dtype).reshape(3, 4)
    (got,) = run_compiled(compiled(padded(dtype, mode), [shape], GPU), [x])
    np.testing.assert_array_equal(got, np.pad(x, ((1, 2), (0, 3)), **how), strict=True)


def with_sizes(x):
    """Its mean divides by a size, and its resize has a quotient of sizes."""
    y = x.conv(8).resize("NEAREST", times(x.size(2), 3), times(x.size(3), 2))
    return y.conv(8) + x.mean(2, 3)


def test_sizes_become_numbers_through_a_range():
    plain = on_gpu(with_sizes, free=(2, 3), skip_passes=("device_sizes",))
    assert on_gpu(with_sizes, free=(2, 3))["Range"] > plain["Range"]


@pytest.mark.parametrize("target", [None, GPU])
@pytest.mark.parametrize("shape", [(3, 4), (None, None)])
def test_the_last_nan_is_the_largest_and_the_least(shape, target):
    w, x = (
        dumps.Writer(),
        np.float32([[np.nan, 9, np.nan, 0], [1, 3, 3, 1], [np.nan, np.inf, 0, 0]]),
    )
    given = w.input("x", x.shape)
    model = lite.Model(w.v2(**{op: w.op(op, p.Axis(1), given) for op in ("Argmax", "Argmin")}))
    got = run_compiled(compiled(model, [shape], target), [x])
    assert [y.ravel().tolist() for y in got] == [[2, 1, 0], [2, 0, 0]]


def test_tensorrt_is_refused_float64_by_name():
    f = File()
    root = f.op("Sqrt", f.op("Cast", f.input("x", [4]), to=11))
    with pytest.raises(lite.UnsupportedModel, match=r"Sqrt.*needs float64"):
        compiled(lite.Model(f.bytes(root)), None, TENSORRT).program()
    for name in ("networks/bert_fmt2", "networks/resnet18_fmt2"):
        assert compiled(Case(name).model(), None, TENSORRT).program().stages
