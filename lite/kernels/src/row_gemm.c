/* This file holds the microkernels of row_gemm.h, one for each size of tile and layout of `x`. */
#include "row_gemm.h"

INLINE void add_terms(const int rows, const int blocks, const bool is_turned, const int count,
                      vec sums[TILE_ROWS][TILE_BLOCKS], const float *x[2], int64_t stride,
                      const vec *streams[TILE_BLOCKS]) {
    enum { HALF = TILE_ROWS / 2 }; /* One pointer and one stride address three rows. */
    UNROLLED(k, count) {
        vec w[TILE_BLOCKS];
        UNROLLED(b, blocks) w[b] = streams[b][k];
        UNROLLED(r, rows) {
            const float *number = is_turned ? x[0] + r : x[r / HALF] + r % HALF * stride + k;
            UNROLLED(b, blocks) accumulate(&sums[r][b], splat(*number), w[b]);
        }
        if (is_turned) x[0] += stride;
    }
    const int pointers = is_turned ? 0 : (rows + HALF - 1) / HALF;
    UNROLLED(i, pointers) {
        x[i] += count;
        OPAQUE(x[i]);
    }
    UNROLLED(b, blocks) {
        streams[b] += count;
        OPAQUE(streams[b]);
    }
}

INLINE void multiply(const int rows, const int blocks, const bool is_turned, const RowGemm *g) {
    vec sums[TILE_ROWS][TILE_BLOCKS];
    UNROLLED(r, rows)
        UNROLLED(b, blocks) sums[r][b] = ZERO;
    const int64_t stride = g->x_stride, step = g->ahead_step;
    const float *x[] = {g->x,
                        !is_turned && rows > TILE_ROWS / 2 ? g->x + TILE_ROWS / 2 * stride : NULL};
    const vec *streams[TILE_BLOCKS];
    UNROLLED(b, blocks) streams[b] = g->weights + b * g->weight_stride;
    uintptr_t ahead = g->ahead;
    int64_t left = g->depth;
    for (; left >= TERMS_AT_ONCE; left -= TERMS_AT_ONCE, ahead += step) {
        prefetch_far(ahead);
        add_terms(rows, blocks, is_turned, TERMS_AT_ONCE, sums, x, stride, streams);
    }
    for (; left; left--) add_terms(rows, blocks, is_turned, 1, sums, x, stride, streams);
    const Grid start = g->start, y = g->y;
    if (start.data)
        UNROLLED(r, rows)
            UNROLLED(b, blocks)
                sums[r][b] +=
                    *(const vec *)(start.data + r * start.row_step + b * start.block_step);
    if (g->clips) {
        const vec low = splat(g->low), high = splat(g->high);
        UNROLLED(r, rows)
            UNROLLED(b, blocks) sums[r][b] = min_floats(max_floats(sums[r][b], low), high);
    }
    UNROLLED(r, rows)
        UNROLLED(b, blocks) *(vec *)(y.data + r * y.row_step + b * y.block_step) = sums[r][b];
}

#define EACH_HEIGHT(F, b) F(1, b) F(2, b) F(3, b) F(4, b) F(5, b) F(6, b)
#if REGISTERS == 32
#define EACH_TILE(F) EACH_HEIGHT(F, 1) EACH_HEIGHT(F, 2) EACH_HEIGHT(F, 3) EACH_HEIGHT(F, 4)
#else
#define EACH_TILE(F) EACH_HEIGHT(F, 1) EACH_HEIGHT(F, 2)
#endif

#define DEFINE(r, b)                                                            \
    static void plain_##r##x##b(const RowGemm *g) { multiply(r, b, false, g); } \
    static void turned_##r##x##b(const RowGemm *g) { multiply(r, b, true, g); }
EACH_TILE(DEFINE)

void multiply_tile(RowGemm *g, int rows, int blocks) {
#define ENTRY(r, b) [r - 1][b - 1] = {plain_##r##x##b, turned_##r##x##b},
    static void (*const table[TILE_ROWS][TILE_BLOCKS][2])(const RowGemm *) = {EACH_TILE(ENTRY)};
    table[rows - 1][blocks - 1][g->is_turned](g);
    g->x += rows * (g->is_turned ? 1 : g->x_stride), g->y.data += rows * g->y.row_step;
    if (g->start.data) g->start.data += rows * g->start.row_step;
}
