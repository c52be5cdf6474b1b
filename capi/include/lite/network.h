// The networks of MegEngine Lite's C++ API. lite-c/network_c.h describes each call.
#pragma once

#include "detail/ciphers.h"
#include "detail/network_state.h"

namespace lite {

class Network {
public:
    Network(const Config& config = {}, const NetworkIO& io = {})
        : state_(detail::NetworkState::make(config, io)), listed_outputs_(io.outputs) {
        if (config.options.enable_f16_io_comp && config.device_type == LITE_CUDA)
            set_option("precision", "float16");
    }
    Network(const NetworkIO& io, const Config& config = {}) : Network(config, io) {}
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;

    // Waits for a run in progress.
    ~Network() { state_->close(); }

    // Before loading.

    // As LITE_set_option. MegEngine Lite has no such function.
    Network& set_option(const std::string& name, const std::string& value) {
        return checked(detail::LITE_set_option(raw(), name.c_str(), value.c_str()));
    }

    void compute_only_configured_output() {
        detail::require(!listed_outputs_.empty(),
                        "compute_only_configured_output needs outputs in the NetworkIO");
        set_option("outputs", "");
        for (const IO& output : listed_outputs_) set_option("outputs", output.name);
    }

    Network& set_device_id(int id) { return checked(detail::LITE_set_device_id(raw(), id)); }
    Network& set_stream_id(int id) { return checked(detail::LITE_set_stream_id(raw(), id)); }
    void extra_configure(const ExtraConfig& config) {
        checked(detail::LITE_extra_configure(raw(), {config.disable_configure_by_model_info}));
    }

    void load_model(void* model, size_t size) {
        detail::check_load(detail::LITE_load_model_from_mem(raw(), model, size));
    }
    void load_model(std::string path) {
        detail::check_load(detail::LITE_load_model_from_path(raw(), path.c_str()));
    }

    // Inputs and outputs.

    std::shared_ptr<Tensor> get_io_tensor(std::string name, LiteTensorPhase phase = LITE_IO) {
        return state_->tensor(detail::get<detail::LiteTensor>(detail::LITE_get_io_tensor, raw(),
                                                              name.c_str(), phase));
    }
    std::shared_ptr<Tensor> get_input_tensor(size_t index) {
        return get_io_tensor(get_input_name(index), LITE_INPUT);
    }
    std::shared_ptr<Tensor> get_output_tensor(size_t index) {
        return get_io_tensor(get_output_name(index), LITE_OUTPUT);
    }

    std::vector<std::shared_ptr<Tensor>> get_discrete_tensors(std::string name,
                                                              LiteTensorPhase phase = LITE_INPUT) {
        auto item = [&](size_t index) {
            return state_->tensor(detail::get<detail::LiteTensor>(
                detail::LITE_get_discrete_tensor, raw(), name.c_str(), index, phase));
        };
        std::vector<std::shared_ptr<Tensor>> items{item(0)};
        // A run may change the input's shape, and leaves the number of items as it is.
        if (!item_count_) item_count_ = get_io_tensor(name, LITE_INPUT)->get_layout().shapes[0];
        while (items.size() < item_count_) items.push_back(item(items.size()));
        return items;
    }
    std::vector<std::shared_ptr<Tensor>> get_input_tensors(size_t index) {
        return get_discrete_tensors(get_input_name(index));
    }

    std::vector<std::string> get_all_input_name() const {
        return names(detail::LITE_get_all_input_name);
    }
    std::string get_input_name(size_t index) const {
        return detail::get<const char*>(detail::LITE_get_input_name, raw(), index);
    }

    std::vector<std::string> get_all_output_name() const {
        return names(detail::LITE_get_all_output_name);
    }
    std::string get_output_name(size_t index) const {
        return detail::get<const char*>(detail::LITE_get_output_name, raw(), index);
    }

    // Running. What a callback throws comes out of the next `forward` or `wait` to return.

    void forward() { state_->check_pass(detail::LITE_forward(raw())); }
    void wait() { state_->check_pass(detail::LITE_wait(raw())); }

    Network& set_async_callback(const AsyncCallback& callback) {
        state_->set_async(callback);
        return *this;
    }
    Network& set_start_callback(const StartCallback& callback) {
        state_->set_start(callback);
        return *this;
    }
    Network& set_finish_callback(const FinishCallback& callback) {
        state_->set_finish(callback);
        return *this;
    }

    // Queries.

    int get_device_id() const { return detail::get<int>(detail::LITE_get_device_id, raw()); }
    int get_stream_id() const { return detail::get<int>(detail::LITE_get_stream_id, raw()); }
    LiteDeviceType get_device_type() const {
        return detail::get<LiteDeviceType>(detail::LITE_get_device_type, raw());
    }
    const std::string& get_model_extra_info() {
        const char* info = nullptr;
        detail::get<int>(detail::LITE_get_model_extra_info, raw(), &info);
        return extra_info_ = info;
    }
    std::vector<std::string> get_model_labels() const {
        return names(detail::LITE_get_model_labels);
    }
    std::string get_model_preprocessing() const {
        return detail::get<const char*>(detail::LITE_get_model_preprocessing, raw());
    }

