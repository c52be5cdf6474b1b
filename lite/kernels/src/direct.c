/* This file computes a dense convolution as a matrix product, on the microkernels of gemm.c.
 *
 * Each result is a sum of terms, one for each input channel and tap of the window. A microkernel
 * needs the pixels of a term side by side, which a pointwise convolution's input already has. For
 * any other, gather_patches copies the rows that a region of the result reads, with their padding,
 * and sorts rows and columns by their place within the stride. Taps that lie a stride apart then
 * share one copy, where im2col would make one for each tap. multiply_patches passes the weights
 * over these patches, a few blocks of outputs at a time. convolve_by_regions cuts the result into
 * regions whose patches fit the L2 cache, and hands them to the workers.
 *
 * For example, take a 3x3 window with a stride of 2 and a padding of 1, on a wide image. One copy
 * holds the columns -1, 1, 3, ... and another the columns 0, 2, 4, ... The left tap reads the first
 * copy, the middle tap the second, and the right tap the first again, one pixel further on. Rows
 * are sorted in the same way, so four copies, each a quarter of the input, serve all nine taps. */
#include <string.h>

#include "convolution.h"
#include "parallel.h"

enum { PATCH_BYTES = 160 << 10, SLAB_BYTES = 192 << 10, MANY_WEIGHT_BYTES = 512 << 10 };
enum { MIN_PIXELS = 56, WIDE_ROW = 24, PIECE_TILES = 8 };

/* shared_copies counts the copies along one axis. A copy holds every `stride`th row or column.
 * Without dilation, taps that lie a stride apart share one. */
static int64_t shared_copies(Extent e) { return e.dilation == 1 ? min(e.stride, e.size) : e.size; }

/* Short rows are copied once for each tap. They then have no gaps between them, and a tile can span
 * several rows. In long rows, all the taps of a small dilation share one copy. */
static int64_t copies_w(const Convolution *c) {
    const Extent w = c->window.w;
    if (c->columns < WIDE_ROW) return w.size;
    return w.stride == 1 && reach(w) <= WIDE_ROW ? 1 : shared_copies(w);
}

static int64_t line_length(const Convolution *c, int64_t columns) {
    return columns + (c->window.w.size - 1) / copies_w(c) * c->window.w.dilation;
}

static int64_t run_bytes(const Convolution *c) {
    return divide_up(times(c->x.span_count, taps(&c->window)) * sizeof(Run), 64) * 64;
}

int64_t patch_bytes(const Convolution *c, int64_t rows, int64_t columns) {
    if (is_pointwise(&c->window)) return run_bytes(c);
    const Extent h = c->window.h;
    int64_t lines = times(shared_copies(h), rows - 1) + h.size;
    int64_t line = times(line_length(c, columns), c->x.planar ? sizeof(float) : sizeof(vec));
    return run_bytes(c) + times(times(c->x.span_count, copies_w(c)), times(lines, line));
}

/* copy_line writes `count` pixels. Those from `first` to `stop` come from a row of the image, and
 * the others are zero. */
INLINE void copy_line(const bool planar, float *restrict to, const float *restrict from,
                      int64_t stride, int64_t first, int64_t stop, int64_t count) {
    if (planar) {
        for (int64_t i = 0; i < first; i++) to[i] = 0;
        if (stride == 1) memcpy(to + first, from, (stop - first) * sizeof(float));
        else if (stride == 2)
            for (int64_t i = 0; i < stop - first; i++) to[first + i] = from[2 * i];
        else
            for (int64_t i = 0; i < stop - first; i++) to[first + i] = from[i * stride];
        for (int64_t i = stop; i < count; i++) to[i] = 0;
        return;
    }
    vec *line = (vec *)to, zero = ZERO;
    PIN(zero);
    for (int64_t i = 0; i < first; i++) line[i] = zero;
    for (int64_t i = 0; i < stop - first; i++) line[first + i] = ((const vec *)from)[i * stride];
    for (int64_t i = stop; i < count; i++) line[i] = zero;
}

