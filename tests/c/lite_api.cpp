// A program for MegEngine Lite's C++ API.
#include <lite_build_config.h>

#include <atomic>
#include <cstring>
#include <future>

#include "checks.h"
#include "lite/global.h"
#include "lite/network.h"
#include "lite/tensor.h"

#if !LITE_BUILD_WITH_MGE
#error "old programs would compile to nothing"
#endif

using namespace lite;

static std::shared_ptr<Network> loaded(const char* path, const Config& config = {},
                                       const NetworkIO& io = {}) {
    auto network = std::make_shared<Network>(config, io);
    network->load_model(path);
    return network;
}

static Floats values(const Tensor& tensor) {
    auto* data = static_cast<float*>(tensor.get_memory_ptr());
    return Floats(data, data + tensor.get_tensor_total_size_in_byte() / sizeof(float));
}

static void fill(Tensor& tensor, const Floats& numbers) {
    CHECK(tensor.get_tensor_total_size_in_byte() == numbers.size() * sizeof(float));
    std::memcpy(tensor.get_memory_ptr(), numbers.data(), numbers.size() * sizeof(float));
}

static Floats run(Network& network, const char* output = "y") {
    network.forward();
    network.wait();
    return values(*network.get_io_tensor(output));
}

static const Floats X = {0, 1, 2, 3, 4, 5}, Y = {1, 3, 5, 7, 9, 11};

static void recorded_case() {
    auto network = loaded("case.mge");
    CHECK(network->get_model_labels().empty() && network->get_model_preprocessing().empty());
    std::vector<char> given = read_file("case.in");
    network->get_input_tensor(0)->reset(given.data(), given.size());
    Floats result = run(*network, network->get_output_name(0).c_str());
    write_file("case.out", result.data(), result.size() * sizeof(float));
}

static void tensors() {
    CHECK(Tensor().get_memory_ptr() == nullptr);
    Tensor whole(LITE_CPU, Layout{{2, 3}, 2, LITE_FLOAT}), copy;
    fill(whole, X);
    CHECK(TensorUtils::concat({}, 0)->get_layout().ndim == 0);
    CHECK(whole.slice({0, 0}, {9, size_t(-1)})->get_layout() == Layout{{2, 2}, 2});
    auto column = whole.slice({0, 1}, {2, 2});
    CHECK(!column->is_continue_memory() && *static_cast<float*>(whole.get_memory_ptr({1, 2})) == 5);
    copy.copy_from(*column);
    CHECK(values(copy) == Floats{1, 4});
    CHECK(values(*TensorUtils::concat({copy, whole}, 1)) == Floats{1, 0, 1, 2, 4, 3, 4, 5});
    column->fill_zero();
    copy.share_memory_with(whole);
    copy.reshape({-1});
    CHECK(copy.get_layout() == Layout{{6}, 1} && values(copy) == Floats{0, 0, 2, 3, 0, 5});
    CHECK(Layout{{1}, 1, LITE_HALF}.get_elem_size() == 2);
    FAILS(INVALID_INPUT, "differ in length", whole.slice({0, 0}, {1}));
    FAILS(INVALID_INPUT, "at most 7 axes", whole.set_layout(Layout{{1}, 99}));
}

static void lifetimes() {
    auto network = loaded("affine.mge");
    Tensor& input = *network->get_input_tensor(0);
    fill(input, X);
    auto other = std::make_shared<Network>();
    Runtime::shared_weight_with_network(other, network);
    std::shared_ptr<Tensor> output = network->get_output_tensor(0);
    network->forward();
    network.reset();
    CHECK(values(*output) == Y);

    Floats row = {7, 8, 9};
    other->get_io_tensor("x")->reset(row.data(), Layout{{1, 3}, 2});
    CHECK(run(*other) == Floats{15, 17, 19});
    CHECK(other->get_output_tensor(0)->get_layout() == Layout{{1, 3}, 2});
}

static void callbacks() {
    auto network = loaded("affine.mge");
    Floats seen;
    auto token = std::make_shared<int>();
    std::weak_ptr<int> watch = token;
    using Given = std::unordered_map<std::string, std::pair<IO, std::shared_ptr<Tensor>>>;
    network->set_start_callback([token, x = network->get_io_tensor("x")](const Given& inputs) {
        CHECK(inputs.at("x").second == x && inputs.at("x").first.config_layout.ndim == 2);
        fill(*x, X);
    });
    network->set_finish_callback([&](const Given& out) { seen = values(*out.at("y").second); });
    CHECK(run(*network) == Y && seen == Y);

    network->set_finish_callback([](const Given&) { throw Own(); });
    CHECK(throws_own([&] { run(*network); }));
    network->set_finish_callback(nullptr);
    network->set_async_callback([] { throw Own(); });
    CHECK(throws_own([&] { run(*network); }));

    std::atomic<bool> called{false};
    network->set_async_callback([&] { called = true; });
    network->forward();
    network.reset();
    token.reset();
    CHECK(called && watch.expired());

    static std::promise<void> started, ended;
    network = loaded("affine.mge");
    network->set_async_callback([&] {
        started.get_future().wait();
        network.reset();
        ended.set_value();
    });
    network->forward();
    started.set_value();
    ended.get_future().wait();
}

