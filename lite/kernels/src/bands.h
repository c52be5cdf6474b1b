/* This header describes the stages of a Depthwise call, which bands.c runs. */
#pragma once

#include "convolution.h"
#include "sliding.h"

typedef struct {
    /* The call's input is `expansion.x`, whether or not it has an expansion. */
    Convolution expansion, projection;
    Sliding sliding;
    bool expands, projects;
    int64_t blocks; /* The window slides over this many blocks of channels. */
    const vec *residual;
    vec *y;
    /* bands.c sets the remaining fields. It cuts an image into `strips` of rows and `shares` of
     * blocks, and a strip into bands of at most `band` rows. */
    int64_t strips, shares, band;
    /* Two bands read `overlap` rows in common. For one expanded block, a band reads up to
     * `band_size` vectors and hands up to `carry_size` on to the next. */
    int64_t overlap, band_size, carry_size;
} Plan;

/* run_in_bands computes `plan->y`. The batch must not be empty. */
Status run_in_bands(Call *call, Plan *plan);
