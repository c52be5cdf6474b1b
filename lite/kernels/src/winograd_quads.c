/* This file transforms a filter in registers, and multiplies it with the tiles at once. */
#include "winograd_quads.h"

/* The filter of this many spans stays in the L1 cache for all positions and quads. */
enum { SLAB_SPANS = 32 / LANES };

/* A pass keeps the sums of a row of positions in registers, or of half a row if there are only 16
 * registers. Each half starts with the position whose weight is a plain tap, which frees a
 * register. */
#define PASS (REGISTERS == 32 ? SIDE : SIDE / 2)
static const int ORDER[SIDE] = {5, 3, 4, 0, 1, 2};
static const float SQUARES[SIDE] = {0, SQUARE_A, SQUARE_A, SQUARE_B, SQUARE_B, 0};

typedef struct {
    const Span *spans, *end;
    const vec *filter, *inputs;
    vec *sums;
    bool is_first;
    uintptr_t ahead; /* The next slab is prefetched from here. */
    int64_t ahead_step;
} Slab;

/* With 16 registers a constant is loaded for each use, or it would push a sum out of its
 * register. */
INLINE vec constant(const float *number) {
    if (REGISTERS == 16) __asm__ volatile("" : "+r"(number));
    return splat(*number);
}

/* add_channel adds the products of one input channel, whose taps lie `n` vectors apart. */
INLINE void add_channel(const int row, const int first, const vec *g, int64_t n, const float *x,
                        vec sums[PASS][QUAD]) {
    vec taps[3];
    UNROLLED(s, 3) taps[s] = g[s * n];
    if (POINTS[row]) {
        const vec square = constant(SQUARES + row);
        UNROLLED(s, 3) taps[s] = multiply_add(square, g[(6 + s) * n], taps[s]);
        const vec point = constant(POINTS + row);
        UNROLLED(s, 3) taps[s] = multiply_add(point, g[(3 + s) * n], taps[s]);
    }
    vec even = ZERO;
    UNROLLED(p, PASS) {
        const int at = ORDER[first + p];
        vec weight = taps[at ? 2 : 0];
        if (POINTS[at] > 0) even = multiply_add(constant(SQUARES + at), taps[2], taps[0]);
        if (POINTS[at]) weight = multiply_add(constant(POINTS + at), taps[1], even);
        UNROLLED(t, QUAD) accumulate_number(&sums[p][t], x + (at * QUAD + t) * LANES, weight);
    }
}

INLINE void make_pass(Slab *s, const int row, const int first) {
    vec sums[PASS][QUAD], *kept = s->sums + row * SIDE * QUAD;
    if (s->is_first)
        UNROLLED(p, PASS)
            UNROLLED(t, QUAD) sums[p][t] = ZERO;
    else
        UNROLLED(p, PASS)
            UNROLLED(t, QUAD) sums[p][t] = kept[ORDER[first + p] * QUAD + t];
    const vec *filter = s->filter, *inputs = s->inputs + row * SIDE * QUAD;
    const int lines = LANES == 16 ? 2 : 1;
    const int64_t step = s->ahead_step;
    uintptr_t ahead = s->ahead;
    for (const Span *span = s->spans; span < s->end; span++, inputs += QUAD_SIZE) {
        const int64_t n = span->count;
        const vec *g = filter + (row == SIDE - 1 ? 6 * n : 0), *stop = g + n;
        const float *x = (const float *)inputs + span->lane;
        uintptr_t next = (uintptr_t)(inputs + SIDE * QUAD);
        for (; n < LANES && g < stop; g++, x++) add_channel(row, first, g, n, x, sums);
        for (; g < stop; g++, x++, next += SIDE * QUAD * sizeof(float), ahead += step) {
            UNROLLED(line, lines) {
                if (first) prefetch_far(ahead + 64 * line);
                else prefetch_near(next + 64 * line);
                if (PASS == SIDE) prefetch_far(ahead + 64 * line);
            }
            add_channel(row, first, g, LANES, x, sums);
        }
        filter += 9 * n;
    }
    if (first + PASS == SIDE) s->ahead = ahead;
    UNROLLED(p, PASS)
        UNROLLED(t, QUAD) kept[ORDER[first + p] * QUAD + t] = sums[p][t];
}

#define EACH_ROW(F) F(0) F(1) F(2) F(3) F(4) F(5)
#define DEFINE(row)                                      \
    OUT_OF_LINE void multiply_row_##row(Slab *s) {       \
        make_pass(s, row, 0);                            \
        if (PASS < SIDE) make_pass(s, row, SIDE - PASS); \
    }
EACH_ROW(DEFINE)

void multiply_quads(const Image *x, const vec *filter, const vec *inputs, int64_t quads,
                    vec *sums) {
    for (int64_t start = 0; start < x->span_count; start += SLAB_SPANS) {
        Slab s = {x->spans + start, x->spans + min(start + SLAB_SPANS, x->span_count), filter,
                  .is_first = !start, .ahead_step = divide_up(9 * VECTOR_BYTES, SIDE * quads)};
        for (const Span *span = s.spans; span < s.end; span++) filter += 9 * span->count;
        s.ahead = (uintptr_t)filter;
        for (int64_t quad = 0; quad < quads; quad++) {
            s.inputs = inputs + (quad * x->span_count + start) * QUAD_SIZE;
            s.sums = sums + quad * QUAD_SIZE;
#define CALL(row) multiply_row_##row(&s);
            EACH_ROW(CALL)
        }
    }
}
