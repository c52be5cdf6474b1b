/* This file slides a window over one block of channels, and keeps a few pixels of a row in
 * registers. Common windows have unrolled kernels, slide_long takes the other filters that step by
 * one pixel, and slide_anything all the rest. None of them multiplies the padding. */
#include "sliding.h"

#include <float.h>

enum { WIDEST = 7, LONGEST = 7 };
typedef enum { FILTER, MAXIMUM, PERMUTED } Kind;

/* A Line describes one row of the result, and the rows of its window that lie in the image. */
struct Line {
    const vec *x, *filter;
    int64_t count, x_stride;
    vec start, low, high, *y;
};

INLINE vec combine(const bool is_max, vec total, vec x, vec weight) {
    return is_max ? max_floats(total, x) : multiply_add(x, weight, total);
}

/* slide_tile computes `pixels` neighbouring results. Of the columns that it reads, only the first
 * and the last `size / 2` may lie outside the image. */
INLINE void slide_tile(const Kind kind, const int size, const int stride, const int pixels,
                       const Sliding *s, const Line *line, int64_t at, int64_t left,
                       int64_t width) {
    const bool is_max = kind == MAXIMUM;
    const int64_t inputs = kind == PERMUTED ? s->inputs : 1;
    const int columns = (pixels - 1) * stride + size;
    vec totals[WIDEST], weights[LONGEST];
    UNROLLED(p, pixels) totals[p] = line->start;
    for (int64_t r = 0, input = 0, row = left; r < line->count * inputs; r++) {
        const ivec order = kind == PERMUTED ? s->orders[input] : (ivec){0};
        UNROLLED(k, size) weights[k] = is_max ? ZERO : line->filter[r * size + k];
        UNROLLED(c, columns) {
            if (c < size / 2 && left + c < 0) continue;
            if (c >= columns - size / 2 && left + c >= width) continue;
            vec x = kind == PERMUTED ? permute(line->x[row + c], order) : line->x[row + c];
            PIN(x);
            UNROLLED(k, size)
                if (c >= k && (c - k) % stride == 0 && (c - k) / stride < pixels)
                    totals[(c - k) / stride] =
                        combine(is_max, totals[(c - k) / stride], x, weights[k]);
        }
        if (++input == inputs) input = 0, row += line->x_stride;
    }
    UNROLLED(p, pixels) line->y[at + p] = min_floats(max_floats(totals[p], line->low), line->high);
}

/* slide_tiles covers a row with tiles, of which the last may overlap the one before it. */
INLINE void slide_tiles(const Kind kind, const int size, const int stride, const int pixels,
                        const Sliding *s, const Line *given) {
    const Line line = *given;
    const int64_t last = s->columns - pixels, before = s->window.w.before, width = s->width;
    for (int64_t at = 0;; at = min(at + pixels, last)) {
        slide_tile(kind, size, stride, pixels, s, &line, at, at * stride - before, width);
        if (at == last) break;
    }
}

enum { TAPS_AT_ONCE = 4, LONG_TILE = REGISTERS == 32 ? 14 : 8 };

/* add_taps applies neighbouring taps to neighbouring results, and loads each column once. */
INLINE void add_taps(const bool is_at_edge, const int taps, const int pixels, vec *totals,
                     const vec *row, int64_t left, int64_t width, const vec *filter) {
    vec weights[TAPS_AT_ONCE];
    UNROLLED(k, taps) weights[k] = filter[k];
    UNROLLED(c, pixels + taps - 1) {
        if (is_at_edge && (uint64_t)(left + c) >= (uint64_t)width) continue;
        vec x = row[left + c];
        PIN(x);
        UNROLLED(k, taps)
            if (c >= k && c - k < pixels) accumulate(totals + c - k, x, weights[k]);
    }
}

