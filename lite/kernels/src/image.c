/* This file reads images, windows and weights from a call, and checks their sizes. */
#include "image.h"

/* With these limits, sums and products of two sizes stay far from 64 bits. */
#define LARGEST_SIZE (INT64_C(1) << 40)
#define LARGEST_EXTENT (INT64_C(1) << 20)

static Status check_part(const Tensor *part, const Tensor *first) {
    REQUIRE(part->type == FLOAT32 && part->rank == 4, "an image must be float32, with four axes");
    for (int axis = 0; axis < 4; axis++) {
        REQUIRE(axis == 1 || part->shape[axis] == first->shape[axis],
                "joined images differ in size");
        REQUIRE(axis == 0 || part->shape[axis] > 0, "it cannot take an empty image");
    }
    REQUIRE(times(part->shape[1], times(part->shape[2], part->shape[3])) <= LARGEST_SIZE,
            "the image is too large");
    return NULL;
}

Status read_image(Call *call, int64_t first, Attribute spans, Image *image) {
    REQUIRE(first < call->input_count, "it has no image");
    const Tensor *parts = call->inputs + first;
    const int64_t part_count = call->input_count - first;
    for (int64_t i = 0; i < part_count; i++) TRY(check_part(parts + i, parts));
    const bool planar = !spans.count;
    REQUIRE(planar ? part_count == 1 : spans.count % 3 == 0, "its spans are incomplete");
    const int64_t *shape = parts->shape, pixels = shape[2] * shape[3];
    *image = (Image){shape[0], shape[2], shape[3], 0, planar ? shape[1] : spans.count / 3};
    void *memory;
    TRY(take_scratch(call, image->span_count * sizeof(Span), &memory));
    image->spans = memory, image->planar = planar;
    for (int64_t i = 0; i < image->span_count; i++) {
        int64_t part = 0, slot = i, count = 1, lane = 0;
        if (!planar) {
            part = spans.ints[3 * i], slot = spans.ints[3 * i + 1], count = spans.ints[3 * i + 2];
            REQUIRE(part >= 0 && part < part_count, "a span names no input");
            REQUIRE(parts[part].shape[1] % LANES == 0, "an image is not in whole blocks");
            lane = slot % LANES;
            REQUIRE(slot >= 0 && slot < parts[part].shape[1] && count > 0 && count <= LANES - lane,
                    "a span lies outside its block");
        }
        const float *data =
            image->batch ? (const float *)parts[part].data + (slot - lane) * pixels : NULL;
        ((Span *)memory)[i] = (Span){data, parts[part].shape[1] * pixels, lane, count};
        image->channels += count;
    }
    return NULL;
}

Status read_window(Attribute numbers, Window *window) {
    *window = POINT;
    if (!numbers.count) return NULL;
    REQUIRE(numbers.count == 10, "a window takes ten numbers");
    const int64_t *n = numbers.ints;
    for (int i = 0; i < 10; i++)
        REQUIRE(n[i] >= (i < 6) && n[i] <= LARGEST_EXTENT, "its window is out of range");
    *window = (Window){{n[0], n[2], n[4], n[6], n[8]}, {n[1], n[3], n[5], n[7], n[9]}};
    return NULL;
}

Status count_positions(const Window *window, int64_t height, int64_t width, int64_t *rows,
                       int64_t *columns) {
    const Extent h = window->h, w = window->w;
    height += h.before + h.after - reach(h);
    width += w.before + w.after - reach(w);
    REQUIRE(height >= 0 && width >= 0, "its window is larger than the padded image");
    *rows = height / h.stride + 1, *columns = width / w.stride + 1;
    REQUIRE(times(*rows, *columns) <= LARGEST_SIZE, "the result is too large");
    return NULL;
}

Status read_floats(const Call *call, int64_t index, int64_t rank, const int64_t *shape,
                   const vec **data) {
    REQUIRE(index < call->input_count, "an input is missing");
    const Tensor *x = call->inputs + index;
    REQUIRE(x->type == FLOAT32 && x->rank == rank, "an input has the wrong type or rank");
    for (int64_t axis = 0; axis < rank; axis++)
        REQUIRE(x->shape[axis] == shape[axis], "the shapes of its inputs do not fit");
    *data = x->data;
    return NULL;
}
