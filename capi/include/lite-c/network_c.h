/* Networks. global_c.h states the rules for errors, handles and threads. */
#ifndef LITE_C_NETWORK_H_
#define LITE_C_NETWORK_H_

#include "tensor_c.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These tune MegEngine's own executor. lite accepts any values and reads none. */
typedef struct LiteOptions {
    int weight_preprocess;
    int fuse_preprocess;
    int fake_next_exec;
    int var_sanity_check_first_run;
    int const_shape;
    int force_dynamic_alloc;
    int force_output_dynamic_alloc;
    int force_output_use_user_specified_memory;
    int no_profiling_on_shape_change;
    int jit_level;
    int comp_node_seq_record_level;
    int graph_opt_level;
    int async_exec_level;
    int enable_nchw44;
    int enable_nchw44_dot;
    int enable_nchw88;
    int enable_nhwcd4;
    int enable_nchw4;
    int enable_nchw32;
    int enable_nchw64;
} LiteOptions;

/* Start from a copy of *default_config(). A packed model's own settings come before these. */
typedef struct LiteConfig {
    int has_compression; /* the weights of a bare model are compressed */
    int device_id;       /* -1 means 0 */
    LiteDeviceType device_type;
    LiteBackend backend;
    const char* bare_model_cryption_name; /* the cipher of a bare encrypted model, or NULL */
    LiteOptions options;
    int auto_optimize_inference;     /* 0 or 1; lite always optimises */
    const char* discrete_input_name; /* the input for LITE_get_discrete_tensor, or NULL */
} LiteConfig;

typedef struct LiteExtraConfig {
    int disable_configure_by_model_info; /* ignore a packed model's settings */
} LiteExtraConfig;

/* One input or output. */
typedef struct LiteIO {
    const char* name;
    int is_host; /* 0 keeps the tensor in GPU memory */
    LiteIOType io_type;
    LiteLayout config_layout; /* an input's first shape; with ndim 0, the dumped one */
} LiteIO;

/* Only those inputs and outputs need listing that differ from the defaults. */
typedef struct LiteNetworkIO {
    LiteIO* inputs;
    LiteIO* outputs;
    size_t input_size;
    size_t output_size;
} LiteNetworkIO;

typedef void* LiteNetwork;

/* A callback may call the library. Its result is ignored. Its arrays last until it returns. */
typedef int (*LiteAsyncCallback)(void);
typedef int (*LiteAsyncCallbackWithData)(void* user_data);
typedef int (*LiteStartCallback)(const LiteIO* inputs, const LiteTensor* tensors, size_t size);
typedef int (*LiteStartCallbackWithData)(const LiteIO* inputs, const LiteTensor* tensors,
                                         size_t size, void* user_data);
typedef int (*LiteFinishCallback)(const LiteIO* outputs, const LiteTensor* tensors, size_t size);
typedef int (*LiteFinishCallbackWithData)(const LiteIO* outputs, const LiteTensor* tensors,
                                          size_t size, void* user_data);

typedef void* (*LiteAllocate)(LiteDeviceType device_type, int device_id, size_t size, size_t align);
typedef void (*LiteFree)(LiteDeviceType device_type, int device_id, void* data);
typedef int (*LiteThreadAffinityCallback)(int thread_id);

/* ---- Making and loading ---- */

/* Both point into the library. Copy before changing. */
LITE_API LiteConfig* default_config(void);
LITE_API LiteNetworkIO* default_network_io(void);

/* A network with no model, which the caller destroys. Arrays and strings are copied. */
LITE_API int LITE_make_default_network(LiteNetwork* network);
LITE_API int LITE_make_network_config(LiteNetwork* network, const LiteConfig config);
LITE_API int LITE_make_network(LiteNetwork* network, const LiteConfig config,
                               const LiteNetworkIO network_io);

/* The bytes are copied. On a loaded network, the same model changes nothing; another replaces it,
 * and the earlier tensor handles become stale. */
