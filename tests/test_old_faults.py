"""What crashed or went silently wrong in MegEngine Lite, and what happens instead."""

import gc
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dumps
import megenginelite as ml
from dumps import Writer
from recorded import CASES, MODELS
from test_old_api import CPU, X, loaded, run, tensor_of


def identity(shape, dtype):
    w = Writer()
    return loaded(w.v2(y=w.op("Identity", None, w.input("x", shape, dtype))))


def test_any_number_of_callbacks():
    networks, calls = [loaded(), loaded()], []
    for number, network in enumerate(networks):
        network.set_start_callback(lambda ios, n=number: calls.append(f"start {n}"))
        network.set_finish_callback(lambda ios, n=number: calls.append(f"finish {n}"))
    gc.collect()
    for network in networks:
        run(network)
    assert calls == ["start 0", "finish 0", "start 1", "finish 1"]


@pytest.fixture
def talkative():
    ml.set_log_level(2)
    assert ml.get_log_level() == ml.LiteLogLevel.WARN
    yield
    ml.set_log_level(ml.LiteLogLevel.ERROR)


def test_the_log_level_starts_at_error(python):
    script = "import megenginelite as m; m.LiteGlobal.set_loader_lib_path(m.__file__)\n"
    done = python(script + "print(m.get_log_level().name)")
    assert (done.stdout, done.stderr) == ("ERROR\n", "")


def test_io_info_owns_its_data_and_takes_what_load_takes():
    config = ml.LiteConfig()
    config.bare_model_cryption_name = "AES_default"
    infos = [
        ml.get_model_io_info(MODELS / "digits.mge"),
        ml.get_model_io_info(dumps.packed(dumps.affine())),
    ]
    infos.append(ml.get_model_io_info(dumps.aes(dumps.affine()), config))
    gc.collect()
    assert [info.inputs[0].name for info in infos] == ["pixels", "x", "x"]


def test_views_and_tensors_keep_their_memory():
    network = loaded()
    x, y = network.get_io_tensor("x"), network.get_io_tensor("y")
    x.set_data_by_copy(X)
    x_view, y_view = x.get_data_by_share(), y.get_data_by_share()
    network.forward()
    x.layout = [1000, 3]
    del network, x
    gc.collect()
    assert (x_view == X).all() and (y.to_numpy() == 2 * X + 1).all() and (y_view == 2 * X + 1).all()


def test_a_file_that_is_no_cache(talkative):
    with pytest.warns(UserWarning, match="no kernel cache"):
        ml.LiteGlobal.set_persistent_cache(__file__)


def test_shared_weights_outlive_their_source():
    network = ml.LiteNetwork()
    network.share_weights_with(loaded())
    gc.collect()
    assert (run(network) == 1).all()


def test_a_temporary_array_stays_shared():
    network = loaded()
    network.get_io_tensor("x").set_data_by_share(X + 1)
    litter = [np.zeros_like(X) for _ in range(100)]
    assert (run(network) == 2 * X + 3).all() and litter


@pytest.mark.parametrize("dtype", ["float64", "int32", "uint8"])
def test_sharing_another_type_with_an_input(dtype):
    with pytest.raises(RuntimeError, match=f'input "x": expected float32, got {dtype}'):
        loaded().get_io_tensor("x").set_data_by_share(X.astype(dtype))


def test_a_shared_array_of_equal_size_and_rank_brings_its_shape():
    network = loaded()
    network.get_io_tensor("x").set_data_by_share(X.T.copy())
    assert (run(network) == 2 * X.T + 1).all()


def test_a_strided_slice_has_a_strided_view():
    assert (tensor_of(X).slice([0, 1], [2, 3]).get_data_by_share() == X[:, 1:]).all()


def test_reading_before_wait():
    network = loaded(dumps.slow())
    for number in (1, 2, 3):
        network.get_io_tensor("x").get_data_by_share().fill(number)
        network.forward()
        assert (network.get_io_tensor("y").to_numpy() == number).all()


def test_wait_with_an_async_callback():
    network, calls = loaded(dumps.slow()), []
    network.async_with_callback(lambda: calls.append(threading.get_ident()))
    for count in (1, 2):
        network.forward()
        network.wait()
        network.wait()
        assert len(calls) == count and threading.get_ident() not in calls


