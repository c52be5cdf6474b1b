/* This file holds the float microkernels, one for each size of tile and each layout of the input.
 *
 * A tile is the sums of `blocks` vectors of output channels for `pixels` pixels, and it stays in
 * registers from the bias to the store. Each term is one input channel at one tap. For a term, the
 * microkernel loads one vector of weights for each block, broadcasts one input number for each
 * pixel, and adds every product of the two to its sum. The terms come as a list of runs, so that
 * one loop serves every window, stride and join of images. The residual and the clipping are
 * applied before the store. `multiply` is written once, and is inlined with constant sizes for each
 * tile.
 *
 * For example, blocked_2x14 with AVX-512 computes 32 channels of 14 pixels. It takes 28 registers
 * for sums, 2 for weights and 1 for the input, and a term costs 16 loads for 28 multiply-adds. For
 * a pointwise convolution of 24 input channels it gets two runs, of 16 terms and of 8. */
#include "gemm.h"

enum { WIDEST = 14 };

INLINE void add_terms(const int blocks, const int pixels, const int pitch, const int count,
                      vec sums[WIDEST][MAX_BLOCKS], const float *x,
                      const vec *streams[MAX_BLOCKS]) {
    UNROLLED(k, count) {
        vec w[MAX_BLOCKS];
        UNROLLED(b, blocks) w[b] = streams[b][k];
        UNROLLED(p, pixels) {
            const float *number = x + p * pitch + k;
            if (blocks == 1) accumulate_number(&sums[p][0], number, w[0]);
            else
                UNROLLED(b, blocks) accumulate(&sums[p][b], splat(*number), w[b]);
        }
    }
    UNROLLED(b, blocks) {
        streams[b] += count;
        OPAQUE(streams[b]);
    }
}

INLINE void multiply(const int blocks, const int pixels, const bool planar, Gemm *g) {
    const int64_t stride = g->weight_stride, step = g->ahead_step;
    const uintptr_t far_stride = g->ahead_stride * VECTOR_BYTES;
    const int far_lines = LANES == 16 && blocks < 3 ? 2 : 1;
    uintptr_t ahead = g->ahead;
    for (int64_t left = g->repeats; left; left--) {
        vec sums[WIDEST][MAX_BLOCKS];
        if (g->bias)
            UNROLLED(b, blocks)
                UNROLLED(p, pixels) sums[p][b] = g->bias[b];
        else
            UNROLLED(b, blocks)
                UNROLLED(p, pixels) sums[p][b] = g->y[b * g->y_stride + p];
        const vec *streams[MAX_BLOCKS];
        UNROLLED(b, blocks) streams[b] = g->weights + b * stride;
        const int64_t offset = g->x_offset;
        const Run *run = g->runs, *end = g->end;
        do {
            const float *x = run->x + offset;
            if (planar) {
                prefetch_near((uintptr_t)x + 8 * pixels);
                add_terms(blocks, pixels, 1, 1, sums, x, streams);
                continue;
            }
            uintptr_t next =
                run + 1 < end ? (uintptr_t)run[1].x : (uintptr_t)g->runs->x + 4 * g->x_step;
            next += 4 * offset;
            int64_t count = run->count;
            if (__builtin_expect(run->skip, 0))
                UNROLLED(b, blocks) streams[b] += run->skip;
            for (; count >= K_UNROLL; count -= K_UNROLL, x += K_UNROLL) {
                UNROLLED(line, (pixels * K_UNROLL + 15) / 16) prefetch_near(next + 64 * line);
                UNROLLED(b, blocks)
                    UNROLLED(line, far_lines) prefetch_far(ahead + b * far_stride + 64 * line);
                next += 4 * pixels * K_UNROLL, ahead += step;
                OPAQUE(ahead);
                add_terms(blocks, pixels, LANES, K_UNROLL, sums, x, streams);
            }
            for (; count; count--) add_terms(blocks, pixels, LANES, 1, sums, x++, streams);
        } while (++run < end);
        const int64_t y_stride = g->y_stride;
        if (g->residual) {
            UNROLLED(b, blocks)
                UNROLLED(p, pixels) sums[p][b] += g->residual[b * y_stride + p];
            g->residual += g->y_step;
        }
        if (g->clips) {
            const vec low = splat(g->low), high = splat(g->high);
            UNROLLED(b, blocks)
                UNROLLED(p, pixels) sums[p][b] = min_floats(max_floats(sums[p][b], low), high);
        }
        vec *y = g->y;
        UNROLLED(b, blocks)
            UNROLLED(p, pixels) y[b * y_stride + p] = sums[p][b];
        g->x_offset += g->x_step, g->weights += g->weight_step, g->y += g->y_step;
    }
    g->ahead = ahead;
}

#define UP_TO_4(F, b) F(b, 1) F(b, 2) F(b, 3) F(b, 4)
#define UP_TO_6(F, b) UP_TO_4(F, b) F(b, 5) F(b, 6)
#define UP_TO_9(F, b) UP_TO_6(F, b) F(b, 7) F(b, 8) F(b, 9)
#define UP_TO_12(F, b) UP_TO_9(F, b) F(b, 10) F(b, 11) F(b, 12)
#define UP_TO_14(F, b) UP_TO_12(F, b) F(b, 13) F(b, 14)
#if REGISTERS == 32
#define EACH_TILE(F) UP_TO_14(F, 1) UP_TO_14(F, 2) UP_TO_9(F, 3) UP_TO_6(F, 4)
#else
#define EACH_TILE(F) UP_TO_12(F, 1) UP_TO_6(F, 2) UP_TO_4(F, 3)
#endif

/* Each tile has a function of its own, or the compiler would spill the sums. */
#define DEFINE(b, p)                                                     \
    static void blocked_##b##x##p(Gemm *g) { multiply(b, p, false, g); } \
    static void planar_##b##x##p(Gemm *g) { multiply(b, p, true, g); }
EACH_TILE(DEFINE)

Microkernel *microkernel(int blocks, int pixels, bool planar) {
#define ENTRY(b, p) [b - 1][p - 1] = {blocked_##b##x##p, planar_##b##x##p},
    static Microkernel *const table[MAX_BLOCKS][WIDEST][2] = {EACH_TILE(ENTRY)};
    return table[blocks - 1][pixels - 1][planar];
}

int group_size(int64_t left, int64_t pixels) {
    if (pixels <= widest_tile(MAX_BLOCKS)) return left < MAX_BLOCKS ? left : MAX_BLOCKS;
    /* With AVX-512, 4x6 takes 10 loads for 24 multiply-adds, where 2x14 takes 16 for 28. */
    return LANES == 16 && left >= 4 && left != 5 ? 4 : pair_size(left);
}
