"""Every public name of MegEngine Lite's Python package, with its behaviour there."""

import ctypes
import importlib
import json
import os
import struct
import threading
from enum import IntEnum

import numpy as np
import pytest

import dumps
import megenginelite as ml
import scenarios
from dumps import Writer
from recorded import CASES, Case

X = np.arange(6, dtype=np.float32).reshape(2, 3)
CPU = ml.LiteDeviceType.LITE_CPU


def loaded(model=None, *arguments):
    network = ml.LiteNetwork(*arguments)
    network.load(model or dumps.affine())
    return network


def run(network, name="y"):
    network.forward()
    network.wait()
    return network.get_io_tensor(name).to_numpy()


def tensor_of(array):
    tensor = ml.LiteTensor()
    tensor.set_data_by_copy(array)
    return tensor


def two_outputs():
    w = Writer()
    x = w.input("x", (2, 3))
    return w.v2(x=w.elemwise("NEGATE", x), y=w.elemwise("ABS", x))


@pytest.mark.parametrize("scenario", scenarios.ALL)
def test_an_old_program_gives_what_it_gave(scenario):
    with np.load(CASES / "scenarios.npz") as recorded:
        np.testing.assert_allclose(scenario(), recorded[scenario.__name__], 1e-4, 1e-7, strict=True)


def test_a_star_import_and_the_submodules():
    names = {}
    exec("from megenginelite import *", names)
    assert names.keys() >= {
        "c_void_p",
        "POINTER",
        "np",
        "os",
        "LiteNetwork",
        "TensorBatchCollector",
    }
    homes = {"base": "set_log_level", "struct": "LiteBackend", "tensor": "LiteLayout"}
    homes |= {
        "network": "LiteConfig",
        "global_setting": "LiteGlobal",
        "utils": "TensorBatchCollector",
    }
    for module, name in homes.items():
        assert getattr(importlib.import_module(f"megenginelite.{module}"), name) is names[name]
    assert (ml.version, ml.__version__, ml.MAX_DIM) == ("1.13.0", "1.13.0", 7)


@pytest.mark.parametrize(
    ("enum", "members"),
    [
        (ml.LiteLogLevel, "DEBUG 0 INFO 1 WARN 2 ERROR 3"),
        (ml.LiteBackend, "DEFAULT 0"),
        (ml.LiteDeviceType, "CPU 0 CUDA 1 ATLAS 3 NPU 4 CAMBRICON 5 DEVICE_DEFAULT 7"),
        (
            ml.LiteDataType,
            "FLOAT 0 HALF 1 INT 2 INT16 3 INT8 4 UINT8 5 UINT16 6 UINT 7 INT64 8 BOOL 9 DOUBLE 10 "
            "UINT64 11",
        ),
        (ml.LiteTensorPhase, "IO 0 INPUT 1 OUTPUT 2"),
        (ml.LiteIOType, "IO_VALUE 0 IO_SHAPE 1"),
        (
            ml.LiteAlgoSelectStrategy,
            "ALGO_HEURISTIC 1 ALGO_PROFILE 2 ALGO_REPRODUCIBLE 4 ALGO_OPTIMIZED 8",
        ),
    ],
)
def test_enums(enum, members):
    assert issubclass(enum, IntEnum)
    assert " ".join(f"{m.name.removeprefix('LITE_')} {m.value}" for m in enum) == members


def test_layout():
    for dtype in (ml.LiteDataType.LITE_INT16, "int16", np.dtype("int16"), np.int16):
        layout = ml.LiteLayout((2, 3), dtype)
        assert (layout.shapes, layout.ndim, layout.data_type, layout.dtype) == (
            [2, 3],
            2,
            3,
            np.int16,
        )
    layout.shapes = [4]
    assert repr(layout) == "{'shapes': [4], 'ndim': 1, 'data_type': <class 'numpy.int16'>}"
    assert (ml.LiteLayout().ndim, ml.LiteLayout().dtype) == (0, np.float32)
    with pytest.raises(AssertionError):
        ml.LiteLayout([1] * 8)
    assert ml.lite_dtype_2_numpy(ml.LiteDataType.LITE_UINT8) is np.uint8
    assert ml.ctype_to_lite_dtypes[ctypes.c_short] == ml.LiteDataType.LITE_INT16


