"""The C functions one by one, called from this process through the headers' declarations."""

import contextlib
import functools
import gc
import json
import re
import threading
import warnings

import cffi
import numpy as np
import pytest

import c
import lite
from dumps import Writer, affine, branches, double_rc4, slow
from lite.frontends.megengine import params
from lite.frontends.megengine.dump import ciphers
from lite.program import COMPILED_MAGIC
from recorded import ROOT, Case

ffi = cffi.FFI()
ffi.cdef(c.declarations().replace("LITE_API", ""))
NULL = ffi.NULL
X = np.arange(6, dtype=np.float32).reshape(2, 3)
DTYPES = {0: "float32", 1: "float16", 2: "int32", 3: "int16", 4: "int8", 5: "uint8", 7: "uint16"}
DTYPES[9] = "bool"
NEWER = COMPILED_MAGIC + bytes([255] * 56)


class Failure(Exception):
    pass


class Api:
    """`api.forward(n)` calls LITE_forward, and raises its error."""

    def __init__(self, library=c.LIBRARIES["python"]):
        self.lib, self.is_runtime = ffi.dlopen(str(library.path)), library.is_runtime
        self.file = functools.cache(library.file)

    def __getattr__(self, name):
        def call(*arguments):
            status = getattr(self.lib, f"LITE_{name}")(*arguments)
            assert status in (0, -1)
            if status:
                raise Failure(ffi.string(self.lib.LITE_get_last_error()).decode())

        return call

    def get(self, name, ctype, *arguments):
        result = ffi.new(f"{ctype}*")
        getattr(self, name)(*arguments, result)
        return result[0]

    def config(self, **fields):
        config = ffi.new("LiteConfig*", self.lib.default_config()[0])
        for name, value in fields.items():
            setattr(config, name, value)
        return config[0]

    def network(self, dump=None, **fields):
        made = ffi.new("LiteNetwork*")
        self.make_network_config(made, self.config(**fields))
        if dump is not None:
            self.load(made[0], dump)
        return made[0]

    def load(self, network, dump):
        """The runtime gets a model in compiled form, and other bytes as they are."""
        with contextlib.suppress(lite.InvalidModel):
            dump = self.file(bytes(dump))
        self.load_model_from_mem(network, ffi.from_buffer(bytes(dump)), len(dump))

    def tensor(self, shape, data_type=0):
        description = 0, (shape, len(shape), data_type), 0, 0
        return self.get("make_tensor", "LiteTensor", description)

    def io(self, network, name):
        return self.get("get_io_tensor", "LiteTensor", network, name.encode(), 0)

    def view(self, tensor):
        layout = self.get("get_tensor_layout", "LiteLayout", tensor)
        size = self.get("get_tensor_total_size_in_byte", "size_t", tensor)
        data = ffi.buffer(self.get("get_tensor_memory", "void*", tensor), size)
        return np.frombuffer(data, DTYPES[layout.data_type]).reshape(
            [*layout.shapes][: layout.ndim]
        )

    def run(self, network, output="y", **feed):
        for name, values in feed.items():
            self.view(self.io(network, name))[...] = values
        self.forward(network)
        self.wait(network)
        return self.view(self.io(network, output)).copy()


@pytest.fixture(scope="module", params=c.LIBRARIES)
def api(request):
    return Api(c.LIBRARIES[request.param])


only_python = pytest.mark.parametrize("api", ["python"], indirect=True)
only_runtime = pytest.mark.parametrize("api", ["runtime"], indirect=True)


PROTOTYPES = {
    name: [" ".join(parameter.split()) for parameter in parameters.split(",")]
    for name, parameters in re.findall(r"LITE_API int LITE_(\w+)\(([^)]*)\)", c.declarations())
}
HANDLE = re.compile(r"\bLite(Network|Tensor) ")
REFUSED = {
    "set_runtime_thread_affinity": "affinity",
    "set_memory_allocator": "allocator",
    "get_static_memory_alloc_info": "static memory plan",
    "register_parse_info_func": "only as JSON",
    "register_memory_pair": "physical memory",
    "clear_memory_pair": "physical memory",
    "lookup_physic_ptr": "physical memory",
}


