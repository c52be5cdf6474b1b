/* This file computes a 3x3 convolution by Winograd's F(4x4, 3x3), which takes 36 products for a
 * tile of 4x4 results where the direct sum takes 144.
 *
 * A worker takes a chunk of tiles through three steps. It transforms each tile's 6x6 patch of input
 * into 36 positions. At each position it multiplies the tiles with the transformed filter, as a
 * matrix product over the channels. Then it transforms each tile's 36 sums into 16 results, and
 * applies the epilogue. A tile that rounding would spoil is computed again, as winograd_guard.h
 * describes.
 *
 * A transformed filter is four times as large, so only a small one comes transformed ahead of time.
 * A large one is transformed as it is read: a slab at a time into the L1 cache, or in registers if
 * there are few tiles (winograd_quads.c).
 *
 * For example, 64 channels to 64 on 56x56 pixels make 196 tiles. At each position, a 196x64 matrix
 * of inputs meets a 64x64 matrix of weights. That is 29 million multiplications, against 116
 * million. */
#include "convolution.h"
#include "parallel.h"
#include "winograd_guard.h"
#include "winograd_quads.h"

enum { SLAB_SPANS = 32 / LANES, MAX_TILES = 96, FEW_TILES = 2 * QUAD };
/* A slab holds one row of positions for up to three blocks. */
enum { SLAB_SIZE = SIDE * (3 * SLAB_SPANS * LANES + 1) };
/* These sizes are chosen for the L2 cache. */
enum { CACHED_BYTES = 700 << 10, SMALL_CHUNK_BYTES = 200 << 10 };

typedef struct {
    Convolution c;
    const vec *gains; /* Each span has one vector of gains. */
    /* These count the tiles along each axis of an image, and in the whole batch. */
    int64_t tiles_h, tiles_w, tiles;
    int64_t chunks, shares, chunk_size;
    int64_t input_stride, sum_stride; /* These strides lead from one position to the next. */
} Plan;

/* A dilated convolution is a plain one on each of the grids that take every `dilation`th pixel. */
static int64_t tiles_along(int64_t size, int64_t dilation) {
    return min(dilation, size) * divide_up(divide_up(size, dilation), TILE);
}

static int64_t tile_start(int64_t index, int64_t size, int64_t dilation) {
    const int64_t grids = min(dilation, size);
    return index / grids * TILE * dilation + index % grids;
}

static void locate_tiles(const Plan *plan, int64_t first, int64_t count, Tile *tiles) {
    const Convolution *c = &plan->c;
    const int64_t dilation = c->window.w.dilation;
    for (int64_t i = 0; i < count;) {
        const int64_t line = (first + i) / plan->tiles_w, item = line / plan->tiles_h;
        const int64_t top = tile_start(line % plan->tiles_h, c->rows, c->window.h.dilation);
        for (int64_t at = (first + i) % plan->tiles_w; at < plan->tiles_w && i < count; at++, i++)
            tiles[i] =
                (Tile){item, top, dilation == 1 ? at * TILE : tile_start(at, c->columns, dilation)};
    }
}

INLINE vec sum_of_squares(const vec d[SIDE]) {
    vec sum = d[0] * d[0];
    UNROLLED(s, SIDE - 1) sum = multiply_add(d[s + 1], d[s + 1], sum);
    return sum;
}

/* transform_input transforms one span of each tile's patch, and adds the span's energy to the
 * tile's. */