def test_options_and_config():
    options = ml.LiteOptions()
    values = {name: getattr(options, name) for name, _ in options._fields_}
    assert len(values) == 20
    assert {name: value for name, value in values.items() if value} == {
        "var_sanity_check_first_run": 1,
        "graph_opt_level": 2,
        "async_exec_level": 1,
    }
    config = ml.LiteConfig(ml.LiteDeviceType.LITE_CUDA, options)
    config.options.jit_level = 2
    assert (config.options.jit_level, options.jit_level, config.device_type) == (2, 0, 1)
    assert (config.has_compression, config.device_id, config.backend) == (0, 0, 0)
    assert (config.auto_optimize_inference, config.discrete_input_name) == (0, b"")
    for name in ("AES_default", b"AES_default"):
        config.bare_model_cryption_name = name
        assert config.bare_model_cryption_name == "AES_default"


def test_no_option_changes_a_result():
    config = ml.LiteConfig()
    for name, _ in config.options._fields_:
        setattr(config.options, name, 1)
    config.auto_optimize_inference = 1
    assert (run(loaded(None, config)) == 1).all()


def test_io_records():
    io = ml.LiteIO(b"x", False, ml.LiteIOType.LITE_IO_SHAPE, ml.LiteLayout([2]))
    assert (io.name, io.is_host, io.io_type, io.config_layout.shapes) == ("x", 0, 1, [2])
    assert {io: 1}[io] == 1
    both = ml.LiteNetworkIO([io, ["a", True]], [["b"]])
    both.add_input("c", is_host=False)
    both.add_output(io)
    assert [item.name for item in both.inputs + both.outputs] == ["x", "a", "c", "b", "x"]
    raw = both._create_network_io()
    assert (raw.input_size, raw.output_size, raw.inputs[2].name) == (3, 2, "c")


def test_listed_inputs_and_outputs():
    shape_only = ml.LiteIOType.LITE_IO_SHAPE
    io = ml.LiteNetworkIO(
        [["x", True, shape_only, ml.LiteLayout([5, 3])]], [["y", True, shape_only]]
    )
    network = loaded(two_outputs(), None, io)
    assert network.config.device_type == CPU and network.network_io is io
    assert network.get_all_output_name() == ["y", "x"] and network.get_output_name(0) == "x"
    assert network.get_io_tensor("y").layout.shapes == [5, 3]
    network.get_io_tensor("x").set_data_by_copy(X)
    assert run(network).shape == (2, 3)
    assert (network.get_io_tensor("x").to_numpy() == X).all()  # the input wins, and keeps its data
    assert (network.get_io_tensor(b"x", ml.LiteTensorPhase.LITE_OUTPUT).to_numpy() == -X).all()


def test_model_io_info():
    info = ml.get_model_io_info(str(CASES / "ops/index/cond_take.mge"))
    assert all(io.config_layout.ndim for io in info.inputs)
    assert [io.config_layout.ndim for io in info.outputs][:2] == [0, 0]


def test_tensor_facts():
    tensor = ml.LiteTensor(shapes=[2, 3], dtype="int16", device_id=2, is_pinned_host=True)
    tensor.update()
    assert (tensor.nbytes, tensor.is_continue, tensor.is_pinned_host) == (12, True, True)
    assert (tensor.device_type, tensor.device_id) == (CPU, 2) and "'device_id': 2" in repr(tensor)
    assert ml.LiteTensor(physic_construct=False).to_numpy().shape == (0,)
    with pytest.raises(RuntimeError, match="device type"):
        ml.LiteTensor(device_type=ml.LiteDeviceType.LITE_NPU)


