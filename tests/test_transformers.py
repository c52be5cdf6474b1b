"""Linear layers, layer norms and attention get kernels, and give the plain nodes' results."""

import numpy as np
import pytest

import lite
from family_graphs import attention
from lite.frontends.megengine import params as p
from sketches import same_results, sketched
from test_native import best  # noqa: F401

SHAPE = (2, 30, 24)
FREE_AXES = pytest.mark.parametrize("free", [(), (0,), (0, 1)])


def encoder(x, **options):
    x = x + attention(x.layer_norm(24), 24, 3, **options)
    hidden = x.layer_norm(24).reshape(-1, 24).linear(24, 50).apply("GELU")
    return x + hidden.linear(50, 24).reshape(x.size(0), x.size(1), 24) * x.random(24)


def by_key(x):
    return x.mean(2).reshape(x.size(0), 1, 1, x.size(1))


def by_pair(x):
    return x.matmul(x, flip=True).apply("TANH").reshape(x.size(0), 1, x.size(1), x.size(1))


FORMS = {
    "plain": lambda x: {},
    "one projection": lambda x: {"packed": True},
    "a spelled softmax": lambda x: {"spelled": True},
    "masks": lambda x: {"masks": [by_key(x), x.random(3, 1, 1), by_pair(x), 2.5]},
}


@FREE_AXES
@pytest.mark.parametrize("form", FORMS)
def test_an_encoder_runs_on_three_kernels(form, free):
    found = same_results(sketched(lambda x: encoder(x, **FORMS[form](x)), SHAPE), free)
    assert found["blocked Attention"] == 1 and found["blocked LayerNorm"] == 2
    assert found["blocked Linear"] == (4 if form == "one projection" else 6)
    assert found.keys().isdisjoint({"Softmax", "Gemm", "Gelu", "blocked Conv"})
    assert form == "masks" or found.keys().isdisjoint({"Transpose", "MatMul", "FusedMatMul"})
    assert free or found.keys().isdisjoint({"Add", "Mul", "Gather"})


def shares(scores, axis=2):
    return scores.op("Softmax", p.Softmax(axis))


def squares(x):
    return x.matmul(x, flip=True) * 0.2


def read_twice(x):
    weights = shares(squares(x))
    return [weights.matmul(x), weights]


OTHER_FORMS = {
    "a softmax over the queries": lambda x: shares(squares(x), 1).matmul(x),
    "a scale after the mask": lambda x: shares((squares(x) + x.random(30)) * 3).matmul(x),
    "a scale after the softmax": lambda x: (shares(squares(x)) * 3).matmul(x),
    "a shift after the softmax": lambda x: (shares(squares(x)) + x.random(30)).matmul(x),
    "a scale for each key": lambda x: shares(squares(x) * x.random(30)).matmul(x),
    "other rows": lambda x: shares(squares(x).reshape(2, 60, 15)).reshape(2, 30, 30).matmul(x),
    "shares that are an output": read_twice,
    "one query": lambda x: shares(x.cut(1, 0, 1).matmul(x, flip=True)).matmul(x),
}


@pytest.mark.parametrize("name", OTHER_FORMS)
def test_other_formulas_stay_as_they_are(name):
    assert not same_results(sketched(OTHER_FORMS[name], SHAPE))["blocked Attention"]


def turned(x):
    return x.transpose(0, 2, 1)


OPERANDS = {
    "columns": lambda x: shares(turned(x).matmul(x) * 0.2).matmul(turned(x)),
    "slices": lambda x: shares(x.cut(2, 2, 9).matmul(x.cut(2, -7), flip=True)).matmul(x.cut(2, 5)),
    "every other row": lambda x: shares(squares(x.cut(2, 1, step=2))).matmul(x * 2),
    "fewer keys": lambda x: shares(x.matmul(x.cut(1, 3, 8), flip=True)).matmul(x.cut(1, 1, 6)),
    "a turned mask": lambda x: shares(
        squares(x) + turned(squares(x + x.random(30, 1)) * x.random(30))
    ).matmul(x),
    "a mask that makes the keys": lambda x: shares(
        x.matmul(x.cut(1, 0, 1), flip=True) + x.random(30)
    ).matmul(x),
}


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("name", OPERANDS)
def test_operands_are_read_where_they_lie(name, free):
    assert same_results(sketched(OPERANDS[name], (2, 30, 32)), free)["blocked Attention"] == 1


