/* This header describes a dense convolution, and declares the algorithms for it.
 *
 * All of them read the filter as (block of outputs, span of inputs, tap, channel of the span,
 * LANES). */
#pragma once

#include "epilogue.h"
#include "gemm.h"
#include "image.h"
#include "winograd_transforms.h"

/* A transposed convolution is a plain one in which each position within a stride has blocks of its
 * own, in the order (block, row, column). Its result is interleaved, and cropped to `height` and
 * `width`. */
typedef struct {
    int64_t stride_h, stride_w, top, left, height, width;
} Interleaving;

/* A grouped convolution is a dense one for each group, with spans and blocks of its own. The whole
 * is described as its first group, but with the most spans that any group has. */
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
    Tiling tiling;
    const Interleaving *interleaving; /* Only a transposed convolution has one. */
    vec *y;
    int64_t groups;
    const int64_t *first_spans; /* With several groups, it has one entry more than those. */
} Convolution;

Convolution group_of(const Convolution *c, int64_t group);

static inline int64_t first_span(const Convolution *c, int64_t group) {
    return c->groups > 1 ? c->first_spans[group] : group * c->x.span_count;
}

/* read_weights reads the filter and the bias from two inputs. `x`, `window`, `groups` and the
 * activation must be set. */
Status read_weights(const Call *call, int64_t first, Convolution *c);

/* convolve_directly takes the cheaper of the two direct algorithms, which give the same bits. */
Status convolve_directly(Call *call, const Convolution *c);
Status convolve_by_regions(Call *call, const Convolution *c);

/* direct_cost counts the instructions of a batch, for one input channel and one block. */
double direct_cost(const Convolution *c, int64_t batch);

bool suits_winograd(const Convolution *c);
bool winograd_pays(const Convolution *c, int64_t batch);
Status convolve_by_winograd(Call *call, const Convolution *c);

/* A Pixel is a place in the result, before any interleaving. */
typedef struct {
    int64_t item, row, column;
} Pixel;

/* A Placement says where one block's pixels lie in `y` and in the residual. Only those within its
 * rows and columns are stored. */
typedef struct {
    int64_t start, item_step, row_step, column_step;
    int64_t top, rows, left, columns;
} Placement;

Placement placement_of(const Convolution *c, int64_t block);

static inline int64_t index_of(const Placement *p, Pixel at) {
    return p->start + at.item * p->item_step + at.row * p->row_step + at.column * p->column_step;
}

/* store_results applies the epilogue to sums of one block, and stores them at their pixels. */
void store_results(const Convolution *c, int64_t block, vec *sums, const Pixel *pixels,
                   int64_t count);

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

/* A slab's weights for a few blocks must fit the L2 cache, beside those that are prefetched. */
static inline int64_t least_slabs(const Convolution *c) {
    return divide_up(terms(c) * VECTOR_BYTES, 64 << 10);
}