OUT_OF_LINE void transform_input(const Plan *plan, int64_t index, const Tile *tiles, int64_t count,
                                 vec *to, int64_t stride, vec *energies) {
    const Convolution *c = &plan->c;
    const Span *span = c->x.spans + index;
    const int64_t height = c->x.height, width = c->x.width;
    const int64_t dilation_h = c->window.h.dilation, dilation_w = c->window.w.dilation;
    for (const Tile *tile = tiles; tile < tiles + count; tile++, to++, energies++) {
        const int64_t top = tile->top - c->window.h.before, left = tile->left - c->window.w.before;
        const vec *x = (const vec *)span_of_item(span, tile->item);
        vec half[SIDE][SIDE], d[SIDE], squares = ZERO;
        if (top >= 0 && left >= 0 && top + 5 * dilation_h < height &&
            left + 5 * dilation_w < width) {
            x += top * width + left;
            UNROLLED(r, SIDE) {
                UNROLLED(s, SIDE) d[s] = x[r * dilation_h * width + s * dilation_w];
                squares += sum_of_squares(d);
                transform_pixels(d, &half[0][r], SIDE);
            }
        } else {
            int64_t columns[SIDE];
            ivec inside[SIDE];
            UNROLLED(s, SIDE) {
                const bool is_inside = (uint64_t)(left + s * dilation_w) < (uint64_t)width;
                columns[s] = is_inside ? left + s * dilation_w : 0,
                inside[s] = (ivec){0} - (int32_t)is_inside;
            }
            UNROLLED(r, SIDE) {
                if ((uint64_t)(top + r * dilation_h) < (uint64_t)height) {
                    const vec *row = x + (top + r * dilation_h) * width;
                    UNROLLED(s, SIDE) d[s] = (vec)((ivec)row[columns[s]] & inside[s]);
                    squares += sum_of_squares(d);
                    transform_pixels(d, &half[0][r], SIDE);
                } else {
                    UNROLLED(s, SIDE) half[s][r] = ZERO;
                }
            }
        }
        *energies = add_energy(index ? *energies : ZERO, squares, plan->gains[index]);
        for (int s = 0; s < SIDE; s++) transform_pixels(half[s], to + s * stride, SIDE * stride);
    }
}

OUT_OF_LINE void transform_output(const Convolution *c, int64_t block, const Tile *tiles,
                                  int64_t count, const vec *sums, int64_t stride) {
    const Epilogue e = c->epilogue;
    const int64_t height = c->rows, width = c->columns;
    const int64_t dilation_h = c->window.h.dilation, dilation_w = c->window.w.dilation;
    const vec bias = c->bias[block];
    for (const Tile *tile = tiles; tile < tiles + count; tile++, sums++) {
        vec half[TILE][SIDE];
        for (int s = 0; s < SIDE; s++)
            transform_sums(sums + s * stride, SIDE * stride, &half[0][s], SIDE);
        int64_t at = ((tile->item * c->blocks + block) * height + tile->top) * width + tile->left;
        const int64_t room = width - tile->left;
        for (int64_t r = 0; r < TILE && tile->top + r * dilation_h < height;
             r++, at += dilation_h * width) {
            vec row[TILE];
            transform_sums(half[r], 1, row, 1);
            UNROLLED(s, TILE) row[s] += bias;
            if (e.residual == RESIDUAL_PLACE_BEFORE_ACTIVATION)
                UNROLLED(s, TILE)
                    if (s * dilation_w < room) row[s] += c->residual[at + s * dilation_w];
            activate(&e, row, TILE);
            if (e.residual == RESIDUAL_PLACE_AFTER_ACTIVATION)
                UNROLLED(s, TILE)
                    if (s * dilation_w < room) row[s] += c->residual[at + s * dilation_w];
            vec *y = c->y + at;
            UNROLLED(s, TILE)
                if (s * dilation_w < room) y[s * dilation_w] = row[s];
        }
    }
}

