/* With few tiles, Winograd's products transform the filter in registers as they read it. The tiles
 * go in fours, which are called quads. */
#pragma once

#include "image.h"
#include "winograd_transforms.h"

enum { QUAD = 4, QUAD_SIZE = POSITIONS * QUAD };

/* multiply_quads computes the sums of one block of outputs. `inputs` lies as (quad, span, position,
 * tile), and `sums` as (quad, position, tile). */
void multiply_quads(const Image *x, const vec *filter, const vec *inputs, int64_t quads, vec *sums);
