// The graph that holds loaded dumps, their output variables, and the function that computes them.
#pragma once

#include <list>

#include "detail/dump.h"

namespace mgb {

namespace serialization {
class GraphLoader;
}

namespace cg {

class ComputingGraph;

// An output of a dump. It belongs to the graph.
class VarNode {
public:
    VarNode(ComputingGraph* graph, std::shared_ptr<mgb::detail::Dump> dump, std::string name)
        : graph_(graph), dump_(std::move(dump)), name_(std::move(name)),
          layout_(dump_->first().view(name_, LITE_OUTPUT).layout()) {}

    const std::string& name() const { return name_; }
    const char* cname() const { return name_.c_str(); }
    const TensorShape& shape() const { return layout_; }  // as dumped, or as last computed
    DType dtype() const { return layout_.dtype; }
    CompNode comp_node() const { return dump_->comp_node(); }
    ComputingGraph* owner_graph() const { return graph_; }

    template <class... Arguments>
    VarNode* owner_opr(Arguments&&...) const {
        return mgb::detail::build_graph<Arguments...>(), nullptr;
    }

    // lite's own.
    mgb::detail::Dump& dump() const { return *dump_; }

private:
    friend class AsyncExecutable;

    ComputingGraph* graph_;
    std::shared_ptr<mgb::detail::Dump> dump_;
    std::string name_;
    TensorLayout layout_;
};

class SymbolVar {
public:
    SymbolVar(VarNode* node = nullptr) : node_(node) {}

    VarNode* node() const { return node_; }
    const TensorShape& shape() const { return checked().shape(); }
    DType dtype() const { return checked().dtype(); }

    const VarNode& checked() const {
        mgb::detail::require(node_, "the variable is empty: the dump has no output of that name");
        return *node_;
    }

private:
    VarNode* node_;
};

using SymbolVarArray = SmallVector<SymbolVar>;

#define LITE_REFUSED_OPERATOR(symbol)                                                   \
    template <class A, class B,                                                         \
              class = std::enable_if_t<std::is_same<A, SymbolVar>::value ||             \
                                       std::is_same<B, SymbolVar>::value>>              \
    SymbolVar operator symbol(const A&, const B&) {                                     \
        return mgb::detail::build_graph<A, B>(), SymbolVar();                           \
    }
LITE_REFUSED_OPERATOR(+)
LITE_REFUSED_OPERATOR(-)
LITE_REFUSED_OPERATOR(*)
LITE_REFUSED_OPERATOR(/)
#undef LITE_REFUSED_OPERATOR

template <class... Arguments>
SymbolVarArray replace_vars(Arguments&&...) {
    return mgb::detail::build_graph<Arguments...>(), SymbolVarArray();
}

struct DepOprIter {
    template <class... Arguments>
    explicit DepOprIter(Arguments&&...) {
        mgb::detail::build_graph<Arguments...>();
    }
};

class AsyncExecutable {
public:
    using Callback = std::function<void(DeviceTensorND&)>;

    // Computes on this thread, and then calls the callbacks in their order.
    AsyncExecutable& execute() {
        ::lite::detail::rethrow(error_);
        for (const auto& session : sessions_) session.second->run(session.first->inputs);
        for (const auto& output : outputs_) {
            VarNode& node = *output.first.node();
            DeviceTensorND value = sessions_.at(&node.dump())->view(node.name(), LITE_OUTPUT);
            node.layout_ = value.layout();
            try {
                if (output.second) output.second(value);
            } catch (...) {
                if (!error_) error_ = std::current_exception();
            }
        }
        return *this;
    }

    // Throws what a callback threw.
    AsyncExecutable& wait() {
        ::lite::detail::rethrow(error_);
        return *this;
    }

private:
    friend class ComputingGraph;

    AsyncExecutable() = default;

    std::shared_ptr<ComputingGraph> graph_;
    std::vector<std::pair<SymbolVar, Callback>> outputs_;
    std::map<mgb::detail::Dump*, std::shared_ptr<mgb::detail::Session>> sessions_;
    std::exception_ptr error_;
};

// These tune MegEngine's own optimiser. lite reads only the first.
struct GraphCommonOptimizeOptions {
#define LITE_SWITCH(name)                          \
    bool name = false;                             \
    GraphCommonOptimizeOptions& enable_##name() {  \
        name = true;                               \
        return *this;                              \
    }                                              \
    GraphCommonOptimizeOptions& disable_##name() { \
        name = false;                              \
        return *this;                              \
    }
    LITE_SWITCH(f16_io_comp)  // on CUDA, the precision "float16"; a CPU stays at float32
    LITE_SWITCH(f16_io_f32_comp)
    LITE_SWITCH(fuse_conv_bias_nonlinearity)
    LITE_SWITCH(fuse_conv_bias_with_z)
    LITE_SWITCH(fuse_preprocess)
    LITE_SWITCH(fuse_grain)
    LITE_SWITCH(weight_preprocess)
    LITE_SWITCH(chwn4)
    LITE_SWITCH(nchw4)
    LITE_SWITCH(nchw32)
    LITE_SWITCH(nchw44)
    LITE_SWITCH(nchw44_dot)
    LITE_SWITCH(nchw64)
    LITE_SWITCH(nchw88)
    LITE_SWITCH(nhwcd4)
#undef LITE_SWITCH
    uint8_t jit = 0;
};

class ComputingGraph : public std::enable_shared_from_this<ComputingGraph> {
public:
    using Callback = AsyncExecutable::Callback;
    using OutputSpecItem = std::pair<SymbolVar, Callback>;
    using OutputSpec = std::vector<OutputSpecItem>;

    // But for `graph_opt`, these tune MegEngine's own executor, and lite reads none.
    struct Options {
        GraphCommonOptimizeOptions graph_opt;
        int16_t graph_opt_level = 2;
        uint16_t async_exec_level = 1;
        uint16_t log_level = 1;
        uint8_t comp_node_seq_record_level = 0;
        bool fake_next_exec = false;
        bool force_dynamic_alloc = false;
        bool no_profiling_on_shape_change = false;
        bool var_sanity_check_first_run = true;
    };

    static std::shared_ptr<ComputingGraph> make() {
        return std::shared_ptr<ComputingGraph>(new ComputingGraph);
    }

    Options& options() { return options_; }
    const Options& options() const { return options_; }

    // The function computes only what these outputs need, and keeps the graph alive.
    std::unique_ptr<AsyncExecutable> compile(const OutputSpec& outputs) {
        mgb::detail::require(!outputs.empty(), "compile needs an output");
        std::map<mgb::detail::Dump*, std::set<std::string>> names;
        for (const OutputSpecItem& output : outputs) {
            const VarNode& node = output.first.checked();
            mgb::detail::require(node.owner_graph() == this, "the variable is another graph's");
            names[&node.dump()].insert(node.name());
        }
        std::unique_ptr<AsyncExecutable> function(new AsyncExecutable);
        function->graph_ = shared_from_this();
        function->outputs_ = outputs;
        for (const auto& each : names)
            function->sessions_[each.first] =
                each.first->session(each.second, options_.graph_opt.f16_io_comp);
        return function;
    }

private:
    friend class serialization::GraphLoader;

    ComputingGraph() = default;

    Options options_;
    std::list<VarNode> variables_;
};

}  // namespace cg

using cg::ComputingGraph;
using cg::SymbolVar;
using cg::SymbolVarArray;
using cg::VarNode;

}  // namespace mgb
