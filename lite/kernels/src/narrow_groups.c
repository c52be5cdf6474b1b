/* NarrowGroups(filter, bias, [residual], parts of the image...) is a grouped convolution in which
 * several groups share a block of outputs. Each has `output_count` channels.
 *
 * Every lane of a block reads the inputs of its own group. So for the k-th input of a group, the
 * lanes of the image are permuted until each holds the channel that it needs. What is left is a
 * depthwise convolution, whose window has one row for each row of taps and each k. sliding.c
 * computes that. The filter lies as (block, row of taps, k, column of taps, LANES). If a window
 * is three taps wide, and each block reads a single span, the lanes are permuted as they are
 * loaded. Otherwise a band of rows is permuted into scratch first.
 *
 * For example, take groups of 4 inputs and 4 outputs, with 8 lanes. For k = 1 the lanes get the
 * channels 1, 1, 1, 1, 5, 5, 5, 5. A 3x3 window becomes one of 12x3, over an image with four times
 * the rows. No lane multiplies a zero or sees another group's numbers. */
#include "parallel.h"
#include "sliding.h"

enum { SPANS, WINDOW, ACTIVATIONS, NUMBERS, RESIDUAL, GROUPS, OUTPUTS };
enum { BAND_BYTES = 96 << 10, BAND_PIXELS = 1024 };

/* A Source is one channel of the input. */
typedef struct {
    int32_t span, lane;
} Source;

typedef struct {
    Image x;
    Extent h;        /* This is the true window's vertical axis. */
    Sliding sliding; /* This is the depthwise convolution. */
    const Source *sources;
    int64_t groups, inputs, outputs, blocks, band, bands;
    const vec *residual;
    vec *y;
} Job;

/* first_channels gives each lane of a block the first input of its group. */
static void first_channels(const Job *job, int64_t block, int64_t firsts[LANES]) {
    int64_t group = block * LANES / job->outputs, place = block * LANES % job->outputs;
    for (int lane = 0; lane < LANES; lane++) {
        firsts[lane] = min(group, job->groups - 1) * job->inputs;
        if (++place == job->outputs) place = 0, group++;
    }
}

static ivec order_of(const Job *job, const int64_t firsts[LANES], int64_t k) {
    int32_t lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = job->sources[firsts[lane] + k].lane;
    return *(const ivec *)lanes;
}

static bool reads_single_spans(const Job *job) {
    for (int64_t block = 0, firsts[LANES]; block < job->blocks; block++) {
        first_channels(job, block, firsts);
        const int64_t last = firsts[LANES - 1] + job->inputs - 1;
        if (job->sources[firsts[0]].span != job->sources[last].span) return false;
    }
    return true;
}

/* permute_rows makes the rows that a block reads, from `count` rows of the image that lie `step`
 * apart. */
static void permute_rows(const Job *job, int64_t item, int64_t block, int64_t top, int64_t count,
                         int64_t step, vec *to) {
    const int64_t width = job->x.width, inputs = job->inputs;
    int64_t firsts[LANES];
    first_channels(job, block, firsts);
    for (int64_t k = 0; k < inputs; k++) {
        int32_t spans[LANES];
        for (int lane = 0; lane < LANES; lane++) spans[lane] = job->sources[firsts[lane] + k].span;
        const ivec from = order_of(job, firsts, k);
        /* The lanes' spans rise. Each span fills its own lanes and all after them. */
        for (int lane = 0; lane < LANES; lane++) {
            if (lane && spans[lane] == spans[lane - 1]) continue;
            const vec *x =
                (const vec *)span_of_item(job->x.spans + spans[lane], item) + top * width;
            const ivec kept = first_lanes(lane);
            for (int64_t r = 0; r < count; r++) {
                const vec *row = x + r * step * width;
                vec *line = to + (r * inputs + k) * width;
                if (lane)
                    for (int64_t at = 0; at < width; at++)
                        line[at] = choose(kept, line[at], permute(row[at], from));
                else
                    for (int64_t at = 0; at < width; at++) line[at] = permute(row[at], from);
            }
        }
    }
}