def test_two_threads_take_turns():
    network = loaded(dumps.slow(size=256))
    network.get_io_tensor("x").get_data_by_share().fill(4)
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: (run(network) == 4).all(), range(40)))


def test_a_forked_child(python):
    python(
        "import os, warnings\n"
        "from test_old_api import loaded, run\n"
        "warnings.simplefilter('ignore')\n"
        "network = loaded(); run(network)\n"
        "if os.fork() == 0: os._exit(int((run(network) != 1).any()))\n"
        "assert os.wait()[1] == 0"
    )


def test_no_memory_is_uninitialised():
    config = ml.LiteConfig()
    config.options.fake_next_exec = 1
    assert (run(loaded(None, config)) == 1).all()
    shape_only = ml.LiteNetworkIO(outputs=[["y", True, ml.LiteIOType.LITE_IO_SHAPE]])
    assert (run(loaded(None, None, shape_only)) == 0).all()


def test_data_that_does_not_fit():
    tensor = tensor_of(np.zeros(3, np.uint8))
    for data in ([1, 2], [1, 2, 300], [1, 2, 0.5]):
        with pytest.raises(AssertionError, match="the list has"):
            tensor.set_data_by_copy(data)
    for dtype in ("complex64", "object"):
        with pytest.raises(RuntimeError, match=f"cannot hold {dtype}; it holds one of .*int32"):
            tensor.set_data_by_copy(np.zeros(3, dtype))
    tensor.set_data_by_copy(np.array(2.5, np.float32))
    assert tensor.to_numpy().tolist() == [2.5]


def test_a_read_only_array_is_not_written():
    array, tensor = np.frombuffer(X.tobytes(), np.float32), tensor_of(X)
    tensor.set_data_by_share(array)
    tensor.fill_zero()
    assert array.any() and not tensor.to_numpy().any()


def test_a_second_load():
    with pytest.raises(RuntimeError, match="not loaded a model yet"):
        loaded().load(dumps.affine())


def test_mistakes_in_the_configuration_warn(talkative):
    with pytest.warns(UserWarning, match="no input 'nope'"):
        loaded(None, None, ml.LiteNetworkIO([["nope"]]))
    with pytest.warns(UserWarning, match="listed layout"):
        loaded(None, None, ml.LiteNetworkIO(outputs=[ml.LiteIO("y", layout=ml.LiteLayout([9]))]))
    for record, name in ((ml.LiteOptions(), "record_level"), (ml.LiteConfig(), "device")):
        with pytest.warns(UserWarning, match=name):
            setattr(record, name, 1)


def test_a_layout_without_a_type_keeps_the_models():
    network = identity((1, 2), "uint8")
    network.get_io_tensor("x").layout = ml.LiteLayout([3, 2])
    assert (run(network).shape, run(network).dtype) == ((3, 2), np.uint8)


def test_layouts_are_copied_compared_and_may_be_tuples():
    layout = ml.LiteLayout([2, 8])
    tensor = ml.LiteTensor(layout)
    tensor.layout = (4, 4)
    assert tensor.layout == ml.LiteLayout([4, 4])
    tensor.reshape([16])
    assert layout == ml.LiteLayout([2, 8]) != ml.LiteLayout([2, 8], "int32")


