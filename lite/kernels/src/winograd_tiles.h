/* These are the steps of Winograd's algorithm that read the input and write the result. */
#pragma once

#include "convolution.h"
#include "winograd_transforms.h"

typedef Pixel Tile; /* A tile is named by its first result. */

/* The lanes of `patch` add up to the energy of a tile's patch, and those of `floor` to a number
 * that none of its windows has less than. winograd_guard.h explains energies. */
typedef struct {
    vec patch, floor;
} Energy;

/* transform_input transforms one span of each tile's patch, with its positions `stride` apart. It
 * also adds the span's energy to the tile's. */
void transform_input(const Convolution *c, int64_t span, const vec *gains, const Tile *tiles,
                     int64_t count, vec *to, int64_t stride, Energy *energies);

/* transform_output turns one block's sums into each tile's results, and stores them. */
void transform_output(const Convolution *c, int64_t block, const Tile *tiles, int64_t count,
                      const vec *sums, int64_t stride);