/* add_row adds one row of the window to `pixels` results, whose first window starts at `left`. */
INLINE void add_row(const int pixels, vec *y, const vec *row, int64_t left, int64_t width,
                    const vec *filter, int64_t size) {
    vec totals[LONG_TILE];
    UNROLLED(p, pixels) totals[p] = y[p];
    const int64_t stop = min(size, width - left);
    int64_t k = max(1 - pixels - left, 0);
    for (; k + TAPS_AT_ONCE <= stop; k += TAPS_AT_ONCE) {
        if (left + k >= 0 && left + k + pixels + TAPS_AT_ONCE - 1 <= width)
            add_taps(false, TAPS_AT_ONCE, pixels, totals, row, left + k, width, filter + k);
        else add_taps(true, TAPS_AT_ONCE, pixels, totals, row, left + k, width, filter + k);
    }
    for (; k < stop; k++) {
        if (left + k >= 0 && left + k + pixels <= width)
            add_taps(false, 1, pixels, totals, row, left + k, width, filter + k);
        else add_taps(true, 1, pixels, totals, row, left + k, width, filter + k);
    }
    UNROLLED(p, pixels) y[p] = totals[p];
}

/* slide_long applies one row of the window after the other to the whole row of results. A whole
 * window of 31x31 would not fit the L1 cache. */
static void slide_long(const Sliding *s, const Line *line) {
    const int64_t columns = s->columns, width = s->width, size = s->window.w.size;
    const int64_t before = s->window.w.before;
    vec *const y = line->y;
    for (int64_t at = 0; at < columns; at++) y[at] = line->start;
    for (int64_t r = 0; r < line->count; r++) {
        const vec *row = line->x + r * line->x_stride, *filter = line->filter + r * size;
        int64_t at = 0;
#define TILES_OF(pixels)                         \
    for (; at + pixels <= columns; at += pixels) \
        add_row(pixels, y + at, row, at - before, width, filter, size);
        TILES_OF(LONG_TILE) TILES_OF(7) TILES_OF(4) TILES_OF(2) TILES_OF(1)
#undef TILES_OF
    }
    const vec low = line->low, high = line->high;
    for (int64_t at = 0; at < columns; at++) y[at] = min_floats(max_floats(y[at], low), high);
}

/* any_tile computes `pixels` neighbouring results of any window, with one load for each term. */
INLINE void any_tile(const bool is_max, const int64_t stride, const int pixels, const Sliding *s,
                     const Line *line, int64_t at) {
    const int64_t size = s->window.w.size, dilation = s->window.w.dilation, width = s->width;
    const int64_t count = line->count, x_stride = line->x_stride, span = (pixels - 1) * stride;
    vec totals[WIDEST];
    UNROLLED(p, pixels) totals[p] = line->start;
    int64_t left = at * stride - s->window.w.before, k = 0;
    while (left + span < 0) k++, left += dilation;
    for (; k < size && left < width; k++, left += dilation) {
#define EACH_ROW(condition)                                                                  \
    for (int64_t r = 0, place = left; r < count; r++, place += x_stride) {                   \
        const vec weight = is_max ? ZERO : line->filter[r * size + k];                       \
        UNROLLED(p, pixels)                                                                  \
            if (condition)                                                                   \
                totals[p] = combine(is_max, totals[p], line->x[place + p * stride], weight); \
    }
        if (pixels == 1 || (left >= 0 && left + span < width)) EACH_ROW(true)
        else EACH_ROW((uint64_t)(left + p * stride) < (uint64_t)width)
#undef EACH_ROW
    }
    UNROLLED(p, pixels) line->y[at + p] = min_floats(max_floats(totals[p], line->low), line->high);
}

/* As in slide_tiles, the last tile may overlap the one before it. */
INLINE void any_tiles(const bool is_max, const int64_t stride, const Sliding *s,
                      const Line *given) {
    const Line line = *given;
    const int64_t columns = s->columns;
#define TILES_OF(pixels)                             \
    for (int64_t at = 0; at < columns; at += pixels) \
        any_tile(is_max, stride, pixels, s, &line, min(at, columns - pixels));
    if (columns >= WIDEST) TILES_OF(WIDEST)
    else if (columns >= 4) TILES_OF(4)
    else TILES_OF(1)
#undef TILES_OF
}