def test_a_smaller_layout_keeps_the_bytes():
    tensor = tensor_of(X.astype(np.int8))
    tensor.layout = [2, 2]
    assert tensor.to_numpy().tolist() == [[0, 1], [2, 3]] and tensor.layout.dtype is np.int8


def test_copying_data_in():
    tensor = tensor_of(X)
    view, copy = tensor.get_data_by_share(), tensor.to_numpy()
    tensor.set_data_by_copy([5, 4, 3, 2, 1, 0])
    assert (view == 5 - X).all() and (copy == X).all()
    tensor.set_data_by_copy(X.ctypes.data_as(ctypes.c_void_p), X.nbytes)
    assert (view == X).all()
    tensor.slice([1], [2]).set_data_by_copy(X[:1])
    assert (view == X[0]).all()
    tensor.set_data_by_copy(X.ctypes.data, layout=ml.LiteLayout([3]))
    assert tensor.to_numpy().tolist() == [0, 1, 2]
    for wrong in ((X.T,), (X.ctypes.data, 5), ("text", 12)):
        with pytest.raises(AssertionError):
            tensor.set_data_by_copy(*wrong)


def test_sharing_data():
    tensor, flat = ml.LiteTensor(ml.LiteLayout([2, 3])), np.zeros(6, np.float32)
    tensor.set_data_by_share(flat)
    flat[4] = 1
    assert tensor.to_numpy()[1, 1] == 1 and tensor.get_ctypes_memory().value == flat.ctypes.data
    tensor.set_data_by_share(flat[:4])
    assert tensor.layout.shapes == [4]
    tensor.set_data_by_share(X.ctypes.data, 16)
    assert tensor.to_numpy().tolist() == [0, 1, 2, 3]
    with pytest.raises(AssertionError):
        tensor.set_data_by_share(X.T)
    short = ml.LiteTensor(ml.LiteLayout([2, 2], "int16"))
    short.set_data_by_share(np.int32([[0, 1], [2, 3]]))
    assert short.to_numpy().tolist() == [[0, 0], [1, 0]]


def test_slice_reshape_fill_and_concat():
    tensor = tensor_of(X)
    part = tensor.slice([0, 0], [-1, 100], [1, 2])
    assert part.to_numpy().tolist() == [[0, 2]] and not part.is_continue
    part.fill_zero()
    tensor.reshape([3, -1])
    assert tensor.to_numpy().tolist() == [[0, 1], [0, 3], [4, 5]]
    assert ml.LiteTensorConcat([], 0).layout.ndim == 0
    assert ml.LiteTensorConcat([tensor, tensor], 1, CPU, 0).layout.shapes == [3, 4]
    for misuse in (
        lambda: tensor.reshape([4]),
        ml.LiteTensor().fill_zero,
        lambda: ml.LiteTensorConcat([tensor], 2),
    ):
        with pytest.raises(RuntimeError):
            misuse()


def test_copying_and_sharing_between_tensors():
    source, copy, alias = tensor_of(X.astype(np.int32)), ml.LiteTensor(), ml.LiteTensor(shapes=[9])
    copy.copy_from(source)
    alias.share_memory_with(source)
    source.fill_zero()
    assert (
        (copy.to_numpy() == X).all()
        and not alias.to_numpy().any()
        and alias.layout == source.layout
    )
    with pytest.raises(RuntimeError, match="float32"):
        tensor_of(X).copy_from(source)


def test_loading(tmp_path):
    path = tmp_path / "m.mge"
    with pytest.raises(FileNotFoundError):
        loaded(str(path))
    path.write_bytes(dumps.affine())
    with path.open("rb") as file:
        assert loaded(file).model_bytes == loaded(path).model_bytes == dumps.affine()
    for early in ("forward", "wait", "get_all_output_name"):
        with pytest.raises(RuntimeError, match="call load first"):
            getattr(ml.LiteNetwork(), early)()