/* transform_filter makes one row of positions, for some spans of one block's filter. */
OUT_OF_LINE void transform_filter(const vec *filter, const Span *span, const Span *end, int row,
                                  vec *to, int64_t stride) {
    const float point = POINTS[row];
    for (; span < end; filter += 9 * span->count, span++) {
        const int64_t n = span->count;
        if (row == 0 || row == SIDE - 1) {
            for (const vec *g = filter + (row ? 6 * n : 0), *stop = g + n; g < stop; g++)
                transform_taps(g[0], g[n], g[2 * n], to++, stride);
            continue;
        }
        for (const vec *g = filter; g < filter + n; g++) {
            vec mixed[3];
            UNROLLED(s, 3) mixed[s] = evaluate(g[s * n], g[(3 + s) * n], g[(6 + s) * n], point);
            transform_taps(mixed[0], mixed[1], mixed[2], to++, stride);
        }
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
    const vec *weights = plan->c.transformed + first * POSITIONS * depth;
    Gemm g = {.runs = runs,
              .end = runs + plan->c.x.span_count,
              .bias = NO_BIAS,
              .weight_stride = POSITIONS * depth,
              .y_stride = plan->chunk_size,
              .ahead = (uintptr_t)(weights + depth),
              .ahead_stride = POSITIONS * depth,
              .ahead_step = ahead_step(1, groups)};
    multiply_positions(plan, &g, blocks, count, 0, POSITIONS, weights, depth, sums);
}

static void multiply_by_slabs(const Plan *plan, const Run *runs, int64_t first, int blocks,
                              int64_t count, vec *sums, vec *slab) {
    const Convolution *c = &plan->c;
    const int64_t block_size = 9 * c->x.channels, groups = divide_up(count, widest_tile(blocks));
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
                  .ahead_step = ahead_step(1, 4 * groups)};
        /* The next slab is prefetched, or after the last one the first slab of the next group of
         * blocks. */
        g.ahead =
            (uintptr_t)filter +
            (9 * depth + (stop < c->x.span_count ? 0 : (blocks - 1) * block_size)) * VECTOR_BYTES;
        for (int row = 0; row < SIDE; row++) {
            for (int b = 0; b < blocks; b++)
                transform_filter(filter + b * block_size, c->x.spans + start, c->x.spans + stop,
                                 row, slab + b * depth, blocks * depth + 1);
            multiply_positions(plan, &g, blocks, count, row * SIDE, SIDE, slab, blocks * depth + 1,
                               sums);
        }
        filter += 9 * depth;
    }
}

/* find_unbalanced copies the tiles that need the direct sum, and returns their number. */
static int64_t find_unbalanced(const Plan *plan, const Tile *tiles, const vec *energies,
                               int64_t count, Tile *unbalanced) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        if (!is_balanced(&plan->c, plan->gains, tiles[i], energies + i))
            unbalanced[found++] = tiles[i];
    return found;
}

