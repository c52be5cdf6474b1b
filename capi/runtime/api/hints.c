/* This file holds the calls that mean nothing to a compiled file. A hint for MegEngine's executor
 * is accepted. A call whose effect a program would miss is refused, with what to do instead. */
#include <errno.h>

#include "network.h"

#define unsupported(...) refuse(LITE_ERROR_UNSUPPORTED, __VA_ARGS__)

int LITE_use_tensorrt(LiteNetwork network) {
    NOT_LOADED(n, network);
    return 0;
}

int LITE_enable_global_layout_transform(LiteNetwork network) {
    NOT_LOADED(n, network);
    return 0;
}

int LITE_share_runtime_memroy(LiteNetwork target, LiteNetwork source) {
    NOT_LOADED(n, target);
    NETWORK(other, source);
    return 0;
}

int LITE_set_network_algo_policy(LiteNetwork network, LiteAlgoSelectStrategy strategy) {
    NETWORK(n, network);
    return 0;
}

int LITE_set_network_algo_fastrun_config(LiteNetwork network, unsigned batch_size, int equal) {
    NETWORK(n, network);
    return 0;
}

int LITE_set_network_algo_workspace_limit(LiteNetwork network, size_t limit) {
    LOADED(n, network);
    return 0;
}

int LITE_set_persistent_cache(const char *path, int always_sync) {
    NEEDS(path);
    return 0;
}

/* It writes an empty cache, unless the file exists: MegEngine may still want that one. */
int LITE_dump_persistent_cache(const char *path) {
    NEEDS(path);
    FILE *file = fopen(path, "ab");
    bool is_written =
        file && !fseek(file, 0, SEEK_END) && (ftell(file) || fwrite("\0\0\0", 4, 1, file));
    if (file && fclose(file)) is_written = false;
    return is_written ? 0
                      : refuse(LITE_ERROR_FILE, "cannot write \"%s\": %s", path, strerror(errno));
}

int LITE_set_tensor_rt_cache(const char *path) {
    NEEDS(path);
    return 0;
}

int LITE_set_loader_lib_path(const char *path) {
    NEEDS(path);
    remark("lite loads no vendor operator library; a model that needs one is refused");
    return 0;
}

int LITE_dump_tensor_rt_cache(void) { return 0; }
int LITE_try_coalesce_all_free_memory(void) { return 0; }

#define REFUSED_WITH_PATH(name, advice)               \
    int name(LiteNetwork network, const char *path) { \
        NEEDS(path);                                  \
        NETWORK(n, network);                          \
        return unsupported(advice);                   \
    }
#define HIDDEN "a compiled file does not keep the model's operators. "

REFUSED_WITH_PATH(LITE_set_tuning, "a compiled file is tuned by `lite-run compile --tuning FILE`")
REFUSED_WITH_PATH(LITE_enable_profile_performance,
                  HIDDEN "Use `lite-run profile` on the model, or link " OTHER_LIBRARY)
REFUSED_WITH_PATH(LITE_enable_io_txt_dump, HIDDEN "To see their values, link " OTHER_LIBRARY)
REFUSED_WITH_PATH(LITE_enable_io_bin_dump, HIDDEN "To see their values, link " OTHER_LIBRARY)
REFUSED_WITH_PATH(LITE_dump_layout_transform_model,
                  "a compiled file has its layouts already. Use it as it is")

int LITE_get_static_memory_alloc_info(LiteNetwork network, const char *folder) {
    return BEGIN, unsupported("there is no static memory plan to write");
}

int LITE_set_runtime_thread_affinity(LiteNetwork network,
                                     const LiteThreadAffinityCallback callback) {
    return BEGIN,
           unsupported("lite does not call back on its threads. They inherit the affinity of "
                       "the thread that first runs the network, so set that");
}

int LITE_set_memory_allocator(LiteNetwork network, const LiteAllocate allocate,
                              const LiteFree free) {
    return BEGIN, unsupported("lite cannot use a caller's allocator. LITE_reset_tensor gives an "
                              "input or output your own memory");
}

int LITE_register_parse_info_func(const char *info_type, const LiteParseInfoFunc function) {
    return BEGIN, unsupported("`lite-run compile` reads a packed model's settings, and only as "
                              "JSON. Configure the network yourself");
}

#define NO_PAIRS (BEGIN, unsupported("pairs of virtual and physical memory are not implemented"))

int LITE_register_memory_pair(void *virtual_address, void *physical_address, size_t length,
                              LiteDeviceType device_type, LiteBackend backend) {
    return NO_PAIRS;
}

int LITE_clear_memory_pair(void *virtual_address, void *physical_address,
                           LiteDeviceType device_type, LiteBackend backend) {
    return NO_PAIRS;
}

int LITE_lookup_physic_ptr(void *virtual_address, void **physical_address,
                           LiteDeviceType device_type, LiteBackend backend) {
    return NO_PAIRS;
}
