"""Implements the functions of network_c.h that set or get a network's options."""

import lite
from lite.compat import options, process
from lite_capi.entries import Nullable, Pointer, Struct, entry
from lite_capi.network_handle import networks


@entry
def LITE_set_option(network: int, name: str, value: str) -> None:
    handle = networks[network]
    handle.set_option(name, options.from_text(name, value, handle.options.get(name)))


@entry
def LITE_extra_configure(network: int, extra_config: Struct) -> None:
    networks[network].use_model_settings(not extra_config.disable_configure_by_model_info)


@entry
def LITE_set_device_id(network: int, device_id: int) -> None:
    networks[network].before_load("it").device_id = device_id


@entry
def LITE_get_device_id(network: int, device_id: Pointer) -> None:
    device_id[0] = networks[network].device_id


@entry
def LITE_get_device_type(network: int, device_type: Pointer) -> None:
    device_type[0] = networks[network].device_type


@entry
def LITE_set_stream_id(network: int, stream_id: int) -> None:
    networks[network].before_load("it").stream_id = stream_id


@entry
def LITE_get_stream_id(network: int, stream_id: Pointer) -> None:
    stream_id[0] = networks[network].stream_id


@entry
def LITE_set_cpu_threads_number(network: int, threads: int) -> None:
    networks[network].set_threads(threads)


@entry
def LITE_get_cpu_threads_number(network: int, threads: Pointer) -> None:
    threads[0] = networks[network].threads


@entry
def LITE_set_cpu_inplace_mode(network: int) -> None:
    networks[network].before_load("it").in_place = True


@entry
def LITE_is_cpu_inplace_mode(network: int, is_inplace: Pointer) -> None:
    is_inplace[0] = networks[network].in_place


@entry
def LITE_enable_profile_performance(network: int, path: str) -> None:
    networks[network].profile_path = path


@entry
def LITE_enable_io_txt_dump(network: int, path: str) -> None:
    networks[network].dump_text(path)


@entry
def LITE_enable_io_bin_dump(network: int, folder: str) -> None:
    networks[network].dump_binary(folder)


@entry
def LITE_use_tensorrt(network: int) -> None:
    networks[network].before_load("it").tensorrt = True


@entry
def LITE_set_tuning(network: int, path: str) -> None:
    networks[network].before_load("it").set_option("tuning", lite.Tuning.load(path))


@entry
def LITE_set_network_algo_policy(network: int, strategy: int) -> None:
    networks[network].set_policy(strategy)


@entry
def LITE_set_network_algo_fastrun_config(network: int, batch_size: int, equal: int) -> None:
    networks[network].set_policy(0)


@entry
def LITE_set_network_algo_workspace_limit(network: int, limit: int) -> None:
    networks[network].loaded()


@entry
def LITE_share_runtime_memroy(target: int, source: int) -> None:
    _ = networks[target].before_load("it"), networks[source]


@entry
def LITE_enable_global_layout_transform(network: int) -> None:
    networks[network].before_load("it").transforms_layouts = True


@entry
def LITE_dump_layout_transform_model(network: int, path: str) -> None:
    networks[network].save_model(path)


@entry
def LITE_get_static_memory_alloc_info(network: int, folder: str) -> None:
    process.refuse_memory_plan()


@entry
def LITE_set_runtime_thread_affinity(network: int, callback: Nullable) -> None:
    raise NotImplementedError(
        "lite cannot call back on ONNX Runtime's threads. They inherit the affinity of the thread "
        "that loads or runs the network, so set that"
    )


@entry
def LITE_set_memory_allocator(network: int, allocate: Nullable, release: Nullable) -> None:
    raise NotImplementedError(
        "lite cannot use a caller's allocator. LITE_reset_tensor gives an input or output your "
        "own memory"
    )
