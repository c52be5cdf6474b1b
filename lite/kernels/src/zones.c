/* This file computes a dense convolution without the products of its padding, on tiles that span
 * the batch. It serves small images and large dilations, and leaves all others to direct.c.
 *
 * A zone is a rectangle of the result in which the same taps lie inside the image. The pixels of a
 * zone, from all the items, form one list. A worker takes a piece of that list, copies the input
 * that each of those taps reads into a row, and passes the weights of only those taps over the
 * rows. A small zone would read its weights for too few pixels. So an axis is cut into zones only
 * where that pays, and else the copies get zeros for its padding.
 *
 * For example, a padded 3x3 window on 128 images of 2x2 pixels has four zones of 128 pixels, each
 * with four taps. That is 16 products an item, where direct.c takes 36 and reads all the weights
 * again for each item. */
#include "convolution.h"
#include "parallel.h"

enum { MAX_BANDS = 9, MAX_TAPS = 64, PIECE = 112, SUM_VECTORS = 64 * PIECE };
enum { SLAB_BYTES = 160 << 10, CACHED_WEIGHT_BYTES = 768 << 10 };

/* A Band is `count` results along one axis, which use the taps from `first_tap` to `stop_tap`. */
typedef struct {
    int64_t first, count, first_tap, stop_tap;
} Band;

typedef struct {
    int count;
    Band bands[MAX_BANDS];
} Cut;

typedef struct {
    Convolution c;
    Cut rows, columns;
    int64_t piece_size, pieces, shares, share_blocks, slab_vectors;
} Plan;

/* cut_axis makes two cuts: one that leaves the axis whole, and one with a band for each range of
 * taps. If those would be too many, the second leaves the axis whole too. */
static void cut_axis(Extent e, int64_t size, int64_t results, Cut cuts[2]) {
    Band whole = {0, results, e.size, 0};
    int64_t count = 0;
    for (int64_t at = 0, stop; at < results; at = stop, count++) {
        int64_t first_tap, stop_tap;
        taps_inside(e, at * e.stride - e.before, size, &first_tap, &stop_tap);
        /* The band ends where an earlier tap enters the image, or where its last tap leaves. */
        stop = results;
        if (first_tap)
            stop = min(stop, divide_up(e.before - (first_tap - 1) * e.dilation, e.stride));
        if (stop_tap)
            stop = min(stop, divide_up(size + e.before - (stop_tap - 1) * e.dilation, e.stride));
        if (count < MAX_BANDS) cuts[1].bands[count] = (Band){at, stop - at, first_tap, stop_tap};
        whole.first_tap = min(whole.first_tap, first_tap);
        whole.stop_tap = max(whole.stop_tap, stop_tap);
    }
    cuts[0].count = 1, cuts[0].bands[0] = whole, cuts[1].count = count;
    if (count > MAX_BANDS) cuts[1] = cuts[0];
}

static int64_t taps_of(Band band) { return band.stop_tap - band.first_tap; }

/* pass_cost counts the instructions of one term for some pixels. With few pixels, loading the
 * weights takes longer than using them, and more so from beyond the L2 cache. */
static double pass_cost(const Convolution *c, double pixels) {
    const double least = c->blocks * terms(c) > CACHED_WEIGHT_BYTES / VECTOR_BYTES ? 16 : 7;
    return pixels > least ? pixels + least / 4 : least * 1.25;
}

static double zones_cost(const Convolution *c, int64_t batch, const Cut *rows, const Cut *columns) {
    const double copy = 4.0 * c->x.span_count / c->x.channels / c->blocks;
    const double store = 10.0 / c->x.channels;
    double cost = 0;
    for (const Band *r = rows->bands; r < rows->bands + rows->count; r++)
        for (const Band *s = columns->bands; s < columns->bands + columns->count; s++) {
            const double pixels = (double)batch * r->count * s->count;
            cost += taps_of(*r) * taps_of(*s) * (pass_cost(c, pixels) + copy * pixels);
            cost += store * pixels;
        }
    return cost;
}

/* choose_cuts gives the least cost of a batch. It leaves the plan without bands if that is the cost
 * of direct.c. */