LITE_API int LITE_load_model_from_mem(LiteNetwork network, void* model, size_t size);
LITE_API int LITE_load_model_from_path(LiteNetwork network, const char* path);

/* Load the source's model into the target, which gets tensors of its own and may outlive the
 * source. With the same device and thread count, the two hold one copy of the weights. */
LITE_API int LITE_shared_weight_with_network(LiteNetwork target, const LiteNetwork source);

/* Waits for a run in progress and its async callback. The network's tensors and names end with
 * it. Destroying it again succeeds and does nothing. */
LITE_API int LITE_destroy_network(LiteNetwork network);

/* A model's inputs and outputs, with no network. The arrays and names belong to the library, last
 * as long as the process, and must not be changed. */
LITE_API int LITE_get_model_io_info_by_path(const char* path, const LiteConfig config,
                                            LiteNetworkIO* ios);
LITE_API int LITE_get_model_io_info_by_memory(const void* model, size_t size,
                                              const LiteConfig config, LiteNetworkIO* ios);

/* ---- Settings, before loading ---- */

/* Any keyword argument of Python's lite.Network or lite.Model, as text: "true" or "false", a number,
 * a name or a path. A list gets one more item with each call, and "" brings the default back. An
 * option comes before every other setting. The load checks what only the model or the device can
 * tell. MegEngine Lite has no such function. */
LITE_API int LITE_set_option(LiteNetwork network, const char* name, const char* value);

LITE_API int LITE_extra_configure(LiteNetwork network, LiteExtraConfig extra_config);
LITE_API int LITE_set_device_id(LiteNetwork network, int device_id);

/* The default is one thread. */
LITE_API int LITE_set_cpu_threads_number(LiteNetwork network, size_t threads);

/* LITE_forward computes on the caller's thread. This rules out an async callback. */
LITE_API int LITE_set_cpu_inplace_mode(LiteNetwork network);

/* ---- Running ---- */

/* Start a run, after the previous one has ended. Leave the memory of the inputs and outputs alone
 * until LITE_wait returns or the async callback is called. */
LITE_API int LITE_forward(const LiteNetwork network);

/* Return when the run and its callbacks have ended. Fails if the run did. */
LITE_API int LITE_wait(const LiteNetwork network);

/* A library thread calls this after each run, even a failed one, unless LITE_forward itself
 * failed. LITE_wait then tells which, and may be called from the callback. */
LITE_API int LITE_set_async_callback(LiteNetwork network, const LiteAsyncCallback callback);
LITE_API int LITE_set_async_callback_with_userdata(LiteNetwork network,
                                                   const LiteAsyncCallbackWithData callback,
                                                   void* user_data);

/* Called inside LITE_forward, before the run. It may write the inputs. */
LITE_API int LITE_set_start_callback(LiteNetwork network, const LiteStartCallback callback);
LITE_API int LITE_set_start_callback_with_userdata(LiteNetwork network,
                                                   const LiteStartCallbackWithData callback,
                                                   void* user_data);

/* Called once for each run that succeeds: inside LITE_wait, or after the async callback. */
LITE_API int LITE_set_finish_callback(LiteNetwork network, const LiteFinishCallback callback);
LITE_API int LITE_set_finish_callback_with_userdata(LiteNetwork network,
                                                    const LiteFinishCallbackWithData callback,
                                                    void* user_data);

/* ---- Inputs and outputs, after loading. Tensors and strings belong to the network. ---- */

/* A name always gives the same handle. The address stays while the shapes do. */
LITE_API int LITE_get_io_tensor(LiteNetwork network, const char* name, LiteTensorPhase phase,
                                LiteTensor* tensor);

/* One item along the first axis of the config's discrete input. The items then feed it. */
LITE_API int LITE_get_discrete_tensor(LiteNetwork network, const char* name, size_t index,
                                      LiteTensorPhase phase, LiteTensor* tensor);

/* The index is the dump's, even with the option "outputs". */
LITE_API int LITE_get_input_name(const LiteNetwork network, size_t index, const char** name);
LITE_API int LITE_get_output_name(const LiteNetwork network, size_t index, const char** name);

