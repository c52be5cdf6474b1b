/* This header describes a dense convolution, and declares the algorithms for it.
 *
 * All of them read the filter as (block of outputs, span of inputs, tap, channel of the span,
 * LANES). */
#pragma once

#include "epilogue.h"
#include "gemm.h"
#include "image.h"

/* A transposed convolution is a plain one in which each position within a stride has blocks of its
 * own, in the order (block, row, column). Its result is interleaved, and cropped to `height` and
 * `width`. */
typedef struct {
    int64_t stride_h, stride_w, top, left, height, width;
} Interleaving;

typedef struct {
    Image x;
    Window window;
    int64_t rows, columns, blocks; /* These are the sizes of the result. */
    const vec *filter, *bias, *residual;
    Epilogue epilogue;
    /* Winograd's algorithm may get the transformed filter, as (block, position, channel, LANES),
     * and a gain for each input channel, which winograd_guard.h explains. Both may be NULL. */
    const vec *transformed;
    const float *gains;
    const Interleaving *interleaving; /* Only a transposed convolution has one. */
    vec *y;
} Convolution;

/* read_weights reads the filter and the bias from two inputs. `x` and `window` must be set. */
Status read_weights(const Call *call, int64_t first, Convolution *c);

Status convolve_directly(Call *call, const Convolution *c);

bool suits_winograd(const Convolution *c);
bool winograd_pays(const Convolution *c);
Status convolve_by_winograd(Call *call, const Convolution *c);

/* The rest of this header has the steps of the direct algorithm, for kernels that fuse it. */

/* A Region is pixels of the result that follow each other: whole rows, or a part of one row. */
typedef struct {
    int64_t item, top, rows, left, columns;
} Region;

/* Patches are the input of a region. Each term has `rows` rows of `columns` pixels, which start
 * `pitch` floats apart. Rows with no gaps between them count as one. */
typedef struct {
    const Run *runs, *end;
    int64_t rows, columns, pitch;
} Patches;

/* patch_bytes gives the scratch that gather_patches needs for any region up to this size. */
int64_t patch_bytes(const Convolution *c, int64_t rows, int64_t columns);
Patches gather_patches(const Convolution *c, Region region, void *scratch);

/* multiply_patches computes `count` blocks of a region's result, from block `first` on. The blocks
 * lie `stride` vectors apart in `y` and in `residual`. */
void multiply_patches(const Convolution *c, Patches patches, int64_t first, int64_t count, vec *y,
                      const vec *residual, int64_t stride);

static inline int64_t terms(const Convolution *c) { return c->x.channels * taps(&c->window); }
