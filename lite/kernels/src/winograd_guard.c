/* This file finds the tiles that Winograd's algorithm would spoil, and sums them directly. */
#include "winograd_guard.h"

#include <float.h>

Status spread_gains(Call *call, const Convolution *c, const vec **gains) {
    void *memory;
    const int64_t spans = first_span(c, c->groups);
    TRY(take_scratch(call, times(spans, VECTOR_BYTES), &memory));
    vec *spread = memory;
    for (int64_t i = 0, channel = 0; i < spans; i++) {
        const Span *span = c->x.spans + i;
        spread[i] = ZERO;
        for (int lane = span->lane; lane < span->lane + span->count; lane++, channel++) {
            spread[i][lane] = c->gains ? c->gains[channel] : 1;
            REQUIRE(spread[i][lane] > 0, "its gains are not positive");
        }
    }
    *gains = spread;
    return NULL;
}

/* place_of gives the index in its plane of a pixel of the tile's patch, or -1 in the padding. */
INLINE int64_t place_of(const Convolution *c, Tile tile, int r, int s) {
    const Extent h = c->window.h, w = c->window.w;
    const int64_t row = tile.row - h.before + r * h.dilation;
    const int64_t column = tile.column - w.before + s * w.dilation;
    const bool is_inside =
        (uint64_t)row < (uint64_t)c->x.height && (uint64_t)column < (uint64_t)c->x.width;
    return is_inside ? row * c->x.width + column : -1;
}

/* A Stretch is the `count` results along one axis of a tile that lie within the image. */
typedef struct {
    int count, taps;
} Stretch;

INLINE Stretch stretch_of(Axis axis, int64_t start, int64_t size, int64_t dilation) {
    const bool is_whole = start + (axis.tile - 1) * dilation < size;
    return (Stretch){is_whole ? axis.tile : divide_up(size - start, dilation), axis.taps};
}

/* probe gives a place in the patch that the windows from `first` to `first + taps` all hold. The
 * last one keeps away from the patch's edge, where the padding may lie. */
INLINE int probe(Stretch s, int first) {
    return min(first + s.taps - 1, max(s.count - 1, first + (s.taps - 1) / 2));
}

/* Each window holds one of a few probed pixels: four, for a 3x3 window. Those pixels alone show
 * most tiles to be balanced, often by their first channels. A single probe could be an outlier. */
static bool has_strong_probes(const Convolution *c, const vec *gains, Tile tile, Stretch rows,
                              Stretch columns, float enough) {
    enum { SPANS_AT_ONCE = 64 / LANES };
    if (rows.count <= rows.taps && columns.count <= columns.taps) return false;
    for (int r = 0; r < rows.count; r += rows.taps)
        for (int s = 0; s < columns.count; s += columns.taps) {
            const int64_t place = place_of(c, tile, probe(rows, r), probe(columns, s));
            if (place < 0) return false;
            vec energy = ZERO;
            int64_t i = 0;
            do {
                if (i == c->x.span_count) return false;
                for (const int64_t stop = min(i + SPANS_AT_ONCE, c->x.span_count); i < stop; i++) {
                    const vec x = ((const vec *)span_of_item(c->x.spans + i, tile.item))[place];
                    energy = add_energy(energy, x * x, gains[i]);
                }
            } while (!(sum_of_lanes(energy) >= enough));
        }
    return true;
}

