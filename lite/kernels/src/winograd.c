/* This file computes a convolution of stride 1 by Winograd's algorithm. For a 3x3 window that is
 * F(4x4, 3x3), which takes 36 products for a tile of 4x4 results where the direct sum takes 144.
 * winograd_transforms.h lists the other windows.
 *
 * A worker takes a chunk of tiles through three steps. It transforms each tile's 6x6 patch of input
 * into 36 positions. At each position it multiplies the tiles with the transformed filter, as a
 * matrix product over the channels. Then it transforms each tile's 36 sums into 16 results, and
 * applies the epilogue. winograd_tiles.c has the first and the last step. A tile that rounding
 * would spoil is computed again, as winograd_guard.h describes.
 *
 * A transformed filter is several times as large, so only a small one comes transformed ahead of
 * time. A large one is transformed as it is read: a slab at a time into the L1 cache, or in
 * registers if there are few tiles (winograd_quads.c).
 *
 * For example, 64 channels to 64 on 56x56 pixels make 196 tiles. At each position, a 196x64 matrix
 * of inputs meets a 64x64 matrix of weights. That is 29 million multiplications, against 116
 * million. */
#include "convolution.h"
#include "parallel.h"
#include "winograd_guard.h"
#include "winograd_quads.h"
#include "winograd_tiles.h"

enum { SLAB_SPANS = 32 / LANES, MAX_TILES = 96, MANY_TILES = 42, FEW_TILES = 2 * QUAD };
/* A slab holds one row of positions for up to three blocks. */
enum { SLAB_SIZE = LINE * (3 * SLAB_SPANS * LANES + 1) };
/* These sizes are chosen for the L2 cache. */
enum { CACHED_BYTES = 700 << 10, SMALL_CHUNK_BYTES = 200 << 10 };

typedef struct {
    Convolution c;
    const vec *gains; /* Each span has one vector of gains. */
    /* These count the tiles along each axis of an image, and in the whole batch. */
    int64_t tiles_h, tiles_w, tiles;
    int64_t chunks, shares, chunk_size;
    bool has_wide_groups; /* It takes the blocks as `group_size` says, and not in pairs. */
    int64_t input_stride, sum_stride; /* These strides lead from one position to the next. */
} Plan;

static int64_t tile_start(int64_t index, int64_t size, int64_t dilation, int64_t tile) {
    const int64_t grids = min(dilation, size);
    return index / grids * tile * dilation + index % grids;
}

static void locate_tiles(const Plan *plan, int64_t first, int64_t count, Tile *tiles) {
    const Convolution *c = &plan->c;
    const int64_t dilation = c->window.w.dilation, tile = plan->c.tiling.w.tile;
    for (int64_t i = 0; i < count;) {
        const int64_t line = (first + i) / plan->tiles_w, item = line / plan->tiles_h;
        const int64_t top =
            tile_start(line % plan->tiles_h, c->rows, c->window.h.dilation, plan->c.tiling.h.tile);
        for (int64_t at = (first + i) % plan->tiles_w; at < plan->tiles_w && i < count; at++, i++)
            tiles[i] = (Tile){
                item, top, dilation == 1 ? at * tile : tile_start(at, c->columns, dilation, tile)};
    }
}

INLINE void transform_square_filter(const int size, const vec *filter, const Span *span,
                                    const Span *end, int row, vec *to, int64_t stride) {
    const float point = POINTS[row];
    for (; span < end; filter += size * size * span->count, span++) {
        const int64_t n = span->count;
        vec mixed[LARGEST_SQUARE], column[LARGEST_SQUARE];
        if (row == 0 || row == SIDE - 1) {
            const vec *first = filter + (row ? (size - 1) * size * n : 0);
            for (const vec *g = first; g < first + n; g++) {
                UNROLLED(s, size) mixed[s] = g[s * n];
                transform_taps(size, mixed, to++, stride);
            }
            continue;
        }
        for (const vec *g = filter; g < filter + n; g++) {
            UNROLLED(s, size) {
                UNROLLED(r, size) column[r] = g[(r * size + s) * n];
                mixed[s] = evaluate(size, column, point);
            }
            transform_taps(size, mixed, to++, stride);
        }
    }
}

/* transform_filter makes one row of positions, for some spans of one block's filter. */
OUT_OF_LINE void transform_filter(const Window *window, const vec *filter, const Span *span,
                                  const Span *end, int row, vec *to, int64_t stride) {
    if (is_line(window)) {
        for (const int size = taps(window); span < end; filter += size * span->count, span++)
            for (const vec *g = filter; g < filter + span->count; g++)
                transform_line_taps(size, g, span->count, to++, stride);
        return;
    }
    switch (window->h.size) {
    case 2: transform_square_filter(2, filter, span, end, row, to, stride); break;
    case 3: transform_square_filter(3, filter, span, end, row, to, stride); break;
    case 4: transform_square_filter(4, filter, span, end, row, to, stride); break;
    default: transform_square_filter(5, filter, span, end, row, to, stride);
    }
}

