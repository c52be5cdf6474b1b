/* Images and windows, read from a call and checked.
 *
 * A blocked tensor is declared as (N, slots, H, W) and lies as (N, slots / LANES, H, W, LANES).
 * An image's channels may lie in any slots of several tensors, so a join or a slice needs no copy.
 */
#pragma once

#include "operator.h"
#include "vector.h"

/* Channels that follow each other in one block. Of a planar image, one channel. */
typedef struct {
    const float *data; /* the block's first pixel in the first item of the batch */
    int64_t item_stride;
    int32_t lane, count;
} Span;

typedef struct {
    int64_t batch, height, width, channels, span_count;
    const Span *spans;
    bool planar;
} Image;

typedef struct {
    int64_t size, stride, dilation, before, after; /* the last two: of padding */
} Extent;

typedef struct {
    Extent h, w;
} Window;

static const Window POINT = {{1, 1, 1, 0, 0}, {1, 1, 1, 0, 0}};

/* The image in the call's inputs from `first` on. `spans` holds (input, slot, count) for each span
 * of a blocked image, and nothing for a planar one. */
Status read_image(Call *call, int64_t first, Attribute spans, Image *image);

/* Sizes, strides, dilations, pads before and pads after: each down, then across. */
Status read_window(Attribute numbers, Window *window);

/* How often the window fits in the padded image. */
Status count_positions(const Window *window, int64_t height, int64_t width, int64_t *rows,
                       int64_t *columns);

/* The data of an input that must have this shape. */
Status read_floats(const Call *call, int64_t index, int64_t rank, const int64_t *shape,
                   const vec **data);

static inline int64_t reach(Extent e) { return (e.size - 1) * e.dilation + 1; }
static inline int64_t taps(const Window *w) { return w->h.size * w->w.size; }

static inline const float *span_of_item(const Span *span, int64_t item) {
    return span->data + item * span->item_stride;
}
