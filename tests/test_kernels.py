"""Each native kernel, in each build, against a plain float64 version."""

import os

import numpy as np
import pytest

from c import missing
from kernels import cases, hosts, int8_cases, plain, planar_cases, row_cases
from kernels.hosts import Call, Refused
from lite.ir.kernel_choices import (
    ConvAlgorithm,
    DepthwiseMode,
)
from lite.kernels import libraries, operands
from lite.kernels.builds import BUILDS

SEEDS = range(int(os.environ.get("LITE_KERNEL_SEEDS", "12")))
FLOAT_LISTS = """activation_numbers bounds divisor epsilon factor fill gains residual_scale scale
    scales threshold""".split()
SANITIZERS = ["-O1", "-Wno-psabi", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# With no switches, the compiler spells wide vectors out in those that any processor has.
DRIVERS = {
    "16 lanes, sanitized": {"build": BUILDS["avx512"]._replace(switches=()), "more": SANITIZERS},
    "8 lanes, sanitized": {"build": BUILDS["avx2"]._replace(switches=()), "more": SANITIZERS},
    "neon, emulated": {
        "build": BUILDS["neon"],
        "compiler": ("aarch64-linux-gnu-gcc", "aarch64-conda-linux-gnu-gcc"),
        "more": ["-static"],
        "emulator": ("qemu-aarch64", "qemu-execve-aarch64"),
    },
}
FLOAT_KINDS = cases.KINDS + planar_cases.KINDS + row_cases.KINDS
KINDS = pytest.mark.parametrize("kind", [*FLOAT_KINDS, *int8_cases.KINDS])


@pytest.fixture(scope="module", params=[*BUILDS, *DRIVERS])
def host(request, tmp_path_factory):
    if request.param in DRIVERS:
        with hosts.driver(
            folder=tmp_path_factory.mktemp("driver"), **DRIVERS[request.param]
        ) as made:
            yield made
    elif request.param in libraries.usable():
        yield hosts.Runtime(libraries.usable()[request.param])
    elif libraries.usable():
        pytest.skip("this processor cannot run that build")
    else:
        missing("the kernels are not built")


@pytest.mark.parametrize("kind", int8_cases.KINDS)
def test_int8_results_are_exact_for_any_threads(host, kind):
    """Every driver has dot products: the emulator's, or ones that are spelled in plain C."""
    has_dots = isinstance(host, hosts.Driver) or host.library.has_dot_products()
    for seed in range(len(SEEDS) * (4 if kind is int8_cases.int8_direct else 1)):
        case = kind(cases.Maker(seed, host.lanes), has_dots and seed % 3 == 0)
        for threads in (1, 2 + seed % 3):
            np.testing.assert_array_equal(host(case.call, threads), case.want, seed, strict=True)


def test_winograd_is_exact_up_to_the_largest_sums_that_it_is_given(host):
    case = int8_cases.largest_winograd(cases.Maker(0, host.lanes))
    assert abs(case.want).max() > 0.99 * 2**25
    np.testing.assert_array_equal(host(case.call), case.want)


@pytest.mark.parametrize("kind", FLOAT_KINDS)
def test_results_are_right_and_alike_for_any_threads(host, kind):
    for seed in SEEDS:
        case = kind(cases.Maker(seed, host.lanes))
        got = case.channels(host(case.call), host.lanes)
        assert got.shape == case.want.shape, seed
        error = abs(got - case.want).max() / abs(case.want).max(initial=1)
        assert error < 1e-5, seed
        threaded = case.channels(host(case.call, threads=2 + seed % 3), host.lanes)
        assert np.array_equal(threaded, got), seed


@pytest.mark.parametrize("algorithm", [ConvAlgorithm.WINOGRAD, ConvAlgorithm.TRANSFORMED])
def test_winograd_keeps_outliers_and_zeros_to_their_windows(host, algorithm):
    for seed in range(3 * len(SEEDS)):
        m = cases.Maker(seed, host.lanes)
        groups, window = m.pick(1, 1, 2), m.winograd_window()
        x = m.image(groups * m.number(8, 60), (8, 30))
        top, left = m.rng.integers(x.shape[2:])
        x[..., top : top + 8, left : left + 8] = 0
        for outlier in (1e10, m.pick(np.nan, np.inf, -3e38)):
            x[tuple(m.rng.integers(x.shape))] = outlier
        geometry = m.geometry(x.shape[2:], window, strides=(1,))
        with np.errstate(all="ignore"):
            case = cases.conv(m, x, m.number(20, 70), window, geometry, algorithm, groups=groups)
        got = case.channels(host(case.call), host.lanes)
        direct = case.channels(host(cases.directly(case.call)), host.lanes)
        by_group = np.split(abs(plain.windows(x, window, **geometry)), groups, 1)
        largest = np.stack([part.max((1, 4, 5)) for part in by_group], 1)
        largest = largest.repeat(got.shape[1] // groups, 1)
        is_special = np.broadcast_to(~(largest < 1e30) | (largest == 0), got.shape)
        np.testing.assert_array_equal(got[is_special], direct[is_special], seed)
        with np.errstate(invalid="ignore"):
            errors = abs(got - case.want) / np.maximum(largest, 1)
        assert errors[~is_special].max(initial=0) < 1e-5, seed
        threaded = case.channels(host(case.call, threads=2 + seed % 3), host.lanes)
        np.testing.assert_array_equal(threaded, got, seed)


@pytest.mark.parametrize("side", [1, 2, 3, 4, 7, 14, 28])
def test_an_item_does_not_depend_on_its_batch(host, side):
    m = cases.Maker(side, host.lanes)
    x = m.normal(6 if side > 4 else 40, 64, side, side)
    weights, _ = m.dense(x[:1], [m.lanes] * (64 // m.lanes), 48, (3, 3), pads=(1,) * 4)
    attributes = {
        "spans": cases.flat(operands.spans(np.arange(64), [64], m.lanes)),
        "window": operands.window((3, 3), {"pads": (1,) * 4}),
    }
    whole, first = (host(Call("Conv", [*weights, part], attributes)) for part in (x, x[:1]))
    assert np.array_equal(whole[:1], first)


def test_the_mean_of_a_mask_is_exact(host):
    x = np.ones((1, host.lanes, 13, 13), "f")
    x[0, 0, 0, 0] = np.inf
    for size in range(2, 14):
        inputs = [np.ones((1, size * size, host.lanes), "f"), np.zeros(host.lanes, "f"), x]
        window = operands.window((size, size), {"pads": (size // 2,) * 4})
        mode = [DepthwiseMode.MEAN_WITHOUT_PADDING]
        y = host(
            Call("Depthwise", inputs, {"spans": [0, 0, host.lanes], "window": window, "mode": mode})
        )
        assert np.unique(y).tolist() == [1, np.inf]


@pytest.mark.parametrize("fill", [-np.inf, np.finfo("f").min, -1e4, np.nan, np.inf])
def test_masked_rows_of_attention_get_what_the_plain_form_gives(host, fill):
    rng = np.random.default_rng(0)
    q, k, v = (rng.integers(-2, 3, (2, n, 8)).astype("f") for n in (20, 250, 250))
    mask = np.zeros((2, 20, 250), "f")
    mask[0, 3] = mask[0, 4, :200] = mask[0, 5, 100:] = mask[1, :, 7] = fill
    got = host(row_cases.attention_call([q, k, v, mask], 0.25))[:, :, 0]
    with np.errstate(invalid="ignore"):
        want = plain.softmax((q @ k.swapaxes(1, 2) / 4 + mask).astype("d")) @ v
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_attention_over_many_keys_needs_no_matrix_of_scores(host):
    """Its scores would take 410 MB, and the driver refuses 268. The flat sum must not drift."""
    x = np.full((1, 400_000, 1), 0.7, "f")
    got = host(row_cases.attention_call([x[:, : 256 if host.lanes > 4 else 4], x, x], 1.0))
    np.testing.assert_allclose(got, 0.7, rtol=1e-4)


@pytest.mark.parametrize("activation", plain.ACTIVATIONS, ids=lambda pair: pair[0])
def test_activations_over_their_whole_range(host, activation):
    wide = np.geomspace(1e-30, 1e30, 500)
    x = np.concatenate([np.linspace(-100, 100, 4001), wide, -wide, [np.nan]]).astype("f")
    ones = np.ones((1, 1, host.lanes), "f")
    inputs = [ones, 0 * ones.ravel(), x.reshape(1, 1, 1, -1)]
    got = host(Call("Conv", inputs, operands.activations(activation))).reshape(-1, host.lanes)[:, 0]
    with np.errstate(invalid="ignore"):
        want = plain.ACTIVATIONS[activation](x.astype("d"))
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=3e-7)
    small = abs(x) < 1
    np.testing.assert_allclose(got[small], want[small], rtol=2e-6)


@KINDS
def test_an_empty_batch_gives_an_empty_result(host, kind):
    call = kind(cases.Maker(0, host.lanes)).call
    batched = {"Attention": range(1, 32, 3), "Suppress": [0]}.get(call.op)
    inputs = [
        x[:0] if (i in batched if batched else x.ndim == 4) else x
        for i, x in enumerate(call.inputs)
    ]
    empty = call._replace(inputs=inputs)
    assert host(empty).shape == (0, *host(call).shape[1:])


def damaged(call, m):
    inputs, attributes = list(call.inputs), dict(call.attributes)
    at = m.number(len(inputs)) - 1
    name = m.pick(*[key for key in attributes if key not in FLOAT_LISTS] or [None])
    values = list(attributes.get(name, ())) or [0]
    odd = m.pick(-1, 0, 1, 2, 17, 2**31, 2**62, -(2**63))
    match m.number(6 if name else 3):
        case _ if inputs[at].dtype == np.int64 and m.pick(0, 1):
            inputs[at] = inputs[at].copy()
            inputs[at][m.number(inputs[at].size) - 1] = odd
        case 1:
            inputs[at] = np.delete(inputs[at], 0, m.number(inputs[at].ndim) - 1)
        case 2:
            inputs[at] = m.pick(inputs[at][0, ...], np.zeros(inputs[at].shape, np.int8))
        case 3 if len(inputs) > 1:
            del inputs[at]
        case 4:
            attributes[name] = values[:-1]
        case _:
            values[m.number(len(values)) - 1] = odd
            attributes[name] = values
    return Call(call.op, inputs, attributes)


@KINDS
def test_a_damaged_call_is_refused_or_stays_in_bounds(host, kind):
    m, refusals = cases.Maker(1, host.lanes), 0
    call = min((kind(m).call for _ in range(4)), key=lambda c: sum(x.size for x in c.inputs))
    for _ in range(3 * len(SEEDS)):
        try:
            host(damaged(call, m), threads=2)
        except Refused:
            refusals += 1
    assert refusals


@KINDS
def test_a_failed_allocation_is_an_error(host, kind):
    if not isinstance(host, hosts.Driver):
        pytest.skip("only the driver can fail each allocation in turn")
    call = kind(cases.Maker(2, host.lanes)).call
    want = host(call, threads=3)
    for allocations in range(10):
        try:
            got = host(call, threads=3, allocations=allocations)
            break
        except Refused as error:
            assert str(error) == "out of memory"
    assert allocations and got.tobytes() == want.tobytes()