    void enable_profile_performance(std::string path) {
        checked(detail::LITE_enable_profile_performance(raw(), path.c_str()));
    }

    // Refused.
    void get_static_memory_alloc_info(const std::string& folder = "logs/test") const {
        detail::check(detail::LITE_get_static_memory_alloc_info(raw(), folder.c_str()));
    }

private:
    friend class Runtime;

    detail::LiteNetwork raw() const { return state_->handle(); }

    Network& checked(int status) {
        detail::check(status);
        return *this;
    }

    std::vector<std::string> names(int (*list)(detail::LiteNetwork, size_t*, const char**)) const {
        size_t count = 0;
        detail::check(list(raw(), &count, nullptr));
        std::vector<const char*> found(count);
        detail::check(list(raw(), nullptr, found.data()));
        return std::vector<std::string>(found.begin(), found.end());
    }

    std::shared_ptr<detail::NetworkState> state_;
    std::vector<IO> listed_outputs_;
    std::string extra_info_;
    size_t item_count_ = 0;  // of the discrete input
};

// The calls that take these two are refused.
using ThreadAffinityCallback = std::function<void(int thread_id)>;

class Allocator {
public:
    virtual ~Allocator() = default;
    virtual void* allocate(LiteDeviceType device_type, int id, size_t size, size_t align) = 0;
    virtual void free(LiteDeviceType device_type, int id, void* data) = 0;
};

class Runtime {
    using Pointer = std::shared_ptr<Network>;

public:
    static void set_cpu_threads_number(Pointer network, size_t threads) {
        detail::check(detail::LITE_set_cpu_threads_number(raw(network), threads));
    }
    static size_t get_cpu_threads_number(Pointer network) {
        return detail::get<size_t>(detail::LITE_get_cpu_threads_number, raw(network));
    }
    static void set_cpu_inplace_mode(Pointer network) {
        detail::check(detail::LITE_set_cpu_inplace_mode(raw(network)));
    }
    static bool is_cpu_inplace_mode(Pointer network) {
        return detail::get<int>(detail::LITE_is_cpu_inplace_mode, raw(network));
    }
    static void use_tensorrt(Pointer network) {
        detail::check(detail::LITE_use_tensorrt(raw(network)));
    }

    static void set_network_algo_policy(Pointer network, LiteAlgoSelectStrategy strategy,
                                        uint32_t shared_batch_size = 0,
                                        bool binary_equal_between_batch = false) {
        detail::check(detail::LITE_set_network_algo_policy(raw(network), strategy));
        detail::check(detail::LITE_set_network_algo_fastrun_config(raw(network), shared_batch_size,
                                                           binary_equal_between_batch));
    }
    static void set_network_algo_workspace_limit(Pointer network, size_t limit) {
        detail::check(detail::LITE_set_network_algo_workspace_limit(raw(network), limit));
    }

    static void shared_weight_with_network(Pointer target, const Pointer source) {
        detail::check(detail::LITE_shared_weight_with_network(raw(target), raw(source)));
    }
    static void share_runtime_memory_with(Pointer target, Pointer source) {
        detail::check(detail::LITE_share_runtime_memroy(raw(target), raw(source)));
    }

    static void enable_io_txt_dump(Pointer network, std::string path) {
        detail::check(detail::LITE_enable_io_txt_dump(raw(network), path.c_str()));
    }
    static void enable_io_bin_dump(Pointer network, std::string folder) {
        detail::check(detail::LITE_enable_io_bin_dump(raw(network), folder.c_str()));
    }
    static void enable_global_layout_transform(Pointer network) {
        detail::check(detail::LITE_enable_global_layout_transform(raw(network)));
    }
    static void dump_layout_transform_model(Pointer network, std::string path) {
        detail::check(detail::LITE_dump_layout_transform_model(raw(network), path.c_str()));
    }

    static NetworkIO get_model_io_info(const std::string& path, const Config& config = {}) {
        detail::LiteNetworkIO io{};
        detail::check_load(
            detail::LITE_get_model_io_info_by_path(path.c_str(), detail::in_c(config), &io));
        return from_c(io);
    }
    static NetworkIO get_model_io_info(const void* model, size_t size, const Config& config = {}) {
        detail::LiteNetworkIO io{};
        detail::check_load(
            detail::LITE_get_model_io_info_by_memory(model, size, detail::in_c(config), &io));
        return from_c(io);
    }

    // Refused.
    static void set_runtime_thread_affinity(Pointer network, const ThreadAffinityCallback&) {
        detail::check(detail::LITE_set_runtime_thread_affinity(raw(network), nullptr));
    }
    static void set_memory_allocator(Pointer network, std::shared_ptr<Allocator>) {
        detail::check(detail::LITE_set_memory_allocator(raw(network), nullptr, nullptr));
    }

private:
    static detail::LiteNetwork raw(const Pointer& network) {
        return network ? network->raw() : nullptr;
    }

    static NetworkIO from_c(const detail::LiteNetworkIO& io) {
        return {detail::from_c(io.inputs, io.input_size),
                detail::from_c(io.outputs, io.output_size)};
    }
};

}  // namespace lite
