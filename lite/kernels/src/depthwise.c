/* Depthwise([filter, bias] for each stage, [residual], parts of the image...)
 *
 * A depthwise convolution or a max pooling, with an optional dense convolution before it (the
 * expansion) and an optional pointwise one after it (the projection). They run on a band of rows at
 * a time, so the wide images between them stay in the cache. Without an expansion, each span of the
 * input gives one block, and keeps its lanes. A gate is a blocked image of one pixel in place of
 * the filter. */
#include "convolution.h"
#include "parallel.h"
#include "sliding.h"

enum {
    SPANS,
    WINDOW,
    ACTIVATIONS,
    NUMBERS,
    RESIDUAL,
    MODE,
    EXPANSION,
    EXPANSION_WINDOW,
    PROJECTION
};
enum { BAND_BYTES = 200 << 10, EXPANDED_PIXELS = 512, MIN_PIXELS = 48, MIN_ROWS = 8 };

typedef struct {
    Convolution expansion, projection; /* `expansion.x` is the input, with or without that stage */
    Sliding sliding;
    bool expands, projects;
    int64_t blocks; /* that the window slides over */
    const vec *residual;
    vec *y;
    int64_t strips, shares, band;           /* a worker takes a strip of rows, a band at a time */
    int64_t overlap, band_size, carry_size; /* in rows; in vectors of one expanded block */
} Plan;

/* A worker's memory. */
typedef struct {
    vec *expanded; /* the rows that a band reads, for one group of blocks */
    vec *carry;    /* for each block, the expanded rows that the next band reads too */
    vec *slid;     /* the band, for the projection */
    Run *runs;
    void *patches;
} Buffers;

static int64_t slid_size(const Plan *plan) {
    return plan->projects ? times(plan->blocks, plan->band * plan->sliding.columns) : 0;
}

static int64_t carried_size(const Plan *plan) { return times(plan->blocks, plan->carry_size); }
static int64_t run_size(const Plan *plan) {
    return divide_up(plan->blocks * sizeof(Run), VECTOR_BYTES);
}

/* `*expanded` is the row up to which this strip has been expanded. */
static void run_band(const Plan *plan, Buffers at, Region band, int64_t first_block,
                     int64_t stop_block, int64_t *expanded, bool is_last) {
    const Sliding *s = &plan->sliding;
    const Convolution *e = &plan->expansion;
    const int64_t pixels = band.rows * s->columns, plane = s->rows * s->columns;
    int64_t first, stop;
    rows_read(s, band.top, band.rows, &first, &stop);
    const int64_t fresh = max(*expanded, first), kept = (fresh - first) * s->width;
    const int64_t saved = is_last ? 0 : min(plan->overlap, stop - first) * s->width;
    Patches patches = {0};
    if (plan->expands && stop > fresh)
        patches =
            gather_patches(e, (Region){band.item, fresh, stop - fresh, 0, s->width}, at.patches);
    for (int64_t group = first_block, count; group < stop_block; group += count) {
        count = group_size(stop_block - group, plan->expands ? patches.columns : pixels);
        if (patches.rows)
            multiply_patches(e, patches, group, count, at.expanded + kept, NULL, plan->band_size);
        for (int64_t block = group; block < group + count; block++) {
            const vec *x;
            if (plan->expands) {
                vec *rows = at.expanded + (block - group) * plan->band_size;
                vec *carry_end = at.carry + (block + 1) * plan->carry_size;
                copy_vectors(rows, carry_end - kept, kept);
                copy_vectors(carry_end - saved, rows + (stop - first) * s->width - saved, saved);
                x = rows;
            } else {
                x = (const vec *)span_of_item(e->x.spans + block, band.item) + first * s->width;
            }
            const int64_t place =
                (band.item * plan->blocks + block) * plane + band.top * s->columns;
            if (plan->projects)
                slide(s, band.item, block, band.top, band.rows, x, at.slid + block * pixels, NULL);
            else
                slide(s, band.item, block, band.top, band.rows, x, plan->y + place,
                      plan->residual ? plan->residual + place : NULL);
        }
    }
    *expanded = stop;
    if (!plan->projects) return;
    const Convolution *p = &plan->projection;
    for (int64_t block = 0; block < plan->blocks; block++) {
        const Span *span = p->x.spans + block;
        at.runs[block] = (Run){(const float *)(at.slid + block * pixels) + span->lane, span->count};
    }
    const int64_t place = band.item * p->blocks * plane + band.top * s->columns;
    multiply_patches(p, (Patches){at.runs, at.runs + plan->blocks, 1, pixels}, 0, p->blocks,
                     plan->y + place, plan->residual ? plan->residual + place : NULL, plane);
}

