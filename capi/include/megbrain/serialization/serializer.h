// Loads a dump into a graph.
#pragma once

#include "../graph.h"
#include "file.h"

namespace mgb {
namespace serialization {

// Every format is told from the file itself.
enum class GraphDumpFormat { FLATBUFFERS, FLATBUFFERS_V2 };

struct GraphLoadConfig {
    using CompNodeMapper = std::function<void(CompNode::Locator&)>;

    // Called once, on an UNSPEC locator: the whole dump runs on one device, by default the CPU.
    CompNodeMapper comp_node_mapper;
    std::shared_ptr<ComputingGraph> comp_graph;  // by default a new one
    bool const_var_shape = false;                // lite reads the sizes at each run

    // Names and values for LITE_set_option. MegBrain has no such field.
    detail::OptionList lite_options;
};

class GraphLoader {
public:
    using LoadConfig = GraphLoadConfig;

    // It may outlive its loader.
    struct LoadResult {
        using TensorMap = detail::Inputs;

        std::shared_ptr<ComputingGraph> graph;
        TensorMap tensor_map;  // the inputs
        std::unordered_map<std::string, SymbolVar> output_var_map;
        SymbolVarArray output_var_list;

        std::unique_ptr<cg::AsyncExecutable> graph_compile(
            const ComputingGraph::OutputSpec& outputs) {
            return graph->compile(outputs);
        }
    };

    static std::unique_ptr<GraphLoader> make(std::unique_ptr<InputFile> file,
                                             GraphDumpFormat = {}) {
        detail::require(file != nullptr, "the file is null");
        return std::unique_ptr<GraphLoader>(new GraphLoader(std::move(file)));
    }

    // A further load gives tensors of its own, and shares the weights of the first.
    LoadResult load(const LoadConfig& config = {}, bool rewind = true) {
        if (first_ && !rewind)
            throw MegBrainError("lite loads only the first graph of a file. `lite-run` runs the "
                                "test cases that follow it", LITE_ERROR_UNSUPPORTED);
        CompNode::Locator locator;
        if (config.comp_node_mapper) config.comp_node_mapper(locator);
        LoadResult result;
        result.graph = config.comp_graph ? config.comp_graph : ComputingGraph::make();
        auto open = [&](const std::shared_ptr<::lite::Network>& network) {
            if (first_ && config.lite_options == first_options_)
                return ::lite::Runtime::shared_weight_with_network(network, first_->first().network);
            file_->load_into(*network);
        };
        auto dump = std::make_shared<detail::Dump>(CompNode::load(locator),
                                                   result.graph->options().graph_opt.f16_io_comp,
                                                   config.lite_options, open);
        if (!first_) first_ = dump, first_options_ = config.lite_options;
        result.tensor_map = dump->inputs;
        // In the dump's order, which decides what `output_var_map.begin()` is.
        for (const std::string& name : dump->first().network->get_all_output_name()) {
            result.graph->variables_.emplace_back(result.graph.get(), dump, name);
            result.output_var_list.push_back(&result.graph->variables_.back());
            result.output_var_map[name] = result.output_var_list.back();
        }
        return result;
    }

private:
    explicit GraphLoader(std::unique_ptr<InputFile> file) : file_(std::move(file)) {}

    std::unique_ptr<InputFile> file_;
    std::shared_ptr<detail::Dump> first_;
    detail::OptionList first_options_;
};

struct GraphDumper {
    template <class... Arguments>
    static std::unique_ptr<GraphDumper> make(Arguments&&...) {
        return detail::build_graph<Arguments...>(), nullptr;
    }
};

}  // namespace serialization
}  // namespace mgb
