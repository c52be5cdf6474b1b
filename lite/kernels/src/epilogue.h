/* What a kernel does to its sums before it stores them: a residual and an activation. */
#pragma once

#include "operator.h"
#include "vector.h"

/* lite/kernels/operands.py has the same lists. */
typedef enum {
    IDENTITY,
    CLIP,         /* from alpha to beta */
    LEAKY_RELU,   /* with the slope alpha */
    HARD_SIGMOID, /* clip(alpha x + beta, 0, 1) */
    HARD_SWISH,   /* x times that */
    SIGMOID,
    SILU, /* x sigmoid(alpha x) */
    TANH,
    GELU,
    GELU_TANH,
    ACTIVATION_KINDS
} ActivationKind;

typedef enum { NO_RESIDUAL, BEFORE_ACTIVATION, AFTER_ACTIVATION, RESIDUAL_PLACES } ResidualPlace;

typedef struct {
    ActivationKind kind;
    float alpha, beta;
    ResidualPlace residual;
} Epilogue;

/* From the attributes of kinds and of their pairs of numbers, which hold one for each stage. */
Status read_activation(Attribute kinds, Attribute numbers, int64_t stage, Epilogue *epilogue);

/* Applies the epilogue in place. */
void finish(const Epilogue *epilogue, vec *y, const vec *residual, int64_t count);

/* Within 3e-7 of e**x, relatively. It is 0 below -87.7, and infinite above 88.3. */
INLINE vec exponential(vec x) {
    const float shift = 0x1.8p23f + 127; /* leaves the biased exponent in the low bits */
    x = at_most(at_least(x, splat(-88)), splat(89));
    vec biased = scale_add(1.44269504f, x, splat(shift)), n = biased - shift;
    vec r = scale_add(2.12194440e-4f, n, scale_add(-0.693359375f, n, x));
    vec p = scale_add(8.29031680e-3f, r, splat(4.18979302e-2f));
    p = multiply_add(p, r, splat(1.66676357e-1f));
    p = multiply_add(p, r, splat(4.99991506e-1f));
    p = multiply_add(p, r, splat(9.99999702e-1f));
    return multiply_add(p, r, splat(1)) * (vec)((uvec)biased << 23);
}

INLINE vec magnitude(vec x) { return (vec)((ivec)x & INT32_MAX); }

INLINE vec hyperbolic_tangent(vec x) {
    vec square = x * x, p = scale_add(62 / 2835.f, square, splat(-17 / 315.f));
    p = multiply_add(multiply_add(p, square, splat(2 / 15.f)), square, splat(-1 / 3.f));
    vec near_zero = multiply_add(p * square, x, x);
    return choose(square < 0.09f, near_zero, 1 - 2 / (exponential(x + x) + 1));
}

/* The normal distribution function, by formula 7.1.26 of Abramowitz and Stegun. */
INLINE vec normal_distribution(vec x) {
    vec t = 1 / scale_add(0.3275911f * 0.70710678f, magnitude(x), splat(1));
    vec p = scale_add(1.061405429f / 2, t, splat(-1.453152027f / 2));
    p = multiply_add(p, t, splat(1.421413741f / 2));
    p = multiply_add(p, t, splat(-0.284496736f / 2));
    p = multiply_add(p, t, splat(0.254829592f / 2));
    vec tail = p * t * exponential(x * x * -0.5f);
    return choose(x < 0, tail, 1 - tail);
}

INLINE vec hard_sigmoid(vec x, vec alpha, vec beta) {
    return at_most(at_least(multiply_add(x, alpha, beta), ZERO), splat(1));
}

INLINE void activate(const Epilogue *epilogue, vec *values, const int count) {
    const vec alpha = splat(epilogue->alpha), beta = splat(epilogue->beta);
#define CASE(kind, formula)        \
    case kind:                     \
        UNROLLED(i, count) {       \
            vec x = values[i];     \
            values[i] = (formula); \
        }                          \
        break;
    switch (epilogue->kind) {
        CASE(CLIP, at_most(at_least(x, alpha), beta))
        CASE(LEAKY_RELU, choose(x < 0, x * alpha, x))
        CASE(HARD_SIGMOID, hard_sigmoid(x, alpha, beta))
        CASE(HARD_SWISH, x * hard_sigmoid(x, alpha, beta))
        CASE(SIGMOID, 1 / (1 + exponential(-x)))
        CASE(SILU, x / (1 + exponential(x * -alpha)))
        CASE(TANH, hyperbolic_tangent(x))
        CASE(GELU, x * normal_distribution(x))
        CASE(GELU_TANH,
             x / (1 + exponential(x * scale_add(-0.0713548163f, x * x, splat(-1.59576912f)))))
    default:
        break;
    }
#undef CASE
}
