/* The microkernels of every dense convolution: a few blocks of outputs for a few pixels, summed in
 * registers. Each sum takes its terms in the order of the runs, whatever the register block. */
#pragma once

#include <stdbool.h>

#include "vector.h"

enum { MAX_BLOCKS = REGISTERS == 32 ? 4 : 3, K_UNROLL = 4 };

/* `count` input channels of the first pixel. The next pixel's lie a vector on; if planar, a float.
 */
typedef struct {
    const float *x;
    int64_t count;
} Run;

/* y[block][pixel] = clip(bias[block] + sum of x[k][pixel] weights[block][k] + residual) */
typedef struct {
    const Run *runs, *end;
    const vec *weights, *bias; /* without a bias, the sums go on from what y holds */
    const vec *residual;       /* optional, and laid out as y */
    vec *y;
    int64_t weight_stride, y_stride; /* from block to block */
    bool clips;
    float low, high;
    int64_t x_offset;
    /* The tile is repeated, and these are added each time. */
    int64_t repeats, x_step, weight_step, y_step;
    /* What is needed later is fetched meanwhile, in one stream for each block. They move on by
     * `ahead_step` bytes for each K_UNROLL terms. */
    uintptr_t ahead;
    int64_t ahead_stride, ahead_step;
} Gemm;

/* Leaves `x_offset`, `weights`, `y`, `residual` and `ahead` where the next repeat would start. */
typedef void Microkernel(Gemm *gemm);

static inline int widest_tile(int blocks) {
    const int fitting = (REGISTERS - 1 - blocks) / blocks;
    return REGISTERS == 32 ? (fitting < 14 ? fitting : 14) : (fitting < 12 ? fitting : 12);
}

/* For streams that pass so many vectors during so many terms. */
static inline int64_t ahead_step(int64_t vectors, int64_t terms) {
    const int64_t step = (vectors * K_UNROLL * VECTOR_BYTES + terms - 1) / terms,
                  fastest = K_UNROLL * VECTOR_BYTES / 2;
    return step < fastest ? step : fastest;
}

Microkernel *microkernel(int blocks, int pixels, bool planar);

/* How many of the `left` blocks of outputs to take at once. */
int group_size(int64_t left, int64_t pixels);
