/* These are the transforms of Winograd's F(m, r) along one axis, which gives m results of a window
 * of r taps from m + r - 1 products. Each product is the value of a polynomial at one point.
 *
 *   Window                Points  Tile  Products, against the direct sum's
 *   2x2                   6x6     5x5   36 for 100
 *   3x3                   6x6     4x4   36 for 144
 *   4x4                   6x6     3x3   36 for 144
 *   5x5                   6x6     2x2   36 for 100
 *   a line of 3 to 7      8       6..2  8 for 18, 20, 20, 18 and 14
 *
 * A square takes the points 0, A, -A, B, -B and infinity. This A and B give under a third of the
 * rounding error of the usual 1 and 2. A line is transformed only once, so it can afford two more
 * points. The divisors of the filter's transform are applied to the sums instead. */
#pragma once

#include "image.h"

enum { SIDE = 6, POSITIONS = SIDE * SIDE, LARGEST_SQUARE = 5, LARGEST_TILE = 5, LINE = 8 };

typedef struct {
    int taps, tile, side;
} Axis;

/* The products take `rows` rows of positions that start SIDE apart. A line has one such row. */
typedef struct {
    Axis h, w;
    int positions, rows, row_length;
} Tiling;

static inline bool is_line(const Window *w) { return w->h.size == 1 || w->w.size == 1; }
static inline bool is_3x3(const Window *w) { return w->h.size == 3 && w->w.size == 3; }

/* A dilated convolution is a plain one on each of the grids that take every `dilation`th pixel. */
static inline int64_t tiles_along(int64_t size, int64_t dilation, int64_t tile) {
    return min(dilation, size) * divide_up(divide_up(size, dilation), tile);
}

/* The point at infinity serves only a tile's last result. So where tiles of 3 results cover an axis
 * as well as those of 4, they save a sixth of the products. */
static inline bool suits_short_tiles(const Window *window, Extent e, int64_t size) {
    return is_3x3(window) && tiles_along(size, e.dilation, 3) == tiles_along(size, e.dilation, 4);
}

static inline Tiling tiling_of(const Window *window, int64_t rows, int64_t columns) {
    const int h = window->h.size, w = window->w.size;
    if (is_line(window)) {
        const int down = h > 1 ? LINE : 1, across = w > 1 ? LINE : 1;
        return (Tiling){{h, down - h + 1, down}, {w, across - w + 1, across}, LINE, 1, LINE};
    }
    const int down = SIDE - suits_short_tiles(window, window->h, rows);
    const int across = SIDE - suits_short_tiles(window, window->w, columns);
    return (Tiling){{h, down - h + 1, SIDE}, {w, across - w + 1, SIDE}, POSITIONS, down, across};
}

#define POINT_A 0.75f
#define POINT_B 1.5f
#define SQUARE_A (POINT_A * POINT_A)
#define SQUARE_B (POINT_B * POINT_B)

static const float POINTS[SIDE] = {0, POINT_A, -POINT_A, POINT_B, -POINT_B, 0 /* infinity */};

/* evaluate takes taps as the coefficients of a polynomial, and gives its value at a point. Opposite
 * points share all but the last step. */
INLINE vec evaluate(const int taps, const vec *g, float point) {
    vec parts[2]; /* of the even and of the odd powers */
    UNROLLED(i, taps) {
        const int k = taps - 1 - i;
        parts[k % 2] = i < 2 ? g[k] : scale_add(point * point, parts[k % 2], g[k]);
    }
    return scale_add(point, parts[1], parts[0]);
}

INLINE void transform_taps(const int taps, const vec *g, vec *to, int64_t stride) {
    to[0] = g[0], to[(SIDE - 1) * stride] = g[taps - 1];
    UNROLLED(i, SIDE - 2) to[(i + 1) * stride] = evaluate(taps, g, POINTS[i + 1]);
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

INLINE void transform_sums(const int tile, const vec *m, int64_t step, vec *to, int64_t stride) {
    double a = 1 / (2.0 * SQUARE_A * (SQUARE_A - SQUARE_B));
    double b = 1 / (2.0 * SQUARE_B * (SQUARE_B - SQUARE_A));
    const vec of_a[] = {m[step] + m[2 * step], m[step] - m[2 * step]};
    const vec of_b[] = {m[3 * step] + m[4 * step], m[3 * step] - m[4 * step]};
    UNROLLED(k, tile) {
        vec y = k < tile - 1 ? of_b[k % 2] * (float)b : scale_add(b, of_b[k % 2], m[5 * step]);
        y = scale_add(a, of_a[k % 2], y);
        to[k * stride] = k ? y : scale_add(1.0 / (SQUARE_A * SQUARE_B), m[0], y);
        a *= POINT_A, b *= POINT_B;
    }
}

/* A line has the points 0, these three and their opposites, and infinity. Their product is 1. */
enum { PAIRS = 3 };
static const float LINE_POINTS[PAIRS] = {0.5f, 1, 2};

INLINE float line_square(int pair) { return LINE_POINTS[pair % PAIRS] * LINE_POINTS[pair % PAIRS]; }

INLINE void transform_line_taps(int taps, const vec *filter, int64_t step, vec *to,
                                int64_t stride) {
    vec g[LINE - 1];
    UNROLLED(k, LINE - 1) g[k] = k < taps ? filter[k * step] : ZERO;
    to[0] = g[0], to[(LINE - 1) * stride] = filter[(taps - 1) * step];
    UNROLLED(i, 2 * PAIRS)
        to[(i + 1) * stride] = evaluate(LINE - 1, g, LINE_POINTS[i / 2] * (i % 2 ? -1 : 1));
}

INLINE void transform_line(const vec d[LINE], vec *to, int64_t stride) {
    const float squares = line_square(0) + line_square(1) + line_square(2);
    UNROLLED(i, 2)
        to[i * (LINE - 1) * stride] = scale_add(squares, d[i + 2] - d[i + 4], d[i + 6] - d[i]);
    UNROLLED(pair, PAIRS) {
        const float u = line_square(pair + 1), v = line_square(pair + 2);
        const vec even = scale_add(u * v, d[2], scale_add(-(u + v), d[4], d[6]));
        const vec odd = scale_add(u * v, d[1], scale_add(-(u + v), d[3], d[5]));
        to[(2 * pair + 1) * stride] = scale_add(LINE_POINTS[pair], odd, even);
        to[(2 * pair + 2) * stride] = scale_add(-LINE_POINTS[pair], odd, even);
    }
}

/* transform_line_sums writes LINE - 2 vectors, of which the first `tile` are results. */
INLINE void transform_line_sums(int tile, const vec *m, int64_t step, vec *to) {
    vec y[LINE - 2];
    UNROLLED(k, LINE - 2) y[k] = k ? ZERO : -m[0];
    UNROLLED(pair, PAIRS) {
        const vec plus = m[(2 * pair + 1) * step], minus = m[(2 * pair + 2) * step];
        const vec parts[] = {plus + minus, plus - minus};
        const double own = line_square(pair);
        double factor =
            1 / (2 * own * (own - line_square(pair + 1)) * (own - line_square(pair + 2)));
        UNROLLED(k, LINE - 2)
            y[k] = scale_add(factor, parts[k % 2], y[k]), factor *= LINE_POINTS[pair];
    }
    UNROLLED(k, LINE - 2) to[k] = y[k];
    to[tile - 1] += m[(LINE - 1) * step];
}
