/* Conv(filter, bias, [residual], [transformed filter], parts of the image...) is a dense
 * convolution with its epilogue, or one for each of several `groups`. This file checks the call,
 * and hands it to an algorithm. That is chosen for a batch of `items`, whatever batch comes, so
 * that an item's result does not depend on its batch. */
#include "convolution.h"

enum {
    SPANS,
    WINDOW,
    ACTIVATIONS,
    NUMBERS,
    RESIDUAL,
    ALGORITHM,
    INTERLEAVING,
    GAINS,
    GROUPS,
    ITEMS
};

Status read_weights(const Call *call, int64_t first, Convolution *c) {
    REQUIRE(first < call->input_count && call->inputs[first].rank == 3, "it has no filter");
    const int64_t blocks = call->inputs[first].shape[0];
    REQUIRE(blocks > 0 && blocks % c->groups == 0, "its groups have no whole blocks of outputs");
    c->blocks = blocks / c->groups;
    const int64_t depth = times(c->x.channels, taps(&c->window));
    TRY(read_floats(call, first, 3, (int64_t[]){blocks, depth, LANES}, &c->filter));
    TRY(read_bias(call, first + 1, blocks, &c->epilogue, &c->bias));
    return count_positions(&c->window, c->x.height, c->x.width, &c->rows, &c->columns);
}

/* split_spans gives each group its spans. No span may reach from one group into the next. */
static Status split_spans(Call *call, Convolution *c) {
    Image *x = &c->x;
    REQUIRE(!x->planar && x->channels % c->groups == 0, "its groups do not divide its image");
    void *memory;
    TRY(take_scratch(call, (c->groups + 1) * sizeof(int64_t), &memory));
    int64_t *firsts = memory, span = firsts[0] = 0;
    x->channels /= c->groups, x->span_count = 0, c->first_spans = firsts;
    for (int64_t group = 0; group < c->groups; group++) {
        int64_t left = x->channels;
        while (left > 0) left -= x->spans[span++].count;
        REQUIRE(!left, "a span lies in two groups");
        firsts[group + 1] = span, x->span_count = max(x->span_count, span - firsts[group]);
    }
    return NULL;
}

Convolution group_of(const Convolution *c, int64_t group) {
    Convolution one = *c;
    if (c->groups == 1) return one;
    const int64_t block = group * c->blocks, place = block * c->rows * c->columns;
    one.x.spans += c->first_spans[group];
    one.x.span_count = c->first_spans[group + 1] - c->first_spans[group];
    one.filter += block * terms(c), one.bias += block, one.epilogue.slopes += block, one.y += place;
    if (c->residual) one.residual += place;
    if (c->transformed) one.transformed += block * c->tiling.positions * c->x.channels;
    return one;
}

/* `numbers` holds three pairs of (h, w): the strides, what is cropped before, and what is cropped
 * after. */
static Status read_interleaving(Attribute numbers, const Convolution *c, Interleaving *made) {
    const int64_t *n = numbers.ints;
    REQUIRE(numbers.count == 6, "an interleaving takes six numbers");
    for (int i = 0; i < 6; i++)
        REQUIRE(n[i] >= (i < 2) && n[i] < 1 << 20, "its interleaving is out of range");
    REQUIRE(c->blocks % (n[0] * n[1]) == 0 && c->groups == 1 && !c->epilogue.residual,
            "it cannot be interleaved");
    *made = (Interleaving){
        n[0], n[1], n[2], n[3], c->rows * n[0] - n[2] - n[4], c->columns * n[1] - n[3] - n[5]};
    REQUIRE(made->height > 0 && made->width > 0, "its padding leaves no result");
    return NULL;
}

static Status run(Call *call) {
    const Attribute *attributes = call->attributes;
    const int64_t algorithm = int_attribute(call, ALGORITHM, CONV_ALGORITHM_FASTEST);
    const int64_t items = int_attribute(call, ITEMS, 1);
    Convolution c = {.groups = int_attribute(call, GROUPS, 1)};
    REQUIRE(c.groups > 0 && items > 0, "its counts of groups and items must be positive");
    TRY(read_epilogue(attributes[ACTIVATIONS], attributes[NUMBERS], attributes[RESIDUAL],
                      &c.epilogue));
    const int64_t after_residual = c.epilogue.residual ? 3 : 2;
    TRY(read_image(call, after_residual + (algorithm == CONV_ALGORITHM_TRANSFORMED),
                   attributes[SPANS], &c.x));
    if (attributes[GAINS].count) {
        REQUIRE(attributes[GAINS].count == c.x.channels, "it needs a gain for each channel");
        c.gains = attributes[GAINS].floats;
    }
    if (c.groups > 1) TRY(split_spans(call, &c));
    TRY(read_window(attributes[WINDOW], &c.window));
    TRY(read_weights(call, 0, &c));
    const bool must =
        algorithm == CONV_ALGORITHM_WINOGRAD || algorithm == CONV_ALGORITHM_TRANSFORMED;
    REQUIRE(!must || suits_winograd(&c), "Winograd's algorithm cannot compute it");
    if (suits_winograd(&c)) c.tiling = tiling_of(&c.window, c.rows, c.columns);
    if (algorithm == CONV_ALGORITHM_TRANSFORMED) {
        const int64_t depth = times(c.x.channels, c.tiling.positions);
        const int64_t sizes[] = {c.groups * c.blocks, depth, LANES};
        TRY(read_floats(call, after_residual, 3, sizes, &c.transformed));
    }
    int64_t shape[] = {c.x.batch, c.groups * c.blocks * LANES, c.rows, c.columns};
    Interleaving interleaving;
    if (attributes[INTERLEAVING].count) {
        TRY(read_interleaving(attributes[INTERLEAVING], &c, &interleaving));
        c.interleaving = &interleaving;
        shape[1] /= interleaving.stride_h * interleaving.stride_w;
        shape[2] = interleaving.height, shape[3] = interleaving.width;
    }
    if (c.epilogue.residual) TRY(read_floats(call, 2, 4, shape, &c.residual));
    void *y;
    TRY(make_output(call, 4, shape, &y));
    c.y = y;
    if (!c.x.batch) return NULL;
    const bool pays =
        algorithm == CONV_ALGORITHM_FASTEST && suits_winograd(&c) && winograd_pays(&c, items);
    return pays || must ? convolve_by_winograd(call, &c) : convolve_directly(call, &c);
}

const Operator CONV = {
    "Conv",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64},
     [WINDOW] = {"window", INT64},
     EPILOGUE_ATTRIBUTES,
     [ALGORITHM] = {"algorithm", INT64},
     [INTERLEAVING] = {"interleaving", INT64},
     [GAINS] = {"gains", FLOAT32},
     [GROUPS] = {"groups", INT64},
     [ITEMS] = {"items", INT64}},
};
