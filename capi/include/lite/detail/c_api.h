// The C API as the C++ headers call it. capi/src/generate.py writes this file: do not edit it.
//
// A program for MegEngine's C++ APIs may have a LiteNetwork or a default_config of its own, so
// these names stay in a namespace. Each function has the symbol of its twin in lite-c, which a
// program may include as well.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "../../lite-c/common_enum_c.h"
#include "../../lite-c/macro.h"

#define LITE_IMPORT(name, ...) name(__VA_ARGS__) __asm__(#name)

namespace lite {
namespace detail {

typedef struct LiteLayout { size_t shapes[7]; size_t ndim; LiteDataType data_type; } LiteLayout;
typedef struct LiteTensorDesc { int is_pinned_host; LiteLayout layout; LiteDeviceType device_type;
    int device_id; } LiteTensorDesc;
typedef void* LiteTensor;
LITE_API int LITE_IMPORT(LITE_make_tensor, const LiteTensorDesc description, LiteTensor* tensor);
LITE_API int LITE_IMPORT(LITE_destroy_tensor, LiteTensor tensor);
LITE_API int LITE_IMPORT(LITE_set_tensor_layout, LiteTensor tensor, const LiteLayout layout);
LITE_API int LITE_IMPORT(LITE_reset_tensor_memory, LiteTensor tensor, void* data, size_t
    size_in_bytes);
LITE_API int LITE_IMPORT(LITE_reset_tensor, LiteTensor tensor, const LiteLayout layout, void* data);
LITE_API int LITE_IMPORT(LITE_tensor_reshape, LiteTensor tensor, const int* shape, int size);
LITE_API int LITE_IMPORT(LITE_tensor_slice, const LiteTensor tensor, const size_t* start, const
    size_t* end, const size_t* step, size_t size, LiteTensor* slice);
LITE_API int LITE_IMPORT(LITE_tensor_fill_zero, LiteTensor tensor);
LITE_API int LITE_IMPORT(LITE_tensor_copy, LiteTensor target, const LiteTensor source);
LITE_API int LITE_IMPORT(LITE_tensor_share_memory_with, LiteTensor target, const LiteTensor source);
LITE_API int LITE_IMPORT(LITE_get_tensor_memory, const LiteTensor tensor, void** data);
LITE_API int LITE_IMPORT(LITE_get_tensor_memory_with_index, const LiteTensor tensor, const size_t*
    index, size_t size, void** data);
LITE_API int LITE_IMPORT(LITE_get_tensor_total_size_in_byte, const LiteTensor tensor, size_t* size);
LITE_API int LITE_IMPORT(LITE_get_tensor_layout, const LiteTensor tensor, LiteLayout* layout);
LITE_API int LITE_IMPORT(LITE_get_tensor_device_type, const LiteTensor tensor, LiteDeviceType*
    device_type);
LITE_API int LITE_IMPORT(LITE_get_tensor_device_id, const LiteTensor tensor, int* device_id);
LITE_API int LITE_IMPORT(LITE_is_pinned_host, const LiteTensor tensor, int* is_pinned_host);
LITE_API int LITE_IMPORT(LITE_is_memory_continue, const LiteTensor tensor, int* is_contiguous);
LITE_API int LITE_IMPORT(LITE_tensor_concat, LiteTensor* tensors, int count, int dim, LiteDeviceType
    device_type, int device_id, LiteTensor* result);
typedef struct LiteOptions { int weight_preprocess; int fuse_preprocess; int fake_next_exec; int
    var_sanity_check_first_run; int const_shape; int force_dynamic_alloc; int
    force_output_dynamic_alloc; int force_output_use_user_specified_memory; int
    no_profiling_on_shape_change; int jit_level; int comp_node_seq_record_level; int
    graph_opt_level; int async_exec_level; int enable_nchw44; int enable_nchw44_dot; int
    enable_nchw88; int enable_nhwcd4; int enable_nchw4; int enable_nchw32; int enable_nchw64; }
    LiteOptions;
typedef struct LiteConfig { int has_compression; int device_id; LiteDeviceType device_type;
    LiteBackend backend; const char* bare_model_cryption_name; LiteOptions options; int
    auto_optimize_inference; const char* discrete_input_name; } LiteConfig;
typedef struct LiteExtraConfig { int disable_configure_by_model_info; } LiteExtraConfig;
typedef struct LiteIO { const char* name; int is_host; LiteIOType io_type; LiteLayout config_layout;
    } LiteIO;
typedef struct LiteNetworkIO { LiteIO* inputs; LiteIO* outputs; size_t input_size; size_t
    output_size; } LiteNetworkIO;
typedef void* LiteNetwork;
typedef int (*LiteAsyncCallback)(void);
typedef int (*LiteAsyncCallbackWithData)(void* user_data);
typedef int (*LiteStartCallback)(const LiteIO* inputs, const LiteTensor* tensors, size_t size);
typedef int (*LiteStartCallbackWithData)(const LiteIO* inputs, const LiteTensor* tensors, size_t
    size, void* user_data);
typedef int (*LiteFinishCallback)(const LiteIO* outputs, const LiteTensor* tensors, size_t size);
typedef int (*LiteFinishCallbackWithData)(const LiteIO* outputs, const LiteTensor* tensors, size_t
    size, void* user_data);
typedef void* (*LiteAllocate)(LiteDeviceType device_type, int device_id, size_t size, size_t align);
typedef void (*LiteFree)(LiteDeviceType device_type, int device_id, void* data);
typedef int (*LiteThreadAffinityCallback)(int thread_id);
LITE_API int LITE_IMPORT(LITE_make_default_network, LiteNetwork* network);
LITE_API int LITE_IMPORT(LITE_make_network_config, LiteNetwork* network, const LiteConfig config);
LITE_API int LITE_IMPORT(LITE_make_network, LiteNetwork* network, const LiteConfig config, const
    LiteNetworkIO network_io);
LITE_API int LITE_IMPORT(LITE_load_model_from_mem, LiteNetwork network, void* model, size_t size);
LITE_API int LITE_IMPORT(LITE_load_model_from_path, LiteNetwork network, const char* path);
LITE_API int LITE_IMPORT(LITE_shared_weight_with_network, LiteNetwork target, const LiteNetwork
    source);
LITE_API int LITE_IMPORT(LITE_destroy_network, LiteNetwork network);
LITE_API int LITE_IMPORT(LITE_get_model_io_info_by_path, const char* path, const LiteConfig config,
    LiteNetworkIO* ios);
LITE_API int LITE_IMPORT(LITE_get_model_io_info_by_memory, const void* model, size_t size, const
    LiteConfig config, LiteNetworkIO* ios);
LITE_API int LITE_IMPORT(LITE_set_option, LiteNetwork network, const char* name, const char* value);
LITE_API int LITE_IMPORT(LITE_extra_configure, LiteNetwork network, LiteExtraConfig extra_config);
LITE_API int LITE_IMPORT(LITE_set_device_id, LiteNetwork network, int device_id);
LITE_API int LITE_IMPORT(LITE_set_cpu_threads_number, LiteNetwork network, size_t threads);
LITE_API int LITE_IMPORT(LITE_set_cpu_inplace_mode, LiteNetwork network);
LITE_API int LITE_IMPORT(LITE_forward, const LiteNetwork network);
LITE_API int LITE_IMPORT(LITE_wait, const LiteNetwork network);
LITE_API int LITE_IMPORT(LITE_set_async_callback, LiteNetwork network, const LiteAsyncCallback
    callback);
LITE_API int LITE_IMPORT(LITE_set_async_callback_with_userdata, LiteNetwork network, const
    LiteAsyncCallbackWithData callback, void* user_data);
LITE_API int LITE_IMPORT(LITE_set_start_callback, LiteNetwork network, const LiteStartCallback
    callback);
LITE_API int LITE_IMPORT(LITE_set_start_callback_with_userdata, LiteNetwork network, const
    LiteStartCallbackWithData callback, void* user_data);
LITE_API int LITE_IMPORT(LITE_set_finish_callback, LiteNetwork network, const LiteFinishCallback
    callback);
LITE_API int LITE_IMPORT(LITE_set_finish_callback_with_userdata, LiteNetwork network, const
    LiteFinishCallbackWithData callback, void* user_data);
LITE_API int LITE_IMPORT(LITE_get_io_tensor, LiteNetwork network, const char* name, LiteTensorPhase
    phase, LiteTensor* tensor);
LITE_API int LITE_IMPORT(LITE_get_discrete_tensor, LiteNetwork network, const char* name, size_t
    index, LiteTensorPhase phase, LiteTensor* tensor);
LITE_API int LITE_IMPORT(LITE_get_input_name, const LiteNetwork network, size_t index, const char**
    name);
LITE_API int LITE_IMPORT(LITE_get_output_name, const LiteNetwork network, size_t index, const char**
    name);
LITE_API int LITE_IMPORT(LITE_get_all_input_name, const LiteNetwork network, size_t* size, const
    char** names);
LITE_API int LITE_IMPORT(LITE_get_all_output_name, const LiteNetwork network, size_t* size, const
    char** names);
LITE_API int LITE_IMPORT(LITE_get_model_extra_info, const LiteNetwork network, const char** info,
    int* size);
LITE_API int LITE_IMPORT(LITE_get_model_labels, const LiteNetwork network, size_t* size, const
    char** labels);
LITE_API int LITE_IMPORT(LITE_get_model_preprocessing, const LiteNetwork network, const char**
    options);
LITE_API int LITE_IMPORT(LITE_get_device_type, const LiteNetwork network, LiteDeviceType*
    device_type);
LITE_API int LITE_IMPORT(LITE_get_device_id, const LiteNetwork network, int* device_id);
LITE_API int LITE_IMPORT(LITE_get_stream_id, const LiteNetwork network, int* stream_id);
LITE_API int LITE_IMPORT(LITE_get_cpu_threads_number, const LiteNetwork network, size_t* threads);
LITE_API int LITE_IMPORT(LITE_is_cpu_inplace_mode, const LiteNetwork network, int* is_inplace);
LITE_API int LITE_IMPORT(LITE_enable_profile_performance, LiteNetwork network, const char* path);
LITE_API int LITE_IMPORT(LITE_enable_io_txt_dump, LiteNetwork network, const char* path);
LITE_API int LITE_IMPORT(LITE_enable_io_bin_dump, LiteNetwork network, const char* folder);
LITE_API int LITE_IMPORT(LITE_set_tuning, LiteNetwork network, const char* path);
LITE_API int LITE_IMPORT(LITE_use_tensorrt, LiteNetwork network);
LITE_API int LITE_IMPORT(LITE_set_network_algo_policy, LiteNetwork network, LiteAlgoSelectStrategy
    strategy);
LITE_API int LITE_IMPORT(LITE_set_network_algo_fastrun_config, LiteNetwork network, unsigned int
    shared_batch_size, int binary_equal_between_batch);
LITE_API int LITE_IMPORT(LITE_set_stream_id, LiteNetwork network, int stream_id);
LITE_API int LITE_IMPORT(LITE_share_runtime_memroy, LiteNetwork target, LiteNetwork source);
LITE_API int LITE_IMPORT(LITE_enable_global_layout_transform, LiteNetwork network);
LITE_API int LITE_IMPORT(LITE_set_network_algo_workspace_limit, LiteNetwork network, size_t limit);
LITE_API int LITE_IMPORT(LITE_dump_layout_transform_model, LiteNetwork network, const char* path);
LITE_API int LITE_IMPORT(LITE_set_runtime_thread_affinity, LiteNetwork network, const
    LiteThreadAffinityCallback callback);
LITE_API int LITE_IMPORT(LITE_set_memory_allocator, LiteNetwork network, const LiteAllocate
    allocate, const LiteFree release);
LITE_API int LITE_IMPORT(LITE_get_static_memory_alloc_info, LiteNetwork network, const char*
    folder);
LITE_API int LITE_IMPORT(LITE_get_version, int* major, int* minor, int* patch);
LITE_API const char* LITE_IMPORT(LITE_get_last_error, void);
LITE_API void LITE_IMPORT(LITE_clear_last_error, void);
LITE_API LiteErrorKind LITE_IMPORT(LITE_get_last_error_kind, void);
LITE_API int LITE_IMPORT(LITE_get_device_count, LiteDeviceType device_type, size_t* count);
typedef size_t (*LiteDecryptionFunc)(const void* input, size_t input_size, const uint8_t* key,
    size_t key_size, const void* output);
LITE_API int LITE_IMPORT(LITE_register_decryption_and_key, const char* name, const
    LiteDecryptionFunc function, const uint8_t* key, size_t key_size);
LITE_API int LITE_IMPORT(LITE_update_decryption_or_key, const char* name, const LiteDecryptionFunc
    function, const uint8_t* key, size_t key_size);
LITE_API int LITE_IMPORT(LITE_set_persistent_cache, const char* path, int always_sync);
LITE_API int LITE_IMPORT(LITE_dump_persistent_cache, const char* path);
LITE_API int LITE_IMPORT(LITE_set_tensor_rt_cache, const char* path);
LITE_API int LITE_IMPORT(LITE_dump_tensor_rt_cache, void);
LITE_API int LITE_IMPORT(LITE_try_coalesce_all_free_memory, void);
LITE_API int LITE_IMPORT(LITE_set_loader_lib_path, const char* path);
typedef int (*LiteParseInfoFunc)(const void* info, size_t info_size, const char* model_name,
    LiteConfig* config, LiteNetworkIO* network_io, int* device_id, size_t* threads, int*
    is_cpu_inplace_mode, int* use_tensorrt);
LITE_API int LITE_IMPORT(LITE_register_parse_info_func, const char* info_type, const
    LiteParseInfoFunc function);
LITE_API int LITE_IMPORT(LITE_register_memory_pair, void* virtual_address, void* physical_address,
    size_t length, LiteDeviceType device_type, LiteBackend backend);
LITE_API int LITE_IMPORT(LITE_clear_memory_pair, void* virtual_address, void* physical_address,
    LiteDeviceType device_type, LiteBackend backend);
LITE_API int LITE_IMPORT(LITE_lookup_physic_ptr, void* virtual_address, void** physical_address,
    LiteDeviceType device_type, LiteBackend backend);

}  // namespace detail
}  // namespace lite