static void outputs_and_inputs() {
    NetworkIO io;
    io.outputs.push_back({"doubled"});
    auto all = loaded("branches.mge", {}, io), some = std::make_shared<Network>(io);
    some->compute_only_configured_output();
    some->load_model("branches.mge");
    for (auto& network : {all, some}) {
        fill(*network->get_io_tensor("a"), {1, 2});
        fill(*network->get_io_tensor("b"), {3, 4});
    }
    FAILS(RUN_FAILED, "AssertEqual", run(*all, "doubled"));
    CHECK(run(*some, "doubled") == Floats{2, 4});
    CHECK(some->get_all_output_name() == std::vector<std::string>{"doubled"});
    CHECK(some->get_output_tensor(1) == some->get_io_tensor("doubled"));
    FAILS(INVALID_INPUT, "no tensor 'checked'", some->get_output_tensor(0));
    FAILS(INVALID_INPUT, "needs outputs", Network().compute_only_configured_output());
    CHECK(all->get_input_name(0) == "b");  // as MegEngine Lite has it; "a" is the dump's first
    CHECK(Runtime::get_model_io_info("branches.mge").outputs.at(1).config_layout.shapes[0] == 2);

    Config config;
    config.discrete_input_name = "x";
    auto network = loaded("affine.mge", config);
    auto items = network->get_input_tensors(0);
    CHECK(items.size() == 2);
    fill(*items[0], {0, 1, 2});
    fill(*items[1], {3, 4, 5});
    CHECK(run(*network) == Y);
}

static void ciphers() {
    int calls = 0;
    auto flip = [&calls](const void* data, size_t size, const std::vector<uint8_t>& key) {
        calls++;
        auto* bytes = static_cast<const uint8_t*>(data);
        std::vector<uint8_t> plain(bytes, bytes + size);
        for (uint8_t& byte : plain) byte ^= key.at(0);
        return plain;
    };
    auto broken = [](const void*, size_t, const auto&) -> std::vector<uint8_t> { throw Own(); };
    register_decryption_and_key("flip", flip, {1});
    register_decryption_and_key("broken", broken, {});
    FAILS(INVALID_INPUT, "already registered", register_decryption_and_key("flip", broken, {}));
    Config config;
    config.bare_model_cryption_name = "broken";
    CHECK(throws_own([&] { loaded("flipped.mge", config); }));
    config.bare_model_cryption_name = "flip";
    FAILS(INVALID_MODEL, "wrong", loaded("flipped.mge", config));
    update_decryption_or_key("flip", nullptr, {5});
    CHECK(run(*loaded("flipped.mge", config)) == Floats(6, 1) && calls == 2);
}

static void settings_and_errors() {
    auto network = std::make_shared<Network>();
    network->set_option("threads", "2");
    FAILS(INVALID_INPUT, "no option", network->set_option("nope", "1"));
    FAILS(FILE, "missing.mge", network->load_model("missing.mge"));
    FAILS(UNSUPPORTED, "allocator", Runtime::set_memory_allocator(network, nullptr));
    FAILS(INVALID_INPUT, "NULL", Runtime::use_tensorrt(nullptr));
    std::vector<char> bytes = read_file("affine.mge");
    network->load_model(bytes.data(), bytes.size());
    fill(*network->get_input_tensor(0), X);
    Runtime::set_network_algo_policy(network, LITE_ALGO_PROFILE | LITE_ALGO_REPRODUCIBLE);
    CHECK(run(*network) == Y && Runtime::get_cpu_threads_number(network) == 2);
    FAILS(INVALID_INPUT, "no index 1", network->get_input_tensor(1));
    set_log_level(LiteLogLevel::INFO);
    CHECK(get_log_level() == LiteLogLevel::INFO);
    CHECK(LiteAny(3).safe_cast<int>() == 3 && !LiteAny(3).try_cast<float>());
    LiteAny three(3), four = three;
    ++*static_cast<int*>(four.cast_void_ptr());
    CHECK(three.safe_cast<int>() == 3 && four.safe_cast<int>() == 4);
    CHECK(three.get_type<std::string>() == 0 && three.get_type<float>() == LiteAny::FLOAT);
    CHECK(three.get_type<double>() == LiteAny::NONE_SUPPORT);
    FAILS(INVALID_INPUT, "another type", three.safe_cast<bool>());
}

static std::shared_ptr<Network> until_exit;

int main() {
    recorded_case();
    tensors();
    lifetimes();
    callbacks();
    outputs_and_inputs();
    ciphers();
    settings_and_errors();
    until_exit = loaded("affine.mge");
    std::puts("ok");
}
