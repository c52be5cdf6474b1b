/* The operators of this folder gain from wide vectors, and so are part of each build of the
 * kernels. Their products run on the microkernels of row_gemm.h. */
#pragma once

#include "epilogue.h"
#include "parallel.h"
#include "row_gemm.h"
#include "step.h"

#define ACTIVATION OF_BUILD(ACTIVATION)
#define CONVOLUTION OF_BUILD(CONVOLUTION)
#define MAT_MUL OF_BUILD(MAT_MUL)
#define QUANTIZE OF_BUILD(QUANTIZE)
#define RECURRENCE OF_BUILD(RECURRENCE)
#define SOFTMAX OF_BUILD(SOFTMAX)
#define multiply_rows OF_BUILD(multiply_rows)
#define pack_panel OF_BUILD(pack_panel)

extern const Operator ACTIVATION, CONVOLUTION, MAT_MUL, QUANTIZE, RECURRENCE, SOFTMAX;

/* A panel is some columns of a matrix, as (block, row, LANES). A long sum is cut into slabs, which
 * keeps a panel in the cache and the rounding error small. */
enum { PANEL_COLUMNS = TILE_BLOCKS * LANES, SLAB_DEPTH = 256 };

/* pack_panel packs up to PANEL_COLUMNS columns, whose rows lie `stride` apart. */
void pack_panel(const float *from, int64_t stride, int64_t depth, int64_t columns, vec *panel);

typedef struct {
    const float *x;
    float *y;
    int64_t rows, x_stride, y_stride;
} Factors;

/* multiply_rows multiplies rows with a panel. It adds the products to `y`, or else stores them. */
void multiply_rows(Factors f, int64_t depth, const vec *panel, int64_t columns, bool adds);
