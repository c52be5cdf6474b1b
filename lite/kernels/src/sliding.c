/* This file slides a window over one block of channels. Common windows have unrolled kernels that
 * keep a few pixels of a row in registers, and slide_anything takes all others. */
#include "sliding.h"

#include <float.h>

enum { WIDEST = 7, LONGEST = 7 };

/* A Line describes one row of the result, and the rows of its window that lie in the image. */
typedef struct {
    const vec *x, *filter;
    int64_t count, x_stride;
    vec start, low, high, *y;
} Line;

INLINE vec combine(const bool is_max, vec total, vec x, vec weight) {
    return is_max ? max_floats(total, x) : multiply_add(x, weight, total);
}

/* slide_tile computes `pixels` neighbouring results. Of the columns that it reads, only the first
 * and the last `size / 2` may lie outside the image. */
INLINE void slide_tile(const bool is_max, const int size, const int stride, const int pixels,
                       const Line *line, int64_t at, int64_t left, int64_t width) {
    const int columns = (pixels - 1) * stride + size;
    vec totals[WIDEST], weights[LONGEST];
    UNROLLED(p, pixels) totals[p] = line->start;
    for (int64_t r = 0; r < line->count; r++) {
        const int64_t row = r * line->x_stride + left;
        UNROLLED(k, size) weights[k] = is_max ? ZERO : line->filter[r * size + k];
        UNROLLED(c, columns) {
            if (c < size / 2 && left + c < 0) continue;
            if (c >= columns - size / 2 && left + c >= width) continue;
            vec x = line->x[row + c];
            PIN(x);
            UNROLLED(k, size)
                if (c >= k && (c - k) % stride == 0 && (c - k) / stride < pixels)
                    totals[(c - k) / stride] =
                        combine(is_max, totals[(c - k) / stride], x, weights[k]);
        }
    }
    UNROLLED(p, pixels) line->y[at + p] = min_floats(max_floats(totals[p], line->low), line->high);
}

/* slide_tiles covers a row with tiles, of which the last may overlap the one before it. */
INLINE void slide_tiles(const bool is_max, const int size, const int stride, const int pixels,
                        const Sliding *s, const Line *given) {
    const Line line = *given;
    const int64_t last = s->columns - pixels, before = s->window.w.before, width = s->width;
    for (int64_t at = 0;; at = min(at + pixels, last)) {
        slide_tile(is_max, size, stride, pixels, &line, at, at * stride - before, width);
        if (at == last) break;
    }
}

typedef void LineKernel(const Sliding *s, const Line *line);

/* slide_anything takes any window, and applies one tap after the other to the whole row. */
static void slide_anything(const Sliding *s, const Line *line) {
    const Extent w = s->window.w;
    const int64_t columns = s->columns, stride = w.stride;
    vec *const y = line->y;
    for (int64_t at = 0; at < columns; at++) y[at] = line->start;
    for (int64_t k = 0; k < w.size; k++) {
        const int64_t left = k * w.dilation - w.before;
        int64_t first = max(-left, 0), stop = max(s->width - left, 0);
        if (stride > 1) first = divide_up(first, stride), stop = divide_up(stop, stride);
        stop = min(stop, columns);
        for (int64_t r = 0; r < line->count && first < stop; r++) {
            const vec *x = line->x + (r * line->x_stride + left + first * stride);
            const vec weight = s->filter ? line->filter[r * w.size + k] : ZERO;
            if (s->filter)
                for (int64_t at = first; at < stop; at++)
                    y[at] = combine(false, y[at], x[(at - first) * stride], weight);
            else
                for (int64_t at = first; at < stop; at++)
                    y[at] = combine(true, y[at], x[(at - first) * stride], weight);
        }
    }
    const vec low = line->low, high = line->high;
    for (int64_t at = 0; at < columns; at++) y[at] = min_floats(max_floats(y[at], low), high);
}

/* Each unrolled kernel is listed as F(is_max, the window's columns, its stride). */
/* clang-format off */
#define EACH_SHAPE(F) \
    F(0, 1, 1) F(0, 3, 1) F(0, 3, 2) F(0, 5, 1) F(0, 5, 2) F(0, 7, 1) F(0, 7, 2) \
    F(1, 1, 1) F(1, 2, 2) F(1, 3, 1) F(1, 3, 2) F(1, 5, 1)
/* clang-format on */

#define DEFINE(is_max, size, stride)                                                     \
    static void slide_##is_max##_##size##_##stride(const Sliding *s, const Line *line) { \
        if (s->columns >= WIDEST) slide_tiles(is_max, size, stride, WIDEST, s, line);    \
        else slide_tiles(is_max, size, stride, 3, s, line);                              \
    }
EACH_SHAPE(DEFINE)

static LineKernel *line_kernel(const Sliding *s) {
    const Extent e = s->window.w;
    if (e.dilation > 1 || max(e.before, e.after) > e.size / 2 || s->columns < 3)
        return slide_anything;
#define PICK(is_max, count, step)                                             \
    if ((s->filter == NULL) == is_max && e.size == count && e.stride == step) \
        return slide_##is_max##_##count##_##step;
    EACH_SHAPE(PICK)
    return slide_anything;
}

void rows_read(const Sliding *s, int64_t top, int64_t rows, int64_t *first, int64_t *stop) {
    const Extent h = s->window.h;
    const int64_t start = top * h.stride - h.before;
    *first = min(max(start, 0), s->height);
    *stop = max(min(start + (rows - 1) * h.stride + reach(h), s->height), *first);
}

void slide(const Sliding *s, int64_t item, int64_t block, int64_t top, int64_t rows, const vec *x,
           vec *y, const vec *residual) {
    const Extent h = s->window.h;
    const Epilogue *e = &s->epilogue;
    const bool clips = e->kind == ACTIVATION_KIND_CLIP && !e->residual;
    LineKernel *const kernel = line_kernel(s);
    Line line = {.x_stride = h.dilation * s->width,
                 .start = s->filter ? s->bias[block] : splat(-FLT_MAX),
                 .low = splat(clips ? e->alpha : -__builtin_inff()),
                 .high = splat(clips ? e->beta : __builtin_inff())};
    int64_t x_top, x_stop;
    rows_read(s, top, rows, &x_top, &x_stop);
    for (int64_t r = 0; r < rows; r++) {
        const int64_t start = (top + r) * h.stride - h.before;
        int64_t first = max(-start, 0), stop = min(max(s->height - start, 0), reach(h));
        if (h.dilation > 1)
            first = divide_up(first, h.dilation), stop = divide_up(stop, h.dilation);
        line.count = max(stop - first, 0), line.y = y + r * s->columns;
        if (line.count) {
            line.x = x + (start + first * h.dilation - x_top) * s->width;
            const int64_t tap = (block * h.size + first) * s->window.w.size;
            if (s->filter) line.filter = s->filter + item * s->item_stride + tap;
        }
        kernel(s, &line);
    }
    if (!clips) finish(e, y, residual, rows * s->columns);
}
