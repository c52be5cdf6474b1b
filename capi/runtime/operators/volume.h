/* A Volume is a window over one, two or three axes of a planar image. It always has three axes,
 * and those that the image lacks come first, with the size 1. */
#pragma once

#include "image.h"
#include "step.h"

enum { SIDES = 3, LARGEST_EXTENT = 1 << 20 };

typedef struct {
    Extent window[SIDES];
    int64_t in[SIDES], out[SIDES], inputs, outputs, tap_count; /* The counts are of one plane. */
    int64_t shape[2 + SIDES]; /* This is the result's shape, with the operand's channels. */
} Volume;

/* read_volume reads five numbers for each of the image's axes, in the order of an Extent. The
 * window of a transposed convolution slides over the result, and its last padding may be negative.
 */
static inline Status read_volume(const Tensor *x, Attribute numbers, bool is_transposed,
                                 Volume *v) {
    const int64_t axes = x->rank - 2, lacking = SIDES - axes;
    REQUIRE(x->type == FLOAT32 && axes >= 1 && axes <= SIDES && numbers.count == 5 * axes,
            "it takes an image of floats, and a window for each axis");
    *v = (Volume){.inputs = 1, .outputs = 1, .tap_count = 1, .shape = {x->shape[0], x->shape[1]}};
    for (int64_t side = 0; side < SIDES; side++) {
        Extent e = {1, 1, 1, 0, 0};
        int64_t in = 1;
        if (side >= lacking) {
            memcpy(&e, numbers.ints + 5 * (side - lacking), sizeof e);
            in = x->shape[2 + side - lacking];
        }
        REQUIRE(min(min(e.size, e.stride), e.dilation) > 0 && e.before >= 0 &&
                    e.after >= (is_transposed ? -LARGEST_EXTENT : 0) &&
                    max(max(e.size, e.stride), max(e.dilation, max(e.before, e.after))) <=
                        LARGEST_EXTENT,
                "its window is out of range");
        const int64_t room = is_transposed ? (in - 1) * e.stride + reach(e) - e.before - e.after - 1
                                           : in + e.before + e.after - reach(e);
        REQUIRE(in && room >= 0, "its window is larger than its input");
        v->window[side] = e, v->in[side] = in;
        v->out[side] = room / (is_transposed ? 1 : e.stride) + 1;
        v->inputs *= in, v->outputs = times(v->outputs, v->out[side]);
        v->tap_count = times(v->tap_count, e.size);
        if (side >= lacking) v->shape[2 + side - lacking] = v->out[side];
    }
    return NULL;
}
