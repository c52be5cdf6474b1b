// The records that configure a network. lite-c/network_c.h describes their fields.
#pragma once

#include <functional>
#include <string>

#include "tensor.h"

namespace lite {

// These tune MegEngine's own executor. lite reads only the last.
struct Options {
    bool weight_preprocess = false;
    bool fuse_preprocess = false;
    bool fake_next_exec = false;
    bool var_sanity_check_first_run = true;
    bool const_shape = false;
    bool force_dynamic_alloc = false;
    bool force_output_dynamic_alloc = false;
    bool force_output_use_user_specified_memory = false;
    bool no_profiling_on_shape_change = false;
    uint8_t jit_level = 0;
    uint8_t comp_node_seq_record_level = 0;
    uint8_t graph_opt_level = 2;
    uint16_t async_exec_level = 1;
    bool enable_nchw44 = false;
    bool enable_nchw44_dot = false;
    bool enable_nchw88 = false;
    bool enable_nhwcd4 = false;
    bool enable_nchw4 = false;
    bool enable_nchw32 = false;
    bool enable_nchw64 = false;
    bool enable_f16_io_comp = false;  // on CUDA, the precision "float16"; a CPU stays at float32
};

struct Config {
    bool has_compression = false;
    int device_id = 0;
    LiteDeviceType device_type = LITE_CPU;
    LiteBackend backend = LITE_DEFAULT;
    std::string bare_model_cryption_name = {};
    Options options = {};
    bool auto_optimize_inference = false;
    std::string discrete_input_name = {};
};

struct ExtraConfig {
    bool disable_configure_by_model_info = false;
};

struct IO {
    std::string name;
    bool is_host = true;
    LiteIOType io_type = LITE_IO_VALUE;
    Layout config_layout = {};
};

struct NetworkIO {
    std::vector<IO> inputs = {};
    std::vector<IO> outputs = {};
};

inline LiteAlgoSelectStrategy operator|(LiteAlgoSelectStrategy one, LiteAlgoSelectStrategy other) {
    return static_cast<LiteAlgoSelectStrategy>(static_cast<int>(one) | static_cast<int>(other));
}

namespace detail {

// The results of these two point into their arguments.
inline LiteConfig in_c(const Config& config) {
    LiteConfig result{};
    result.has_compression = config.has_compression;
    result.device_id = config.device_id;
    result.device_type = config.device_type;
    result.backend = config.backend;
    result.bare_model_cryption_name = config.bare_model_cryption_name.c_str();
    result.discrete_input_name = config.discrete_input_name.c_str();
    return result;
}

inline std::vector<LiteIO> in_c(const std::vector<IO>& ios) {
    std::vector<LiteIO> result;
    for (const IO& io : ios)
        result.push_back(
            {io.name.c_str(), io.is_host, io.io_type, as_layout<LiteLayout>(io.config_layout)});
    return result;
}

inline std::vector<IO> from_c(const LiteIO* ios, size_t count) {
    std::vector<IO> result;
    for (const LiteIO* io = ios; io != ios + count; io++)
        result.push_back(
            {io->name, io->is_host != 0, io->io_type, as_layout<Layout>(io->config_layout)});
    return result;
}

}  // namespace detail
}  // namespace lite
