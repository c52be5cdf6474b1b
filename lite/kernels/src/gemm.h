/* Every dense float convolution runs on these microkernels, which gemm.c explains. Each sum takes
 * its terms in the order of the runs, whatever the size of the tile. */
#pragma once

#include <stdbool.h>

#include "vector.h"

enum { MAX_BLOCKS = REGISTERS == 32 ? 4 : 3, K_UNROLL = 4 };

/* A Run is `count` input channels that start at `x` in the first pixel. The next pixel lies one
 * vector further on, or one float in a planar image. In a blocked image, the weights of `skip`
 * terms are passed over before the run. */
typedef struct {
    const float *x;
    int32_t count, skip;
} Run;

/* A Gemm holds the arguments of a microkernel, which computes
 *
 *   y[block][pixel] = clip(bias[block] + sum of x[k][pixel] weights[block][k] + residual)
 */
typedef struct {
    const Run *runs, *end;
    const vec *weights, *bias; /* Without a bias, the sums go on from what y holds. */
    const vec *residual;       /* The residual is optional, and is laid out as y. */
    vec *y;
    int64_t weight_stride, y_stride; /* These strides lead from one block of outputs to the next. */
    bool clips;
    float low, high;
    int64_t x_offset;
    /* The tile is computed `repeats` times, and the steps are added after each. */
    int64_t repeats, x_step, weight_step, y_step;
    /* Memory that is needed later is prefetched from `ahead` on, in one stream for each block. The
     * streams move on by `ahead_step` bytes for every K_UNROLL terms. */
    uintptr_t ahead;
    int64_t ahead_stride, ahead_step;
} Gemm;

/* A microkernel leaves `x_offset`, `weights`, `y`, `residual` and `ahead` where the next repeat
 * would start. */
typedef void Microkernel(Gemm *gemm);

static inline int widest_tile(int blocks) {
    const int fitting = (REGISTERS - 1 - blocks) / blocks;
    return REGISTERS == 32 ? (fitting < 14 ? fitting : 14) : (fitting < 12 ? fitting : 12);
}

/* ahead_step gives the step, up to a limit, with which a stream prefetches `vectors` vectors in the
 * course of `terms` terms. */
static inline int64_t ahead_step(int64_t vectors, int64_t terms) {
    const int64_t step = (vectors * K_UNROLL * VECTOR_BYTES + terms - 1) / terms,
                  fastest = K_UNROLL * VECTOR_BYTES / 2;
    return step < fastest ? step : fastest;
}

Microkernel *microkernel(int blocks, int pixels, bool planar);

/* group_size says how many of the `left` blocks of outputs to take at once. */
int group_size(int64_t left, int64_t pixels);

/* pair_size does the same where there is room for at most three blocks. It leaves none alone. */
static inline int pair_size(int64_t left) { return left == 1 || left == 3 ? left : 2; }