def harmless_arguments(api, name):
    """Live handles, zeroed memory, and zeros."""
    arguments = []
    for text, ctype in zip(
        PROTOTYPES[name], ffi.typeof(getattr(api.lib, f"LITE_{name}")).args, strict=True
    ):
        if kind := HANDLE.search(text):
            arguments.append(api.network() if kind[1] == "Network" else api.tensor([2, 3]))
        elif ctype.kind == "function":
            arguments.append(ffi.callback(ctype, lambda *_: 0))
        elif ctype.kind == "pointer":
            item = "char" if ctype.item.kind == "void" else ctype.item.cname
            arguments.append(ffi.new(f"{item}[64]"))
        else:
            arguments.append(ffi.new(f"{ctype.cname}*")[0])
    return arguments


@pytest.mark.parametrize(
    ("name", "index"),
    [
        (name, index)
        for name, parameters in PROTOTYPES.items()
        for index, text in enumerate(parameters)
        if HANDLE.search(text) and name not in REFUSED
    ],
)
def test_every_function_refuses_a_bad_handle(api, name, index):
    kind = HANDLE.search(PROTOTYPES[name][index])[1].lower()
    stale, other = api.network(), api.tensor([1])
    if kind == "tensor":
        stale, other = other, stale
    getattr(api, f"destroy_{kind}")(stale)
    bad = {"is NULL": NULL, "but that of a": other, "not the handle": ffi.cast("void*", 0x1230)}
    if not name.startswith("destroy"):
        bad["has been destroyed"] = stale
    for message, handle in bad.items():
        arguments = harmless_arguments(api, name)
        arguments[index] = handle
        with pytest.raises(Failure, match=f"^LITE_{name}: .*{message}"):
            getattr(api, name)(*arguments)


OPTIONAL = re.compile(r"\* (user_data|step|key|index|tensors)$")


@pytest.mark.parametrize(
    ("name", "index"),
    [
        (name, index)
        for name, parameters in PROTOTYPES.items()
        for index, text in enumerate(parameters)
        if re.search(r"\*|Callback", text) and not OPTIONAL.search(text)
        if name not in REFUSED and not name.startswith(("get_all", "get_model_labels"))
    ],
)
def test_every_function_refuses_a_null_pointer(api, name, index):
    arguments = harmless_arguments(api, name)
    arguments[index] = NULL
    with pytest.raises(Failure, match="is NULL"):
        getattr(api, name)(*arguments)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_done_is_refused_by_name(api, name):
    with pytest.raises(Failure, match=f"^LITE_{name}: .*{REFUSED[name]}"):
        getattr(api, name)(*harmless_arguments(api, name))


@pytest.mark.parametrize("number", DTYPES)
def test_data_types_have_the_numbers_of_the_header(api, number):
    w = Writer()
    network = api.network(w.v2(y=w.input("x", (2, 3), DTYPES[number])))
    result = api.run(network, "y", x=X)
    assert result.dtype == DTYPES[number] and np.array_equal(result, X.astype(result.dtype))
    assert api.view(api.tensor([2], number)).dtype == DTYPES[number]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (([1], 1, 77), "77"),
        (([1], 8, 0), "at most 7 axes"),
        (([2**62, 2**62], 2, 0), "no memory"),
    ],
)
def test_a_bad_layout_is_an_error(api, layout, message):
    tensor = api.tensor([2, 3])
    with pytest.raises(Failure, match=message):
        api.set_tensor_layout(tensor, layout)
    assert api.view(tensor).shape == (2, 3)


def as_sizes(numbers):
    return [number % 2**64 for number in numbers]


@pytest.mark.parametrize(
    ("start", "end", "step", "taken"),
    [
        (1, 9, 1, [1, 2, 3, 4]),
        (1, -1, 1, [1, 2, 3]),
        (-2, 5, 1, [3, 4]),
        (0, 2**63 - 1, 2, [0, 2, 4]),
        (9, 1, -1, [4, 3, 2]),
        (0, -5, 1, []),
        (3, 2, 1, []),
        (7, 9, 1, []),
    ],
)
def test_a_slice_takes_what_megengine_lite_takes(api, start, end, step, taken):
    whole, copy = api.tensor([5]), api.tensor([5])
    api.view(whole)[:] = range(5)
    bounds = (as_sizes([number]) for number in (start, end, step))
    api.tensor_copy(copy, api.get("tensor_slice", "LiteTensor", whole, *bounds, 1))
    assert api.view(copy).tolist() == taken


