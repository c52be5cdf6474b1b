/* This file computes int8 depthwise convolutions. A worker turns a tile of one panel into floats,
 * since without dot products no integer instruction is faster than a multiply-add. The sums are
 * exact, because int8_operands.py checks that none can pass 2**24. The weights are float32, and lie
 * as (panel, tap, channel of the panel). */
#include "int8_conv.h"

enum { RUN = 7, MAX_ROWS = 8, CHUNK_ROWS = 4, MAX_COLUMNS = 2 * RUN, TILE_BYTES = 20000 };

typedef struct {
    const Int8Convolution *c;
    int64_t tile[2], tiles[2], parts;
    int64_t pitch; /* A row of the copy has this many pixels. */
} Job;

static void copy_tile(const Job *job, vec *to, int64_t item, int64_t top, int64_t left,
                      int64_t rows, int64_t panel) {
    const ByteImage *x = &job->c->x;
    const vec zero = splat(job->c->zero);
    const int64_t pitch = job->pitch, channels = x->channels, width = channels - panel * PANEL;
    const int64_t first = clamped(-left, 0, pitch), last = clamped(x->size[1] - left, first, pitch);
    for (int64_t row = top; row < top + rows; row++, to += pitch * PANEL_VECTORS) {
        int64_t at = 0;
        if (row >= 0 && row < x->size[0] && first < last) {
            const uint8_t *from = pixel_at(x, item, row, left + first) + panel * PANEL;
            for (; at < first; at++)
                UNROLLED(v, PANEL_VECTORS) to[at * PANEL_VECTORS + v] = zero;
            _Pragma("GCC unroll 4") for (; width >= PANEL && at < last; at++, from += channels)
                UNROLLED(v, PANEL_VECTORS) to[at * PANEL_VECTORS + v] =
                    as_floats(bytes_as_ints(from + v * LANES));
            for (; width == LANES && at < last; at++, from += channels)
                to[at * PANEL_VECTORS] = as_floats(bytes_as_ints(from));
            for (; at < last; at++, from += channels)
                for (int v = 0; v * LANES < width; v++)
                    to[at * PANEL_VECTORS + v] =
                        as_floats(few_as_ints(from + v * LANES, width - v * LANES));
        }
        for (; at < pitch; at++)
            UNROLLED(v, PANEL_VECTORS) to[at * PANEL_VECTORS + v] = zero;
    }
}

/* slide sums one vector of channels for a tile. `stride` is that of a 3x3 window with no dilation,
 * or 0 for any window. */
INLINE void slide(const Job *job, const vec *copy, const vec *weights, vec start, ivec *sums,
                  int64_t rows, int64_t columns, const int stride) {
    const ByteImage *x = &job->c->x;
    const int64_t step_h = job->pitch * PANEL_VECTORS,
                  step_w = (stride ? stride : x->stride[1]) * PANEL_VECTORS;
    const int64_t row_step = x->stride[0] * step_h;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += RUN) {
            const vec *corner = copy + row * row_step + column * step_w, *w = weights;
            vec totals[RUN];
            UNROLLED(n, RUN) totals[n] = start;
            if (stride) {
                UNROLLED(i, 3) {
                    UNROLLED(at, (RUN - 1) * stride + 3) {
                        vec value = corner[i * step_h + at * PANEL_VECTORS];
                        PIN(value);
                        UNROLLED(j, 3) {
                            const int n = (at - j) / stride;
                            if (at < j || (at - j) % stride || n >= RUN) continue;
                            const vec weight = w[(3 * i + j) * PANEL_VECTORS];
                            totals[n] = multiply_add(value, weight, totals[n]);
                        }
                    }
                }
            } else {
                for (int64_t i = 0; i < x->window[0]; i++) {
                    for (int64_t j = 0; j < x->window[1]; j++, w += PANEL_VECTORS) {
                        const vec *tap = corner + i * x->dilation[0] * step_h +
                                         j * x->dilation[1] * PANEL_VECTORS;
                        UNROLLED(n, RUN) totals[n] = multiply_add(tap[n * step_w], *w, totals[n]);
                    }
                }
            }
            /* A run may pass the end of its row, and the next row overwrites the excess. */
            ivec *to = sums + (row * columns + column) * PANEL_VECTORS;
            UNROLLED(n, RUN) to[n * PANEL_VECTORS] = (ivec)totals[n];
        }
    }
}