/* multiply_positions does the matrix products of some positions, whose weights lie `weight_step`
 * apart. */
static void multiply_positions(const Plan *plan, Gemm *g, int blocks, int64_t count, int first,
                               int positions, const vec *weights, int64_t weight_step, vec *sums) {
    const int64_t groups = divide_up(count, widest_tile(blocks));
    if (groups == 1) {
        g->x_offset = first * plan->input_stride * LANES, g->x_step = plan->input_stride * LANES;
        g->y = sums + first * plan->sum_stride, g->y_step = plan->sum_stride;
        g->weights = weights, g->weight_step = weight_step, g->repeats = positions;
        microkernel(blocks, count, false)(g);
        return;
    }
    const int64_t narrow = count / groups, wide_groups = count % groups;
    Microkernel *const kernels[] = {microkernel(blocks, narrow + (wide_groups > 0), false),
                                    microkernel(blocks, narrow, false)};
    g->weight_step = 0;
    for (int at = 0; at < positions; at++) {
        g->x_offset = (first + at) * plan->input_stride * LANES;
        g->y = sums + (first + at) * plan->sum_stride, g->weights = weights + at * weight_step;
        if (plan->c.transformed) g->ahead = (uintptr_t)(g->weights + weight_step);
        for (int k = !wide_groups; k < 2; k++) {
            g->repeats = k ? groups - wide_groups : wide_groups;
            g->y_step = narrow + 1 - k, g->x_step = g->y_step * LANES;
            kernels[k](g);
        }
    }
}

static const vec NO_BIAS[MAX_BLOCKS];

static void multiply_transformed(const Plan *plan, const Run *runs, int64_t first, int blocks,
                                 int64_t count, vec *sums) {
    const int64_t depth = plan->c.x.channels, groups = divide_up(count, widest_tile(blocks));
    const Tiling t = plan->c.tiling;
    const vec *weights = plan->c.transformed + first * t.positions * depth;
    Gemm g = {.runs = runs,
              .end = runs + plan->c.x.span_count,
              .bias = NO_BIAS,
              .weight_stride = t.positions * depth,
              .y_stride = plan->chunk_size,
              .ahead_stride = t.positions * depth,
              .ahead_step = ahead_step(1, groups)};
    for (int row = 0; row < t.rows; row++) {
        g.ahead = (uintptr_t)(weights + (row * SIDE + 1) * depth);
        multiply_positions(plan, &g, blocks, count, row * SIDE, t.row_length,
                           weights + row * SIDE * depth, depth, sums);
    }
}

static void multiply_by_slabs(const Plan *plan, const Run *runs, int64_t first, int blocks,
                              int64_t count, vec *sums, vec *slab) {
    const Convolution *c = &plan->c;
    const Tiling t = plan->c.tiling;
    const int64_t size = taps(&c->window), block_size = terms(c);
    const int64_t groups = divide_up(count, widest_tile(blocks));
    const vec *filter = c->filter + first * block_size;
    for (int64_t start = 0; start < c->x.span_count; start += SLAB_SPANS) {
        const int64_t stop = min(start + SLAB_SPANS, c->x.span_count);
        int64_t depth = 0;
        for (int64_t i = start; i < stop; i++) depth += runs[i].count;
        Gemm g = {.runs = runs + start,
                  .end = runs + stop,
                  .bias = start ? NULL : NO_BIAS,
                  .weight_stride = depth,
                  .y_stride = plan->chunk_size,
                  .ahead_stride = block_size,
                  .ahead_step = ahead_step(size, t.rows * t.row_length * groups)};
        /* The next slab is prefetched, or after the last one the first slab of the next group of
         * blocks. */
        g.ahead = (uintptr_t)filter +
                  (size * depth + (stop < c->x.span_count ? 0 : (blocks - 1) * block_size)) *
                      VECTOR_BYTES;
        for (int row = 0; row < t.rows; row++) {
            for (int b = 0; b < blocks; b++)
                transform_filter(&c->window, filter + b * block_size, c->x.spans + start,
                                 c->x.spans + stop, row, slab + b * depth, blocks * depth + 1);
            multiply_positions(plan, &g, blocks, count, row * SIDE, t.row_length, slab,
                               blocks * depth + 1, sums);
        }
        filter += size * depth;
    }
}