def test_names():
    case = Case("containers/many_inputs_v2")
    network = loaded(case.path)
    assert network.get_all_input_name() == case.facts["inputs"]
    assert [network.get_input_name(index) for index in range(5)] == case.facts["inputs"]
    assert loaded(CASES / "containers/no_inputs_v1.mge").get_all_input_name() is None
    for ask in (network.get_input_name, network.get_output_name):
        with pytest.raises(RuntimeError, match="no index 5"):
            ask(5)


def test_discrete_inputs():
    config = ml.LiteConfig()
    config.discrete_input_name = b"x"
    network = loaded(None, config, ml.LiteNetworkIO([ml.LiteIO("x", layout=ml.LiteLayout([3, 3]))]))
    for index in range(3):
        network.get_discrete_tensor("x", index).set_data_by_share(
            np.full((1, 4), index, np.float32)
        )
    assert run(network).tolist() == [[1] * 4, [3] * 4, [5] * 4]
    for name, index in (("x", 3), ("y", 0)):
        with pytest.raises(RuntimeError):
            network.get_discrete_tensor(name, index)


def test_settings_come_before_load(tmp_path):
    network, other = ml.LiteNetwork(), loaded()
    assert (network.device_id, network.stream_id, network.threads_number) == (0, 0, 1)
    network.device_id, network.stream_id, network.threads_number = 3, 4, 2
    assert not network.is_cpu_inplace_mode()
    switches = [network.enable_cpu_inplace_mode, network.use_tensorrt]
    switches += [
        network.enable_global_layout_transform,
        lambda: network.share_runtime_memroy(other),
    ]
    for switch in switches:
        switch()
    policy = (
        ml.LiteAlgoSelectStrategy.LITE_ALGO_PROFILE | ml.LiteAlgoSelectStrategy.LITE_ALGO_OPTIMIZED
    )
    network.set_network_algo_policy(policy, 1, True)
    with pytest.raises(RuntimeError):
        network.set_network_algo_workspace_limit(1)
    network.load(dumps.affine())
    network.set_network_algo_policy(policy)
    network.set_network_algo_workspace_limit(1)
    assert (network.device_id, network.stream_id, network.threads_number) == (3, 4, 2)
    assert network.is_cpu_inplace_mode() and (run(network) == 1).all()
    late = [
        lambda n=name: setattr(network, n, 1)
        for name in ("device_id", "stream_id", "threads_number")
    ]
    late += [lambda: network.async_with_callback(print), network.get_static_memory_alloc_info]
    for misuse in (*switches, *late, lambda: other.dump_layout_transform_model(tmp_path / "no")):
        with pytest.raises(RuntimeError):
            misuse()
    network.dump_layout_transform_model(tmp_path / "m.mge")
    assert (run(loaded(tmp_path / "m.mge")) == 1).all()


def test_packed_settings_can_be_ignored():
    data = dumps.packed(dumps.affine(), {"device": {"type": "CPU", "number_threads": 2}})
    network = ml.LiteNetwork()
    network.extra_configure(ml.LiteExtraConfig(disable_model_config=True))
    network.load(data)
    assert (network.threads_number, loaded(data).threads_number) == (1, 2)


def test_callbacks_see_the_tensors():
    network, seen = ml.LiteNetwork(), []

    def note(ios):
        seen.extend((io.name, io.config_layout.shapes, t.to_numpy().sum()) for io, t in ios.items())
        return 1

    network.set_start_callback(ml.start_finish_callback(note))
    network.load(dumps.affine())
    network.set_finish_callback(note)
    network.forward()
    assert seen == [("x", [2, 3], 0)]
    network.wait()
    assert seen[1:] == [("y", [2, 3], 6)]