static void convolve_band(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const int64_t plane = index / job->bands, item = plane / job->blocks,
                  block = plane % job->blocks;
    const int64_t top = index % job->bands * job->band, inputs = job->inputs;
    Sliding s = job->sliding;
    const int64_t rows = min(job->band, s.rows - top), at = (plane * s.rows + top) * s.columns;
    const vec *residual = job->residual ? job->residual + at : NULL;
    const Extent h = job->h;
    int64_t first, stop;
    if (s.inputs) {
        int64_t firsts[LANES];
        first_channels(job, block, firsts);
        ivec *orders = scratch;
        for (int64_t k = 0; k < inputs; k++) orders[k] = order_of(job, firsts, k);
        s.orders = orders;
        rows_read(&s, top, rows, &first, &stop);
        const vec *x = (const vec *)span_of_item(job->x.spans + job->sources[firsts[0]].span, item);
        slide(&s, item, block, top, rows, x + first * s.width, job->y + at, residual);
        return;
    }
    if (h.dilation == 1) {
        rows_read(&s, top, rows, &first, &stop);
        permute_rows(job, item, block, first / inputs, (stop - first) / inputs, 1, scratch);
        slide(&s, item, block, top, rows, scratch, job->y + at, residual);
        return;
    }
    /* A band has one row then, and its image is just the rows that this reads. */
    const int64_t start = top * h.stride - h.before;
    taps_inside(h, start, job->x.height, &first, &stop);
    if (first < stop)
        permute_rows(job, item, block, start + first * h.dilation, stop - first, h.dilation,
                     scratch);
    s.height = (stop - first) * inputs, s.window.h.before = first * inputs;
    slide(&s, item, block, 0, 1, scratch, job->y + at, residual);
}

static Status list_sources(Call *call, Job *job) {
    void *memory;
    TRY(take_scratch(call, job->x.channels * sizeof(Source), &memory));
    Source *next = memory;
    for (int64_t i = 0; i < job->x.span_count; i++)
        for (int k = 0; k < job->x.spans[i].count; k++)
            *next++ = (Source){i, job->x.spans[i].lane + k};
    job->sources = memory;
    return NULL;
}

static Status run(Call *call) {
    const Attribute *a = call->attributes;
    Job job = {.groups = int_attribute(call, GROUPS, 0),
               .outputs = int_attribute(call, OUTPUTS, 0)};
    Sliding *s = &job.sliding;
    const Image *x = &job.x;
    TRY(read_epilogue(a[ACTIVATIONS], a[NUMBERS], a[RESIDUAL], &s->epilogue));
    TRY(read_image(call, 2 + (s->epilogue.residual > 0), a[SPANS], &job.x));
    REQUIRE(!x->planar && job.groups > 0 && x->channels % job.groups == 0,
            "its groups do not divide its image");
    REQUIRE(job.outputs > 0 && job.outputs <= LANES, "its groups are not narrow");
    job.inputs = x->channels / job.groups, job.blocks = divide_up(job.groups * job.outputs, LANES);
    TRY(read_window(a[WINDOW], &s->window));
    TRY(count_positions(&s->window, x->height, x->width, &s->rows, &s->columns));
    const int64_t inputs = job.inputs, depth = times(inputs, taps(&s->window));
    TRY(read_floats(call, 0, 3, (int64_t[]){job.blocks, depth, LANES}, &s->filter));
    TRY(read_bias(call, 1, job.blocks, &s->epilogue, &s->bias));
    const int64_t shape[] = {x->batch, job.blocks * LANES, s->rows, s->columns};
    if (s->epilogue.residual) TRY(read_floats(call, 2, 4, shape, &job.residual));
    TRY(list_sources(call, &job));
    void *y;
    TRY(make_output(call, 4, shape, &y));

    const Extent h = job.h = s->window.h;
    job.y = y, s->height = x->height, s->width = x->width, s->inputs = inputs;
    choose_kernel(s);
    int64_t band = divide_up(BAND_PIXELS, s->columns), bytes = inputs * sizeof(ivec);
    if (!s->kernel || !reads_single_spans(&job)) {
        s->window.h = (Extent){h.size * inputs, h.stride * inputs, 1, h.before * inputs};
        s->height *= inputs, s->inputs = 0;
        choose_kernel(s);
        const int64_t row_bytes = times(inputs * x->width, VECTOR_BYTES);
        band = h.dilation > 1 ? 1 : max(BAND_BYTES / row_bytes / h.stride, h.size);
        bytes = times(min((band - 1) * h.stride + h.size, x->height), row_bytes);
    }
    job.band = band, job.bands = divide_up(s->rows, band);
    const int64_t planes = x->batch * job.blocks;
    const int64_t workers = workers_for(call, times(times(planes, s->rows * s->columns), depth));
    return parallel_for(call, convolve_band, &job, planes * job.bands, workers, bytes);
}

const Operator NARROW_GROUPS = {
    "NarrowGroups",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64},
     [WINDOW] = {"window", INT64},
     EPILOGUE_ATTRIBUTES,
     [GROUPS] = {"groups", INT64},
     [OUTPUTS] = {"output_count", INT64}},
};
