/* Linear layers and attention run on these microkernels, which read a plain matrix where it lies.
 * gemm.c has their counterparts for blocked images, and explains how a tile works. */
#pragma once

#include <stdbool.h>

#include "vector.h"

enum { TILE_ROWS = 6, TILE_BLOCKS = REGISTERS == 32 ? 4 : 2, TERMS_AT_ONCE = 4 };

/* A Grid is vectors by row and block. Its steps count floats. */
typedef struct {
    float *data;
    int64_t row_step, block_step;
} Grid;

/* A RowGemm holds the arguments of a microkernel, which computes
 *
 *   y[row][block] = start[row][block] + sum over k < depth of x[row][k] weights[block][k]
 */
typedef struct {
    /* The numbers of a row follow each other, and the rows lie `x_stride` apart. If `x` is turned,
     * it is the other way round. */
    const float *x;
    int64_t x_stride, depth;
    bool is_turned;
    const vec *weights;
    int64_t weight_stride;
    Grid start, y; /* A `start` without data is 0. */
    bool clips;    /* If so, the results are kept between `low` and `high`. */
    float low, high;
    /* Memory that is needed later is prefetched from `ahead` on, which moves by `ahead_step` bytes
     * for every TERMS_AT_ONCE terms. */
    uintptr_t ahead;
    int64_t ahead_step;
} RowGemm;

/* multiply_tile computes up to TILE_ROWS rows and TILE_BLOCKS blocks. It moves `x`, `start` and `y`
 * on to the next rows. */
void multiply_tile(RowGemm *g, int rows, int blocks);

/* tile_rows says how many of the `left` rows to take next, so that no tile is very short. */
static inline int tile_rows(int64_t left) {
    return left <= TILE_ROWS ? left : left < TILE_ROWS + 4 ? (left + 1) / 2 : TILE_ROWS;
}
