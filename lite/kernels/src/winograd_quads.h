/* Winograd's products for few tiles, with the filter transformed in registers as it is read.
 * Tiles go in fours, called quads. */
#pragma once

#include "image.h"
#include "winograd_transforms.h"

enum { QUAD = 4, QUAD_SIZE = POSITIONS * QUAD };

/* For one block of outputs. `inputs` lies as (quad, span, position, tile), and `sums` as
 * (quad, position, tile). */
void multiply_quads(const Image *x, const vec *filter, const vec *inputs, int64_t quads, vec *sums);
