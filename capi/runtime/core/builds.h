/* The runtime links several builds of the kernels, and picks one for the processor at each load. */
#pragma once

#include "step.h"

typedef struct {
    const char *isa; /* `lite-run compile --isa` serves the build under this name. */
    int64_t lanes;
    bool (*runs_here)(void), (*has_dot_products)(void);
    const Operator *const *kernels, *const *vector_operators;
} Build;

/* best_build gives a place in the list of builds, which has the best first, or NULL if none suits.
 * With 0 lanes, any number does. */
const Build *const *best_build(int64_t lanes, bool needs_dot_products);

/* operator_named gives NULL for a name that it does not know. */
const Operator *operator_named(const Build *build, const char *name);