def test_a_callbacks_error_is_raised():
    network = loaded()
    network.set_start_callback(lambda ios: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        network.forward()
    network.set_start_callback(lambda ios: None)
    network.set_finish_callback(lambda ios: [][0])
    network.forward()
    with pytest.raises(IndexError):
        network.wait()


def test_a_decorated_decryption_function():
    @ml.decryption_func
    def subtract(in_arr, key_arr, out_arr):
        if out_arr is not None:
            out_arr[:] = in_arr[1:] - key_arr[0]
        return in_arr.size - 1

    ml.LiteGlobal.register_decryption_and_key("subtract", subtract, [7])
    config = ml.LiteConfig()
    config.bare_model_cryption_name = "subtract"
    secret = b"!" + bytes((byte + 7) % 256 for byte in dumps.affine())
    assert (run(loaded(secret, config)) == 1).all() and isinstance(subtract, ml.LiteDecryptionFunc)


@pytest.mark.parametrize("dtype", ["float16", "uint16", "bool"])
def test_more_types(dtype):
    network = identity((1,), dtype)
    network.get_io_tensor("x").set_data_by_copy(X.astype(dtype))
    np.testing.assert_array_equal(run(network), X.astype(dtype), strict=True)
    assert network.get_io_tensor("y").layout.dtype == np.dtype(dtype)


def test_an_empty_result_has_its_shape():
    network = loaded()
    network.get_io_tensor("x").set_data_by_copy(X[:0])
    assert run(network).shape == (0, 3)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1, 8, 8), "int32"), ((8, 8), "float32"), ((1, 2, 8, 8), "float32")]
)
def test_a_wrong_input_gets_one_line_from_forward(shape, dtype):
    network = loaded(MODELS / "digits.mge")
    network.get_io_tensor("pixels").set_data_by_copy(np.zeros(shape, dtype))
    with pytest.raises(
        RuntimeError, match=rf'^input "pixels": expected .*\[1,1,8,8\], got {dtype}.*$'
    ):
        network.forward()
    network.get_io_tensor("pixels").set_data_by_copy(np.load(MODELS / "seven.npy"))
    assert run(network, "digit") == 7


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(RuntimeError, match=r"no tensor 'nope'; there are \['x', 'y'\]"):
        loaded().get_io_tensor("nope")


def test_files_that_do_not_load_are_told_apart():
    config = ml.LiteConfig()
    for data, message in (
        (dumps.aes(dumps.affine()), "looks encrypted"),
        (b"text", "not a MegEngine"),
    ):
        with pytest.raises(RuntimeError, match=message):
            loaded(data, config)
    config.bare_model_cryption_name = "AES_default"
    with pytest.raises(RuntimeError, match="the key or the method is wrong"):
        loaded(dumps.aes(dumps.affine(), bytes(32)), config)
    assert loaded(CASES / "containers/testcases_no_assert_v1.mge").get_all_input_name()


def test_more_kinds_of_argument():
    config = ml.LiteConfig()
    config.discrete_input_name, config.device_id = "x", 2
    assert loaded(io.BytesIO(dumps.affine()), config).get_discrete_tensor("x", 1).nbytes == 12
    assert "'device_id': 2" in repr(config)


def test_a_wrong_item_costs_no_slot():
    batch = ml.TensorBatchCollector((1, 3), "float32", CPU)
    with pytest.raises(AssertionError, match=r"must be float32\[3\], and this one is int8\[3\]"):
        batch.collect(np.zeros(3, np.int8))
    with pytest.raises(AssertionError):
        batch.collect_by_ctypes(X.ctypes.data, 5)
    assert batch.collect(X[0]) == 0


def test_folders_are_made(tmp_path):
    ml.LiteGlobal.set_tensorrt_cache(str(tmp_path / "engines"))
    ml.LiteGlobal.dump_tensorrt_cache()
    network = loaded()
    network.io_bin_dump(str(tmp_path / "a" / "b"))
    run(network)
    assert (tmp_path / "engines").is_dir() and list((tmp_path / "a" / "b").iterdir())


def test_extra_info():
    data = dumps.packed(dumps.affine(), {"extra_info": {"labels": ["cat"]}})
    assert loaded(data).get_model_extra_info() == {"labels": ["cat"]}


def test_the_import_is_silent(python):
    done = python("import megenginelite")
    assert done.stdout == done.stderr == ""


@pytest.mark.parametrize("shape_only_in_source", [False, True])
def test_a_shape_only_output_is_not_shared_with_the_weights(shape_only_in_source):
    only_shape = ml.LiteNetworkIO(outputs=[ml.LiteIO("y", io_type=ml.LiteIOType.LITE_IO_SHAPE)])
    source = ml.LiteNetwork(io=only_shape if shape_only_in_source else None)
    sharer = ml.LiteNetwork(io=None if shape_only_in_source else only_shape)
    source.load(dumps.affine())
    sharer.share_weights_with(source)
    assert (run(sharer) == shape_only_in_source).all()
