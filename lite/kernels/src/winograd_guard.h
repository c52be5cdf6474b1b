/* The guard keeps Winograd's errors to the size of rounding, whatever the data.
 *
 * Winograd's algorithm mixes a whole 6x6 patch into each of a tile's 16 results. Each result so has
 * the rounding error of the patch's largest pixel, even one that lies outside its own 3x3 window. A
 * tile is therefore balanced only if no window is far weaker than the patch, and any other tile is
 * computed again by the direct sum.
 *
 * Strength is measured as energy: the sum of the squares, with each channel counted by its gain,
 * which says how much the filter makes of it. On even data a patch has 4 times the energy of a
 * window. With one pixel of 1e10 among ones, it has 1e19 times that of the windows beside it. At
 * the edge of a mask some windows have no energy, so their sums stay exactly 0. A NaN or an
 * infinity leaves the patch no finite energy at all. */
#pragma once

#include "winograd_tiles.h"

/* spread_gains gives each span of each group a vector with the gains of its channels, and 0 in its
 * other lanes. */
Status spread_gains(Call *call, const Convolution *c, const vec **gains);

/* add_energy leaves out the lanes that are not the span's, since they may hold anything, even a
 * NaN. */
INLINE vec add_energy(vec energy, vec squares, vec gain) {
    return multiply_add(choose(gain > 0, squares, ZERO), gain, energy);
}

/* A patch may have this many times the energy of its weakest window. Rounding errors grow with the
 * square root of the energy, so they stay within 16 times those on even data. */
enum { MAX_IMBALANCE = 1024 };

bool has_no_weak_window(const Convolution *c, const vec *gains, Tile tile, const Energy *energy);

/* is_balanced says whether Winograd's algorithm may compute the tile. Its floor settles that for
 * most tiles. */
INLINE bool is_balanced(const Convolution *c, const vec *gains, Tile tile, const Energy *energy) {
    return sum_of_lanes(scale_add(-1.f / MAX_IMBALANCE, energy->patch, energy->floor)) >= 0 ||
           has_no_weak_window(c, gains, tile, energy);
}

/* convolve_tile_directly writes the tile's results for the blocks from `first` to `stop`. */
void convolve_tile_directly(const Convolution *c, Tile tile, int64_t first, int64_t stop,
                            void *scratch);
int64_t direct_tile_bytes(const Convolution *c);
