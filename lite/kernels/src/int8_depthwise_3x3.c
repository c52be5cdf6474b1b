/* This file computes the common int8 depthwise convolution, which is 3x3 with a stride of 1 or 2,
 * and has only a rounding after it.
 *
 * One vector of channels goes down a strip of columns. Each row of bytes becomes floats once, and
 * is added to the rows of the result that read it, whose sums stay in registers until they are
 * bytes. The weights and the arithmetic are those of int8_depthwise.c. */
#include "int8_conv.h"

enum { RUN = REGISTERS > 16 ? 7 : 4, MAX_ROWS = 14, BAND_BYTES = 100000 };

typedef struct {
    const Int8Convolution *c;
    int64_t band_rows, bands, parts;
    int64_t row_bytes; /* A row of a band's padded copy has this many bytes. */
} Job;

typedef struct {
    const uint8_t *x;
    uint8_t *y;
    int64_t rows, vector;
} Strip;

/* add_row adds a row of the input to each `sums[tap]` that is not NULL, with row `tap` of the
 * weights. */
INLINE void add_row(const uint8_t *x, int64_t channels, const vec *weights, vec *const sums[3],
                    const int stride) {
    UNROLLED(at, (RUN - 1) * stride + 3) {
        vec value = as_floats(bytes_as_ints(x + at * channels));
        KEEP_ORDER(value);
        UNROLLED(tap, 3)
            UNROLLED(j, 3) {
                const int n = (at - j) / stride;
                if (!sums[tap] || at < j || (at - j) % stride || n >= RUN) continue;
                sums[tap][n] =
                    multiply_add(value, weights[(3 * tap + j) * PANEL_VECTORS], sums[tap][n]);
            }
    }
}

INLINE void store_row(const Requantization *r, const Strip *s, uint8_t *y, int64_t channels,
                      const vec *sums, const bool is_signed, const bool is_whole) {
    UNROLLED(group, (RUN + 3) / 4) {
        vec x[4];
        UNROLLED(i, 4)
            x[i] = sums[min(4 * group + i, RUN - 1)] * r->scales[s->vector] + r->terms[s->vector];
        const bvec made = rounded(&r->rounding, x, false, is_signed);
        UNROLLED(i, 4) {
            if (4 * group + i >= RUN) continue;
            uint8_t *to = y + (4 * group + i) * channels;
            if (is_whole) store_lanes(to, made, i);
            else store_part(to, made, i * LANES, min(channels - s->vector * LANES, LANES), LANES);
        }
    }
}

INLINE void slide(const Job *job, const Strip *s, const int stride, const bool is_signed,
                  const bool is_whole) {
    const Int8Convolution *c = job->c;
    const int64_t channels = c->x.channels, step_h = job->row_bytes,
                  result_row = c->x.out[1] * channels;
    const vec *weights = (const vec *)c->weights->data +
                         s->vector / PANEL_VECTORS * 9 * PANEL_VECTORS + s->vector % PANEL_VECTORS;
    const vec start = as_floats(c->starts[s->vector]);
    const uint8_t *x = s->x;
    uint8_t *y = s->y;
    vec newest[RUN], middle[RUN], oldest[RUN];
    UNROLLED(n, RUN) oldest[n] = middle[n] = start;
    add_row(x, channels, weights, (vec *[]){oldest, NULL, NULL}, stride);
    if (stride == 1)
        add_row(x += step_h, channels, weights, (vec *[]){middle, oldest, NULL}, stride);
    for (int64_t rows = s->rows; rows--; y += result_row) {
        if (stride == 2)
            add_row(x += step_h, channels, weights, (vec *[]){NULL, oldest, NULL}, stride);
        UNROLLED(n, RUN) newest[n] = start;
        add_row(x += step_h, channels, weights,
                (vec *[]){newest, stride == 1 ? middle : NULL, oldest}, stride);
        store_row(&c->result, s, y, channels, oldest, is_signed, is_whole);
        UNROLLED(n, RUN) oldest[n] = stride == 1 ? middle[n] : newest[n], middle[n] = newest[n];
    }
}

