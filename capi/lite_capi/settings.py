"""The functions of network_c.h that set or get a network's options."""

import megenginelite as mge
from lite_capi.entries import Nullable, Pointer, Struct, entry
from lite_capi.network_handle import networks


@entry
def LITE_extra_configure(network: int, extra_config: Struct) -> None:
    disabled = bool(extra_config.disable_configure_by_model_info)
    networks[network].extra_configure(mge.LiteExtraConfig(disabled))


@entry
def LITE_set_device_id(network: int, device_id: int) -> None:
    networks[network].device_id = device_id


@entry
def LITE_get_device_id(network: int, device_id: Pointer) -> None:
    device_id[0] = networks[network].device_id


@entry
def LITE_get_device_type(network: int, device_type: Pointer) -> None:
    device_type[0] = networks[network].device_type


@entry
def LITE_set_stream_id(network: int, stream_id: int) -> None:
    networks[network].stream_id = stream_id


@entry
def LITE_get_stream_id(network: int, stream_id: Pointer) -> None:
    stream_id[0] = networks[network].stream_id


@entry
def LITE_set_cpu_threads_number(network: int, threads: int) -> None:
    networks[network].threads_number = threads


@entry
def LITE_get_cpu_threads_number(network: int, threads: Pointer) -> None:
    threads[0] = networks[network].threads_number


@entry
def LITE_set_cpu_inplace_mode(network: int) -> None:
    networks[network].enable_cpu_inplace_mode()


@entry
def LITE_is_cpu_inplace_mode(network: int, is_inplace: Pointer) -> None:
    is_inplace[0] = networks[network].is_cpu_inplace_mode()


@entry
def LITE_enable_profile_performance(network: int, path: str) -> None:
    networks[network].enable_profile_performance(path)


@entry
def LITE_enable_io_txt_dump(network: int, path: str) -> None:
    networks[network].io_txt_dump(path)


@entry
def LITE_enable_io_bin_dump(network: int, folder: str) -> None:
    networks[network].io_bin_dump(folder)


@entry
def LITE_use_tensorrt(network: int) -> None:
    networks[network].use_tensorrt()


@entry
def LITE_set_tuning(network: int, path: str) -> None:
    networks[network].set_tuning(path)


@entry
def LITE_set_network_algo_policy(network: int, strategy: int) -> None:
    networks[network].set_network_algo_policy(strategy)


@entry
def LITE_set_network_algo_fastrun_config(network: int, batch_size: int, equal: int) -> None:
    networks[network].set_network_algo_policy(0, batch_size, bool(equal))


@entry
def LITE_set_network_algo_workspace_limit(network: int, limit: int) -> None:
    networks[network].set_network_algo_workspace_limit(limit)


@entry
def LITE_share_runtime_memroy(target: int, source: int) -> None:
    networks[target].share_runtime_memroy(networks[source])


@entry
def LITE_enable_global_layout_transform(network: int) -> None:
    networks[network].enable_global_layout_transform()


@entry
def LITE_dump_layout_transform_model(network: int, path: str) -> None:
    networks[network].dump_layout_transform_model(path)


@entry
def LITE_get_static_memory_alloc_info(network: int, folder: str) -> None:
    networks[network].get_static_memory_alloc_info(folder)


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