static void slide_anything(const Sliding *s, const Line *line) {
    const int64_t stride = s->window.w.stride;
    if (!s->filter) any_tiles(true, stride, s, line);
    else if (stride == 1) any_tiles(false, 1, s, line);
    else any_tiles(false, stride, s, line);
}

/* Each unrolled kernel is listed as F(its kind, the window's columns, its stride). */
/* clang-format off */
#define EACH_SHAPE(F) \
    F(FILTER, 1, 1) F(FILTER, 2, 1) F(FILTER, 2, 2) F(FILTER, 3, 1) F(FILTER, 3, 2) \
    F(FILTER, 5, 1) F(FILTER, 5, 2) F(FILTER, 7, 1) F(FILTER, 7, 2) \
    F(MAXIMUM, 1, 1) F(MAXIMUM, 2, 1) F(MAXIMUM, 2, 2) F(MAXIMUM, 3, 1) F(MAXIMUM, 3, 2) \
    F(MAXIMUM, 5, 1) F(PERMUTED, 3, 1) F(PERMUTED, 3, 2)
/* clang-format on */

#define DEFINE(kind, size, stride)                                                     \
    static void slide_##kind##_##size##_##stride(const Sliding *s, const Line *line) { \
        if (s->columns >= WIDEST) slide_tiles(kind, size, stride, WIDEST, s, line);    \
        else slide_tiles(kind, size, stride, 3, s, line);                              \
    }
EACH_SHAPE(DEFINE)

static LineKernel *line_kernel(const Sliding *s) {
    const Extent e = s->window.w;
    const Kind own = s->inputs ? PERMUTED : s->filter ? FILTER : MAXIMUM;
    const bool is_plain = e.dilation == 1 && s->columns >= 3;
    const bool is_centred = max(e.before, e.after) <= e.size / 2;
#define PICK(kind, count, step)                                                       \
    if (is_plain && is_centred && own == kind && e.size == count && e.stride == step) \
        return slide_##kind##_##count##_##step;
    EACH_SHAPE(PICK)
    if (own == PERMUTED) return NULL;
    const bool is_long = is_plain && own == FILTER && e.stride == 1 && e.size >= TAPS_AT_ONCE;
    return is_long ? slide_long : slide_anything;
}

void choose_kernel(Sliding *s) { s->kernel = line_kernel(s); }

/* divide_line turns a row of sums into means. It multiplies by the reciprocal, and then mends that
 * by the remainder, so that the mean of a mask is exactly 1. An infinity has no remainder. */
static void divide_line(const Sliding *s, const Line *line) {
    const Extent w = s->window.w;
    const bool counts_padding = s->mode == DEPTHWISE_MODE_MEAN;
    const int64_t columns = s->columns, width = s->width;
    const int64_t height = counts_padding ? s->window.h.size : line->count;
    vec *y = line->y, count = ZERO, share = ZERO;
    for (int64_t at = 0, left = -w.before, last = -1; at < columns; at++, left += w.stride) {
        const int64_t inside = counts_padding ? w.size : min(left + w.size, width) - max(left, 0);
        if (inside != last) count = splat((float)height * inside), share = splat(1 / count[0]);
        const vec mean = y[at] * share, rest = multiply_add(-mean, count, y[at]);
        y[at] = choose(rest == rest, multiply_add(rest, share, mean), mean), last = inside;
    }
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
    const bool divides = s->mode >= DEPTHWISE_MODE_MEAN;
    const bool clips = e->kind == ACTIVATION_KIND_CLIP && !e->residual && !divides;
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
            const int64_t tap = (block * h.size + first) * s->window.w.size * max(s->inputs, 1);
            if (s->filter) line.filter = s->filter + item * s->item_stride + tap;
        }
        s->kernel(s, &line);
        if (divides) divide_line(s, &line);
    }
    if (!clips && (e->kind || e->residual)) finish(e, block, y, residual, rows * s->columns);
}