/* find_unbalanced copies the tiles that need the direct sum, and returns their number. */
static int64_t find_unbalanced(const Plan *plan, const Tile *tiles, const Energy *energies,
                               int64_t count, Tile *unbalanced) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        if (!is_balanced(&plan->c, plan->gains, tiles[i], energies + i))
            unbalanced[found++] = tiles[i];
    return found;
}

/* for_group narrows a plan to one group. */
static Plan for_group(const Plan *whole, int64_t group) {
    Plan plan = *whole;
    plan.c = group_of(&whole->c, group), plan.gains += first_span(&whole->c, group);
    return plan;
}

static void convolve_chunk(const void *job, int64_t index, void *scratch) {
    const Plan *whole = job, own = for_group(whole, index / whole->shares / whole->chunks),
               *plan = &own;
    const Convolution *c = &plan->c;
    const int positions = plan->c.tiling.positions;
    const int64_t chunk = index / plan->shares % plan->chunks, share = index % plan->shares;
    const int64_t start = part_start(plan->tiles, plan->chunks, chunk);
    const int64_t count = part_start(plan->tiles, plan->chunks, chunk + 1) - start;
    vec *inputs = scratch, *sums = inputs + positions * plan->input_stride;
    vec *slab = sums + positions * plan->sum_stride;
    Run *runs = (Run *)(slab + SLAB_SIZE);
    Tile tiles[MAX_TILES], unbalanced[MAX_TILES];
    Energy energies[MAX_TILES];
    locate_tiles(plan, start, count, tiles);
    for (int64_t i = 0; i < c->x.span_count; i++) {
        const Span *span = c->x.spans + i;
        vec *to = inputs + i * plan->chunk_size;
        transform_input(c, i, plan->gains, tiles, count, to, plan->input_stride, energies);
        runs[i] = (Run){(const float *)to + span->lane, span->count};
    }
    const int64_t found = find_unbalanced(plan, tiles, energies, count, unbalanced);
    const int64_t pairs = max(c->blocks / 2, 1);
    const int64_t first = 2 * part_start(pairs, plan->shares, share);
    const int64_t stop =
        share + 1 < plan->shares ? 2 * part_start(pairs, plan->shares, share + 1) : c->blocks;
    for (int64_t block = first, blocks; block < stop && found < count; block += blocks) {
        blocks =
            plan->has_wide_groups ? group_size(stop - block, MAX_TILES) : pair_size(stop - block);
        if (c->transformed) multiply_transformed(plan, runs, block, blocks, count, sums);
        else multiply_by_slabs(plan, runs, block, blocks, count, sums, slab);
        for (int b = 0; b < blocks; b++)
            transform_output(c, block + b, tiles, count, sums + b * plan->chunk_size,
                             plan->sum_stride);
    }
    for (int64_t i = 0; i < found; i++)
        convolve_tile_directly(c, unbalanced[i], first, stop, scratch);
}

/* convolve_quads computes one share of the output channels, for all the tiles. */
static void convolve_quads(const void *job, int64_t index, void *scratch) {
    const Plan *whole = job, own = for_group(whole, index / whole->shares), *plan = &own;
    const int64_t share = index % plan->shares;
    const Convolution *c = &plan->c;
    const int64_t count = plan->tiles, quads = divide_up(count, QUAD), spans = c->x.span_count;
    vec *inputs = scratch, *sums = inputs + quads * spans * QUAD_SIZE;
    Tile tiles[FEW_TILES], unbalanced[FEW_TILES];
    Energy energies[FEW_TILES];
    locate_tiles(plan, 0, count, tiles);
    for (int64_t i = count; i % QUAD; i++) tiles[i] = tiles[count - 1];
    for (int64_t i = 0; i < spans; i++)
        for (int64_t quad = 0; quad < quads; quad++)
            transform_input(c, i, plan->gains, tiles + quad * QUAD, QUAD,
                            inputs + (quad * spans + i) * QUAD_SIZE, QUAD, energies + quad * QUAD);
    const int64_t found = find_unbalanced(plan, tiles, energies, count, unbalanced);
    const int64_t first = part_start(c->blocks, plan->shares, share);
    const int64_t stop = part_start(c->blocks, plan->shares, share + 1);
    for (int64_t block = first; block < stop && found < count; block++) {
        multiply_quads(&c->x, c->filter + block * 9 * c->x.channels, inputs, quads, sums);
        for (int64_t quad = 0; quad < quads; quad++)
            transform_output(c, block, tiles + quad * QUAD, min(count - quad * QUAD, QUAD),
                             sums + quad * QUAD_SIZE, QUAD);
    }
    for (int64_t i = 0; i < found; i++)
        convolve_tile_directly(c, unbalanced[i], first, stop, scratch);
}

