"""lite.Tensor on the host, and on a GPU: a real one, or a driver that stands in for it."""

import ctypes
import gc
import pickle

import numpy as np
import pytest

import dumps
import lite
import recorded

VALUES = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
HAS_GPU = lite.device_count("cuda") > 0
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA device")


@pytest.fixture(params=["cpu", "fake gpu", "fake pinned", pytest.param("gpu", marks=needs_gpu)])
def make(request):
    if "fake" in request.param:
        request.getfixturevalue("driver")

    def tensor(values):
        device = "cpu" if request.param == "cpu" else "cuda"
        made = lite.Tensor(
            values.shape, values.dtype, device=device, pinned="pinned" in request.param
        )
        assert not made.numpy().any()
        made.copy_from(values)
        return made

    return tensor


@pytest.mark.parametrize(
    "index",
    [np.s_[1], np.s_[:, 1:], np.s_[..., ::-2], np.s_[-1, :9, 1], np.s_[:, 2:1], np.s_[1, 2, 3]],
)
def test_a_slice_is_a_view_as_in_numpy(make, index):
    tensor, expected = make(VALUES), VALUES.copy()
    view = tensor[index]
    np.testing.assert_array_equal(view.numpy(), np.atleast_1d(VALUES[index]), strict=True)
    view.copy_from(-view.numpy())
    expected[index] *= -1
    assert (tensor.numpy() == expected).all()
    view.fill(7)
    expected[index] = 7
    assert (np.asarray(tensor) == expected).all()


def random_values(dice, shape, dtype):
    return dice.integers(0, 100, shape).astype(dtype)


def random_index(dice, shape):
    def bound():
        return None if dice.random() < 0.4 else int(dice.integers(-6, 7))

    def item():
        if dice.random() < 0.25:
            return int(dice.integers(-4, 4))
        return slice(bound(), bound(), dice.choice([None, None, 1, 2, -1, -3, 0]))

    items = [item() for _ in range(dice.integers(len(shape) + 2))]
    if dice.random() < 0.3:
        items.insert(dice.integers(len(items) + 1), ...)
    return tuple(items)


def random_step(dice, tensor, array):
    """The same step for a tensor and for an array. A step may give a new one."""
    index, number = random_index(dice, array.shape), int(dice.integers(100))
    values = random_values(dice, array.shape, array.dtype)
    shape = dice.choice([-1, -1, 0, 1, 2, 3, 4], dice.integers(1, 4)).tolist()
    axis = int(dice.integers(-4, 4))

    def reshaped():
        view = tensor[...]
        view.reshape(shape)
        return view

    def in_place_shape():
        if not array.flags.c_contiguous:
            raise ValueError
        return array.reshape(shape)

    steps = [
        (
            lambda: tensor[index],
            lambda: np.atleast_1d(array[index if ... in index else (*index, ...)]),
        ),
        (lambda: tensor.fill(number), lambda: array.fill(number)),
        (lambda: tensor.copy_from(values), lambda: np.copyto(array, values)),
        (lambda: tensor.copy_from(tensor[::-1]), lambda: np.copyto(array, array[::-1])),
        (lambda: tensor[1:].copy_from(tensor[:-1]), lambda: np.copyto(array[1:], array[:-1])),
        (reshaped, in_place_shape),
        (lambda: lite.Tensor.wrap(OnlyDLPack(tensor)), lambda: array[...]),
        (lambda: pickle.loads(pickle.dumps(tensor)), array.copy),
        (
            lambda: lite.Tensor.concat([tensor, values], axis),
            lambda: np.concatenate([array, values], axis).copy(),
        ),
    ]
    return steps[max(dice.integers(-3, len(steps)), 0)]


@pytest.mark.parametrize("seed", range(4))
def test_random_steps_do_as_in_numpy(make, seed):
    """Every view stays alive, so a write through one must show in exactly the same others."""
    dice, refused = np.random.default_rng(seed), 0
    for dtype in ("float32 float16 int32 int16 int8 uint16 uint8 bool").split():
        array = random_values(dice, dice.integers(1, 5, dice.integers(1, 5)), dtype)
        pairs = [(make(array), array)]
        for _ in range(30):
            ours, numpys = random_step(dice, *pairs[dice.integers(len(pairs))])
            try:
                expected = numpys()
            except (ValueError, IndexError):
                refused += 1
                with pytest.raises(lite.InvalidInput):
                    ours()
            else:
                result = ours()
                pairs += [] if expected is None else [(result, expected)]
            for tensor, array in pairs:
                assert (tensor.shape, tensor.nbytes) == (array.shape, array.nbytes)
                assert tensor.dtype == array.dtype and (tensor.numpy() == array).all()
    assert 0 < refused < 160


def test_reshape_and_resize(make):
    tensor = make(VALUES)
    address = tensor.address
    tensor.reshape([4, -1])
    assert (tensor.shape, tensor.nbytes) == ((4, 6), 96)
    tensor.resize([5])
    assert (tensor.address, tensor.numpy().tolist()) == (address, [0, 1, 2, 3, 4])
    tensor.resize([8], "uint8")
    assert tensor.numpy().view(np.int32).tolist() == [0, 1]
    old = tensor[4:]
    tensor.resize([1000])
    assert not tensor.numpy().any() and old.numpy().tolist() == [1, 0, 0, 0]


