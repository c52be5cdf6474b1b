/* These are the transforms of Winograd's F(4, 3) along one axis, at the points 0, A, -A, B, -B and
 * infinity. This A and B give under a third of the rounding error of the usual 1 and 2. The
 * divisors of the filter's transform are applied to the sums instead. */
#pragma once

#include "vector.h"

enum { TILE = 4, SIDE = TILE + 2, POSITIONS = SIDE * SIDE };

#define POINT_A 0.75f
#define POINT_B 1.5f
#define SQUARE_A (POINT_A * POINT_A)
#define SQUARE_B (POINT_B * POINT_B)

static const float POINTS[SIDE] = {0, POINT_A, -POINT_A, POINT_B, -POINT_B, 0 /* infinity */};

/* evaluate takes three taps as the coefficients of a polynomial, and gives its value at a point. */
INLINE vec evaluate(vec g0, vec g1, vec g2, float point) {
    return scale_add(point, g1, scale_add(point * point, g2, g0));
}

INLINE void transform_taps(vec g0, vec g1, vec g2, vec *to, int64_t stride) {
    to[0] = g0, to[5 * stride] = g2;
    to[stride] = evaluate(g0, g1, g2, POINT_A), to[2 * stride] = evaluate(g0, g1, g2, -POINT_A);
    to[3 * stride] = evaluate(g0, g1, g2, POINT_B), to[4 * stride] = evaluate(g0, g1, g2, -POINT_B);
}

INLINE void transform_pixels(const vec d[SIDE], vec *to, int64_t stride) {
    const float product = SQUARE_A * SQUARE_B, sum = SQUARE_A + SQUARE_B;
    const vec even_a = scale_add(-SQUARE_B, d[2], d[4]), odd_a = scale_add(-SQUARE_B, d[1], d[3]);
    const vec even_b = scale_add(-SQUARE_A, d[2], d[4]), odd_b = scale_add(-SQUARE_A, d[1], d[3]);
    to[0] = scale_add(product, d[0], scale_add(-sum, d[2], d[4]));
    to[stride] = scale_add(POINT_A, odd_a, even_a);
    to[2 * stride] = scale_add(-POINT_A, odd_a, even_a);
    to[3 * stride] = scale_add(POINT_B, odd_b, even_b);
    to[4 * stride] = scale_add(-POINT_B, odd_b, even_b);
    to[5 * stride] = scale_add(product, d[1], scale_add(-sum, d[3], d[5]));
}

INLINE void transform_sums(const vec *m, int64_t step, vec *to, int64_t stride) {
    const double a = 1 / (2.0 * SQUARE_A * (SQUARE_A - SQUARE_B));
    const double b = 1 / (2.0 * SQUARE_B * (SQUARE_B - SQUARE_A));
    const vec even_a = m[step] + m[2 * step], odd_a = m[step] - m[2 * step];
    const vec even_b = m[3 * step] + m[4 * step], odd_b = m[3 * step] - m[4 * step];
    to[0] = scale_add(1.0 / (SQUARE_A * SQUARE_B), m[0], scale_add(a, even_a, even_b * (float)b));
    to[stride] = scale_add(a * POINT_A, odd_a, odd_b * (float)(b * POINT_B));
    to[2 * stride] = scale_add(a * SQUARE_A, even_a, even_b * (float)(b * SQUARE_B));
    to[3 * stride] = scale_add(a * SQUARE_A * POINT_A, odd_a,
                               scale_add(b * SQUARE_B * POINT_B, odd_b, m[5 * step]));
}