INLINE void copy_span(const bool planar, const Convolution *c, Region region, const Span *span,
                      Run *runs, float **free) {
    const Extent h = c->window.h, w = c->window.w;
    const int64_t unit = planar ? 1 : LANES, length = line_length(c, region.columns),
                  line = length * unit;
    const int64_t phases_h = shared_copies(h), phases_w = copies_w(c);
    const float *x = span_of_item(span, region.item);
    for (int64_t j = 0; j < phases_w; j++) {
        const int64_t left = region.left * w.stride + j * w.dilation - w.before;
        const int64_t first = left < 0 ? min(divide_up(-left, w.stride), length) : 0;
        const int64_t stop =
            max(min(divide_up(max(c->x.width - left, 0), w.stride), length), first);
        for (int64_t i = 0; i < phases_h; i++) {
            int64_t lines = region.rows - 1;
            const float *start = *free + span->lane;
            for (int64_t dy = i; dy < h.size; dy += phases_h, lines++, start += line)
                for (int64_t dx = j, shift = 0; dx < w.size;
                     dx += phases_w, shift += unit * w.dilation)
                    runs[dy * w.size + dx] = (Run){start + shift, span->count};
            int64_t row = region.top * h.stride + i * h.dilation - h.before;
            for (; lines; lines--, row += h.stride, *free += line) {
                const bool has_pixels = row >= 0 && row < c->x.height && stop > first;
                const int64_t at = has_pixels ? row * c->x.width + left + first * w.stride : 0;
                copy_line(planar, *free, x + at * unit, w.stride, first, has_pixels ? stop : first,
                          length);
            }
        }
    }
}

Patches gather_patches(const Convolution *c, Region region, void *scratch) {
    Run *runs = scratch;
    float *free = (float *)((char *)scratch + run_bytes(c));
    const int64_t count = taps(&c->window), start = region.top * c->x.width + region.left;
    const bool in_place = is_pointwise(&c->window);
    for (int64_t i = 0; i < c->x.span_count; i++) {
        const Span *span = c->x.spans + i;
        if (in_place) {
            const float *x = span_of_item(span, region.item) + start * (c->x.planar ? 1 : LANES);
            runs[i] = (Run){x + span->lane, span->count};
        } else if (c->x.planar) {
            copy_span(true, c, region, span, runs + i * count, &free);
        } else {
            copy_span(false, c, region, span, runs + i * count, &free);
        }
    }
    const int64_t length = line_length(c, region.columns);
    const Run *end = runs + c->x.span_count * count;
    if (length == region.columns) return (Patches){runs, end, 1, region.rows * length};
    return (Patches){runs, end, region.rows, region.columns, length * (c->x.planar ? 1 : LANES)};
}

/* A Slab is a range of the terms: `count` of them from `first` on, with their runs. */
typedef struct {
    Patches patches;
    int64_t first, count;
} Slab;

/* multiply_group multiplies a slab with the weights of a few blocks. The microkernel adds a
 * residual and clips by itself. Any other epilogue follows it on a few tiles at a time, while they
 * are in the L1 cache. */