def test_joining_no_tensors_gives_an_empty_one(api):
    joined = api.get("tensor_concat", "LiteTensor", NULL, 0, 0, api.lib.LITE_DEVICE_DEFAULT, -1)
    assert api.get("get_tensor_total_size_in_byte", "size_t", joined) == 0
    assert api.get("get_tensor_layout", "LiteLayout", joined).ndim == 0


def test_a_bad_index_is_an_error(api):
    tensor, network = api.tensor([2, 3]), api.network(affine())
    for start, end in (([0], as_sizes([-3])), (as_sizes([-3]), [1]), ([0, 0, 0], [1, 1, 1])):
        with pytest.raises(Failure, match="has no slice"):
            api.get("tensor_slice", "LiteTensor", tensor, start, end, NULL, len(start))
    with pytest.raises(Failure, match="step"):
        api.get("tensor_slice", "LiteTensor", tensor, [0], [1], [0], 1)
    for index in ([2], [0, 3], [0, 0, 0]):
        with pytest.raises(Failure, match="has no element"):
            api.get("get_tensor_memory_with_index", "void*", tensor, index, len(index))
    with pytest.raises(Failure, match="no index 1"):
        api.get("get_output_name", "char*", network, 1)
    with pytest.raises(Failure, match="cannot join"):
        api.get("tensor_concat", "LiteTensor", [tensor], -1, 0, 0, 0)
    with pytest.raises(Failure, match="NULL"):
        api.get("tensor_concat", "LiteTensor", NULL, 1, 0, 0, 0)


def test_a_long_message_is_cut_between_characters(api):
    for name in ("é" * 3000, "x" + "é" * 3000):
        with pytest.raises(Failure, match=r"éé$"):
            api.io(api.network(affine()), name)


def test_a_networks_tensors_end_with_it_and_their_slices_do_not(api):
    network = api.network(affine())
    api.run(network, x=X)
    y = api.io(network, "y")
    row = api.get("tensor_slice", "LiteTensor", y, [1], [2], NULL, 1)
    api.destroy_network(network)
    api.destroy_tensor(y)
    with pytest.raises(Failure, match="has been destroyed"):
        api.view(y)
    assert api.view(row).tolist() == [[7, 9, 11]]


@only_python
def test_destroying_frees_everything(api):
    def alive():
        gc.collect()
        return sum(
            type(item) in (lite.Network, lite.Model, lite.Tensor) for item in gc.get_objects()
        )

    before, callback = alive(), ffi.callback("LiteStartCallback", lambda *_: 0)
    network, tensor = api.network(affine()), api.tensor([4])
    api.set_start_callback(network, callback)
    api.run(network, x=X)
    assert alive() > before
    api.destroy_network(network)
    api.destroy_tensor(tensor)
    assert alive() <= before


def test_loading_again(api):
    network = api.network(affine())
    x = api.io(network, "x")
    api.load(network, affine())
    with pytest.raises(Failure):
        api.load(network, b"this is not a model")
    assert api.io(network, "x") == x and np.array_equal(api.run(network, x=X), 2 * X + 1)
    api.load(network, c.MODEL.read_bytes())
    assert np.array_equal(api.run(network, x=-X), np.maximum(1 - 2 * X, 0))
    with pytest.raises(Failure, match="has been destroyed"):
        api.view(x)


def test_destroy_waits_for_the_pass_and_its_callback(api):
    network, seen = api.network(slow()), []
    api.view(api.io(network, "x"))[...] = 3

    @ffi.callback("LiteAsyncCallback")
    def done():
        api.wait(network)
        seen.append(api.view(api.io(network, "y")).mean())
        return 0

    api.set_async_callback(network, done)
    api.forward(network)
    api.destroy_network(network)
    assert seen == [3]


def test_a_failed_pass_calls_back_and_wait_reports_it(api):
    w = Writer()
    x, expected = w.input("x", (1,)), w.const([0.0])
    equal = w.op("AssertEqual", params.AssertEqual(), expected, x, w.elemwise("ABS", x))
    network, called = api.network(w.v2(y=equal)), threading.Event()
    done = ffi.callback("LiteAsyncCallback", lambda: called.set() or 0)
    api.set_async_callback(network, done)
    api.view(api.io(network, "x"))[0] = 1
    api.forward(network)
    assert called.wait(60)
    with pytest.raises(Failure, match=r"^LITE_wait: .*AssertEqual"):
        api.wait(network)
    assert api.run(network, x=0).tolist() == [0]


