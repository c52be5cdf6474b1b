/* The integer products of one panel. A step multiplies four bytes of each pixel, which are four
 * channels or two 16-bit ones, with as many weights for each of the panel's channels. */
#pragma once

#include "int8_vector.h"

enum { BLOCK_ROWS = LANES == 16 ? 8 : LANES == 8 ? 4 : 6 }; /* the pixels in a register block */

typedef struct {
    Operands operands;
    const char *x;
    const int32_t
        *pixels; /* where each starts in `x`. The list has BLOCK_ROWS spare valid entries */
    int64_t count;
    const int32_t *offsets; /* of each step's bytes from there */
    int64_t steps;
    int64_t
        paired; /* OPERANDS_SAFE_BYTES: so many first steps fit 16 bits two at a time. It is even */
    const ivec *weights;  /* PANEL_VECTORS for each step */
    const ivec *start;    /* the sums before the first step, or NULL for zeros */
    int vectors;          /* how many of the panel's hold channels */
    ivec *sums;           /* PANEL_VECTORS for each pixel, and room for BLOCK_ROWS pixels more */
    uintptr_t ahead;      /* the weights that come next are prefetched from here, */
    int64_t ahead_stride; /* by so many bytes for each step of each register block */
} Products;

void multiply_panel(Products *p);

/* The stride that takes in as many weights as a panel has, while `count` pixels pass that. */
static inline int64_t prefetch_stride(int64_t count) {
    return divide_up(PANEL_VECTORS * VECTOR_BYTES, max(count / BLOCK_ROWS, 1));
}