static double choose_cuts(const Convolution *c, int64_t batch, Plan *plan) {
    double least = batch * (double)taps(&c->window) * pass_cost(c, c->rows * c->columns);
    plan->rows.count = 0;
    if (c->x.planar || taps(&c->window) > MAX_TAPS) return least;
    Cut rows[2], columns[2];
    cut_axis(c->window.h, c->x.height, c->rows, rows);
    cut_axis(c->window.w, c->x.width, c->columns, columns);
    for (int k = 0; k < 4; k++) {
        const double cost = 1.03 * zones_cost(c, batch, rows + k / 2, columns + k % 2);
        if (cost < least) least = cost, plan->rows = rows[k / 2], plan->columns = columns[k % 2];
    }
    return least;
}

double direct_cost(const Convolution *c, int64_t batch) {
    Plan plan;
    return choose_cuts(c, batch, &plan);
}

/* A Piece is some pixels of a zone. For each of its taps, `places` has the place in its plane that
 * each pixel reads, or -1 for the padding. */
typedef struct {
    int64_t count, tap_count, taps[MAX_TAPS];
    Pixel *pixels;
    int64_t *places;
} Piece;

static void locate(const Convolution *c, Band rows, Band columns, int64_t first, Piece *piece) {
    const Extent h = c->window.h, w = c->window.w;
    const int64_t line = first / columns.count;
    Pixel at = {line / rows.count, rows.first + line % rows.count,
                columns.first + first % columns.count};
    for (int64_t i = 0; i < piece->count; i++) {
        piece->pixels[i] = at;
        if (++at.column == columns.first + columns.count) at.column = columns.first, at.row++;
        if (at.row == rows.first + rows.count) at.row = rows.first, at.item++;
    }
    int64_t *place = piece->places;
    const uint64_t height = c->x.height, width = c->x.width;
    for (int64_t r = rows.first_tap; r < rows.stop_tap; r++)
        for (int64_t s = columns.first_tap; s < columns.stop_tap; s++) {
            piece->taps[piece->tap_count++] = r * w.size + s;
            for (const Pixel *p = piece->pixels; p < piece->pixels + piece->count; p++) {
                const uint64_t row = p->row * h.stride + r * h.dilation - h.before;
                const uint64_t column = p->column * w.stride + s * w.dilation - w.before;
                *place++ = row < height && column < width ? (int64_t)(row * width + column) : -1;
            }
        }
}

/* gather copies the rows of some spans, makes their runs, and gives their count of weights. */
static int64_t gather(const Convolution *c, const Piece *piece, const Span *span, const Span *end,
                      Run *run, vec *to) {
    int64_t start = 0, done = 0;
    for (; span < end; start += taps(&c->window) * span->count, span++) {
        const vec *x = (const vec *)span->data;
        const int64_t item_stride = span->item_stride / LANES, count = piece->count;
        const Pixel *pixels = piece->pixels;
        for (int64_t t = 0; t < piece->tap_count; t++, to += count) {
            const int64_t term = start + piece->taps[t] * span->count;
            const int64_t *places = piece->places + t * count;
            *run++ = (Run){(const float *)to + span->lane, span->count, term - done};
            done = term + span->count;
            for (int64_t i = 0; i < count; i++)
                to[i] = places[i] < 0 ? ZERO : x[pixels[i].item * item_stride + places[i]];
        }
    }
    return start;
}

static void multiply_rows(Gemm *g, int blocks, int64_t pixels) {
    const int64_t tiles = divide_up(pixels, widest_tile(blocks)), wide_tiles = pixels % tiles;
    for (int is_wide = wide_tiles > 0; is_wide >= 0; is_wide--) {
        g->repeats = is_wide ? wide_tiles : tiles - wide_tiles;
        g->y_step = pixels / tiles + is_wide, g->x_step = g->y_step * LANES;
        microkernel(blocks, g->y_step, false)(g);
    }
}

