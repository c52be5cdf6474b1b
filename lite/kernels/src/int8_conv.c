/* Int8Conv(x, weights, steps, panel steps, starts, scales, terms[, residual]) gives uint8.
 * Int8ConvToFloat and Int8ConvToSums give float32 and int32. Images have their channels last.
 *
 * layer:   the algorithm, the kind of operands, the channels of the input and of the result, the
 *          padding's byte, the shift, the residual's zero, and whether hard swish follows
 * numbers: the factor, the residual's scale, and the two bounds
 *
 * int8_epilogue.h has the arithmetic, and lite/kernels/int8_operands.py packs the weights. */
#include "int8_conv.h"

enum { X, WEIGHTS, STEPS, PANEL_STEPS, STARTS, SCALES, TERMS, RESIDUAL };
enum { WINDOW, LAYER, NUMBERS, GRID, ACTIVATIONS, ACTIVATION_NUMBERS };
enum { ALGORITHM, OPERANDS, INPUTS, OUTPUTS, PADDING, SHIFT, RESIDUAL_ZERO, SWISH, LAYER_NUMBERS };
enum { DIRECT, WINOGRAD, DEPTHWISE };

/* Whether every possible sum is well below 2**31 steps of the result. */
static bool stays_in_int32(const Requantization *r, int64_t panels) {
    ivec fits = splat_int(-1);
    for (int64_t v = 0; v < panels * PANEL_VECTORS; v++) {
        const vec scale = (vec)((ivec)r->scales[v] & INT32_MAX), term = (vec)((ivec)r->terms[v] & INT32_MAX);
        fits &= (scale * 0x1p31f + term) * fabsf(r->rounding.factor[0]) < 0x1p30f;
    }
    for (int i = 0; i < LANES; i++)
        if (!fits[i]) return false;
    return true;
}

static Status read_epilogue(const Call *call, int64_t panels, Requantization *r) {
    const Tensor *in = call->inputs;
    const Attribute *attributes = call->attributes;
    const int64_t *layer = attributes[LAYER].ints, width = panels * PANEL;
    REQUIRE(is_tensor(in + STARTS, INT32, 1, &width) && is_tensor(in + SCALES, FLOAT32, 1, &width) &&
                is_tensor(in + TERMS, FLOAT32, 1, &width),
            "its vectors do not fit its channels");
    REQUIRE(attributes[NUMBERS].count == 4, "its epilogue takes four numbers");
    const float *numbers = attributes[NUMBERS].floats;
    r->channels = layer[OUTPUTS], r->scales = in[SCALES].data, r->terms = in[TERMS].data;
    r->residual_scale = numbers[1], r->bounds[0] = numbers[2], r->bounds[1] = numbers[3];
    r->residual_zero = layer[RESIDUAL_ZERO], r->hard_swish = layer[SWISH];
    TRY(read_activation(attributes[ACTIVATIONS], attributes[ACTIVATION_NUMBERS], 0, &r->activation));
    if (r->type != UINT8) return NULL;
    TRY(read_rounding(attributes[GRID], numbers[0], &r->rounding));
    r->rounding.is_signed = r->rounding.low[0] != r->rounding.zero[0] || !stays_in_int32(r, panels);
    return NULL;
}

static Status convolve(Call *call, ElementType type) {
    const Tensor *in = call->inputs;
    REQUIRE(call->input_count == RESIDUAL || call->input_count == RESIDUAL + 1, "it takes 7 or 8 inputs");
    REQUIRE(call->attributes[LAYER].count == LAYER_NUMBERS, "its layer takes eight numbers");
    const int64_t *layer = call->attributes[LAYER].ints;
    REQUIRE(layer[OUTPUTS] > 0 && layer[OUTPUTS] < 1 << 24, "its channels are out of range");
    REQUIRE(is_byte(layer[PADDING]) && is_byte(layer[SHIFT]) && is_byte(layer[RESIDUAL_ZERO]),
            "a zero is no byte");
    REQUIRE(layer[OPERANDS] >= WORDS && layer[OPERANDS] <= ANY_BYTES, "its operands are unknown");
    REQUIRE(layer[OPERANDS] != ANY_BYTES || lite_kernels_have_dot_products(),
            "it was compiled for a processor with int8 dot products");
    Int8Convolution c = {
        .zero = layer[PADDING], .shift = layer[SHIFT], .operands = layer[OPERANDS],
        .weights = in + WEIGHTS, .steps = in + STEPS, .panel_steps = in + PANEL_STEPS,
        .panels = divide_up(layer[OUTPUTS], PANEL), .starts = in[STARTS].data, .result.type = type,
        .result.sums_are_floats = layer[ALGORITHM] == DEPTHWISE,
    };
    TRY(read_byte_image(in + X, call->attributes[WINDOW], &c.x));
    REQUIRE(c.x.channels == layer[INPUTS], "its filter takes another number of channels");
    TRY(read_epilogue(call, c.panels, &c.result));
    const int64_t shape[] = {c.x.batch, c.x.out[0], c.x.out[1], layer[OUTPUTS]};
    if (call->input_count > RESIDUAL) {
        REQUIRE(is_tensor(in + RESIDUAL, UINT8, 4, shape), "its residual has another shape");
        c.result.residual = in[RESIDUAL].data;
    }
    TRY(make_output(call, 4, shape, &c.result.y));
    if (!c.x.batch) return NULL;
    switch (layer[ALGORITHM]) {
    case DIRECT: return int8_direct(call, &c);
    case WINOGRAD: return int8_winograd(call, &c);
    case DEPTHWISE: return int8_depthwise(call, &c);
    default: return "its algorithm is unknown";
    }
}

static Status to_bytes(Call *call) { return convolve(call, UINT8); }
static Status to_floats(Call *call) { return convolve(call, FLOAT32); }
static Status to_sums(Call *call) { return convolve(call, INT32); }

#define ATTRIBUTES                                                                                 \
    {[WINDOW] = {"window", INT64}, [LAYER] = {"layer", INT64}, [NUMBERS] = {"numbers", FLOAT32},    \
     [GRID] = {"grid", INT64}, [ACTIVATIONS] = {"activations", INT64},                             \
     [ACTIVATION_NUMBERS] = {"activation_numbers", FLOAT32}}

const Operator INT8_CONV = {"Int8Conv", to_bytes, UINT8, ATTRIBUTES};
const Operator INT8_CONV_TO_FLOAT = {"Int8ConvToFloat", to_floats, FLOAT32, ATTRIBUTES};
const Operator INT8_CONV_TO_SUMS = {"Int8ConvToSums", to_sums, INT32, ATTRIBUTES};
