/* This file computes any int8 convolution, as the products of each pixel's window with the weights.
 *
 * A worker copies a band of the input's rows with their padding, less `shift`, as bytes or as
 * 16-bit words. For each panel of output channels, int8_gemm.c then sums the band's pixels, and
 * int8_epilogue.c turns the sums into results. A sum is made in steps. A step multiplies four
 * neighbouring bytes of the copy with four bytes of weights for each output channel. Each panel has
 * its own list of steps, so one loop serves stems, groups and dilation, and weights that would
 * saturate can be spread over more steps. The input `steps` has the row of the window and the
 * element in that row at which each step starts. `panel steps` has, for each panel, the end of its
 * steps and how many of them are paired.
 *
 * For example, a row of a 3x3 window on 3 channels is 9 neighbouring bytes. Its steps start at the
 * elements 0, 4 and 8, and the last has three weights of zero. The three rows make 9 steps. In a
 * copy with rows of 100 bytes, their offsets from a pixel are 0, 4, 8, 100, 104, 108, 200, 204 and
 * 208. */
#include "int8_conv.h"

enum { BAND_PIXELS = 256, CHUNK = 8 * BLOCK_ROWS, STEP_BYTES = 4 };

typedef struct {
    const Int8Convolution *c;
    ByteImage x;
    int64_t element, row_bytes; /* These are the bytes of an element and of a row in the copy. */
    int64_t band_rows, bands, parts;
    const int32_t *offsets, *pixels;
} Job;

static void shifted(const Int8Convolution *c, char *to, const uint8_t *from, int64_t count) {
    const uint8_t shift = c->shift;
    int64_t at = 0;
    if (c->operands == OPERANDS_WORDS) {
        int16_t *words = (int16_t *)to;
        for (; at + 2 * LANES <= count; at += 2 * LANES)
            *(wvec *)(words + at) = bytes_as_words(from + at) - (int16_t)shift;
        for (; at < count; at++) words[at] = from[at] - shift;
    } else {
        for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES)
            *(bvec *)(to + at) = *(const bvec *)(from + at) - shift;
        if (at < count)
            store_few((uint8_t *)to + at, load_few(from + at, count - at) - shift, count - at);
    }
}

static void pad(const Int8Convolution *c, char *to, int64_t count) {
    const int value = c->zero - c->shift;
    if (c->operands != OPERANDS_WORDS) memset(to, value, count);
    else
        for (int64_t at = 0; at < count; at++) ((int16_t *)to)[at] = value;
}

static void copy_rows(const Job *job, char *to, int64_t item, int64_t first, int64_t count) {
    const ByteImage *x = &job->x;
    const int64_t margin = x->pad[1] * x->channels, inner = x->size[1] * x->channels;
    if (!margin && first >= 0 && first + count <= x->size[0] && x->stride[0] <= x->window[0])
        return shifted(job->c, to, pixel_at(x, item, first, 0), count * inner);
    for (int64_t row = first; row < first + count; row++, to += job->row_bytes) {
        if (x->window[0] == 1 && (row - first) % x->stride[0]) continue;
        if (row < 0 || row >= x->size[0]) {
            pad(job->c, to, inner + 2 * margin);
            continue;
        }
        pad(job->c, to, margin);
        shifted(job->c, to + margin * job->element, pixel_at(x, item, row, 0), inner);
        pad(job->c, to + (margin + inner) * job->element, margin);
    }
}

static void run_band(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Int8Convolution *c = job->c;
    const ByteImage *x = &job->x;
    const int64_t part = index % job->parts, band = index / job->parts;
    const int64_t item = band / job->bands, top = band % job->bands * job->band_rows;
    const int64_t rows = min(job->band_rows, x->out[0] - top), count = rows * x->out[1];
    copy_rows(job, scratch, item, top * x->stride[0] - x->pad[0], reach_of(x, 0, rows));
    _Alignas(64) ivec sums[(CHUNK + BLOCK_ROWS) * PANEL_VECTORS];
    int64_t places[CHUNK];
    for (int i = 0; i < CHUNK; i++) places[i] = i;
    const int32_t (*lists)[2] = c->panel_steps->data;
    const int64_t place = (item * x->out[0] + top) * x->out[1];
    Requantization result = c->result;
    const int64_t stop = part_start(c->panels, job->parts, part + 1);
    for (int64_t panel = part_start(c->panels, job->parts, part); panel < stop; panel++) {
        const int64_t first = panel ? lists[panel - 1][0] : 0, steps = lists[panel][0] - first;
        const ivec *weights = (const ivec *)c->weights->data + first * PANEL_VECTORS;
        Products p = {
            .operands = c->operands,
            .x = scratch,
            .offsets = job->offsets + first,
            .steps = steps,
            .paired = lists[panel][1],
            .weights = weights,
            .start = c->starts + panel * PANEL_VECTORS,
            .vectors = vectors_in(&result, panel),
            .sums = sums,
            .ahead = (uintptr_t)(weights + steps * PANEL_VECTORS),
            .ahead_stride = prefetch_stride(count),
        };
        for (int64_t at = 0; at < count; at += CHUNK) {
            const int64_t skipped = (place + at) * result.channels;
            p.pixels = job->pixels + at, p.count = min(CHUNK, count - at);
            multiply_panel(&p);
            result.y = (char *)c->result.y + skipped * (result.type == UINT8 ? 1 : 4);
            if (result.residual) result.residual = c->result.residual + skipped;
            requantize(&result, panel, sums, places, p.count);
        }
    }
}

