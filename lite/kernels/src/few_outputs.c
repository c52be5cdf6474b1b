/* FewOutputs(filter, bias, parts of the image...) is a dense convolution from a blocked image to at
 * most four planes, such as the last layer of a denoiser.
 *
 * A block of outputs would be mostly padding there. So the lanes hold the input's channels, and
 * each output of each pixel has a vector of sums. A tile has LANES such vectors, and ends by adding
 * up the lanes of each. That leaves one vector of results in the order (output, pixel), as the bias
 * has its numbers. The filter lies as (span and tap, output, LANES).
 *
 * For example, with 16 lanes a tile for 3 or 4 outputs has 4 pixels. A span of 16 channels then
 * takes 3 or 4 multiply-adds for each pixel and tap, where a block of outputs takes 16. */
#include "epilogue.h"
#include "image.h"
#include "parallel.h"
#include "transpose.h"

enum { SPANS, WINDOW, ACTIVATIONS, NUMBERS };
enum { MAX_OUTPUTS = 4, TILES_AT_ONCE = 32 };

typedef struct {
    Image x;
    Window window;
    int64_t rows, columns, outputs;
    const vec *filter, *bias;
    Epilogue epilogue;
    float *y;
} Job;

/* A Row is one row of the result, whose window starts at `top` and has the taps from `first` to
 * `stop` inside the image. */
typedef struct {
    int64_t item, top, first, stop;
} Row;

INLINE int pixels_for(int outputs) { return LANES / (outputs == 3 ? 4 : outputs); }

/* A tile is checked if it reaches into the padding, or if a span has lanes that are not its own.
 * Those may hold anything, even a NaN. */
INLINE void add_span(const int outputs, const bool is_checked, const Job *job, const Span *span,
                     const vec *filter, Row row, int64_t left, vec sums[LANES]) {
    const int pixels = pixels_for(outputs);
    const Extent h = job->window.h, w = job->window.w;
    const int64_t width = job->x.width;
    const ivec own = first_lanes(span->lane + span->count) & ~first_lanes(span->lane);
    const vec *x = (const vec *)span_of_item(span, row.item);
    filter += row.first * w.size * outputs;
    for (int64_t r = row.first; r < row.stop; r++) {
        const vec *line = x + (row.top + r * h.dilation) * width;
        for (int64_t s = 0, at = left; s < w.size; s++, at += w.dilation, filter += outputs)
            UNROLLED(p, pixels) {
                const int64_t column = at + p * w.stride;
                if (is_checked && (uint64_t)column >= (uint64_t)width) continue;
                vec value = is_checked ? choose(own, line[column], ZERO) : line[column];
                PIN(value);
                UNROLLED(o, outputs) accumulate(sums + o * pixels + p, value, filter[o]);
            }
    }
}

INLINE vec compute_tile(const int outputs, const Job *job, Row row, int64_t column) {
    const Extent w = job->window.w;
    const int64_t left = column * w.stride - w.before, size = taps(&job->window) * outputs;
    const bool is_inside =
        left >= 0 && left + (pixels_for(outputs) - 1) * w.stride + reach(w) <= job->x.width;
    vec sums[LANES];
    UNROLLED(i, LANES) sums[i] = ZERO;
    for (int64_t i = 0; i < job->x.span_count; i++) {
        const Span *span = job->x.spans + i;
        if (is_inside && span->count == LANES)
            add_span(outputs, false, job, span, job->filter + i * size, row, left, sums);
        else add_span(outputs, true, job, span, job->filter + i * size, row, left, sums);
    }
    return sums_of_rows(sums) + *job->bias;
}

INLINE void compute_row(const int outputs, const Job *job, int64_t index) {
    const int pixels = pixels_for(outputs);
    const Extent h = job->window.h;
    const int64_t at = index % job->rows, columns = job->columns, plane = job->rows * columns;
    Row row = {index / job->rows, at * h.stride - h.before};
    taps_inside(h, row.top, job->x.height, &row.first, &row.stop);
    float *y = job->y + row.item * outputs * plane + at * columns;
    for (int64_t start = 0; start < columns; start += TILES_AT_ONCE * pixels) {
        const int64_t count = min(divide_up(columns - start, pixels), TILES_AT_ONCE);
        vec results[TILES_AT_ONCE];
        for (int64_t i = 0; i < count; i++)
            results[i] = compute_tile(outputs, job, row, start + i * pixels);
        finish(&job->epilogue, 0, results, NULL, count);
        for (int64_t i = 0, column = start; i < count; i++, column += pixels)
            UNROLLED(o, outputs) {
                const float *from = (const float *)(results + i) + o * pixels;
                if (column + pixels <= columns) memcpy(y + o * plane + column, from, 4 * pixels);
                else memcpy(y + o * plane + column, from, 4 * (columns - column));
            }
    }
}

#define DEFINE(outputs)                                                           \
    static void row_of_##outputs(const void *job, int64_t index, void *scratch) { \
        compute_row(outputs, job, index);                                         \
    }
DEFINE(1)
DEFINE(2)
DEFINE(3)
DEFINE(4)

static Status run(Call *call) {
    static Task *const tasks[MAX_OUTPUTS] = {row_of_1, row_of_2, row_of_3, row_of_4};
    const Attribute *a = call->attributes;
    Job job;
    const Image *x = &job.x;
    TRY(read_image(call, 2, a[SPANS], &job.x));
    REQUIRE(!x->planar && call->inputs->rank == 3, "it takes a filter and a blocked image");
    job.outputs = call->inputs->shape[1];
    REQUIRE(job.outputs > 0 && job.outputs <= MAX_OUTPUTS, "its outputs are not few");
    TRY(read_window(a[WINDOW], &job.window));
    TRY(count_positions(&job.window, x->height, x->width, &job.rows, &job.columns));
    const int64_t depth = times(x->span_count, taps(&job.window));
    TRY(read_floats(call, 0, 3, (int64_t[]){depth, job.outputs, LANES}, &job.filter));
    TRY(read_activation(a[ACTIVATIONS], a[NUMBERS], 0, &job.epilogue));
    TRY(read_bias(call, 1, 1, &job.epilogue, &job.bias));
    void *y;
    TRY(make_output(call, 4, (int64_t[]){x->batch, job.outputs, job.rows, job.columns}, &y));
    job.y = y;
    const int64_t lines = x->batch * job.rows;
    return parallel_for(call, tasks[job.outputs - 1], &job, lines,
                        workers_for(call, times(times(lines, job.columns), depth * job.outputs)),
                        0);
}

const Operator FEW_OUTPUTS = {
    "FewOutputs",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64},
     [WINDOW] = {"window", INT64},
     [ACTIVATIONS] = {"activations", INT64},
     [NUMBERS] = {"activation_numbers", FLOAT32}},
};