def test_copies_between_tensors(make):
    source, target, host = make(VALUES), make(VALUES[:1] * 0), lite.Tensor((), "int32")
    for part in (np.s_[:], np.s_[:, ::2]):
        target.copy_from(source[part])
        host.copy_from(target)
        assert (host.numpy() == VALUES[part]).all()
    joined = lite.Tensor.concat([source, host, VALUES], axis=1)
    assert (joined.shape, joined.device) == ((2, 8, 4), source.device)
    assert (pickle.loads(pickle.dumps(joined)).numpy() == joined.numpy()).all()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_shares_memory_both_ways(make):
    tensor = make(VALUES)
    other = lite.Tensor.wrap(OnlyDLPack(tensor[:, 1:]))
    other.fill(-1)
    assert (tensor.numpy()[:, 1:] == -1).all() and (tensor.numpy()[:, 0] == VALUES[:, 0]).all()
    del tensor
    gc.collect()
    assert (other.numpy() == -1).all()


def test_numpy_goes_in_and_out_with_no_copy():
    array = VALUES.copy()
    tensor = lite.Tensor.wrap(array)
    for view in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert np.shares_memory(view, array)
    for copy in (tensor.numpy(copy=True), np.array(tensor)):
        assert not np.shares_memory(copy, array)
    x = np.ones((2, 3), np.float32)
    assert (lite.Network(dumps.affine()).run({"x": OnlyDLPack(x)})["y"] == 3).all()


def test_a_read_only_array_is_never_written():
    array = np.frombuffer(bytes(8), np.int32)
    for write in (lambda t: t.fill(1), lambda t: t.numpy().fill(1), lambda t: t[:].fill(1)):
        tensor = lite.Tensor.wrap(array)
        write(tensor)
        assert tensor.numpy().all() and not array.any()


def test_raw_memory_keeps_its_owner():
    block = (ctypes.c_int32 * 4)(1, 2, 3, 4)
    tensor = lite.Tensor((2, 2), "int32")
    tensor.share_address(ctypes.addressof(block), 16, owner=block)
    view = tensor.numpy()
    del block, tensor
    gc.collect()
    assert view.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t: lite.Tensor((-1,)), "no shape"),
        (lambda t: lite.Tensor((1,) * 8), "no shape"),
        (lambda t: lite.Tensor((2,), "complex64"), "cannot hold complex64"),
        (lambda t: lite.Tensor((2**40,) * 3), "no memory"),
        (lambda t: lite.Tensor().fill(0), "no shape yet"),
        (lambda t: t.fill(2**40), "int32 cannot hold"),
        (lambda t: t.fill(np.int64(2**40)), "int32 cannot hold"),
        (lambda t: t.fill(np.float32("nan")), "int32 cannot hold"),
        (lambda t: t.fill([1, 2]), "int32 cannot hold"),
        (lambda t: lite.Tensor((1,)).fill(None), "float32 cannot hold None"),
        (lambda t: lite.Tensor((1,), "float16").fill(1e30), "float16 cannot hold"),
        (lambda t: lite.Tensor((1,), ","), "cannot hold ,"),
        (lambda t: t.share_address(2**70, 96), "valid address"),
        (lambda t: lite.Tensor.concat([t, t], 2**70), "cannot join"),
        (lambda t: t.reshape((5, -1)), "cannot become"),
        (lambda t: t[:, ::2].reshape((-1,)), "strided"),
        (lambda t: t[:, ::2].copy_from(VALUES), "strided"),
        (lambda t: t[5], "cannot slice"),
        (lambda t: t[[0, 1]], "cannot slice"),
        (lambda t: t.copy_from(VALUES.astype("f")), "expected int32, got float32"),
        (lambda t: t.share([1, 2]), "no memory to share"),
        (lambda t: t.share_address(0, 96), "valid address"),
        (lambda t: lite.Tensor.concat([t, t], 3), "cannot join"),
        (lambda t: lite.Tensor.concat([t, VALUES.astype("f")]), "cannot join"),
        (lambda t: lite.Tensor.concat([]), "cannot join"),
    ],
)
def test_misuse(misuse, message):
    tensor = lite.Tensor.wrap(VALUES.copy())
    with pytest.raises(lite.Error, match=message):
        misuse(tensor)
    assert (tensor.numpy() == VALUES).all()


@pytest.mark.skipif(HAS_GPU, reason="there is a CUDA device")
class TestWithoutGpu:
    def test_cuda_never_falls_back(self, capfd):
        for make in (
            lambda: lite.Network(dumps.affine(), "cuda"),
            lambda: lite.Tensor(device="cuda"),
        ):
            with pytest.raises(lite.DeviceUnavailable, match="cuda:0 needs an NVIDIA GPU"):
                make()
        assert capfd.readouterr() == ("", "")

    def test_a_number_beyond_the_gpus_is_refused(self, driver, capfd):
        with pytest.raises(lite.DeviceUnavailable, match="no cuda:1 among 1"):
            lite.Network(dumps.affine(), "cuda:1")
        assert capfd.readouterr() == ("", "")


@needs_gpu
@pytest.mark.parametrize("name", recorded.names("networks"))
@pytest.mark.parametrize("resident", [False, True])
def test_networks_on_cuda(name, resident):
    case = recorded.Case(name)
    names = [*case.facts["inputs"], *case.facts["outputs"]] * resident
    network = case.network(device="cuda", on_device=names)
    for run, feed in enumerate(case.feeds):
        for input_name, array in feed.items():
            network.input(input_name).copy_from(array)
        network.forward()
        case.check({info.name: network.output(info.name) for info in network.outputs}, run)