@FREE_AXES
@pytest.mark.parametrize("fill", [-np.inf, np.finfo("f").min, -1e30])
def test_a_wholly_masked_row_gives_what_the_plain_form_gives(fill, free):
    mask = np.where(np.tri(30, k=-1) > 0, 0, fill)
    model = sketched(lambda x: shares(squares(x) + mask).matmul(x), SHAPE)
    assert same_results(model, free)["blocked Attention"] == 1


def test_a_mask_with_sizes_of_its_own_keeps_no_scores_alive():
    def function(x):
        mask = x.cut(0, 0, 99).cut(1, 0, 99).mean(2).transpose(0, 2, 1)
        weights = shares(squares(x) + mask)
        return (
            weights.reshape(weights.size(0), weights.size(1), weights.size(2))
            .matmul(x)
            .reshape(weights.size(0), -1)
        )

    found = same_results(sketched(function, SHAPE), (0, 1))
    assert found["blocked Attention"] == 1 and found.keys().isdisjoint({"MatMul", "FusedMatMul"})


def test_a_mask_of_the_wrong_length_is_refused():
    network = lite.Network(sketched(lambda x: shares(squares(x) + x.random(30)).matmul(x), SHAPE))
    for shape in (SHAPE, (3, 30, 24)):
        network.run({"x": np.ones(shape, "f")})
    with pytest.raises(lite.InvalidInput, match="do not broadcast"):
        network.run({"x": np.ones((3, 31, 24), "f")})


def test_a_long_sequence_needs_no_memory_for_its_scores():
    """They would take 64 MB."""
    network = lite.Network(
        sketched(lambda x: shares(squares(x)).matmul(x), SHAPE), memory_limit=4 << 20
    )
    for length in (30, 4000):
        np.testing.assert_allclose(network.run({"x": np.ones((1, length, 24), "f")})["y0"], 1, 1e-6)


def steps(x):
    y = x.linear(24, 24)
    return [(y * x.random(24) - 1).apply("RELU") * 2, (y + x).apply("TANH") + x]


LINEARS = {
    "a result with two readers": steps,
    "a residual before a scale": lambda x: (x.linear(24, 24) + x) * x.random(24) + x.random(24),
    "a shift after an activation": lambda x: x.linear(24, 9).apply("SILU") + x.random(9),
    "a shift for each row": lambda x: x.linear(24, 30) + x.random(30, 1),
    "an infinite scale": lambda x: x.linear(24, 9) * np.inf,
    "other columns": lambda x: x.linear(24, 10).reshape(-1, 5) + x.random(5),
    "a residual of other columns": lambda x: x.linear(24, 24).reshape(-1, 5) + x.reshape(-1, 5),
    "a sum of two": lambda x: x.linear(24, 24).apply("RELU") + x.linear(24, 24),
    "rows that may be none": lambda x: x.cut(0, 30).linear(24, 24),
}


@pytest.mark.parametrize("name", LINEARS)
def test_a_linear_layer_takes_in_only_what_it_can(name):
    found = same_results(
        sketched(LINEARS[name], (30, 24)), (0,) * (name == "rows that may be none")
    )
    assert found["blocked Linear"] and not found["Gemm"]


def test_plain_linears():
    assert same_results(sketched(encoder, SHAPE), variants=("plain_linears",))["Gemm"] == 6


def batched_linear(x, flip):
    weight = x.w.const(x.random(320, 320) / 18)
    copies = x.w.op("Broadcast", None, weight, x.sizes(x.size(0), 320, 320))
    return x.op("BatchedMatrixMul", p.MatrixMul(False, flip), copies) + x.random(320)


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_weight_that_is_broadcast_over_the_batch_is_one_layer(batch, flip, free):
    found = same_results(sketched(lambda x: batched_linear(x, flip), (batch, 40, 320)), free)
    assert found["blocked Linear"] == 1 and found.keys().isdisjoint({"MatMul", "Add", "Expand"})


def test_a_weight_for_each_item_stays_a_batched_product():
    def function(x):
        return x.op("BatchedMatrixMul", p.MatrixMul(), x.w.const(x.random(3, 320, 320)))

    assert same_results(sketched(function, (3, 40, 320)))["MatMul"] == 1