bool suits_winograd(const Convolution *c) {
    const Extent h = c->window.h, w = c->window.w;
    const int64_t size = max(h.size, w.size);
    const bool fits =
        is_line(&c->window) ? size >= 3 && size < LINE : h.size == w.size && size <= LARGEST_SQUARE;
    return fits && h.stride == 1 && w.stride == 1 && !c->x.planar;
}

static Plan plan_tiles(const Convolution *c) {
    Plan plan = {*c, .shares = 1};
    plan.tiles_h = tiles_along(c->rows, c->window.h.dilation, c->tiling.h.tile);
    plan.tiles_w = tiles_along(c->columns, c->window.w.dilation, c->tiling.w.tile);
    return plan;
}

/* winograd_pays compares counts of instructions, for one input channel and one block. */
bool winograd_pays(const Convolution *c, int64_t batch) {
    const Plan plan = plan_tiles(c);
    const Tiling t = c->tiling;
    const double tiles = (double)batch * plan.tiles_h * plan.tiles_w;
    const bool is_usual = is_3x3(&c->window), by_quads = is_usual && tiles <= FEW_TILES;
    const double each_tile =
        (is_usual ? 10.0 : 16.0) * (c->x.span_count + c->blocks) / c->x.channels / c->blocks;
    /* Each chunk of tiles transforms the filter anew. */
    const double products = by_quads ? POSITIONS * (divide_up(tiles, QUAD) * QUAD + 3)
                                     : t.rows * t.row_length * (4 + 1.25 * tiles);
    return products + t.positions * tiles * each_tile < direct_cost(c, batch);
}

Status convolve_by_winograd(Call *call, const Convolution *c) {
    Plan plan = plan_tiles(c);
    const int64_t positions = c->tiling.positions, groups = c->groups;
    TRY(spread_gains(call, c, &plan.gains));
    plan.tiles = c->x.batch * plan.tiles_h * plan.tiles_w;
    const int64_t filter_size = times(positions * c->blocks, c->x.channels);
    const int64_t workers = workers_for(call, times(times(filter_size, groups), plan.tiles));
    const int64_t per_group = divide_up(workers, groups);
    const int64_t tile_bytes = positions * (c->x.span_count + min(c->blocks, 3)) * VECTOR_BYTES;
    if (!c->transformed && plan.tiles <= FEW_TILES && is_3x3(&c->window)) {
        plan.shares = min(per_group, c->blocks);
        const int64_t bytes = divide_up(plan.tiles, QUAD) * QUAD * tile_bytes;
        return parallel_for(call, convolve_quads, &plan, groups * plan.shares, workers,
                            max(bytes, direct_tile_bytes(c)));
    }
    /* A filter that stays in the cache may be read often, so its chunks can be small. Any other
     * needs many tiles for each time that it is read. */
    const bool stays = c->transformed && filter_size < CACHED_BYTES / VECTOR_BYTES;
    const int64_t fitting = stays ? max(SMALL_CHUNK_BYTES / tile_bytes, 14)
                                  : max(CACHED_BYTES / tile_bytes, MANY_TILES);
    const int64_t widest = widest_tile(min(c->blocks, 2));
    plan.chunks = divide_up(plan.tiles, min(fitting, MAX_TILES) / widest * widest);
    /* Workers share the tiles if each gets enough, and else the outputs. */
    if (plan.chunks < 4 * per_group && plan.chunks % per_group) {
        if (c->transformed && plan.tiles >= per_group * (stays ? widest : 20))
            plan.chunks = divide_up(plan.chunks, per_group) * per_group;
        else plan.shares = min(per_group, max(c->blocks / 2, 1));
    }
    plan.chunk_size = divide_up(plan.tiles, plan.chunks);
    plan.has_wide_groups = c->transformed && is_3x3(&c->window);
    /* An odd stride keeps the positions of a tile out of one set of the cache. */
    plan.input_stride = c->x.span_count * plan.chunk_size | 1;
    plan.sum_stride =
        min(c->blocks, plan.has_wide_groups ? MAX_BLOCKS : 2 + c->blocks % 2) * plan.chunk_size | 1;
    const int64_t vectors = times(positions, plan.input_stride + plan.sum_stride) + SLAB_SIZE;
    const int64_t bytes = times(vectors, VECTOR_BYTES) + c->x.span_count * sizeof(Run);
    return parallel_for(call, convolve_chunk, &plan, groups * plan.chunks * plan.shares, workers,
                        max(bytes, direct_tile_bytes(c)));
}