def test_wait_notices_what_happened_since_a_short_pass(api):
    network, calls = api.network(affine()), []
    finish = ffi.callback("LiteFinishCallback", lambda *_: calls.append(1) or 0)
    other = api.network(affine())
    for _ in range(50):
        api.forward(network)
        api.forward(other)
    api.set_finish_callback(network, finish)
    api.destroy_network(other)
    api.wait(network)
    assert calls == [1]
    with pytest.raises(Failure, match="has been destroyed"):
        api.wait(other)


def test_a_discrete_input(api):
    name = ffi.new("char[]", b"x")
    network = api.network(affine(), discrete_input_name=name)
    items = [api.get("get_discrete_tensor", "LiteTensor", network, name, i, 1) for i in (0, 1, 0)]
    assert items[0] == items[2] != items[1]
    for item, row in zip(items, X, strict=False):
        api.view(item)[...] = row
    assert np.array_equal(api.run(network), 2 * X + 1)


def test_an_old_callers_config_may_end_in_garbage(api):
    garbage = {"auto_optimize_inference": 0x5A5A, "discrete_input_name": ffi.cast("char*", 24)}
    assert np.array_equal(api.run(api.network(affine(), **garbage), x=X), 2 * X + 1)
    dump, config = api.file(affine()), api.config(**garbage)
    arguments = ffi.from_buffer(dump), len(dump), config
    first, again = (
        api.get("get_model_io_info_by_memory", "LiteNetworkIO", *arguments) for _ in range(2)
    )
    assert (ffi.string(first.inputs.name), first.output_size) == (b"x", 1)
    assert first.inputs == again.inputs


def test_a_model_brings_its_labels_and_prepares_pictures_itself(api):
    network = api.network((ROOT / "tests/packs/version_3.lite").read_bytes())
    size, labels = ffi.new("size_t*"), ffi.new("char*[2]")
    api.get_model_labels(network, size, NULL)
    api.get_model_labels(network, NULL, labels)
    assert (size[0], [ffi.string(label).decode() for label in labels]) == (2, ["cat", "Bär"])
    options = json.loads(ffi.string(api.get("get_model_preprocessing", "char*", network)))
    assert options["picture_input"] == "rgb" and options["crop_ratio"] == 0.8
    api.set_tensor_layout(api.io(network, "x"), ([1, 6, 7, 3], 4, 5))
    got = api.run(network, x=np.arange(0, 252, 2).reshape(1, 6, 7, 3))
    np.testing.assert_allclose(got.ravel(), [1.157, 0.454], atol=0.02)  # In float it is 2.005.

    api.get_model_labels(network := api.network(affine()), size, NULL)
    assert (size[0], ffi.string(api.get("get_model_preprocessing", "char*", network))) == (0, b"")


def test_a_packed_models_settings(api):
    case = Case("containers/packed_full_info_v2")
    network, info = api.network(case.path.read_bytes()), ffi.new("char**")
    size = api.get("get_model_extra_info", "int", network, info)
    assert json.loads(ffi.unpack(info[0], size)) == {"labels": ["a", "b"], "threshold": 0.5}
    assert api.get("get_cpu_threads_number", "size_t", network) == 2
    case.check({"logits": api.run(network, "logits", **case.feeds[0])})

    network = api.network()
    api.extra_configure(network, [1])
    api.load(network, case.path.read_bytes())
    assert api.get("get_model_extra_info", "int", network, info) == 0
    assert api.get("get_cpu_threads_number", "size_t", network) == 1