static Status check_panels(const Int8Convolution *c, int64_t *total) {
    REQUIRE(is_tensor(c->panel_steps, INT32, 2, (int64_t[]){c->panels, 2}),
            "it lacks a panel's steps");
    const int32_t (*lists)[2] = c->panel_steps->data;
    *total = 0;
    for (int64_t panel = 0; panel < c->panels; *total = lists[panel++][0]) {
        const int64_t paired = lists[panel][1];
        REQUIRE(paired >= 0 && paired % 2 == 0 && *total + paired <= lists[panel][0],
                "a panel's steps are out of order");
    }
    REQUIRE(is_tensor(c->steps, INT32, 2, (int64_t[]){2, *total}) &&
                is_tensor(c->weights, INT32, 2, (int64_t[]){*total, PANEL}),
            "its weights do not fit its steps");
    return NULL;
}

/* A step may run over the window's last element, with weights of zero. */
static Status find_offsets(const Job *job, int64_t total, int32_t *offsets) {
    const uint32_t *rows = job->c->steps->data, *elements = rows + total;
    const uint32_t row_bytes = job->row_bytes, element = job->element;
    uint32_t last_row = 0, last_element = 0;
    for (int64_t i = 0; i < total; i++) {
        last_row = rows[i] > last_row ? rows[i] : last_row;
        last_element = elements[i] > last_element ? elements[i] : last_element;
        offsets[i] = rows[i] * row_bytes + elements[i] * element;
    }
    REQUIRE(last_row < reach_of(&job->x, 0, 1) &&
                last_element < reach_of(&job->x, 1, 1) * job->x.channels,
            "a step lies outside its window");
    return NULL;
}

static bool is_pointwise(const ByteImage *x) {
    for (int axis = 0; axis < 2; axis++)
        if (x->window[axis] > 1 || x->stride[axis] > 1 || x->pad[axis]) return false;
    return true;
}

Status int8_direct(Call *call, const Int8Convolution *c) {
    Job job = {c, c->x, c->operands == OPERANDS_WORDS ? 2 : 1};
    ByteImage *x = &job.x;
    int64_t total;
    TRY(check_panels(c, &total));
    if (is_pointwise(x)) { /* A pointwise convolution takes all its pixels as one column. */
        x->size[0] = x->out[0] = x->batch * x->size[0] * x->size[1];
        x->size[1] = x->out[1] = x->batch = 1;
    }
    const int64_t pixels = x->batch * x->out[0] * x->out[1];
    const int64_t workers = workers_for(call, times(pixels, 4 * total + 16 * c->panels));
    job.band_rows = divide_up(x->out[0], divide_up(x->out[0], max(BAND_PIXELS / x->out[1], 1)));
    if (x->out[1] == 1)
        job.band_rows = min(divide_up(job.band_rows, BLOCK_ROWS) * BLOCK_ROWS, x->out[0]);
    job.bands = divide_up(x->out[0], job.band_rows);
    job.parts = panel_parts(c->panels, x->batch * job.bands, workers);
    job.row_bytes = times(x->size[1] + 2 * x->pad[1], x->channels * job.element);
    const int64_t bytes = times(reach_of(x, 0, job.band_rows), job.row_bytes) + STEP_BYTES;
    REQUIRE(bytes < INT32_MAX, "a band of its input takes more than 2 GiB");
    const int64_t count = job.band_rows * x->out[1];
    void *tables;
    TRY(take_scratch(call, 4 * (total + count + BLOCK_ROWS), &tables));
    int32_t *offsets = tables, *starts = offsets + total;
    job.offsets = offsets, job.pixels = starts;
    TRY(find_offsets(&job, total, offsets));
    for (int64_t row = 0; row < job.band_rows; row++)
        for (int64_t column = 0; column < x->out[1]; column++)
            *starts++ = row * x->stride[0] * job.row_bytes +
                        column * x->stride[1] * x->channels * job.element;
    memset(starts, 0, 4 * BLOCK_ROWS);
    return parallel_for(call, run_band, &job, x->batch * job.bands * job.parts, workers, bytes);
}
