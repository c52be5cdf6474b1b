// The free functions of MegEngine Lite's C++ API. lite-c/global_c.h describes each call.
#pragma once

#include "common_enum_c.h"
#include "network.h"

namespace lite {
namespace detail {

LITE_API int LITE_IMPORT(LITE_set_log_level, LiteLogLevel level);
LITE_API int LITE_IMPORT(LITE_get_log_level, LiteLogLevel* level);

}  // namespace detail

inline void get_version(int& major, int& minor, int& patch) {
    detail::check(detail::LITE_get_version(&major, &minor, &patch));
}
inline void set_log_level(LiteLogLevel level) { detail::check(detail::LITE_set_log_level(level)); }
inline LiteLogLevel get_log_level() {
    return detail::get<LiteLogLevel>(detail::LITE_get_log_level);
}
inline size_t get_device_count(LiteDeviceType device_type) {
    return detail::get<size_t>(detail::LITE_get_device_count, device_type);
}

// Both return true, or throw. What a cipher throws comes out of the load.
inline bool register_decryption_and_key(std::string name, const DecryptionFunc& function,
                                        const std::vector<uint8_t>& key) {
    detail::Ciphers::set(detail::LITE_register_decryption_and_key, name, function, key);
    return true;
}
inline bool update_decryption_or_key(std::string name, const DecryptionFunc& function,
                                     const std::vector<uint8_t>& key) {
    detail::Ciphers::set(detail::LITE_update_decryption_or_key, name, function, key);
    return true;
}

inline void set_persistent_cache(const std::string& path, bool always_sync = false) {
    detail::check(detail::LITE_set_persistent_cache(path.c_str(), always_sync));
}
inline void dump_persistent_cache(const std::string& path) {
    detail::check(detail::LITE_dump_persistent_cache(path.c_str()));
}
inline void set_tensor_rt_cache(std::string path) {
    detail::check(detail::LITE_set_tensor_rt_cache(path.c_str()));
}
inline void dump_tensor_rt_cache() { detail::check(detail::LITE_dump_tensor_rt_cache()); }

inline void try_coalesce_all_free_memory() {
    detail::check(detail::LITE_try_coalesce_all_free_memory());
}
inline void set_loader_lib_path(const std::string& path) {
    detail::check(detail::LITE_set_loader_lib_path(path.c_str()));
}

using ParseInfoFunc =
    std::function<bool(const void*, size_t, const std::string, Config&, NetworkIO&,
                       std::unordered_map<std::string, LiteAny>&, std::string&)>;

// Refused: these always throw, and say why.

inline bool register_parse_info_func(std::string info_type, const ParseInfoFunc&) {
    detail::check(detail::LITE_register_parse_info_func(info_type.c_str(), nullptr));
    return true;
}
inline bool register_memory_pair(void* virtual_address, void* physical_address, size_t length,
                                 LiteDeviceType device, LiteBackend backend = LITE_DEFAULT) {
    detail::check(detail::LITE_register_memory_pair(virtual_address, physical_address, length,
                                                    device, backend));
    return true;
}
inline bool clear_memory_pair(void* virtual_address, void* physical_address, LiteDeviceType device,
                              LiteBackend backend = LITE_DEFAULT) {
    detail::check(
        detail::LITE_clear_memory_pair(virtual_address, physical_address, device, backend));
    return true;
}
inline void* lookup_physic_ptr(void* virtual_address, LiteDeviceType device, LiteBackend backend) {
    void* found = nullptr;
    detail::check(detail::LITE_lookup_physic_ptr(virtual_address, &found, device, backend));
    return found;
}

}  // namespace lite
