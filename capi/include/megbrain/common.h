// What all the MegBrain headers need. They load and run a dump, by way of lite/network.h.
#pragma once

// Programs count on MegBrain's headers for these.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>

#define LITE_WITHOUT_SHORT_NAMES
#include "../lite/network.h"
#undef LITE_WITHOUT_SHORT_NAMES

namespace mgb {

using MegBrainError = ::lite::LiteError;

template <class T>
using SmallVector = std::vector<T>;

namespace detail {

using ::lite::detail::require;

// The body of whatever would build a graph. It stops the compiler once it is used.
template <class... Arguments>
void build_graph() {
    static_assert(sizeof...(Arguments) == size_t(-1),
                  "lite runs dumped graphs and cannot build or rewrite them. Change the graph in "
                  "MegEngine and dump it again.");
}

}  // namespace detail
}  // namespace mgb
