// A program for the part of MegBrain that loads and runs a dump.
#include "megbrain/gopt/inference.h"
#include "megbrain/opr/search_policy/algo_chooser_helper.h"
#include "megbrain/serialization/serializer.h"

#include "checks.h"

enum Status { OK, ERROR, DEBUG };  // MegBrain leaves these names free

using namespace mgb;
using serialization::GraphLoader;
using serialization::InputFile;

static GraphLoader::LoadResult loaded(const char* path, const GraphLoader::LoadConfig& config = {}) {
    return GraphLoader::make(InputFile::make_fs(path))->load(config, false);
}

static ComputingGraph::OutputSpecItem into(HostTensorND& host, SymbolVar variable) {
    return {variable, [&host](DeviceTensorND& value) { host.copy_from(value); }};
}

template <class Tensor>
static Floats values(const Tensor& tensor) {
    const float* data = tensor.template ptr<float>();
    return Floats(data, data + tensor.shape().total_nr_elems());
}

static void fill(HostTensorND& tensor, const TensorShape& shape, const Floats& numbers) {
    std::copy(numbers.begin(), numbers.end(), tensor.resize(shape).ptr<float>());
}

static Floats run(GraphLoader::LoadResult& model, const char* output = "y") {
    HostTensorND result;
    model.graph->compile({into(result, model.output_var_map[output])})->execute().wait();
    return values(result);
}

static void recorded_case() {
    GraphLoader::LoadConfig config;
    config.comp_graph = ComputingGraph::make();
    config.comp_graph->options().graph_opt_level = 0;
    config.comp_graph->options().graph_opt.enable_weight_preprocess().enable_f16_io_comp();
    config.comp_node_mapper = [](CompNode::Locator& locator) {
        locator.type = CompNode::DeviceType::MULTITHREAD;
        locator.device = 0;
        locator.stream = 2;
    };
    auto model = loaded("case.mge", config);
    using Strategy = opr::mixin::AlgoChooserHelper::ExecutionPolicy::Strategy;
    gopt::modify_opr_algo_strategy_inplace(model.output_var_list,
                                           Strategy::REPRODUCIBLE | static_cast<Strategy>(0));
    std::vector<char> given = read_file("case.in");
    std::memcpy(model.tensor_map.begin()->second->raw_ptr(), given.data(), given.size());
    Floats result = run(model, model.output_var_list.at(0).node()->cname());
    write_file("case.out", result.data(), result.size() * sizeof(float));
    CHECK(lite::Runtime::get_cpu_threads_number(
              model.output_var_list[0].node()->dump().first().network) == 2);
}

static void tensors() {
    HostTensorND host(CompNode::load("cpu0"), {2, 3}), same = host, copy;
    fill(host, {2, 3}, {0, 1, 2, 3, 4, 5});
    copy.copy_from(same).sync();
    CHECK(*copy.ptr<float>({1, 1}) == 4 && copy.raw_ptr() != host.raw_ptr());
    CHECK(host.resize({3}).raw_ptr() == same.raw_ptr() && host.resize({7}).shape(0) == 7);
    CHECK(values(same) == values(copy) && same.shape().to_string() == "{2,3}");
    FAILS(INVALID_INPUT, "holds Float32, not Int32", host.ptr<int32_t>());
    FAILS(INVALID_INPUT, "not Float32", HostTensorND(dtype::Uint8()).copy_from(host));
    FAILS(INVALID_INPUT, "no such axis", host.shape(1));
    FAILS(INVALID_INPUT, "too many", host.resize({size_t(1) << 40, size_t(1) << 40}));
    using Locator = CompNode::Locator;
    using Type = CompNode::DeviceType;
    CHECK(Locator::parse("multithread4:1") == Locator{Type::MULTITHREAD, 1, {4}});
    CHECK(Locator::parse("gpu2:1") == Locator{Type::CUDA, 2, {1}});
    CHECK(Locator::parse("xpux") == Locator());
    FAILS(INVALID_INPUT, "no device", CompNode::load("cpu0x"));
}

static void sizes_and_lifetimes() {
    HostTensorND result;
    DeviceTensorND kept;
    std::shared_ptr<HostTensorND> x;
    std::unique_ptr<cg::AsyncExecutable> function;
    {
        std::vector<char> bytes = read_file("affine.mge");
        auto loader = GraphLoader::make(InputFile::make_mem_proxy(bytes.data(), bytes.size()));
        auto model = loader->load(), again = loader->load();
        FAILS(UNSUPPORTED, "first graph", loader->load({}, false));
        x = model.tensor_map.at("x");
        CHECK(x->shape().eq_shape({2, 3}) && x != again.tensor_map.at("x"));
        fill(*again.tensor_map["x"], {1}, {4});
        CHECK(run(again) == Floats{9} && again.output_var_list[0].shape().eq_shape({1}));
        SymbolVar y = model.output_var_map.begin()->second;
        FAILS(INVALID_INPUT, "another graph", again.graph->compile({into(result, y)}));
        function = model.graph->compile({into(result, y), {y, [&](DeviceTensorND& d) { kept = d; }}});
    }
    for (size_t rows : {1, 1, 40, 0, 2}) {
        fill(*x, {rows, 3}, Floats(rows * 3, rows));
        function->execute().wait();
        CHECK(result.shape().eq_shape({rows, 3}) && values(result) == Floats(rows * 3, 2 * rows + 1));
    }
    function.reset();
    CHECK(values(kept) == Floats(6, 5));
}

static void outputs_and_errors() {
    auto model = loaded("branches.mge");
    fill(*model.tensor_map["a"], {2}, {1, 2});
    fill(*model.tensor_map["b"], {2}, {3, 4});
    CHECK(model.output_var_list[0].node()->name() == "checked");
    CHECK(model.output_var_map.begin()->first == "doubled");  // both as in MegBrain
    CHECK(model.tensor_map.begin()->first == "b");
    FAILS(RUN_FAILED, "AssertEqual", run(model, "checked"));
    CHECK(run(model, "doubled") == Floats{2, 4});
    auto& dump = model.output_var_list[0].node()->dump();
    std::weak_ptr<void> session = dump.session({"doubled"}, false);
    CHECK(run(model, "doubled") == Floats{2, 4} && session.lock() == dump.session({"doubled"}, false));

    auto function = model.graph_compile({{model.output_var_list[1], [](auto&) { throw Own(); }}});
    function->execute();
    CHECK(throws_own([&] { function->wait(); }));
    FAILS(INVALID_INPUT, "no output of that name", run(model, "misspelt"));
    FAILS(FILE, "missing.mge", InputFile::make_fs("missing.mge"));
    FAILS(INVALID_MODEL, "case.in", loaded("case.in"));

    GraphLoader::LoadConfig config;
    config.lite_options = {{"decryption", "unknown"}};
    FAILS(INVALID_MODEL, "unknown", loaded("flipped.mge", config));
    config = {[](CompNode::Locator& locator) { locator.type = CompNode::DeviceType::ATLAS; }};
    FAILS(DEVICE_UNAVAILABLE, "CPU and on CUDA", loaded("affine.mge", config));

    auto loader = GraphLoader::make(InputFile::make_fs("affine.mge"));
    std::remove("affine.mge");
    CHECK(loader->load().tensor_map.count("x"));
}

int main() {
    recorded_case();
    tensors();
    sizes_and_lifetimes();
    outputs_and_errors();
    std::puts("ok");
}
