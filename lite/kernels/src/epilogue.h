/* An epilogue is what a kernel does to its sums before it stores them: it adds a residual, and
 * applies an activation. */
#pragma once

#include "operator.h"
#include "vector.h"

typedef struct {
    ActivationKind kind;
    float alpha, beta;
    ResidualPlace residual;
    const vec *slopes; /* PRELU has a vector of slopes for each block. */
} Epilogue;

/* An operator lists these among its attributes, at indices of its own with these names. */
#define EPILOGUE_ATTRIBUTES                                                              \
    [ACTIVATIONS] = {"activations", INT64}, [NUMBERS] = {"activation_numbers", FLOAT32}, \
    [RESIDUAL] = {"residual", INT64}

/* read_activation reads the activation of one stage. For each stage, `kinds` holds a kind and
 * `numbers` a pair of numbers. */
Status read_activation(Attribute kinds, Attribute numbers, int64_t stage, Epilogue *epilogue);

/* read_epilogue reads the activation and the residual's place of an operator with one stage. */
Status read_epilogue(Attribute kinds, Attribute numbers, Attribute residual, Epilogue *epilogue);

/* read_bias reads the input with the biases of some blocks, and after them PRELU's slopes. */
Status read_bias(const Call *call, int64_t index, int64_t blocks, Epilogue *epilogue,
                 const vec **bias);

/* finish applies the epilogue to `count` vectors of one block, in place. */
void finish(const Epilogue *epilogue, int64_t block, vec *y, const vec *residual, int64_t count);

enum { EPILOGUE_UNROLL = REGISTERS / 4 };

#define LOG2_E 1.44269504f

/* powers_of_two replaces each x with 2**x, to a relative error of 3e-7. A result beyond 2**±126
 * may become 0 or infinite. The vectors take each step together, since one vector alone would wait
 * for its own results. */
INLINE void powers_of_two(vec *x, const int count) {
    static const float terms[] = {9.67151266e-3f, 5.55073374e-2f, 2.40222421e-1f, 6.93146978e-1f,
                                  1};
    vec whole[EPILOGUE_UNROLL], p[EPILOGUE_UNROLL];
#if defined(X86) && LANES == 16
    UNROLLED(i, count) {
        const vec part = _mm512_reduce_ps(x[i], _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
        whole[i] = x[i] - part, x[i] = part;
    }
#else
    /* Adding `shift` rounds x, and leaves the biased exponent in the low bits. */
    const float shift = 0x1.8p23f + 127;
    UNROLLED(i, count) x[i] = min_floats(max_floats(x[i], splat(-127)), splat(128));
    UNROLLED(i, count) whole[i] = x[i] + shift;
    UNROLLED(i, count) x[i] -= whole[i] - shift;
#endif
    UNROLLED(i, count) p[i] = splat(1.32647272e-3f);
    UNROLLED(k, 5)
        UNROLLED(i, count) {
            p[i] = multiply_add(p[i], x[i], splat(terms[k]));
            KEEP_ORDER(p[i]);
        }
#if defined(X86) && LANES == 16
    UNROLLED(i, count) x[i] = _mm512_scalef_ps(p[i], whole[i]);
#else
    UNROLLED(i, count) x[i] = p[i] * (vec)((uvec)whole[i] << 23);
#endif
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

/* activate applies the activation to at most EPILOGUE_UNROLL vectors of one block, in place. */
INLINE void activate(const Epilogue *epilogue, int64_t block, vec *values, const int count) {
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
    case ACTIVATION_KIND_PRELU: EACH(values, choose(x < 0, x * epilogue->slopes[block], x)) return;
    case ACTIVATION_KIND_HARD_SIGMOID: EACH(values, hard_sigmoid(x, alpha, beta)) return;
    case ACTIVATION_KIND_HARD_SWISH: EACH(values, x * hard_sigmoid(x, alpha, beta)) return;
    case ACTIVATION_KIND_SIGMOID: EACH(powers, x * -LOG2_E) break;
    case ACTIVATION_KIND_SILU: EACH(powers, x * (alpha * -LOG2_E)) break;
    case ACTIVATION_KIND_TANH: EACH(powers, x * (2 * LOG2_E)) break;
    case ACTIVATION_KIND_GELU: EACH(powers, x * x * (-0.5f * LOG2_E)) break;
    default: EACH(powers, x * scale_add(-0.102943240f, x * x, splat(-2.30220820f)))
    }
    powers_of_two(powers, count);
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
