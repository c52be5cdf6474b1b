/* A ByteImage is a uint8 image with its channels last, and a window that slides over it. */
#pragma once

#include "operator.h"

typedef struct {
    const uint8_t *data;
    int64_t batch, channels;
    /* Each pair is (h, w). `size` is the image's, and `out` is the result's. */
    int64_t size[2], out[2];
    int64_t window[2], stride[2], dilation[2], pad[2];
} ByteImage;

/* read_byte_image takes the sizes, strides, dilations and pads from `window`. It fails unless the
 * padded height and width are below 2**31. */
static inline Status read_byte_image(const Tensor *x, Attribute window, ByteImage *image) {
    REQUIRE(x->type == UINT8 && x->rank == 4, "it takes a uint8 image");
    REQUIRE(window.count == 8, "its window takes eight numbers");
    for (int i = 0; i < 8; i++)
        REQUIRE(window.ints[i] >= (i < 6) && window.ints[i] < 1 << 24,
                "its window is out of range");
    *image = (ByteImage){x->data, x->shape[0], x->shape[3], {x->shape[1], x->shape[2]}};
    REQUIRE(image->channels > 0 && image->channels < 1 << 24, "its channels are out of range");
    for (int axis = 0; axis < 2; axis++) {
        const int64_t *numbers = window.ints + axis, padded = image->size[axis] + 2 * numbers[6];
        const int64_t reach = (numbers[0] - 1) * numbers[4] + 1;
        REQUIRE(padded < INT32_MAX, "its input is too large");
        REQUIRE(reach <= padded, "its window is larger than its input");
        image->window[axis] = numbers[0], image->stride[axis] = numbers[2];
        image->dilation[axis] = numbers[4], image->pad[axis] = numbers[6];
        image->out[axis] = (padded - reach) / numbers[2] + 1;
    }
    return NULL;
}

/* reach_of counts the rows or columns of the input that `count` of the result's read. */
static inline int64_t reach_of(const ByteImage *x, int axis, int64_t count) {
    return (count - 1) * x->stride[axis] + (x->window[axis] - 1) * x->dilation[axis] + 1;
}

static inline const uint8_t *pixel_at(const ByteImage *x, int64_t item, int64_t row,
                                      int64_t column) {
    return x->data + ((item * x->size[0] + row) * x->size[1] + column) * x->channels;
}

static inline int64_t clamped(int64_t x, int64_t low, int64_t high) {
    return min(max(x, low), high);
}
