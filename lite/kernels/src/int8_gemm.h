/* multiply_panel computes the integer sums of one panel. A step multiplies four bytes of each
 * pixel, which are four channels or two 16-bit ones, with as many weights for each of the panel's
 * channels. */
#pragma once

#include "int8_vector.h"

/* A register block holds the sums of this many pixels. */
enum { BLOCK_ROWS = LANES == 16 ? 8 : LANES == 8 ? 4 : 6 };

typedef struct {
    Operands operands;
    const char *x;
    /* `pixels` says where each pixel starts in `x`, and has BLOCK_ROWS spare valid entries. */
    const int32_t *pixels;
    int64_t count;
    const int32_t *offsets; /* `offsets` says where each step's bytes lie from a pixel's start. */
    int64_t steps;
    /* With OPERANDS_SAFE_BYTES, the first `paired` steps fit 16 bits two at a time. It is even. */
    int64_t paired;
    const ivec *weights; /* Each step has PANEL_VECTORS vectors of weights. */
    const ivec *start;   /* The sums start from these, or from zero if this is NULL. */
    int vectors;         /* This many of the panel's vectors hold channels. */
    ivec *sums; /* `sums` has PANEL_VECTORS for each pixel, and room for BLOCK_ROWS pixels more. */
    uintptr_t ahead; /* The weights that come next are prefetched from here. */
    /* `ahead` moves by this many bytes for each step of each register block. */
    int64_t ahead_stride;
} Products;

void multiply_panel(Products *p);

/* prefetch_stride gives the stride with which the next panel's weights arrive while this panel's
 * are applied to `count` pixels. */
static inline int64_t prefetch_stride(int64_t count) {
    return divide_up(PANEL_VECTORS * VECTOR_BYTES, max(count / BLOCK_ROWS, 1));
}