static void convolve_piece(const void *job, int64_t index, void *scratch) {
    const Plan *plan = job;
    const int64_t share = index % plan->shares, part = index / plan->shares % plan->pieces;
    const int64_t zone = index / plan->shares / plan->pieces, line = zone / plan->columns.count;
    const Band rows = plan->rows.bands[line % plan->rows.count];
    const Band columns = plan->columns.bands[zone % plan->columns.count];
    const int64_t total = plan->c.x.batch * rows.count * columns.count;
    const int64_t parts = divide_up(total, plan->piece_size);
    if (part >= parts) return;
    const Convolution group = group_of(&plan->c, line / plan->rows.count), *c = &group;
    const int64_t start = part_start(total, parts, part), depth = terms(c);
    const int64_t count = part_start(total, parts, part + 1) - start;
    const int64_t first = share * plan->share_blocks;
    const int64_t stop = min(first + plan->share_blocks, c->blocks);

    vec *sums = scratch, *slab = sums + plan->share_blocks * plan->piece_size;
    Piece piece = {count, .pixels = (Pixel *)(slab + plan->slab_vectors)};
    piece.places = (int64_t *)(piece.pixels + count);
    Run *runs = (Run *)(piece.places + taps(&c->window) * count);
    locate(c, rows, columns, start, &piece);
    for (int64_t block = first; block < stop && !piece.tap_count; block++)
        for (int64_t i = 0; i < count; i++) sums[(block - first) * count + i] = c->bias[block];
    const int64_t spans = piece.tap_count ? c->x.span_count : 0;
    const int64_t fitting = plan->slab_vectors / max(piece.tap_count * count, 1);
    const int64_t slabs = min(max(divide_up(spans, fitting), least_slabs(c)), spans);
    for (int64_t i = 0, term = 0; i < slabs; i++) {
        const Span *span = c->x.spans + part_start(spans, slabs, i);
        const Span *end = c->x.spans + part_start(spans, slabs, i + 1);
        const int64_t length = gather(c, &piece, span, end, runs, slab);
        for (int64_t block = first, blocks; block < stop; block += blocks) {
            blocks = group_size(stop - block, count);
            const int64_t next =
                block + blocks < stop ? (block + blocks) * depth : first * depth + length;
            Gemm g = {.runs = runs,
                      .end = runs + (end - span) * piece.tap_count,
                      .weights = c->filter + block * depth + term,
                      .weight_stride = depth,
                      .bias = i ? NULL : c->bias + block,
                      .y = sums + (block - first) * count,
                      .y_stride = count,
                      .ahead = (uintptr_t)(c->filter + next + term),
                      .ahead_stride = depth,
                      .ahead_step =
                          ahead_step(taps(&c->window),
                                     piece.tap_count * divide_up(count, widest_tile(blocks)))};
            /* With few of the taps, a prefetch would mostly bring weights that are passed over. */
            if (5 * piece.tap_count < 2 * taps(&c->window)) g.ahead_step = 0;
            multiply_rows(&g, blocks, count);
        }
        term += length;
    }
    for (int64_t block = first; block < stop; block++)
        store_results(c, block, sums + (block - first) * count, piece.pixels, count);
}

Status convolve_directly(Call *call, const Convolution *c) {
    Plan plan;
    const double cost = choose_cuts(c, c->x.batch, &plan) * c->x.channels * c->blocks * c->groups;
    if (!plan.rows.count) return convolve_by_regions(call, c);
    const int64_t workers = workers_for(call, cost < 1e15 ? cost : 1e15);
    int64_t rows = 0, columns = 0;
    for (int i = 0; i < plan.rows.count; i++) rows = max(rows, plan.rows.bands[i].count);
    for (int i = 0; i < plan.columns.count; i++)
        columns = max(columns, plan.columns.bands[i].count);
    const int64_t most = times(c->x.batch, rows * columns), size = taps(&c->window);
    const bool has_many_weights = c->blocks * terms(c) > CACHED_WEIGHT_BYTES / VECTOR_BYTES;
    plan.c = *c, plan.piece_size = min(most, (has_many_weights ? 2 : 1) * PIECE);
    plan.pieces = divide_up(most, plan.piece_size);
    const int64_t tasks = c->groups * plan.rows.count * plan.columns.count * plan.pieces;
    const int64_t shares = max(divide_up(c->blocks * plan.piece_size, SUM_VECTORS / (LANES / 4)),
                               workers > 1 ? divide_up(2 * workers, tasks) : 1);
    plan.share_blocks = min(divide_up(divide_up(c->blocks, shares), 2) * 2, c->blocks);
    plan.shares = divide_up(c->blocks, plan.share_blocks);
    const int64_t span_vectors = size * plan.piece_size;
    plan.slab_vectors =
        min(max(SLAB_BYTES / VECTOR_BYTES, span_vectors), times(c->x.span_count, span_vectors));
    const int64_t bytes = (plan.share_blocks * plan.piece_size + plan.slab_vectors) * VECTOR_BYTES +
                          plan.piece_size * sizeof(Pixel) + span_vectors * sizeof(int64_t) +
                          times(c->x.span_count, size * sizeof(Run));
    return parallel_for(call, convolve_piece, &plan, tasks * plan.shares, workers, bytes);
}