static bool has_strong_windows(const Convolution *c, const vec *gains, Tile tile, Stretch rows,
                               Stretch columns, float enough) {
    float pixels[LINE][LINE];
    for (int r = 0; r < rows.count + rows.taps - 1; r++)
        for (int s = 0; s < columns.count + columns.taps - 1; s++) {
            const int64_t place = place_of(c, tile, r, s);
            vec energy = ZERO;
            for (int64_t i = 0; place >= 0 && i < c->x.span_count; i++) {
                const vec x = ((const vec *)span_of_item(c->x.spans + i, tile.item))[place];
                energy = add_energy(energy, x * x, gains[i]);
            }
            pixels[r][s] = sum_of_lanes(energy);
        }
    /* An outlier that all the windows hold must not make them strong. */
    float *strongest = NULL;
    for (int r = rows.count - 1; r < rows.taps; r++)
        for (int s = columns.count - 1; s < columns.taps; s++)
            if (!strongest || pixels[r][s] > *strongest) strongest = &pixels[r][s];
    if (strongest && rows.count * columns.count > 1) *strongest = 0;
    for (int r = 0; r < rows.count; r++)
        for (int s = 0; s < columns.count; s++) {
            float window = 0;
            for (int i = 0; i < rows.taps; i++)
                for (int j = 0; j < columns.taps; j++) window += pixels[r + i][s + j];
            if (window < enough) return false;
        }
    return true;
}

bool has_no_weak_window(const Convolution *c, const vec *gains, Tile tile, const Energy *energy) {
    const float patch = sum_of_lanes(energy->patch), enough = patch / MAX_IMBALANCE;
    const Tiling t = c->tiling;
    const Stretch rows = stretch_of(t.h, tile.row, c->rows, c->window.h.dilation);
    const Stretch columns = stretch_of(t.w, tile.column, c->columns, c->window.w.dilation);
    if (rows.count < 1 || columns.count < 1) return true;
    return patch <= FLT_MAX && (has_strong_probes(c, gains, tile, rows, columns, enough) ||
                                has_strong_windows(c, gains, tile, rows, columns, enough));
}

/* The scratch holds the sums of some blocks, a padded copy of each span's patch, and the runs. */
enum { TILE_PIXELS = LARGEST_TILE * LARGEST_TILE, SUM_VECTORS = MAX_BLOCKS * TILE_PIXELS };

int64_t direct_tile_bytes(const Convolution *c) {
    return SUM_VECTORS * VECTOR_BYTES +
           times(c->x.span_count, POSITIONS * VECTOR_BYTES + taps(&c->window) * sizeof(Run));
}

void convolve_tile_directly(const Convolution *c, Tile tile, int64_t first, int64_t stop,
                            void *scratch) {
    const int64_t dilation_h = c->window.h.dilation, dilation_w = c->window.w.dilation;
    const Tiling t = c->tiling;
    const int count = t.h.tile * t.w.tile, side = t.w.side;
    vec *sums = scratch, *copy = sums + SUM_VECTORS;
    Run *runs = (Run *)(copy + c->x.span_count * t.positions), *end = runs;
    int64_t places[POSITIONS];
    for (int at = 0; at < t.positions; at++) places[at] = place_of(c, tile, at / side, at % side);
    for (const Span *span = c->x.spans; span < c->x.spans + c->x.span_count; span++) {
        const vec *x = (const vec *)span_of_item(span, tile.item);
        for (int at = 0; at < t.positions; at++) copy[at] = places[at] < 0 ? ZERO : x[places[at]];
        for (int r = 0; r < t.h.taps; r++)
            for (int s = 0; s < t.w.taps; s++)
                *end++ = (Run){(const float *)(copy + r * side + s) + span->lane, span->count};
        copy += t.positions;
    }
    Pixel pixels[TILE_PIXELS];
    for (int at = 0; at < count; at++)
        pixels[at] = (Pixel){tile.item, tile.row + at / t.w.tile * dilation_h,
                             tile.column + at % t.w.tile * dilation_w};
    const Patches patches = is_line(&c->window)
                                ? (Patches){runs, end, 1, count}
                                : (Patches){runs, end, t.h.tile, t.w.tile, side * LANES};
    Convolution bare = *c;
    bare.epilogue = (Epilogue){ACTIVATION_KIND_IDENTITY};
    for (int64_t block = first, blocks; block < stop; block += blocks) {
        blocks = group_size(stop - block, patches.columns);
        multiply_patches(&bare, patches, block, blocks, sums, NULL, TILE_PIXELS);
        for (int b = 0; b < blocks; b++)
            store_results(c, block + b, sums + b * TILE_PIXELS, pixels, count);
    }
}