def test_ciphers(api, monkeypatch):
    monkeypatch.setattr(ciphers, "_ciphers", dict(ciphers._ciphers))

    @ffi.callback("LiteDecryptionFunc")
    def xor(data, size, key, key_size, plain):
        if plain:
            ffi.memmove(plain, np.frombuffer(ffi.buffer(data, size), np.uint8) ^ key[0], size)
        return size

    def result(dump, cipher):
        name = ffi.new("char[]", cipher)
        return api.run(api.network(dump, bare_model_cryption_name=name), x=X)

    plain = np.frombuffer(api.file(affine()), np.uint8)
    api.register_decryption_and_key(b"xor", xor, [5], 1)
    assert np.array_equal(result(plain ^ 5, b"xor"), 2 * X + 1)
    api.update_decryption_or_key(b"xor", NULL, [9], 1)
    api.update_decryption_or_key(b"xor", xor, NULL, 0)
    assert np.array_equal(result(plain ^ 9, b"xor"), 2 * X + 1)
    assert np.array_equal(result(double_rc4(bytes(plain)), b"RC4_default"), 2 * X + 1)
    with pytest.raises(Failure, match="key or the method is wrong"):
        result(plain ^ 5, b"xor")


def test_settings_hints_and_dumps(api, tmp_path):
    def path(name):
        return bytes(tmp_path / name)

    network = api.network()
    for name, ctype in (
        ("device_id", "int"),
        ("stream_id", "int"),
        ("cpu_threads_number", "size_t"),
    ):
        getattr(api, f"set_{name}")(network, 2)
        assert api.get(f"get_{name}", ctype, network) == 2
    api.use_tensorrt(network)
    api.set_network_algo_policy(network, 2 | 4)
    api.set_network_algo_fastrun_config(network, 1, 1)
    api.share_runtime_memroy(network, api.network(affine()))
    api.enable_global_layout_transform(network)
    api.set_persistent_cache(path("cache"), 0)
    api.set_tensor_rt_cache(path("engines"))
    api.load(network, affine())
    api.set_network_algo_workspace_limit(network, 1)
    assert np.array_equal(api.run(network, x=X), 2 * X + 1)
    api.dump_persistent_cache(path("cache"))
    api.dump_tensor_rt_cache()
    assert (tmp_path / "cache").read_bytes() == bytes(4)
    with pytest.raises(Failure, match="has not loaded"):
        api.set_cpu_threads_number(network, 1)


@only_python
def test_profiles_and_dumps(api, tmp_path):
    def path(name):
        return bytes(tmp_path / name)

    network = api.network()
    api.enable_global_layout_transform(network)
    api.load(network, affine())
    api.enable_profile_performance(network, path("profile.json"))
    api.enable_io_txt_dump(network, path("values.txt"))
    api.enable_io_bin_dump(network, path("values"))
    assert np.array_equal(api.run(network, x=X), 2 * X + 1)
    api.dump_layout_transform_model(network, path("again.mge"))
    assert (tmp_path / "again.mge").read_bytes() == affine()
    assert json.loads((tmp_path / "profile.json").read_text())
    assert (tmp_path / "values.txt").read_text() and list((tmp_path / "values").iterdir())


@only_runtime
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("set_tuning", "lite-run compile --tuning"),
        ("enable_profile_performance", "lite-run profile"),
        ("enable_io_txt_dump", "embeds Python"),
        ("enable_io_bin_dump", "embeds Python"),
        ("dump_layout_transform_model", "Use it as it is"),
        ("load_model_from_path", "lite-run compile MODEL"),
    ],
)
def test_what_needs_the_other_library_says_what_to_do(api, name, advice):
    with pytest.raises(Failure, match=f"^LITE_{name}: .*{advice}"):
        getattr(api, name)(api.network(affine()), bytes(c.MODEL))


@only_python
def test_a_compiled_file_says_where_it_runs(api):
    with pytest.raises(Failure, match="only the C runtime loads"):
        api.network(c.LIBRARIES["runtime"].file(affine()))


def test_tensors_that_share_memory_or_have_gaps(api):
    """A recurrent model's output is often its next input, and a caller's memory may be anywhere."""
    w = Writer()
    x = w.input("x", (2, 3))
    doubled = w.elemwise("ADD", x, x)
    network = api.network(w.v2(y=w.elemwise("SUB", w.elemwise("MUL", doubled, x), x), z=doubled))
    x, y, z = (api.io(network, name) for name in "xyz")
    api.tensor_share_memory_with(z, x)
    assert np.array_equal(api.run(network, x=X), 2 * X * X - X)
    assert np.array_equal(api.view(x), 2 * X)
    whole = api.tensor([2, 12])
    api.view(whole)[:, 5::-2] = X
    for tensor, bounds in ((x, (5, 0, -2)), (y, (6, 12, 2))):
        bounds = (
            as_sizes([first, number]) for first, number in zip((0, 2, 1), bounds, strict=True)
        )
        api.tensor_share_memory_with(
            tensor, api.get("tensor_slice", "LiteTensor", whole, *bounds, 2)
        )
    api.reset_tensor_memory(z, (odd := ffi.new("char[25]")) + 1, 24)
    api.forward(network)
    api.wait(network)
    assert np.array_equal(api.view(whole)[:, 6::2], 2 * X * X - X)
    assert ffi.buffer(odd)[1:] == (2 * X).tobytes()


