/* Conv(filter, bias, [residual], [transformed filter], parts of the image...) is a dense
 * convolution with its epilogue. This file checks the call, and hands it to direct.c or
 * winograd.c. */
#include "convolution.h"
#include "winograd_transforms.h"

enum { SPANS, WINDOW, ACTIVATIONS, NUMBERS, RESIDUAL, ALGORITHM, INTERLEAVING, GAINS };

Status read_weights(const Call *call, int64_t first, Convolution *c) {
    REQUIRE(first < call->input_count && call->inputs[first].rank == 3, "it has no filter");
    c->blocks = call->inputs[first].shape[0];
    REQUIRE(c->blocks > 0, "it has no outputs");
    const int64_t depth = times(c->x.channels, taps(&c->window));
    TRY(read_floats(call, first, 3, (int64_t[]){c->blocks, depth, LANES}, &c->filter));
    TRY(read_floats(call, first + 1, 1, (int64_t[]){c->blocks * LANES}, &c->bias));
    return count_positions(&c->window, c->x.height, c->x.width, &c->rows, &c->columns);
}

/* `numbers` holds three pairs of (h, w): the strides, what is cropped before, and what is cropped
 * after. */
static Status read_interleaving(Attribute numbers, const Convolution *c, Interleaving *made) {
    const int64_t *n = numbers.ints;
    REQUIRE(numbers.count == 6, "an interleaving takes six numbers");
    for (int i = 0; i < 6; i++)
        REQUIRE(n[i] >= (i < 2) && n[i] < 1 << 20, "its interleaving is out of range");
    REQUIRE(c->blocks % (n[0] * n[1]) == 0 && !c->epilogue.residual, "it cannot be interleaved");
    *made = (Interleaving){
        n[0], n[1], n[2], n[3], c->rows * n[0] - n[2] - n[4], c->columns * n[1] - n[3] - n[5]};
    REQUIRE(made->height > 0 && made->width > 0, "its padding leaves no result");
    return NULL;
}

static Status run(Call *call) {
    const Attribute *attributes = call->attributes;
    const int64_t place = int_attribute(call, RESIDUAL, RESIDUAL_PLACE_NONE);
    const int64_t algorithm = int_attribute(call, ALGORITHM, CONV_ALGORITHM_FASTEST);
    REQUIRE(place >= 0 && place < RESIDUAL_PLACE_COUNT, "its residual has no such place");
    const int64_t after_residual = place ? 3 : 2;
    Convolution c = {0};
    TRY(read_image(call, after_residual + (algorithm == CONV_ALGORITHM_TRANSFORMED),
                   attributes[SPANS], &c.x));
    TRY(read_window(attributes[WINDOW], &c.window));
    TRY(read_weights(call, 0, &c));
    if (algorithm == CONV_ALGORITHM_TRANSFORMED) {
        const int64_t sizes[] = {c.blocks, times(c.x.channels, POSITIONS), LANES};
        TRY(read_floats(call, after_residual, 3, sizes, &c.transformed));
    }
    if (attributes[GAINS].count) {
        REQUIRE(attributes[GAINS].count == c.x.channels, "it needs a gain for each channel");
        c.gains = attributes[GAINS].floats;
    }
    TRY(read_activation(attributes[ACTIVATIONS], attributes[NUMBERS], 0, &c.epilogue));
    c.epilogue.residual = place;
    int64_t shape[] = {c.x.batch, c.blocks * LANES, c.rows, c.columns};
    Interleaving interleaving;
    if (attributes[INTERLEAVING].count) {
        TRY(read_interleaving(attributes[INTERLEAVING], &c, &interleaving));
        c.interleaving = &interleaving;
        shape[1] /= interleaving.stride_h * interleaving.stride_w;
        shape[2] = interleaving.height, shape[3] = interleaving.width;
    }
    if (place) TRY(read_floats(call, 2, 4, shape, &c.residual));
    const bool must =
        algorithm == CONV_ALGORITHM_WINOGRAD || algorithm == CONV_ALGORITHM_TRANSFORMED;
    REQUIRE(!must || suits_winograd(&c), "Winograd's algorithm cannot compute it");
    void *y;
    TRY(make_output(call, 4, shape, &y));
    c.y = y;
    if (!c.x.batch) return NULL;
    const bool pays =
        algorithm == CONV_ALGORITHM_FASTEST && suits_winograd(&c) && winograd_pays(&c);
    return pays || must ? convolve_by_winograd(call, &c) : convolve_directly(call, &c);
}

const Operator CONV = {
    "Conv",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64},
     [WINDOW] = {"window", INT64},
     [ACTIVATIONS] = {"activations", INT64},
     [NUMBERS] = {"activation_numbers", FLOAT32},
     [RESIDUAL] = {"residual", INT64},
     [ALGORITHM] = {"algorithm", INT64},
     [INTERLEAVING] = {"interleaving", INT64},
     [GAINS] = {"gains", FLOAT32}},
};