/* Either pointer may be NULL: ask for the size first, then pass an array of that many. */
LITE_API int LITE_get_all_input_name(const LiteNetwork network, size_t* size, const char** names);
LITE_API int LITE_get_all_output_name(const LiteNetwork network, size_t* size, const char** names);

/* The "extra_info" of a packed model's settings as JSON, or "", and its length. */
LITE_API int LITE_get_model_extra_info(const LiteNetwork network, const char** info, int* size);

/* The names of the classes that the model stores, if any. Either pointer may be NULL, as above.
 * MegEngine Lite has neither this function nor the next. */
LITE_API int LITE_get_model_labels(const LiteNetwork network, size_t* size, const char** labels);

/* The options for pictures that the model stores, as JSON, or "". If they have a "picture_input",
 * the model takes decoded pictures with that order of colours, and applies the rest itself. */
LITE_API int LITE_get_model_preprocessing(const LiteNetwork network, const char** options);

/* ---- Queries ---- */

LITE_API int LITE_get_device_type(const LiteNetwork network, LiteDeviceType* device_type);
LITE_API int LITE_get_device_id(const LiteNetwork network, int* device_id);
LITE_API int LITE_get_stream_id(const LiteNetwork network, int* stream_id);
LITE_API int LITE_get_cpu_threads_number(const LiteNetwork network, size_t* threads);
LITE_API int LITE_is_cpu_inplace_mode(const LiteNetwork network, int* is_inplace);

/* ---- Looking inside. With any of these, each later run computes the model once more. ---- */

/* LITE_wait writes each operator's time to a JSON file. */
LITE_API int LITE_enable_profile_performance(LiteNetwork network, const char* path);

/* LITE_forward writes every variable: as text to one file, or as one file each to a folder. */
LITE_API int LITE_enable_io_txt_dump(LiteNetwork network, const char* path);
LITE_API int LITE_enable_io_bin_dump(LiteNetwork network, const char* folder);

/* ---- Speed. Call these before loading. ---- */

/* The file that `lite-run tune` wrote for the model. Its device and threads come before those
 * of the config and of a packed model. MegEngine Lite has no such function. */
LITE_API int LITE_set_tuning(LiteNetwork network, const char* path);

/* On CUDA, run through TensorRT where that is installed. */
LITE_API int LITE_use_tensorrt(LiteNetwork network);

/* LITE_ALGO_REPRODUCIBLE turns the option "deterministic" on, and LITE_ALGO_PROFILE
 * "search_kernels". This one works after loading too, where a change costs another load. */
LITE_API int LITE_set_network_algo_policy(LiteNetwork network, LiteAlgoSelectStrategy strategy);

/* ---- Hints for MegEngine's executor. They are accepted, and change no result. ---- */

/* At any time. */
LITE_API int LITE_set_network_algo_fastrun_config(LiteNetwork network,
                                                  unsigned int shared_batch_size,
                                                  int binary_equal_between_batch);

/* Before loading. */
LITE_API int LITE_set_stream_id(LiteNetwork network, int stream_id);
LITE_API int LITE_share_runtime_memroy(LiteNetwork target, LiteNetwork source);
LITE_API int LITE_enable_global_layout_transform(LiteNetwork network);

/* After loading. The dump is the model as it was read, since lite chooses layouts when it loads. */
LITE_API int LITE_set_network_algo_workspace_limit(LiteNetwork network, size_t limit);
LITE_API int LITE_dump_layout_transform_model(LiteNetwork network, const char* path);

/* ---- Refused: these always fail, and say why. ---- */

LITE_API int LITE_set_runtime_thread_affinity(LiteNetwork network,
                                              const LiteThreadAffinityCallback callback);
LITE_API int LITE_set_memory_allocator(LiteNetwork network, const LiteAllocate allocate,
                                       const LiteFree release);
LITE_API int LITE_get_static_memory_alloc_info(LiteNetwork network, const char* folder);

#ifdef __cplusplus
}
#endif
#endif