static void convolve_chunk(const void *job, int64_t index, void *scratch) {
    const Plan *plan = job;
    const Convolution *c = &plan->c;
    const int64_t chunk = index / plan->shares, share = index % plan->shares;
    const int64_t start = part_start(plan->tiles, plan->chunks, chunk);
    const int64_t count = part_start(plan->tiles, plan->chunks, chunk + 1) - start;
    vec *inputs = scratch, *sums = inputs + POSITIONS * plan->input_stride;
    vec *slab = sums + POSITIONS * plan->sum_stride;
    Run *runs = (Run *)(slab + SLAB_SIZE);
    Tile tiles[MAX_TILES], unbalanced[MAX_TILES];
    vec energies[MAX_TILES];
    locate_tiles(plan, start, count, tiles);
    for (int64_t i = 0; i < c->x.span_count; i++) {
        const Span *span = c->x.spans + i;
        vec *to = inputs + i * plan->chunk_size;
        transform_input(plan, i, tiles, count, to, plan->input_stride, energies);
        runs[i] = (Run){(const float *)to + span->lane, span->count};
    }
    const int64_t found = find_unbalanced(plan, tiles, energies, count, unbalanced);
    const int64_t pairs = max(c->blocks / 2, 1);
    const int64_t first = 2 * part_start(pairs, plan->shares, share);
    const int64_t stop =
        share + 1 < plan->shares ? 2 * part_start(pairs, plan->shares, share + 1) : c->blocks;
    for (int64_t block = first, blocks; block < stop && found < count; block += blocks) {
        blocks = group_size(stop - block, MAX_TILES);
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
static void convolve_quads(const void *job, int64_t share, void *scratch) {
    const Plan *plan = job;
    const Convolution *c = &plan->c;
    const int64_t count = plan->tiles, quads = divide_up(count, QUAD), spans = c->x.span_count;
    vec *inputs = scratch, *sums = inputs + quads * spans * QUAD_SIZE;
    Tile tiles[FEW_TILES], unbalanced[FEW_TILES];
    vec energies[FEW_TILES];
    locate_tiles(plan, 0, count, tiles);
    for (int64_t i = count; i % QUAD; i++) tiles[i] = tiles[count - 1];
    for (int64_t i = 0; i < spans; i++)
        for (int64_t quad = 0; quad < quads; quad++)
            transform_input(plan, i, tiles + quad * QUAD, QUAD,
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
    return h.size == 3 && w.size == 3 && h.stride == 1 && w.stride == 1 && !c->x.planar &&
           !c->interleaving;
}

/* winograd_pays compares counts of instructions. It counts for one image, so that an item's result
 * does not depend on its batch. */
bool winograd_pays(const Convolution *c) {
    const double tiles = (double)tiles_along(c->rows, c->window.h.dilation) *
                         tiles_along(c->columns, c->window.w.dilation);
    const double vectors = (double)c->x.channels * c->blocks;
    const double transforms = 350 * tiles * (c->x.span_count + c->blocks) + 150 * vectors;
    return POSITIONS * tiles * vectors + transforms < 9.0 * c->rows * c->columns * vectors;
}

Status convolve_by_winograd(Call *call, const Convolution *c) {
    Plan plan = {*c, .tiles_h = tiles_along(c->rows, c->window.h.dilation),
                 tiles_along(c->columns, c->window.w.dilation), .shares = 1};
    TRY(spread_gains(call, c, &plan.gains));
    plan.tiles = c->x.batch * plan.tiles_h * plan.tiles_w;
    const int64_t filter_size = times(POSITIONS * c->blocks, c->x.channels);
    const int64_t workers = workers_for(call, times(filter_size, plan.tiles));
    const int64_t tile_bytes = POSITIONS * (c->x.span_count + min(c->blocks, 3)) * VECTOR_BYTES;
    if (!c->transformed && plan.tiles <= FEW_TILES) {
        plan.shares = min(workers, c->blocks);
        const int64_t bytes = divide_up(plan.tiles, QUAD) * QUAD * tile_bytes;
        return parallel_for(call, convolve_quads, &plan, plan.shares, workers,
                            max(bytes, direct_tile_bytes(c)));
    }
    /* A filter that stays in the cache may be read often, so its chunks can be small. Any other
     * needs many tiles for each time that it is read. */
    const bool stays = c->transformed && filter_size < CACHED_BYTES / VECTOR_BYTES;
    const int64_t fitting =
        stays ? max(SMALL_CHUNK_BYTES / tile_bytes, 14) : max(CACHED_BYTES / tile_bytes, 30);
    const int64_t widest = widest_tile(min(c->blocks, 2));
    plan.chunks = divide_up(plan.tiles, min(fitting, MAX_TILES) / widest * widest);
    /* Workers share the tiles if each gets enough, and else the outputs. */
    if (plan.chunks < 4 * workers && plan.chunks % workers) {
        if (c->transformed && plan.tiles >= workers * (stays ? widest : 20))
            plan.chunks = divide_up(plan.chunks, workers) * workers;
        else plan.shares = min(workers, max(c->blocks / 2, 1));
    }
    plan.chunk_size = divide_up(plan.tiles, plan.chunks);
    /* An odd stride keeps the positions of a tile out of one set of the cache. */
    plan.input_stride = c->x.span_count * plan.chunk_size | 1;
    plan.sum_stride = min(c->blocks, 2 + c->blocks % 2) * plan.chunk_size | 1;
    const int64_t vectors = times(POSITIONS, plan.input_stride + plan.sum_stride) + SLAB_SIZE;
    const int64_t bytes = times(vectors, VECTOR_BYTES) + c->x.span_count * sizeof(Run);
    return parallel_for(call, convolve_chunk, &plan, plan.chunks * plan.shares, workers,
                        max(bytes, direct_tile_bytes(c)));
}
