/* This file finds the tiles that Winograd's algorithm would spoil, and sums them directly. */
#include "winograd_guard.h"

#include <float.h>

/* A patch may have this many times the energy of its weakest window. Rounding errors grow with the
 * square root of the energy, so they stay within 16 times those on even data. */
enum { MAX_IMBALANCE = 1024 };

Status spread_gains(Call *call, const Convolution *c, const vec **gains) {
    void *memory;
    TRY(take_scratch(call, times(c->x.span_count, VECTOR_BYTES), &memory));
    vec *spread = memory;
    for (int64_t i = 0, channel = 0; i < c->x.span_count; i++) {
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
    const int64_t row = tile.top - h.before + r * h.dilation;
    const int64_t column = tile.left - w.before + s * w.dilation;
    const bool is_inside =
        (uint64_t)row < (uint64_t)c->x.height && (uint64_t)column < (uint64_t)c->x.width;
    return is_inside ? row * c->x.width + column : -1;
}

/* results_along counts the results of a tile along one axis that lie within the image. */
INLINE int results_along(int64_t start, int64_t size, int64_t dilation) {
    return start + (TILE - 1) * dilation < size ? TILE : divide_up(size - start, dilation);
}

/* Each window holds one of the four pixels in the middle of the patch. Those pixels alone show most
 * tiles to be balanced, often by their first channels. A tile that the image's edge cuts short
 * needs fewer of them. */
static bool has_strong_middle(const Convolution *c, const vec *gains, Tile tile, int rows,
                              int columns, float enough) {
    enum { SPANS_AT_ONCE = 64 / LANES };
    const int top = rows > 1 ? 2 : 1, left = columns > 1 ? 2 : 1;
    int64_t places[4];
    vec energies[4];
    UNROLLED(k, 4) {
        const int r = top + (k / 2 && rows == TILE), s = left + (k % 2 && columns == TILE);
        places[k] = place_of(c, tile, r, s);
        if (places[k] < 0) return false;
        energies[k] = ZERO;
    }
    for (int64_t i = 0; i < c->x.span_count;) {
        for (const int64_t stop = min(i + SPANS_AT_ONCE, c->x.span_count); i < stop; i++) {
            const vec *x = (const vec *)span_of_item(c->x.spans + i, tile.item);
            UNROLLED(k, 4)
                energies[k] = add_energy(energies[k], x[places[k]] * x[places[k]], gains[i]);
        }
        bool is_strong = true;
        UNROLLED(k, 4) is_strong &= sum_of_lanes(energies[k]) >= enough;
        if (is_strong) return true;
    }
    return false;
}

static bool has_strong_windows(const Convolution *c, const vec *gains, Tile tile, int rows,
                               int columns, float enough) {
    float pixels[SIDE][SIDE];
    for (int r = 0; r < rows + 2; r++)
        for (int s = 0; s < columns + 2; s++) {
            const int64_t place = place_of(c, tile, r, s);
            vec energy = ZERO;
            for (int64_t i = 0; place >= 0 && i < c->x.span_count; i++) {
                const vec x = ((const vec *)span_of_item(c->x.spans + i, tile.item))[place];
                energy = add_energy(energy, x * x, gains[i]);
            }
            pixels[r][s] = sum_of_lanes(energy);
        }
    for (int r = 0; r < rows; r++)
        for (int s = 0; s < columns; s++) {
            float window = 0;
            UNROLLED(tap, 9) window += pixels[r + tap / 3][s + tap % 3];
            if (window < enough) return false;
        }
    return true;
}

bool is_balanced(const Convolution *c, const vec *gains, Tile tile, const vec *energy) {
    const float patch = sum_of_lanes(*energy), enough = patch / MAX_IMBALANCE;
    const int rows = results_along(tile.top, c->rows, c->window.h.dilation);
    const int columns = results_along(tile.left, c->columns, c->window.w.dilation);
    if (rows < 1 || columns < 1) return true;
    return patch <= FLT_MAX && (has_strong_middle(c, gains, tile, rows, columns, enough) ||
                                has_strong_windows(c, gains, tile, rows, columns, enough));
}

/* The scratch holds the sums of some blocks, a padded copy of each span's patch, and the runs. */
enum { TILE_PIXELS = TILE * TILE, SUM_VECTORS = MAX_BLOCKS * TILE_PIXELS };

int64_t direct_tile_bytes(const Convolution *c) {
    return SUM_VECTORS * VECTOR_BYTES +
           times(c->x.span_count, POSITIONS * VECTOR_BYTES + 9 * sizeof(Run));
}

void convolve_tile_directly(const Convolution *c, Tile tile, int64_t first, int64_t stop,
                            void *scratch) {
    const int64_t dilation_h = c->window.h.dilation, dilation_w = c->window.w.dilation;
    const int rows = results_along(tile.top, c->rows, dilation_h);
    const int columns = results_along(tile.left, c->columns, dilation_w);
    vec *sums = scratch, *copy = sums + SUM_VECTORS;
    Run *runs = (Run *)(copy + c->x.span_count * POSITIONS), *end = runs;
    int64_t places[POSITIONS];
    for (int at = 0; at < POSITIONS; at++) places[at] = place_of(c, tile, at / SIDE, at % SIDE);
    for (const Span *span = c->x.spans; span < c->x.spans + c->x.span_count; span++) {
        const vec *x = (const vec *)span_of_item(span, tile.item);
        for (int at = 0; at < POSITIONS; at++) copy[at] = places[at] < 0 ? ZERO : x[places[at]];
        for (int tap = 0; tap < 9; tap++) {
            const vec *corner = copy + tap / 3 * SIDE + tap % 3;
            *end++ = (Run){(const float *)corner + span->lane, span->count};
        }
        copy += POSITIONS;
    }
    const Patches patches = {runs, end, rows, TILE, SIDE * LANES};
    Convolution bare = *c;
    bare.epilogue = (Epilogue){ACTIVATION_KIND_IDENTITY};
    for (int64_t block = first, blocks; block < stop; block += blocks) {
        blocks = group_size(stop - block, TILE);
        multiply_patches(&bare, patches, block, blocks, sums, NULL, TILE_PIXELS);
        for (int b = 0; b < blocks; b++) {
            const int64_t top = (tile.item * c->blocks + block + b) * c->rows + tile.top;
            for (int r = 0; r < rows; r++)
                for (int s = 0; s < columns; s++) {
                    const int64_t at =
                        (top + r * dilation_h) * c->columns + tile.left + s * dilation_w;
                    c->y[at] = sums[b * TILE_PIXELS + r * TILE + s];
                    finish(&c->epilogue, c->y + at, c->residual ? c->residual + at : NULL, 1);
                }
        }
    }
}
