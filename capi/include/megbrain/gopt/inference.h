// The one rewrite that a loaded graph takes.
#pragma once

#include "../graph.h"
#include "../opr/search_policy/algo_chooser_helper.h"

namespace mgb {
namespace gopt {

// As LITE_set_network_algo_policy, for the whole of the variables' dumps, from the next `compile`.
inline void modify_opr_algo_strategy_inplace(
    const SymbolVarArray& variables,
    opr::mixin::AlgoChooserHelper::ExecutionPolicy::Strategy strategy) {
    for (const SymbolVar& variable : variables)
        variable.checked().dump().policy = static_cast<LiteAlgoSelectStrategy>(strategy);
}

struct OptimizeForInferenceOptions : cg::GraphCommonOptimizeOptions {};

template <class Variables = SymbolVarArray>
SymbolVarArray optimize_for_inference(const Variables&, const OptimizeForInferenceOptions& = {}) {
    return detail::build_graph<Variables>(), SymbolVarArray();
}

}  // namespace gopt
}  // namespace mgb
