/* Windows that slide over each channel by itself: depthwise convolution and max pooling. */
#pragma once

#include "epilogue.h"
#include "image.h"

typedef struct {
    Window window;
    int64_t height, width, rows, columns; /* of the input, and of the result */
    const vec *filter, *bias;             /* (block, tap, LANES); NULL for the maximum */
    int64_t item_stride;                  /* of the filter: a gate has one for each item */
    Epilogue epilogue;
} Sliding;

/* The rows of the input, from `*first` to `*stop`, that some rows of the result read. */
void rows_read(const Sliding *s, int64_t top, int64_t rows, int64_t *first, int64_t *stop);

/* Those rows of one block. `x` starts at the first row that they read. */
void slide(const Sliding *s, int64_t item, int64_t block, int64_t top, int64_t rows, const vec *x,
           vec *y, const vec *residual);