#define SLIDE(name, ...) \
    OUT_OF_LINE void name(const Job *job, Strip strip) { slide(job, &strip, __VA_ARGS__); }
SLIDE(by_one_from_zero, 1, false, true)
SLIDE(by_two_from_zero, 2, false, true)
SLIDE(by_one, 1, true, false)
SLIDE(by_two, 2, true, false)

static void copy_band(const Job *job, uint8_t *to, int64_t item, int64_t first, int64_t count) {
    const ByteImage *x = &job->c->x;
    const int64_t margin = x->pad[1] * x->channels, inner = x->size[1] * x->channels;
    for (int64_t row = first; row < first + count; row++, to += job->row_bytes) {
        if (row < 0 || row >= x->size[0]) {
            memset(to, job->c->zero, job->row_bytes);
            continue;
        }
        memset(to, job->c->zero, margin);
        memcpy(to + margin, pixel_at(x, item, row, 0), inner);
        memset(to + margin + inner, job->c->zero, margin);
    }
}

static void run_band(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Int8Convolution *c = job->c;
    const ByteImage *x = &c->x;
    const int64_t part = index % job->parts, band = index / job->parts, stride = x->stride[0];
    const int64_t item = band / job->bands, top = band % job->bands * job->band_rows;
    const int64_t rows = min(job->band_rows, x->out[0] - top),
                  vectors = divide_up(x->channels, LANES);
    copy_band(job, scratch, item, top * stride - x->pad[0], reach_of(x, 0, rows));
    for (int64_t next = 0; next < x->out[1]; next += RUN) {
        /* The last strip may repeat some columns. */
        const int64_t left = min(next, x->out[1] - RUN);
        const uint8_t *from = (const uint8_t *)scratch + left * stride * x->channels;
        uint8_t *to =
            (uint8_t *)c->result.y + ((item * x->out[0] + top) * x->out[1] + left) * x->channels;
        const int64_t stop = part_start(vectors, job->parts, part + 1);
        for (int64_t v = part_start(vectors, job->parts, part); v < stop; v++) {
            const Strip strip = {from + v * LANES, to + v * LANES, rows, v};
            if (c->result.rounding.is_signed || (v + 1) * LANES > x->channels)
                (stride == 1 ? by_one : by_two)(job, strip);
            else (stride == 1 ? by_one_from_zero : by_two_from_zero)(job, strip);
        }
    }
}

bool suits_depthwise_3x3(const Int8Convolution *c) {
    const ByteImage *x = &c->x;
    for (int axis = 0; axis < 2; axis++)
        if (x->window[axis] != 3 || x->dilation[axis] != 1 || x->stride[axis] != x->stride[0])
            return false;
    return x->stride[0] <= 2 && x->out[1] >= RUN && only_rounds(&c->result);
}

Status int8_depthwise_3x3(Call *call, const Int8Convolution *c, int64_t workers) {
    const ByteImage *x = &c->x;
    Job job = {c, .row_bytes = times(x->size[1] + 2 * x->pad[1], x->channels)};
    const int64_t rows = clamped(BAND_BYTES / job.row_bytes / x->stride[0], 4, MAX_ROWS);
    job.band_rows = divide_up(x->out[0], divide_up(x->out[0], rows));
    job.bands = divide_up(x->out[0], job.band_rows);
    job.parts = min(divide_up(workers, x->batch * job.bands), c->panels);
    /* The load of the last vector may reach up to LANES bytes past the copy. */
    const int64_t bytes = times(reach_of(x, 0, job.band_rows), job.row_bytes) + LANES;
    return parallel_for(call, run_band, &job, x->batch * job.bands * job.parts, workers, bytes);
}
