/* Int8Conv(x, weights, steps, panel steps, starts, scales, terms[, residual]) gives uint8.
 * Int8ConvToFloat and Int8ConvToSums give float32 and int32. Images have their channels last.
 *
 * `padding` is the byte outside the image, and `shift` is taken from each byte of `x` before it is
 * multiplied. The sums are held within the two `bounds`, and `factor` and `grid` round them.
 *
 * int8_epilogue.h has the arithmetic, and lite/kernels/int8_operands.py packs the weights. */
#include "int8_conv.h"

enum { X, WEIGHTS, STEPS, PANEL_STEPS, STARTS, SCALES, TERMS, RESIDUAL };
enum {
    WINDOW,
    ALGORITHM,
    OPERANDS,
    INPUTS,
    OUTPUTS,
    PADDING,
    SHIFT,
    RESIDUAL_ZERO,
    RESIDUAL_SCALE,
    BOUNDS,
    SWISH,
    FACTOR,
    GRID,
    ACTIVATIONS,
    ACTIVATION_NUMBERS
};

/* Whether every possible sum is well below 2**31 steps of the result. */
static bool stays_in_int32(const Requantization *r, int64_t panels) {
    ivec fits = splat_int(-1);
    for (int64_t v = 0; v < panels * PANEL_VECTORS; v++) {
        const vec scale = (vec)((ivec)r->scales[v] & INT32_MAX),
                  term = (vec)((ivec)r->terms[v] & INT32_MAX);
        fits &= (scale * 0x1p31f + term) * fabsf(r->rounding.factor[0]) < 0x1p30f;
    }
    for (int i = 0; i < LANES; i++)
        if (!fits[i]) return false;
    return true;
}

static Status read_requantization(const Call *call, int64_t panels, Requantization *r) {
    const Tensor *in = call->inputs;
    const Attribute *attributes = call->attributes;
    const int64_t width = panels * PANEL;
    REQUIRE(is_tensor(in + STARTS, INT32, 1, &width) &&
                is_tensor(in + SCALES, FLOAT32, 1, &width) &&
                is_tensor(in + TERMS, FLOAT32, 1, &width),
            "its vectors do not fit its channels");
    REQUIRE(attributes[BOUNDS].count == 2, "it takes two bounds");
    memcpy(r->bounds, attributes[BOUNDS].floats, 2 * sizeof(float));
    r->channels = int_attribute(call, OUTPUTS, 0), r->scales = in[SCALES].data,
    r->terms = in[TERMS].data;
    r->residual_scale = float_attribute(call, RESIDUAL_SCALE, 0);
    r->residual_zero = int_attribute(call, RESIDUAL_ZERO, 0);
    r->hard_swish = int_attribute(call, SWISH, 0);
    TRY(read_activation(attributes[ACTIVATIONS], attributes[ACTIVATION_NUMBERS], 0,
                        &r->activation));
    REQUIRE(r->activation.kind != ACTIVATION_KIND_PRELU, "it has no slopes");
    if (r->type != UINT8) return NULL;
    TRY(read_rounding(attributes[GRID], float_attribute(call, FACTOR, 1), &r->rounding));
    r->rounding.is_signed = r->rounding.low[0] != r->rounding.zero[0] || !stays_in_int32(r, panels);
    return NULL;
}

static Status convolve(Call *call, ElementType type) {
    const Tensor *in = call->inputs;
    REQUIRE(call->input_count == RESIDUAL || call->input_count == RESIDUAL + 1,
            "it takes 7 or 8 inputs");
    const int64_t algorithm = int_attribute(call, ALGORITHM, -1);
    const int64_t operands = int_attribute(call, OPERANDS, -1);
    const int64_t outputs = int_attribute(call, OUTPUTS, 0);
    const int64_t padding = int_attribute(call, PADDING, 0), shift = int_attribute(call, SHIFT, 0);
    REQUIRE(outputs > 0 && outputs < 1 << 24, "its channels are out of range");
    REQUIRE(is_byte(padding) && is_byte(shift) && is_byte(int_attribute(call, RESIDUAL_ZERO, 0)),
            "a zero is no byte");
    REQUIRE(operands >= 0 && operands < OPERANDS_COUNT, "its operands are unknown");
    REQUIRE(operands != OPERANDS_ANY_BYTES || have_dot_products(),
            "it was compiled for a processor with int8 dot products");
    Int8Convolution c = {
        .zero = padding,
        .shift = shift,
        .operands = operands,
        .weights = in + WEIGHTS,
        .steps = in + STEPS,
        .panel_steps = in + PANEL_STEPS,
        .panels = divide_up(outputs, PANEL),
        .starts = in[STARTS].data,
        .result.type = type,
        .result.sums_are_floats = algorithm == INT8_ALGORITHM_DEPTHWISE,
    };
    TRY(read_byte_image(in + X, call->attributes[WINDOW], &c.x));
    REQUIRE(c.x.channels == int_attribute(call, INPUTS, 0),
            "its filter takes another number of channels");
    TRY(read_requantization(call, c.panels, &c.result));
    const int64_t shape[] = {c.x.batch, c.x.out[0], c.x.out[1], outputs};
    if (call->input_count > RESIDUAL) {
        REQUIRE(is_tensor(in + RESIDUAL, UINT8, 4, shape), "its residual has another shape");
        c.result.residual = in[RESIDUAL].data;
    }
    TRY(make_output(call, 4, shape, &c.result.y));
    if (!c.x.batch) return NULL;
    switch (algorithm) {
    case INT8_ALGORITHM_DIRECT: return int8_direct(call, &c);
    case INT8_ALGORITHM_WINOGRAD: return int8_winograd(call, &c);
    case INT8_ALGORITHM_DEPTHWISE: return int8_depthwise(call, &c);
    default: return "its algorithm is unknown";
    }
}

static Status to_bytes(Call *call) { return convolve(call, UINT8); }
static Status to_floats(Call *call) { return convolve(call, FLOAT32); }
static Status to_sums(Call *call) { return convolve(call, INT32); }

#define ATTRIBUTES                                              \
    {                                                           \
        [WINDOW] = {"window", INT64},                           \
        [ALGORITHM] = {"algorithm", INT64},                     \
        [OPERANDS] = {"operands", INT64},                       \
        [INPUTS] = {"input_channels", INT64},                   \
        [OUTPUTS] = {"output_channels", INT64},                 \
        [PADDING] = {"padding", INT64},                         \
        [SHIFT] = {"shift", INT64},                             \
        [RESIDUAL_ZERO] = {"residual_zero", INT64},             \
        [RESIDUAL_SCALE] = {"residual_scale", FLOAT32},         \
        [BOUNDS] = {"bounds", FLOAT32},                         \
        [SWISH] = {"hard_swish", INT64},                        \
        [FACTOR] = {"factor", FLOAT32},                         \
        [GRID] = {"grid", INT64},                               \
        [ACTIVATIONS] = {"activations", INT64},                 \
        [ACTIVATION_NUMBERS] = {"activation_numbers", FLOAT32}, \
    }

const Operator INT8_CONV = {"Int8Conv", to_bytes, UINT8, ATTRIBUTES};
const Operator INT8_CONV_TO_FLOAT = {"Int8ConvToFloat", to_floats, FLOAT32, ATTRIBUTES};
const Operator INT8_CONV_TO_SUMS = {"Int8ConvToSums", to_sums, INT32, ATTRIBUTES};
