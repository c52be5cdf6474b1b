/* This header describes the images and windows of the float kernels.
 *
 * A blocked tensor is declared as (N, slots, H, W) and lies as (N, slots / LANES, H, W, LANES). An
 * image's channels may lie in any slots of several tensors, so a join or a slice needs no copy. */
#pragma once

#include "operator.h"
#include "vector.h"

/* A Span is channels that follow each other in one block. In a planar image, it is one channel. */
typedef struct {
    const float *data; /* `data` is the block's first pixel in the batch's first item. */
    int64_t item_stride;
    int32_t lane, count;
} Span;

typedef struct {
    int64_t batch, height, width, channels, span_count;
    const Span *spans;
    bool planar;
} Image;

typedef struct {
    /* An Extent is one axis of a window. `before` and `after` are its padding. */
    int64_t size, stride, dilation, before, after;
} Extent;

typedef struct {
    Extent h, w;
} Window;

static const Window POINT = {{1, 1, 1, 0, 0}, {1, 1, 1, 0, 0}};

/* read_image reads the image in the call's inputs from `first` on. `spans` holds (input, slot,
 * count) for each span of a blocked image, and nothing for a planar one. */
Status read_image(Call *call, int64_t first, Attribute spans, Image *image);

/* `numbers` holds five pairs of (h, w): sizes, strides, dilations, pads before and pads after. */
Status read_window(Attribute numbers, Window *window);

/* count_positions finds how often the window fits in the padded image, along each axis. */
Status count_positions(const Window *window, int64_t height, int64_t width, int64_t *rows,
                       int64_t *columns);

/* read_floats gives the data of an input, which must be float32 and have this shape. */
Status read_floats(const Call *call, int64_t index, int64_t rank, const int64_t *shape,
                   const vec **data);

static inline bool is_pointwise(const Window *w) { return !memcmp(w, &POINT, sizeof POINT); }
static inline int64_t reach(Extent e) { return (e.size - 1) * e.dilation + 1; }

/* taps_inside finds the taps, from `*first` to `*stop`, that lie within an axis of `size` pixels
 * when the window starts at `start`. */
static inline void taps_inside(Extent e, int64_t start, int64_t size, int64_t *first,
                               int64_t *stop) {
    *stop = min(divide_up(max(size - start, 0), e.dilation), e.size);
    *first = min(divide_up(max(-start, 0), e.dilation), *stop);
}

static inline int64_t taps(const Window *w) { return w->h.size * w->w.size; }

static inline const float *span_of_item(const Span *span, int64_t item) {
    return span->data + item * span->item_stride;
}