def test_listed_shapes_give_the_outputs_theirs_before_a_run(api):
    name, made = ffi.new("char[]", b"x"), ffi.new("LiteNetwork*")
    listed = ffi.new("LiteIO[]", [(name, 1, 0, ([5, 4], 2, 0))])
    api.make_network(made, api.config(), (listed, NULL, 1, 0))
    api.load(made[0], affine())
    assert np.array_equal(api.view(api.io(made[0], "y")), np.zeros((5, 4)))


@only_python
def test_a_tuning(api, tmp_path):
    lite.tune(affine(), threads=2, devices=["cpu"]).save(tmp_path / "tuning.json")
    network, other = api.network(), api.network()
    for each in (network, other):
        api.set_tuning(each, bytes(tmp_path / "tuning.json"))
    api.load(network, affine())
    assert api.get("get_cpu_threads_number", "size_t", network) == min(2, lite.device_count("cpu"))
    assert np.array_equal(api.run(network, x=X), 2 * X + 1)
    with pytest.raises(Failure, match="made for another model"):
        api.load(other, affine((5,)))
    with pytest.raises(Failure, match="no tuning file"):
        api.set_tuning(api.network(), bytes(c.MODEL))


def test_the_log_level_governs_warnings(api, capfd):
    assert api.get("get_log_level", "LiteLogLevel") == api.lib.ERROR
    api.set_loader_lib_path(bytes(c.MODEL))
    api.set_log_level(api.lib.WARN)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            api.set_loader_lib_path(bytes(c.MODEL))
        said = [*(str(each.message) for each in caught), *capfd.readouterr().err.splitlines()]
        assert len(said) == 1 and "no vendor operator library" in said[0]
    finally:
        api.set_log_level(api.lib.ERROR)


def test_errors_have_kinds(api):
    def kind_of(call):
        with pytest.raises(Failure):  # which reads the message
            call()
        assert api.lib.LITE_get_last_error_code() == api.lib.LITE_INTERNAL_ERROR
        return ffi.string(ffi.cast("LiteErrorKind", api.lib.LITE_get_last_error_kind()))

    w, limited, gpus = Writer(), api.network(), lite.device_count("cuda")
    engine = w.v2(y=w.op("TensorRTRuntime", None, w.input("x", (1,))))
    api.set_option(limited, b"memory_limit", b"1000")
    calls = {
        "FILE": lambda: api.load_model_from_path(api.network(), b"no/such.mge"),
        "INVALID_MODEL": lambda: api.network(b"this is not a model"),
        "UNSUPPORTED": lambda: api.network(NEWER if api.is_runtime else engine),
        "DEVICE_UNAVAILABLE": lambda: api.network(affine(), device_type=1, device_id=gpus),
        "INVALID_INPUT": lambda: api.forward(NULL),
        "RUN_FAILED": lambda: api.run(api.network(branches()), "checked", b=1),
        "OUT_OF_MEMORY": lambda: (api.load(limited, slow()), api.run(limited)),
    }
    assert [kind_of(call) for call in calls.values()] == [f"LITE_ERROR_{kind}" for kind in calls]
    api.lib.LITE_clear_last_error()
    assert api.lib.LITE_get_last_error_kind() == api.lib.LITE_ERROR_NONE


def test_a_thread_gets_the_kind_of_its_own_error(api):
    with pytest.raises(Failure):
        api.network(b"this is not a model")
    other = threading.Thread(target=api.lib.LITE_forward, args=[NULL])
    other.start()
    other.join()
    assert api.lib.LITE_get_last_error_kind() == api.lib.LITE_ERROR_INVALID_MODEL
