/* An epilogue is what a kernel does to its sums before it stores them: it adds a residual, and
 * applies an activation. */
#pragma once

#include "operator.h"
#include "vector.h"

typedef struct {
    ActivationKind kind;
    float alpha, beta;
    ResidualPlace residual;
} Epilogue;

/* read_activation reads the activation of one stage. For each stage, `kinds` holds a kind and
 * `numbers` a pair of numbers. */
Status read_activation(Attribute kinds, Attribute numbers, int64_t stage, Epilogue *epilogue);

/* finish applies the epilogue to `count` vectors, in place. */
void finish(const Epilogue *epilogue, vec *y, const vec *residual, int64_t count);

enum { EPILOGUE_UNROLL = REGISTERS / 4 };

/* exponentials replaces each x with e**x, to a relative error of 3e-7. The result is 0 below -87.7,
 * and infinite above 88.3. The vectors take each step together, since one vector alone would wait
 * for its own results. */
INLINE void exponentials(vec *x, const int count) {
    static const float terms[] = {4.18979302e-2f, 1.66676357e-1f, 4.99991506e-1f, 9.99999702e-1f,
                                  1};
    /* Adding `shift` leaves the biased exponent in the low bits. */
    const float shift = 0x1.8p23f + 127;
    vec biased[EPILOGUE_UNROLL], p[EPILOGUE_UNROLL];
    UNROLLED(i, count) x[i] = min_floats(max_floats(x[i], splat(-88)), splat(89));
    UNROLLED(i, count) biased[i] = scale_add(1.44269504f, x[i], splat(shift));
    UNROLLED(i, count) p[i] = biased[i] - shift;
    UNROLLED(i, count) x[i] = scale_add(-0.693359375f, p[i], x[i]);
    UNROLLED(i, count) x[i] = scale_add(2.12194440e-4f, p[i], x[i]);
    UNROLLED(i, count) p[i] = splat(8.29031680e-3f);
    UNROLLED(k, 5)
        UNROLLED(i, count) {
            p[i] = multiply_add(p[i], x[i], splat(terms[k]));
            KEEP_ORDER(p[i]);
        }
    UNROLLED(i, count) x[i] = p[i] * (vec)((uvec)biased[i] << 23);
}

INLINE vec magnitude(vec x) { return (vec)((ivec)x & INT32_MAX); }

INLINE vec hyperbolic_tangent(vec x, vec exp_2x) {
    vec square = x * x, p = scale_add(62 / 2835.f, square, splat(-17 / 315.f));
    p = multiply_add(multiply_add(p, square, splat(2 / 15.f)), square, splat(-1 / 3.f));
    vec near_zero = multiply_add(p * square, x, x);
    return choose(square < 0.09f, near_zero, 1 - 2 / (exp_2x + 1));
}

/* This is the normal distribution function, by formula 7.1.26 of Abramowitz and Stegun. `bell` is
 * e**(-x * x / 2). */
INLINE vec normal_distribution(vec x, vec bell) {
    vec t = 1 / scale_add(0.3275911f * 0.70710678f, magnitude(x), splat(1));
    vec p = scale_add(1.061405429f / 2, t, splat(-1.453152027f / 2));
    p = multiply_add(p, t, splat(1.421413741f / 2));
    p = multiply_add(p, t, splat(-0.284496736f / 2));
    p = multiply_add(p, t, splat(0.254829592f / 2));
    vec tail = p * t * bell;
    return choose(x < 0, tail, 1 - tail);
}

INLINE vec hard_sigmoid(vec x, vec alpha, vec beta) {
    return min_floats(max_floats(multiply_add(x, alpha, beta), ZERO), splat(1));
}

/* activate applies the activation to at most EPILOGUE_UNROLL vectors, in place. */
INLINE void activate(const Epilogue *epilogue, vec *values, const int count) {
    const vec alpha = splat(epilogue->alpha), beta = splat(epilogue->beta);
    vec powers[EPILOGUE_UNROLL];
#define EACH(to, formula)        \
    UNROLLED(i, count) {         \
        const vec x = values[i]; \
        to[i] = (formula);       \
    }
    switch (epilogue->kind) {
    case ACTIVATION_KIND_IDENTITY: return;
    case ACTIVATION_KIND_CLIP: EACH(values, min_floats(max_floats(x, alpha), beta)) return;
    case ACTIVATION_KIND_LEAKY_RELU: EACH(values, choose(x < 0, x * alpha, x)) return;
    case ACTIVATION_KIND_HARD_SIGMOID: EACH(values, hard_sigmoid(x, alpha, beta)) return;
    case ACTIVATION_KIND_HARD_SWISH: EACH(values, x * hard_sigmoid(x, alpha, beta)) return;
    case ACTIVATION_KIND_SIGMOID: EACH(powers, -x) break;
    case ACTIVATION_KIND_SILU: EACH(powers, x * -alpha) break;
    case ACTIVATION_KIND_TANH: EACH(powers, x + x) break;
    case ACTIVATION_KIND_GELU: EACH(powers, x * x * -0.5f) break;
    default: EACH(powers, x * scale_add(-0.0713548163f, x * x, splat(-1.59576912f)))
    }
    exponentials(powers, count);
    switch (epilogue->kind) {
    case ACTIVATION_KIND_SIGMOID:
        UNROLLED(i, count) values[i] = 1 / (1 + powers[i]);
        return;
    case ACTIVATION_KIND_TANH: EACH(values, hyperbolic_tangent(x, powers[i])) return;
    case ACTIVATION_KIND_GELU: EACH(values, x * normal_distribution(x, powers[i])) return;
    default: EACH(values, x / (1 + powers[i]))
    }
#undef EACH
}