static void multiply_group(const Convolution *c, Slab slab, int64_t first, int blocks, vec *y,
                           const vec *residual, int64_t stride, const vec *next) {
    const Epilogue *e = &c->epilogue;
    const int64_t total = slab.patches.columns, depth = terms(c),
                  tiles = divide_up(total, widest_tile(blocks));
    const int64_t narrow = total / tiles, wide_tiles = total % tiles;
    const bool is_last = slab.first + slab.count == depth;
    const bool is_simple =
        e->kind == ACTIVATION_KIND_IDENTITY ||
        (e->kind == ACTIVATION_KIND_CLIP && e->residual != RESIDUAL_PLACE_AFTER_ACTIVATION);
    const bool is_fused = is_last && is_simple, follows = is_last && !is_simple;
    Gemm g = {
        .runs = slab.patches.runs,
        .end = slab.patches.end,
        .y = y,
        .y_stride = stride,
        .weights = c->filter + first * depth + slab.first,
        .weight_stride = depth,
        .bias = slab.first ? NULL : c->bias + first,
        .residual = is_fused ? residual : NULL,
        .clips = is_fused && e->kind == ACTIVATION_KIND_CLIP,
        .low = e->alpha,
        .high = e->beta,
        .ahead = (uintptr_t)next,
        .ahead_stride = depth,
        .ahead_step = ahead_step(1, tiles * slab.patches.rows),
    };
    /* The next weights are prefetched, unless this group has more results than weights. In that
     * case its residual or its results are prefetched. */
    if (total * slab.patches.rows > depth) {
        g.ahead = (uintptr_t)(residual ? residual : y) + narrow * VECTOR_BYTES,
        g.ahead_stride = stride;
        g.ahead_step = ahead_step(narrow + (wide_tiles > 0), slab.count);
    }
    for (int64_t row = 0; row < slab.patches.rows; row++) {
        g.x_offset = row * slab.patches.pitch;
        for (int64_t tile = 0; tile < tiles; tile += g.repeats) {
            const int64_t pixels = narrow + (tile < wide_tiles), at = g.y - y;
            g.repeats = (tile < wide_tiles ? wide_tiles : tiles) - tile;
            if (follows) g.repeats = min(g.repeats, PIECE_TILES);
            g.x_step = pixels * (c->x.planar ? 1 : LANES), g.y_step = pixels;
            microkernel(blocks, pixels, c->x.planar)(&g);
            for (int b = 0; b < blocks && follows; b++)
                finish(e, first + b, y + b * stride + at,
                       residual ? residual + b * stride + at : NULL, g.repeats * pixels);
        }
    }
}

/* The terms are cut into slabs, so that a slab's input stays in the L2 cache while all the weights
 * pass over it. */
void multiply_patches(const Convolution *c, Patches patches, int64_t first, int64_t count, vec *y,
                      const vec *residual, int64_t stride) {
    const int64_t runs = patches.end - patches.runs, depth = terms(c);
    /* Taps that share a copy need no room of their own. */
    const int64_t copies = times(shared_copies(c->window.h), copies_w(c));
    const int64_t bytes = patches.rows * patches.columns * c->x.channels * copies * sizeof(float);
    const int64_t slabs = min(max(divide_up(bytes, SLAB_BYTES), least_slabs(c)), runs);
    Slab slab = {patches};
    for (int64_t i = 1; i <= slabs; i++) {
        slab.patches.runs = patches.runs + part_start(runs, slabs, i - 1);
        slab.patches.end = patches.runs + part_start(runs, slabs, i);
        slab.first += slab.count, slab.count = i == slabs ? depth - slab.first : 0;
        for (const Run *run = slab.patches.runs; i < slabs && run < slab.patches.end; run++)
            slab.count += run->count;
        for (int64_t done = 0, blocks; done < count; done += blocks) {
            blocks = group_size(count - done, patches.columns);
            const int64_t block = first + done;
            int64_t next = (block + blocks) % c->blocks * depth + slab.first;
            if (done + blocks == count && i < slabs) next = first * depth + slab.first + slab.count;
            multiply_group(c, slab, block, blocks, y + done * stride,
                           residual ? residual + done * stride : NULL, stride, c->filter + next);
        }
    }
}

static void interleave(const Convolution *c, Region region, int64_t block, const vec *from) {
    const Placement p = placement_of(c, block);
    const int64_t first = max(p.left - region.left, 0);
    const int64_t stop = min(p.left + p.columns - region.left, region.columns);
    for (int64_t row = region.top; row < region.top + region.rows; row++, from += region.columns) {
        if (row < p.top || row >= p.top + p.rows) continue;
        const int64_t start = index_of(&p, (Pixel){region.item, row, region.left});
        for (int64_t at = first; at < stop; at++) c->y[start + at * p.column_step] = from[at];
    }
}

/* A Plan cuts each image into bands of rows, a band of one row perhaps into pieces, and the output
 * channels into shares. */
