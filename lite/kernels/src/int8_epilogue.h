/* Requantization turns a convolution's int32 sums into its result. Each float operation rounds by
 * itself, in this order:
 *
 *   x = sum * scale + term, by channel;   x = clip(x, bounds);   x += (residual - zero) * scale;
 *   x = activation(x);   y = round(x * factor), or round(x / factor)
 *
 * A float result ends before the last step, and an int32 one is the sum. */
#pragma once

#include <math.h>

#include "epilogue.h"
#include "int8_rounding.h"

typedef struct {
    ElementType type;
    void *y;
    int64_t channels;
    bool sums_are_floats; /* This is never set for an int32 result. */
    const vec *scales, *terms;
    float bounds[2];
    const uint8_t *residual;
    float residual_scale;
    int32_t residual_zero;
    /* A hard swish comes before `activation`, and keeps MegEngine's order of operations. */
    bool hard_swish;
    Epilogue activation;
    Rounding rounding;
} Requantization;

/* requantize writes one panel of `count` pixels, whose indices in the result are in `places`.
 * `sums` has PANEL_VECTORS for each pixel and room for one pixel more, and is overwritten. */
void requantize(const Requantization *r, int64_t panel, ivec *sums, const int64_t *places,
                int64_t count);

INLINE bool has_bounds(const Requantization *r) {
    return r->bounds[0] > -INFINITY || r->bounds[1] < INFINITY;
}

/* only_rounds says whether the result is just round((sum * scale + term) * factor). */
INLINE bool only_rounds(const Requantization *r) {
    const bool activates = r->hard_swish || r->activation.kind != ACTIVATION_KIND_IDENTITY;
    return r->type == UINT8 && !(has_bounds(r) || r->residual || activates || r->rounding.divides);
}

INLINE int vectors_in(const Requantization *r, int64_t panel) {
    return min(divide_up(r->channels - panel * PANEL, LANES), PANEL_VECTORS);
}
