/* This file runs a sliding window together with the convolutions around it, a band of rows at a
 * time. With all three stages, that is an inverted residual as in MobileNetV2:
 *
 *   x -> expansion (dense) -> window (sliding.c) -> projection (pointwise) -> y
 *
 * The two images between the stages are several times as wide as x and y. A band of them fits the
 * cache, so they never travel to memory. A worker takes a strip of the result's rows. For each band
 * of the strip, it expands the rows that the window reads, a few blocks of channels at a time, and
 * slides the window over them at once. When every block is done, it projects the band. The expanded
 * rows that the next band reads too are carried over, and not computed again.
 *
 * For example, take a 3x3 window with a stride and a padding of 1, and bands of 4 rows. Rows 0 to 3
 * of the result read rows 0 to 4, so the first band expands five rows and saves rows 3 and 4. Rows
 * 4 to 7 read rows 3 to 8, so the second band restores those two and expands only rows 5 to 8. */
#include "bands.h"
#include "parallel.h"

enum { BAND_BYTES = 200 << 10, EXPANDED_PIXELS = 512, MIN_PIXELS = 48, MIN_ROWS = 8 };
enum { SMALL_IMAGE = 20 }; /* pixels */

/* Buffers names the parts of a worker's scratch memory. */
typedef struct {
    vec *expanded; /* `expanded` holds the rows that a band reads, for one group of blocks. */
    vec *carry;    /* `carry` holds each block's expanded rows that the next band reads too. */
    vec *slid;     /* `slid` holds the window's result for the band, which the projection reads. */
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

/* run_band computes one band. `*expanded` is the row up to which its strip has been expanded. */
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

/* run_planes serves a window that has no other stage. It takes one share of the batch's planes. */
static void run_planes(const void *job, int64_t share, void *scratch) {
    const Plan *plan = job;
    const Sliding *s = &plan->sliding;
    const Image *x = &plan->expansion.x;
    const int64_t planes = x->batch * plan->blocks, size = s->rows * s->columns;
    const int64_t first = part_start(planes, plan->shares, share);
    const int64_t stop = part_start(planes, plan->shares, share + 1);
    int64_t item = first / plan->blocks, block = first % plan->blocks;
    for (int64_t at = first * size; at < stop * size; at += size) {
        slide(s, item, block, 0, s->rows, (const vec *)span_of_item(x->spans + block, item),
              plan->y + at, plan->residual ? plan->residual + at : NULL);
        if (++block == plan->blocks) block = 0, item++;
    }
}

static Status run_fused(Call *call, Plan *plan, int64_t workers) {
    const Sliding *s = &plan->sliding;
    const Extent h = s->window.h;
    const int64_t batch = plan->expansion.x.batch, wanted = divide_up(workers, batch);
    if (!plan->expands && !plan->projects && (workers == 1 || s->rows < MIN_ROWS * workers)) {
        if (is_pointwise(&s->window)) { /* Its planes can be single rows. */
            Sliding *flat = &plan->sliding;
            flat->width = flat->columns *= flat->rows, flat->height = flat->rows = 1;
            choose_kernel(flat);
        }
        plan->shares = workers > 1 ? min(4 * workers, batch * plan->blocks) : 1;
        return parallel_for(call, run_planes, plan, plan->shares, workers, 0);
    }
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

/* The next two functions serve an image that has too few rows for its workers, and a batch of small
 * images. They finish one stage for the whole batch before the next starts, so that the workers can
 * share the channels, and a tile can span several images. */

/* take_image takes scratch for an image between two stages, and points its spans there. */
static Status take_image(Call *call, const Image *image, vec **data) {
    const int64_t size = image->height * image->width * LANES;
    void *memory;
    TRY(take_scratch(call, times(times(image->batch * image->span_count, size), sizeof(float)),
                     &memory));
    for (int64_t block = 0; block < image->span_count; block++) {
        Span *span = (Span *)image->spans + block;
        span->data = (const float *)memory + block * size;
        span->item_stride = image->span_count * size;
    }
    *data = memory;
    return NULL;
}

static Status expand_first(Call *call, Plan *plan) {
    Convolution *e = &plan->expansion;
    void *memory;
    TRY(take_scratch(call, plan->blocks * sizeof(Span), &memory));
    const Image expanded = {e->x.batch,   e->rows,
                            e->columns,   plan->blocks * LANES,
                            plan->blocks, memset(memory, 0, plan->blocks * sizeof(Span))};
    TRY(take_image(call, &expanded, &e->y));
    TRY(convolve_directly(call, e));
    plan->expands = false, e->x = expanded;
    return NULL;
}

static Status project_last(Call *call, Plan *plan, int64_t workers) {
    Convolution p = plan->projection;
    p.y = plan->y, p.residual = plan->residual;
    plan->projects = false, plan->residual = NULL;
    TRY(take_image(call, &p.x, &plan->y));
    TRY(run_fused(call, plan, workers));
    return convolve_directly(call, &p);
}

Status run_in_bands(Call *call, Plan *plan) {
    const Sliding *s = &plan->sliding;
    const int64_t batch = plan->expansion.x.batch;
    int64_t work =
        times(s->rows * s->columns, 2 * taps(&s->window) + plan->projection.blocks * LANES);
    if (plan->expands) work += times(s->height * s->width, terms(&plan->expansion));
    const int64_t workers = workers_for(call, times(times(work, plan->blocks), batch));
    const bool is_short = batch % workers && s->rows < MIN_ROWS * divide_up(workers, batch);
    if (plan->expands && batch > 1 && s->height * s->width < SMALL_IMAGE)
        TRY(expand_first(call, plan));
    const bool is_small = batch > 1 && s->rows * s->columns < SMALL_IMAGE;
    return (plan->projects && (is_short || is_small) ? project_last : run_fused)(call, plan,
                                                                                 workers);
}
