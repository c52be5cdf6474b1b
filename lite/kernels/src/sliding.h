/* A sliding window works on each channel by itself, as in depthwise convolution and max pooling. */
#pragma once

#include "epilogue.h"
#include "image.h"

typedef struct Sliding Sliding;
typedef struct Line Line;
typedef void LineKernel(const Sliding *s, const Line *line);

struct Sliding {
    Window window;
    /* The input is `height` by `width`, and the result is `rows` by `columns`. */
    int64_t height, width, rows, columns;
    /* The filter lies as (block, tap, LANES). It is NULL for the maximum. */
    const vec *filter, *bias;
    /* A gate has a filter for each item of the batch, and those lie `item_stride` apart. */
    int64_t item_stride;
    Epilogue epilogue;
    DepthwiseMode mode;
    /* With `inputs`, each row of the window is applied so many times, each with weights of its own
     * and with the input's lanes in one of the `orders`. narrow_groups.c explains that. */
    int64_t inputs;
    const ivec *orders;
    LineKernel *kernel;
};

/* choose_kernel sets `kernel`, once the sizes are set. With `inputs`, it is NULL for most windows.
 */
void choose_kernel(Sliding *s);

/* rows_read finds the input's rows, from `*first` to `*stop`, that `rows` rows of the result read
 * from row `top` on. */
void rows_read(const Sliding *s, int64_t top, int64_t rows, int64_t *first, int64_t *stop);

/* slide computes those rows of the result for one block. `x` starts at the first row that they
 * read. */
void slide(const Sliding *s, int64_t item, int64_t block, int64_t top, int64_t rows, const vec *x,
           vec *y, const vec *residual);
