/* A dense convolution, and the algorithms for it.
 *
 * All read one filter: (block of outputs, span of inputs, tap, channel of the span, LANES). */
#pragma once

#include "epilogue.h"
#include "gemm.h"
#include "image.h"

/* A transposed convolution is a plain one in which each position within a stride has blocks of its
 * own: (block, down, across). Its result is interleaved, and cropped to `height` and `width`. */
typedef struct {
    int64_t stride_h, stride_w, top, left, height, width;
} Interleaving;

typedef struct {
    Image x;
    Window window;
    int64_t rows, columns, blocks; /* of the result */
    const vec *filter, *bias, *residual;
    Epilogue epilogue;
    /* Both are optional, and for Winograd's algorithm: the filter as (block, position, channel,
     * LANES), and a gain for each input channel, which winograd_guard.h explains. */
    const vec *transformed;
    const float *gains;
    const Interleaving *interleaving; /* optional */
    vec *y;
} Convolution;

/* Reads the filter and the bias from two inputs, given `x` and `window`. */
Status read_weights(const Call *call, int64_t first, Convolution *c);

Status convolve_directly(Call *call, const Convolution *c);

bool suits_winograd(const Convolution *c);
bool winograd_pays(const Convolution *c);
Status convolve_by_winograd(Call *call, const Convolution *c);

/* The steps of the direct algorithm, for kernels that fuse it. */

/* Pixels of the result that follow each other: whole rows, or a part of one row. */
typedef struct {
    int64_t item, top, rows, left, columns;
} Region;

/* The input of a region: for each term, `rows` rows of `columns` pixels that start `pitch` floats
 * apart. Rows with no gaps between them count as one. */
typedef struct {
    const Run *runs, *end;
    int64_t rows, columns, pitch;
} Patches;

/* Enough for any region up to this size. */
int64_t patch_bytes(const Convolution *c, int64_t rows, int64_t columns);
Patches gather_patches(const Convolution *c, Region region, void *scratch);

/* Some blocks of a region's result, `stride` vectors apart in `y` and in `residual`. */
void multiply_patches(const Convolution *c, Patches patches, int64_t first, int64_t count, vec *y,
                      const vec *residual, int64_t stride);

static inline int64_t terms(const Convolution *c) { return c->x.channels * taps(&c->window); }
