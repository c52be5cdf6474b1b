/* A norm and a resize each make a number for every pixel and channel, and then compute
 * `epilogue(number * scale + bias)`. This header reads what they share. Each span of the input
 * gives one block, and keeps its lanes. */
#pragma once

#include "epilogue.h"
#include "image.h"

enum { SPANS, ACTIVATIONS, NUMBERS, RESIDUAL, OWN_ATTRIBUTE };

typedef struct {
    Image x;
    const vec *scale, *bias, *residual;
    Epilogue epilogue;
    vec *y;
} ByChannel;

/* read_by_channel reads the inputs (scale, bias, [residual], parts of the image...) from `first`
 * on, and makes the result. That has the image's height and width, unless `sizes` gives others. */
static Status read_by_channel(Call *call, int64_t first, const int64_t *sizes, ByChannel *layer) {
    const Attribute *a = call->attributes;
    const Image *x = &layer->x;
    TRY(read_epilogue(a[ACTIVATIONS], a[NUMBERS], a[RESIDUAL], &layer->epilogue));
    TRY(read_image(call, first + 2 + (layer->epilogue.residual > 0), a[SPANS], &layer->x));
    REQUIRE(!x->planar, "it takes a blocked image");
    TRY(read_floats(call, first, 3, (int64_t[]){x->span_count, 1, LANES}, &layer->scale));
    TRY(read_bias(call, first + 1, x->span_count, &layer->epilogue, &layer->bias));
    const int64_t shape[] = {x->batch, x->span_count * LANES, sizes ? sizes[0] : x->height,
                             sizes ? sizes[1] : x->width};
    layer->residual = NULL;
    if (layer->epilogue.residual) TRY(read_floats(call, first + 2, 4, shape, &layer->residual));
    void *y;
    TRY(make_output(call, 4, shape, &y));
    layer->y = y;
    return NULL;
}

/* finish_stretch applies the epilogue to `count` results of one block, from place `at` on. */
static inline void finish_stretch(const ByChannel *layer, int64_t block, int64_t at,
                                  int64_t count) {
    if (!layer->epilogue.kind && !layer->residual) return;
    finish(&layer->epilogue, block, layer->y + at, layer->residual ? layer->residual + at : NULL,
           count);
}
