/* This header holds what the int8 convolutions share. int8_conv.c describes the operators. */
#pragma once

#include "int8_epilogue.h"
#include "int8_gemm.h"
#include "int8_image.h"
#include "parallel.h"

typedef struct {
    ByteImage x;
    uint8_t zero;  /* The padding holds this byte. */
    uint8_t shift; /* `shift` is taken from each byte before it is multiplied. */
    Operands operands;
    const Tensor *weights, *steps, *panel_steps;
    int64_t panels;
    const ivec *starts; /* The sums start from these. */
    Requantization result;
} Int8Convolution;

Status int8_direct(Call *call, const Int8Convolution *c);
Status int8_winograd(Call *call, const Int8Convolution *c);
Status int8_depthwise(Call *call, const Int8Convolution *c);
bool suits_depthwise_3x3(const Int8Convolution *c);
Status int8_depthwise_3x3(Call *call, const Int8Convolution *c, int64_t workers);

static inline bool is_tensor(const Tensor *x, ElementType type, int64_t rank,
                             const int64_t *shape) {
    return x->type == type && x->rank == rank && !memcmp(x->shape, shape, rank * sizeof *shape);
}

/* panel_parts says into how many parts to cut the panels, so that each worker gets a few items of
 * work. An item is one part of one tile. */
static inline int64_t panel_parts(int64_t panels, int64_t tiles, int64_t workers) {
    return workers > 1 ? min(divide_up(4 * workers, max(tiles, 1)), panels) : 1;
}
