// How kernels are chosen. The bits are those of LiteAlgoSelectStrategy.
#pragma once

#include "../../common.h"

namespace mgb {
namespace opr {
namespace mixin {

struct AlgoChooserHelper {
    struct ExecutionPolicy {
        enum class Strategy : uint32_t {
            HEURISTIC = LITE_ALGO_HEURISTIC,
            PROFILE = LITE_ALGO_PROFILE,
            REPRODUCIBLE = LITE_ALGO_REPRODUCIBLE,
            OPTIMIZED = LITE_ALGO_OPTIMIZED,
        };

        friend constexpr Strategy operator|(Strategy one, Strategy other) {
            return static_cast<Strategy>(static_cast<uint32_t>(one) | static_cast<uint32_t>(other));
        }
        friend constexpr bool operator&(Strategy one, Strategy other) {
            return static_cast<uint32_t>(one) & static_cast<uint32_t>(other);
        }
        friend Strategy& operator|=(Strategy& one, Strategy other) { return one = one | other; }
    };
};

}  // namespace mixin
}  // namespace opr
}  // namespace mgb