#define SLIDE(name, stride)                                                                       \
    OUT_OF_LINE void name(const Job *job, const vec *copy, const vec *weights, const ivec *start, \
                          ivec *restrict sums, int64_t rows, int64_t columns) {                   \
        slide(job, copy, weights, as_floats(*start), sums, rows, columns, stride);                \
    }
SLIDE(slide_any, 0)
SLIDE(slide_by_one, 1)
SLIDE(slide_by_two, 2)

static void run_tile(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Int8Convolution *c = job->c;
    const ByteImage *x = &c->x;
    const int64_t part = index % job->parts, tile = index / job->parts, band = tile / job->tiles[1];
    const int64_t item = band / job->tiles[0], top = band % job->tiles[0] * job->tile[0];
    const int64_t left = tile % job->tiles[1] * job->tile[1];
    const int64_t rows = min(job->tile[0], x->out[0] - top),
                  columns = min(job->tile[1], x->out[1] - left);
    const bool plain =
        x->window[0] == 3 && x->window[1] == 3 && x->dilation[0] == 1 && x->dilation[1] == 1;
    __typeof__(&slide_any) kernel = !plain || x->stride[1] > 2 ? slide_any
                                    : x->stride[1] == 1        ? slide_by_one
                                                               : slide_by_two;
    /* The sums start as zeros, since stale memory could hold slow denormal numbers. */
    _Alignas(64) ivec sums[(CHUNK_ROWS * MAX_COLUMNS + RUN) * PANEL_VECTORS] = {0};
    int64_t places[MAX_ROWS * MAX_COLUMNS];
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            places[i * columns + j] = (item * x->out[0] + top + i) * x->out[1] + left + j;
    const int64_t stop = part_start(c->panels, job->parts, part + 1),
                  taps = x->window[0] * x->window[1];
    const int64_t chunk = columns > RUN ? CHUNK_ROWS : 2 * CHUNK_ROWS;
    for (int64_t panel = part_start(c->panels, job->parts, part); panel < stop; panel++) {
        const vec *weights = (const vec *)c->weights->data + panel * taps * PANEL_VECTORS;
        copy_tile(job, scratch, item, top * x->stride[0] - x->pad[0],
                  left * x->stride[1] - x->pad[1], reach_of(x, 0, rows), panel);
        for (int64_t row = 0; row < rows; row += chunk) {
            const vec *copy =
                (const vec *)scratch + row * x->stride[0] * job->pitch * PANEL_VECTORS;
            const int64_t count = min(chunk, rows - row);
            for (int v = 0; v < vectors_in(&c->result, panel); v++)
                kernel(job, copy + v, weights + v, c->starts + panel * PANEL_VECTORS + v, sums + v,
                       count, columns);
            requantize(&c->result, panel, sums, places + row * columns, count * columns);
        }
    }
}

Status int8_depthwise(Call *call, const Int8Convolution *c) {
    const ByteImage *x = &c->x;
    const int64_t taps = x->window[0] * x->window[1];
    REQUIRE(x->channels == c->result.channels && c->result.type != INT32,
            "it is no depthwise convolution");
    REQUIRE(is_tensor(c->weights, FLOAT32, 2, (int64_t[]){c->panels * taps, PANEL}),
            "its weights do not fit its channels");
    const int64_t workers =
        workers_for(call, times(x->batch * x->out[0] * x->out[1], c->panels * (2 * taps + 24)));
    if (suits_depthwise_3x3(c)) return int8_depthwise_3x3(call, c, workers);
    Job job = {
        c, {min(MAX_ROWS, x->out[0]), x->stride[1] == 1 && x->out[1] > RUN ? MAX_COLUMNS : RUN}};
    job.pitch = reach_of(x, 1, job.tile[1]);
    const int64_t row_bytes = times(job.pitch, 4 * PANEL);
    while (job.tile[0] > 4 && times(reach_of(x, 0, job.tile[0]), row_bytes) > TILE_BYTES)
        job.tile[0]--;
    for (int axis = 0; axis < 2; axis++) job.tiles[axis] = divide_up(x->out[axis], job.tile[axis]);
    const int64_t tiles = x->batch * job.tiles[0] * job.tiles[1];
    job.parts = panel_parts(c->panels, tiles, workers);
    return parallel_for(call, run_tile, &job, tiles * job.parts, workers,
                        times(reach_of(x, 0, job.tile[0]), row_bytes));
}
