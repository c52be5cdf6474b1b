/* Depthwise([filter, bias] for each stage, [residual], parts of the image...)
 *
 * This file reads and checks a call of the operator, whose stages bands.c then runs. The main stage
 * is a window that slides over each channel by itself (sliding.c), and `mode` says what it
 * computes:
 *
 *   FILTER   a depthwise convolution, which with a single weight of 1 is a lone activation
 *   MAXIMUM  a max pooling, with no filter or bias
 *   GATE     each plane times one number, from a blocked image of one pixel in the filter's place
 *   MEAN     an average pooling: the sums of a filter of ones, over the window's count of pixels,
 *            which MEAN_WITHOUT_PADDING takes within the image
 *
 * A dense convolution (the expansion) may come before the window, and a pointwise one (the
 * projection) after it. Without an expansion, each span of the input gives one block, and keeps its
 * lanes. */
#include "bands.h"

enum {
    SPANS,
    WINDOW,
    ACTIVATIONS,
    NUMBERS,
    RESIDUAL,
    MODE,
    EXPANSION,
    EXPANSION_WINDOW,
    PROJECTION
};

/* describe_slid describes the window's result as the image that the projection reads. `channels` is
 * the expansion's count of outputs. */
static Status describe_slid(Call *call, Plan *plan, int64_t channels) {
    const Image *x = &plan->expansion.x;
    void *memory;
    TRY(take_scratch(call, plan->blocks * sizeof(Span), &memory));
    Span *spans = memory;
    for (int64_t block = 0; block < plan->blocks; block++)
        spans[block] =
            plan->expands ? (Span){.count = min(channels - block * LANES, LANES)} : x->spans[block];
    plan->projection.x = (Image){x->batch,
                                 plan->sliding.rows,
                                 plan->sliding.columns,
                                 plan->expands ? channels : x->channels,
                                 plan->blocks,
                                 spans};
    plan->projection.window = POINT;
    return NULL;
}

static Status read_plan(Call *call, Plan *plan, int64_t shape[4]) {
    const Attribute *a = call->attributes;
    const int64_t place = int_attribute(call, RESIDUAL, RESIDUAL_PLACE_NONE),
                  channels = int_attribute(call, EXPANSION, 0);
    const int64_t mode = int_attribute(call, MODE, DEPTHWISE_MODE_FILTER);
    const bool has_filter = mode != DEPTHWISE_MODE_MAXIMUM;
    REQUIRE(mode >= 0 && mode < DEPTHWISE_MODE_COUNT, "its mode is unknown");
    REQUIRE(place >= 0 && place < RESIDUAL_PLACE_COUNT, "its residual has no such place");
    plan->expands = channels, plan->projects = int_attribute(call, PROJECTION, 0);
    const int64_t own = 2 * plan->expands, last = own + 2 * has_filter,
                  rest = last + 2 * plan->projects;
    Convolution *e = &plan->expansion, *p = &plan->projection;
    Sliding *s = &plan->sliding;
    e->groups = p->groups = 1, s->mode = mode;
    Epilogue *stages[] = {&e->epilogue, &s->epilogue, &p->epilogue};
    for (int i = 0; i < 3; i++) TRY(read_activation(a[ACTIVATIONS], a[NUMBERS], i, stages[i]));
    REQUIRE(has_filter || s->epilogue.kind != ACTIVATION_KIND_PRELU, "a maximum has no slopes");
    stages[1 + plan->projects]->residual = place;
    TRY(read_image(call, rest + (place > 0), a[SPANS], &e->x));
    if (plan->expands) {
        TRY(read_window(a[EXPANSION_WINDOW], &e->window));
        TRY(read_weights(call, 0, e));
        REQUIRE(channels > (e->blocks - 1) * LANES && channels <= e->blocks * LANES,
                "its expansion has other outputs");
        plan->blocks = e->blocks, s->height = e->rows, s->width = e->columns;
    } else {
        REQUIRE(!e->x.planar, "it takes a blocked image");
        plan->blocks = e->x.span_count, s->height = e->x.height, s->width = e->x.width;
    }
    TRY(read_window(a[WINDOW], &s->window));
    TRY(count_positions(&s->window, s->height, s->width, &s->rows, &s->columns));
    const int64_t slots = plan->blocks * LANES, size = taps(&s->window);
    if (mode == DEPTHWISE_MODE_GATE) {
        REQUIRE(size == 1, "a gate has one tap");
        TRY(read_floats(call, own, 4, (int64_t[]){e->x.batch, slots, 1, 1}, &s->filter));
        s->item_stride = plan->blocks;
    } else if (has_filter) {
        TRY(read_floats(call, own, 3, (int64_t[]){plan->blocks, size, LANES}, &s->filter));
    }
    if (has_filter) TRY(read_bias(call, own + 1, plan->blocks, &s->epilogue, &s->bias));
    if (plan->projects) {
        TRY(describe_slid(call, plan, channels));
        TRY(read_weights(call, last, p));
    }
    shape[0] = e->x.batch, shape[1] = (plan->projects ? p->blocks : plan->blocks) * LANES;
    shape[2] = s->rows, shape[3] = s->columns;
    return place ? read_floats(call, rest, 4, shape, &plan->residual) : NULL;
}

static Status run(Call *call) {
    Plan plan = {0};
    int64_t shape[4];
    void *y;
    TRY(read_plan(call, &plan, shape));
    TRY(make_output(call, 4, shape, &y));
    plan.y = y;
    choose_kernel(&plan.sliding);
    return shape[0] ? run_in_bands(call, &plan) : NULL;
}

const Operator DEPTHWISE = {
    "Depthwise",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64},
     [WINDOW] = {"window", INT64},
     EPILOGUE_ATTRIBUTES,
     [MODE] = {"mode", INT64},
     [EXPANSION] = {"expansion", INT64},
     [EXPANSION_WINDOW] = {"expansion_window", INT64},
     [PROJECTION] = {"projection", INT64}},
};
