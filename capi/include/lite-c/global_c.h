/* The C API of lite, binary compatible with MegEngine Lite 1.13. This header includes the others.
 *
 * Errors. A function that returns int gives 0, or -1 and a message for LITE_get_last_error. A
 * pointer may be NULL only where its function says so.
 *
 * Handles. LiteNetwork and LiteTensor are numbers that are never reused, not addresses. A null,
 * stale or wrong-kind handle is an error.
 *
 * Threads. Any thread may call any function, and different networks run in parallel. One network
 * with its tensors is for one thread at a time, with these exceptions: any number of threads may
 * read a tensor that nobody changes, share the weights of an idle network, or write to slices that
 * do not overlap.
 */
#ifndef LITE_C_GLOBAL_H_
#define LITE_C_GLOBAL_H_

#include "common_enum_c.h"
#include "network_c.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the ABI, 1.13.0, which is not lite's own. */
LITE_API int LITE_get_version(int* major, int* minor, int* patch);

/* This thread's last failure if it has not read that yet; else the last one of any thread; else "".
 * Success leaves it standing. The text is this thread's own copy, and lasts until the thread next
 * fails, calls this function or ends. */
LITE_API const char* LITE_get_last_error(void);
LITE_API ErrorCode LITE_get_last_error_code(void);
LITE_API void LITE_clear_last_error(void);

/* The kind of that same failure, whichever of the two is asked for first. MegEngine Lite has no such
 * function. */
LITE_API LiteErrorKind LITE_get_last_error_kind(void);

LITE_API int LITE_get_device_count(LiteDeviceType device_type, size_t* count);
LITE_API int LITE_set_log_level(LiteLogLevel level);
LITE_API int LITE_get_log_level(LiteLogLevel* level);

/* ---- Ciphers ---- */

/* Returns the plain size. It is called twice: with `output` NULL, and then to fill `output`. */
typedef size_t (*LiteDecryptionFunc)(const void* input, size_t input_size, const uint8_t* key,
                                     size_t key_size, const void* output);

/* Add a cipher under a new name. The key is copied, and may be NULL if its size is 0. */
LITE_API int LITE_register_decryption_and_key(const char* name, const LiteDecryptionFunc function,
                                              const uint8_t* key, size_t key_size);

/* Change a registered or built-in cipher. A NULL function or an empty key keeps the present one. */
LITE_API int LITE_update_decryption_or_key(const char* name, const LiteDecryptionFunc function,
                                           const uint8_t* key, size_t key_size);

/* ---- Caches, for the networks that load from now on. ---- */

/* Compiled models go into the folder `path`.lite. The file at `path` is MegEngine's cache of
 * kernels, which lite does not need: it dumps the one that was set, or an empty one. */
LITE_API int LITE_set_persistent_cache(const char* path, int always_sync);
LITE_API int LITE_dump_persistent_cache(const char* path);

/* The folder for TensorRT's engines. They are written as they are built. */
LITE_API int LITE_set_tensor_rt_cache(const char* path);
LITE_API int LITE_dump_tensor_rt_cache(void);

/* ---- Hints for MegEngine's executor. They are accepted, and change no result. ---- */

LITE_API int LITE_try_coalesce_all_free_memory(void);

/* The library is not loaded, and a model that needs it is refused. */
LITE_API int LITE_set_loader_lib_path(const char* path);

/* ---- Refused: these always fail, and say why. ---- */

typedef int (*LiteParseInfoFunc)(const void* info, size_t info_size, const char* model_name,
                                 LiteConfig* config, LiteNetworkIO* network_io, int* device_id,
                                 size_t* threads, int* is_cpu_inplace_mode, int* use_tensorrt);

LITE_API int LITE_register_parse_info_func(const char* info_type, const LiteParseInfoFunc function);
LITE_API int LITE_register_memory_pair(void* virtual_address, void* physical_address, size_t length,
                                       LiteDeviceType device_type, LiteBackend backend);
LITE_API int LITE_clear_memory_pair(void* virtual_address, void* physical_address,
                                    LiteDeviceType device_type, LiteBackend backend);
LITE_API int LITE_lookup_physic_ptr(void* virtual_address, void** physical_address,
                                    LiteDeviceType device_type, LiteBackend backend);

#ifdef __cplusplus
}
#endif
#endif