static void run_strip(const void *job, int64_t index, void *scratch) {
    const Plan *plan = job;
    Buffers at = {.expanded = scratch};
    at.carry = at.expanded + MAX_BLOCKS * plan->band_size;
    at.slid = at.carry + carried_size(plan);
    at.runs = (Run *)(at.slid + slid_size(plan));
    at.patches = (vec *)at.runs + run_size(plan);
    const int64_t share = index % plan->shares, strip = index / plan->shares % plan->strips;
    const int64_t top = part_start(plan->sliding.rows, plan->strips, strip);
    const int64_t rows = part_start(plan->sliding.rows, plan->strips, strip + 1) - top;
    const int64_t bands = divide_up(rows, plan->band), pairs = divide_up(plan->blocks, 2);
    int64_t expanded = 0;
    for (int64_t i = 0; i < bands; i++) {
        const int64_t start = part_start(rows, bands, i);
        const Region band = {index / plan->shares / plan->strips, top + start,
                             part_start(rows, bands, i + 1) - start};
        run_band(plan, at, band, 2 * part_start(pairs, plan->shares, share),
                 min(2 * part_start(pairs, plan->shares, share + 1), plan->blocks), &expanded,
                 i + 1 == bands);
    }
}

static Status run_fused(Call *call, Plan *plan, int64_t workers) {
    const Sliding *s = &plan->sliding;
    const Extent h = s->window.h;
    const int64_t batch = plan->expansion.x.batch, wanted = divide_up(workers, batch);
    plan->strips = plan->shares = 1;
    if (batch % workers) {
        if (plan->projects || s->rows >= MIN_ROWS * wanted) plan->strips = min(wanted, s->rows);
        else plan->shares = min(wanted, divide_up(plan->blocks, 2));
    }
    int64_t row_bytes = plan->projects ? times(plan->blocks, s->columns * VECTOR_BYTES) : 1;
    int64_t band = max(BAND_BYTES / row_bytes, 1);
    if (plan->expands) band = min(band, max(EXPANDED_PIXELS / times(h.stride, s->width), 1));
    band = max(band, divide_up(MIN_PIXELS, s->columns));
    plan->band = min(band, divide_up(s->rows, plan->strips));
    int64_t patches = 0;
    if (plan->expands) {
        const int64_t rows = min((plan->band - 1) * h.stride + reach(h), s->height);
        plan->overlap = min(max(reach(h) - h.stride, 0), s->height);
        plan->band_size = rows * s->width, plan->carry_size = plan->overlap * s->width;
        patches = patch_bytes(&plan->expansion, rows, s->width);
    }
    const int64_t vectors =
        MAX_BLOCKS * plan->band_size + carried_size(plan) + slid_size(plan) + run_size(plan);
    return parallel_for(call, run_strip, plan, batch * plan->strips * plan->shares, workers,
                        times(vectors, VECTOR_BYTES) + patches);
}

/* An image with too few rows for its workers. They share the channels, one stage after the other.
 */
static Status run_unfused(Call *call, Plan *plan, int64_t workers) {
    Convolution p = plan->projection;
    const int64_t plane = p.rows * p.columns;
    void *slid;
    TRY(take_scratch(call, times(times(p.x.batch * plan->blocks, plane), VECTOR_BYTES), &slid));
    p.y = plan->y, p.residual = plan->residual;
    plan->projects = false, plan->y = slid, plan->residual = NULL;
    TRY(run_fused(call, plan, workers));
    for (int64_t block = 0; block < plan->blocks; block++) {
        Span *span = (Span *)p.x.spans + block;
        span->data = (const float *)(plan->y + block * plane),
        span->item_stride = plan->blocks * plane * LANES;
    }
    return convolve_directly(call, &p);
}

/* What the projection reads. `channels` is the expansion's count of outputs. */
static Status describe_slid(Call *call, Plan *plan, int64_t channels) {
    const Image *x = &plan->expansion.x;
    void *memory;
    TRY(take_scratch(call, plan->blocks * sizeof(Span), &memory));
    Span *spans = memory;
    for (int64_t block = 0; block < plan->blocks; block++)
        spans[block] =
            plan->expands ? (Span){.count = min(channels - block * LANES, LANES)} : x->spans[block];
    plan->projection.x = (Image){x->batch,
                                 plan->sliding.rows,
                                 plan->sliding.columns,
                                 plan->expands ? channels : x->channels,
                                 plan->blocks,
                                 spans};
    plan->projection.window = POINT;
    return NULL;
}