def test_the_async_callback_needs_no_wait():
    network, done = loaded(), threading.Event()
    callback = ml.wrap_async_callback(done.set)
    network.async_with_callback(callback)
    network.forward()
    assert done.wait(30) and isinstance(callback, ml.LiteAsyncCallback)
    assert ml.LiteStartCallback._restype_ is ml.LiteFinishCallback._restype_ is ctypes.c_int


def test_profile_and_dumps(tmp_path):
    network = loaded()
    run(network)
    network.enable_profile_performance(str(tmp_path / "profile.json"))
    network.io_txt_dump(str(tmp_path / "dump.txt"))
    network.io_bin_dump(str(tmp_path))
    for rows in (2, 1):
        network.get_io_tensor("x").set_data_by_copy(X[:rows])
        y = run(network)
    footprints = json.loads((tmp_path / "profile.json").read_text())["profiler"]["opr_footprint"]
    assert [entry["out_shapes"] for entry in footprints.values()] == [[[1, 3]]]
    assert (tmp_path / "dump.txt").read_text().count("name=y ") == 2
    assert (tmp_path / "000007").read_bytes().endswith(y.tobytes())


def test_the_environment(monkeypatch):
    monkeypatch.delenv("CUDA_MODULE_LOADING")
    ml.config_env()
    assert os.environ["CUDA_MODULE_LOADING"] == "LAZY" and ml.check_misc() is None


def test_cipher_names():
    with pytest.raises(RuntimeError, match="already registered"):
        ml.LiteGlobal.register_decryption_and_key("AES_default", scenarios.xor, [1])
    with pytest.raises(RuntimeError, match="RC4_default, SIMPLE_FAST_RC4_default"):
        ml.LiteGlobal.update_decryption_key("unknown", [1])


def test_a_kernel_cache_survives(tmp_path):
    path = tmp_path / "cache"
    ml.LiteGlobal.set_persistent_cache(str(path), always_sync=True)
    ml.LiteGlobal.dump_persistent_cache(str(path))
    assert path.read_bytes() == bytes(4)
    path.write_bytes(cache := struct.pack("<II3sII1sI2s", 1, 3, b"cpu", 1, 1, b"k", 2, b"vv"))
    ml.LiteGlobal.set_persistent_cache(str(path))
    ml.LiteGlobal.dump_persistent_cache(str(path))
    assert path.read_bytes() == cache


def test_other_globals():
    ml.LiteGlobal.try_coalesce_all_free_memory()
    assert 1 <= ml.LiteGlobal.get_device_count(CPU) <= os.cpu_count()
    assert ml.LiteGlobal.get_device_count(ml.LiteDeviceType.LITE_CUDA) >= 0
    for call in (
        lambda: ml.LiteGlobal.set_loader_lib_path("missing.so"),
        lambda: ml.LiteGlobal.register_memory_pair(1, 2, 3, CPU),
        lambda: ml.LiteGlobal.clear_memory_pair(1, 2, CPU),
        lambda: ml.LiteGlobal.lookup_physic_ptr(1, CPU),
    ):
        with pytest.raises(RuntimeError):
            call()


def test_the_batch_collector():
    batch = ml.TensorBatchCollector([3, 3], ml.LiteDataType.LITE_FLOAT, CPU)
    assert (batch.shape, batch.dtype) == ([3, 3], 0)
    batch.collect_id(X[1], 1)
    assert batch.collect(tensor_of(X[0])) == 0
    batch.collect_by_ctypes(X.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 12)
    assert (batch.to_numpy() == X[[0, 1, 0]]).all() and batch.get().layout.shapes == [3, 3]
    assert (batch.get_tensor_at(1).to_numpy() == X[1:]).all()
    with pytest.warns(UserWarning, match="full"):
        assert batch.collect(X[0]) == -1
    batch.free([2, 0])
    assert [batch.collect(X[1]), batch.collect(X[1])] == [2, 0]
    with pytest.raises(AssertionError):
        batch.collect(X)
