/* This header rounds floats to the bytes of a quantized type. */
#pragma once

#include "int8_vector.h"

typedef struct {
    vec factor, top; /* `top` is the largest result, in steps from zero. */
    wvec zero;
    bvec low, span;
    bool divides; /* If this is set, numbers are divided by the factor instead of multiplied. */
    bool to_even; /* If this is set, halves go to the even side, and not away from zero. */
    /* `is_signed` may be false only if the smallest result is zero, and no number lies 2**31 steps
     * above it. */
    bool is_signed;
} Rounding;

static inline bool is_byte(int64_t number) { return number >= 0 && number <= 255; }

/* `grid` has the bytes for zero, for the smallest result and for the largest, and then 1 for
 * `divides` plus 2 for `to_even`. */
static inline Status read_rounding(Attribute grid, float factor, Rounding *r) {
    REQUIRE(grid.count == 4, "its grid takes four numbers");
    const int64_t zero = grid.ints[0], low = grid.ints[1], high = grid.ints[2];
    REQUIRE(is_byte(zero) && is_byte(low) && is_byte(high) && low <= high,
            "its grid is out of range");
    r->factor = splat(factor), r->top = splat(high - zero);
    r->zero = (wvec){0} + (int16_t)zero, r->low = (bvec){0} + (uint8_t)low;
    r->span = (bvec){0} + (uint8_t)(high - low);
    r->divides = grid.ints[3] & 1, r->to_even = grid.ints[3] & 2, r->is_signed = true;
    return NULL;
}

/* nearest rounds halves away from zero. MegEngine's x86 kernels add a half and truncate, which also
 * rounds up the last float below 0.5. Its naive kernels, which divide, round that float down. */
INLINE ivec nearest(vec x, const bool naive, const bool is_signed) {
    const ivec half = (ivec)splat(naive ? 0x1.fffffep-2f : 0.5f);
    return truncated(x + (vec)(is_signed ? ((ivec)x & INT32_MIN) | half : half));
}

INLINE bvec rounded(const Rounding *r, const vec x[4], const bool divides, const bool is_signed) {
    vec steps[4];
    ivec whole[4];
    UNROLLED(i, 4) {
        steps[i] = divides ? x[i] / r->factor : x[i] * r->factor;
        if (is_signed) steps[i] = min_floats(steps[i], r->top);
    }
    if (r->to_even)
        UNROLLED(i, 4) whole[i] = nearest_even(steps[i]);
    else
        UNROLLED(i, 4) whole[i] = nearest(steps[i], divides, is_signed);
    /* Without a sign, clamping takes fewer instructions. */
    if (!is_signed) return min_bytes(narrowed(whole, NULL), r->span) + r->low;
    return max_bytes(narrowed(whole, &r->zero), r->low);
}