static Status read_plan(Call *call, Plan *plan, int64_t shape[4]) {
    const Attribute *a = call->attributes;
    const int64_t place = int_attribute(call, RESIDUAL, RESIDUAL_PLACE_NONE),
                  channels = int_attribute(call, EXPANSION, 0);
    const int64_t mode = int_attribute(call, MODE, DEPTHWISE_MODE_FILTER);
    const bool has_filter = mode != DEPTHWISE_MODE_MAXIMUM;
    REQUIRE(mode >= 0 && mode < DEPTHWISE_MODE_COUNT, "its mode is unknown");
    REQUIRE(place >= 0 && place < RESIDUAL_PLACE_COUNT, "its residual has no such place");
    plan->expands = channels, plan->projects = int_attribute(call, PROJECTION, 0);
    const int64_t own = 2 * plan->expands, last = own + 2 * has_filter,
                  rest = last + 2 * plan->projects;
    Convolution *e = &plan->expansion, *p = &plan->projection;
    Sliding *s = &plan->sliding;
    TRY(read_image(call, rest + (place > 0), a[SPANS], &e->x));
    if (plan->expands) {
        TRY(read_window(a[EXPANSION_WINDOW], &e->window));
        TRY(read_weights(call, 0, e));
        REQUIRE(channels > (e->blocks - 1) * LANES && channels <= e->blocks * LANES,
                "its expansion has other outputs");
        plan->blocks = e->blocks, s->height = e->rows, s->width = e->columns;
    } else {
        REQUIRE(!e->x.planar, "it takes a blocked image");
        plan->blocks = e->x.span_count, s->height = e->x.height, s->width = e->x.width;
    }
    TRY(read_window(a[WINDOW], &s->window));
    TRY(count_positions(&s->window, s->height, s->width, &s->rows, &s->columns));
    const int64_t slots = plan->blocks * LANES, size = taps(&s->window);
    if (mode == DEPTHWISE_MODE_GATE) {
        REQUIRE(size == 1, "a gate has one tap");
        TRY(read_floats(call, own, 4, (int64_t[]){e->x.batch, slots, 1, 1}, &s->filter));
        s->item_stride = plan->blocks;
    } else if (mode == DEPTHWISE_MODE_FILTER) {
        TRY(read_floats(call, own, 3, (int64_t[]){plan->blocks, size, LANES}, &s->filter));
    }
    if (has_filter) TRY(read_floats(call, own + 1, 1, &slots, &s->bias));
    if (plan->projects) {
        TRY(describe_slid(call, plan, channels));
        TRY(read_weights(call, last, p));
    }
    Epilogue *stages[] = {&e->epilogue, &s->epilogue, &p->epilogue};
    for (int i = 0; i < 3; i++) TRY(read_activation(a[ACTIVATIONS], a[NUMBERS], i, stages[i]));
    stages[1 + plan->projects]->residual = place;
    shape[0] = e->x.batch, shape[1] = (plan->projects ? p->blocks : plan->blocks) * LANES;
    shape[2] = s->rows, shape[3] = s->columns;
    return place ? read_floats(call, rest, 4, shape, &plan->residual) : NULL;
}

static Status run(Call *call) {
    Plan plan = {0};
    int64_t shape[4];
    void *y;
    TRY(read_plan(call, &plan, shape));
    TRY(make_output(call, 4, shape, &y));
    plan.y = y;
    if (!shape[0]) return NULL;
    const Sliding *s = &plan.sliding;
    int64_t work =
        times(s->rows * s->columns, 2 * taps(&s->window) + plan.projection.blocks * LANES);
    if (plan.expands) work += times(s->height * s->width, terms(&plan.expansion));
    const int64_t workers = workers_for(call, times(times(work, plan.blocks), shape[0]));
    const bool is_short = shape[0] % workers && s->rows < MIN_ROWS * divide_up(workers, shape[0]);
    return (plan.projects && is_short ? run_unfused : run_fused)(call, &plan, workers);
}

const Operator DEPTHWISE = {
    "Depthwise",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64},
     [WINDOW] = {"window", INT64},
     [ACTIVATIONS] = {"activations", INT64},
     [NUMBERS] = {"activation_numbers", FLOAT32},
     [RESIDUAL] = {"residual", INT64},
     [MODE] = {"mode", INT64},
     [EXPANSION] = {"expansion", INT64},
     [EXPANSION_WINDOW] = {"expansion_window", INT64},
     [PROJECTION] = {"projection", INT64}},
};