typedef struct {
    Convolution c;
    int64_t bands, pieces, shares, sum_bytes;
} Plan;

static void convolve_region(const void *job, int64_t index, void *scratch) {
    const Plan *plan = job;
    const int64_t share = index % plan->shares, piece = index / plan->shares % plan->pieces;
    const int64_t line = index / plan->shares / plan->pieces, band = line % plan->bands;
    const int64_t groups = plan->c.groups;
    const Convolution group = group_of(&plan->c, line / plan->bands % groups), *c = &group;
    Region region = {line / plan->bands / groups, part_start(c->rows, plan->bands, band),
                     .left = part_start(c->columns, plan->pieces, piece)};
    region.rows = part_start(c->rows, plan->bands, band + 1) - region.top;
    region.columns = part_start(c->columns, plan->pieces, piece + 1) - region.left;
    const Patches patches = gather_patches(c, region, (char *)scratch + plan->sum_bytes);
    const int64_t pairs = divide_up(c->blocks, 2),
                  first = 2 * part_start(pairs, plan->shares, share);
    const int64_t stop = min(2 * part_start(pairs, plan->shares, share + 1), c->blocks);
    if (!c->interleaving) {
        const int64_t plane = c->rows * c->columns;
        const int64_t at = (region.item * groups * c->blocks + first) * plane +
                           region.top * c->columns + region.left;
        multiply_patches(c, patches, first, stop - first, c->y + at,
                         c->residual ? c->residual + at : NULL, plane);
        return;
    }
    const int64_t pixels = region.rows * region.columns;
    for (int64_t block = first, blocks; block < stop; block += blocks) {
        blocks = group_size(stop - block, patches.columns);
        multiply_patches(c, patches, block, blocks, scratch, NULL, pixels);
        for (int64_t b = 0; b < blocks; b++)
            interleave(c, region, block + b, (vec *)scratch + b * pixels);
    }
}

Status convolve_by_regions(Call *call, const Convolution *given) {
    Plan plan = {*given, 1, 1, 1};
    Convolution *c = &plan.c;
    const int64_t pixels = c->rows * c->columns, batch = c->x.batch * c->groups;
    if (is_pointwise(&c->window) && !c->interleaving)
        c->rows = c->x.height = 1, c->columns = c->x.width = pixels;
    const int64_t workers = workers_for(call, times(times(batch * c->blocks, pixels), terms(c)));
    /* A region's input should stay in the L2 cache while all the weights pass over it. */
    const int64_t copies = times(shared_copies(c->window.h), copies_w(c));
    const int64_t pixel_bytes =
        times(times(c->x.span_count, copies), c->x.planar ? 4 : VECTOR_BYTES);
    const bool has_many_weights = c->blocks * terms(c) > MANY_WEIGHT_BYTES / VECTOR_BYTES;
    int64_t fitting = max(PATCH_BYTES / pixel_bytes, (has_many_weights ? 4 : 1) * MIN_PIXELS);
    if (c->interleaving) fitting = min(fitting, 2 * MIN_PIXELS);
    int64_t regions = divide_up(pixels, fitting);
    /* Workers share whichever is larger, the pixels or the weights. */
    if (workers > 1 && batch * regions < 4 * workers) {
        const int64_t wanted = divide_up(workers, batch);
        if (pixels >= c->blocks * LANES) regions = min(divide_up(regions, wanted) * wanted, pixels);
        else plan.shares = min(wanted, divide_up(c->blocks, 2));
    }
    plan.bands = min(regions, c->rows);
    if (regions >= 2 * c->rows) plan.pieces = min(divide_up(regions, c->rows), c->columns);
    const int64_t rows = divide_up(c->rows, plan.bands),
                  columns = divide_up(c->columns, plan.pieces);
    plan.sum_bytes = c->interleaving ? rows * columns * MAX_BLOCKS * VECTOR_BYTES : 0;
    return parallel_for(call, convolve_region, &plan,
                        batch * plan.bands * plan.pieces * plan.shares, workers,
                        plan.sum_bytes + patch_bytes(c, rows, columns));
}
