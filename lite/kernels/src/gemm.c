#include "gemm.h"

enum { WIDEST = 14 };

INLINE void add_term(const int blocks, const int pixels, const int pitch,
                     vec sums[WIDEST][MOST_BLOCKS], const float *x, const vec *weights,
                     int64_t stride) {
    vec w[MOST_BLOCKS];
    UNROLLED(b, blocks) {
        w[b] = weights[b * stride];
        PIN(w[b]);
    }
    UNROLLED(p, pixels) {
        vec value = splat(x[p * pitch]);
        UNROLLED(b, blocks) sums[p][b] = multiply_add(value, w[b], sums[p][b]);
    }
}

INLINE void multiply(const int blocks, const int pixels, const bool planar, Gemm *g) {
    const int64_t stride = g->weight_stride, ahead_step = g->ahead_step;
    uintptr_t ahead = g->ahead;
    for (int64_t left = g->repeats; left; left--) {
        vec sums[WIDEST][MOST_BLOCKS];
        if (g->bias) UNROLLED(b, blocks) UNROLLED(p, pixels) sums[p][b] = g->bias[b];
        else UNROLLED(b, blocks) UNROLLED(p, pixels) sums[p][b] = g->y[b * g->y_stride + p];
        const vec *w = g->weights;
        const int64_t offset = g->x_offset;
        const Run *run = g->runs, *end = g->end;
        do {
            const float *x = run->x + offset;
            if (planar) {
                add_term(blocks, pixels, 1, sums, x, w++, stride);
                continue;
            }
            uintptr_t next = run + 1 < end ? (uintptr_t)run[1].x : (uintptr_t)g->runs->x + 4 * g->x_step;
            next += 4 * offset;
            int64_t count = run->count;
            for (; count >= 4; count -= 4, x += 4, w += 4, ahead += ahead_step) {
                const int lines = (pixels + 3) / 4; /* of the next run, in each of LANES / 4 turns */
                UNROLLED(k, 4) {
                    if (k < lines) prefetch_near(next + 64 * k);
                    if (k % 2) prefetch_far(ahead + 64 * (k / 2));
                    add_term(blocks, pixels, LANES, sums, x + k, w + k, stride);
                }
                next += 64 * lines;
            }
            for (; count; count--) add_term(blocks, pixels, LANES, sums, x++, w++, stride);
        } while (++run < end);
        const int64_t y_stride = g->y_stride;
        if (g->residual) {
            UNROLLED(b, blocks) UNROLLED(p, pixels) sums[p][b] += g->residual[b * y_stride + p];
            g->residual += g->y_step;
        }
        if (g->clips) {
            const vec low = splat(g->low), high = splat(g->high);
            UNROLLED(b, blocks) UNROLLED(p, pixels) sums[p][b] = at_most(at_least(sums[p][b], low), high);
        }
        vec *y = g->y;
        UNROLLED(b, blocks) UNROLLED(p, pixels) y[b * y_stride + p] = sums[p][b];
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

/* Each is a function of its own, or the compiler would spill the sums. */
#define DEFINE(b, p)                                                     \
    static void blocked_##b##x##p(Gemm *g) { multiply(b, p, false, g); } \
    static void planar_##b##x##p(Gemm *g) { multiply(b, p, true, g); }
EACH_TILE(DEFINE)

Microkernel *microkernel(int blocks, int pixels, bool planar) {
#define ENTRY(b, p) [b - 1][p - 1] = {blocked_##b##x##p, planar_##b##x##p},
    static Microkernel *const table[MOST_BLOCKS][WIDEST][2] = {EACH_TILE(ENTRY)};
    return table[blocks - 1][pixels - 1][planar];
}

int group_size(int64_t left, int64_t pixels) {
    if (pixels <= widest_tile(MOST_BLOCKS)) return left < MOST_BLOCKS ? left : MOST_BLOCKS;
    return left == 1 || left == 3 ? left : 2;
}
