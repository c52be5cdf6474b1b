/* This file turns a panel's sums into results, by the arithmetic that int8_epilogue.h gives. */
#include "int8_epilogue.h"

enum { GROUP = 4 / PANEL_VECTORS }; /* A vector of bytes holds a panel of this many pixels. */

/* A Source says what the buffer of sums holds. */
typedef enum { INTEGER_SUMS, FLOAT_SUMS, REAL_NUMBERS } Source;

typedef struct {
    vec scales[PANEL_VECTORS], terms[PANEL_VECTORS];
} Affine;

INLINE Affine affine_of(const Requantization *r, int64_t panel) {
    Affine a;
    UNROLLED(v, PANEL_VECTORS) {
        a.scales[v] = r->scales[panel * PANEL_VECTORS + v];
        a.terms[v] = r->terms[panel * PANEL_VECTORS + v];
    }
    return a;
}

INLINE vec real(const Affine *a, ivec sum, int v, const Source source) {
    if (source == REAL_NUMBERS) return (vec)sum;
    return (source == FLOAT_SUMS ? (vec)sum : as_floats(sum)) * a->scales[v] + a->terms[v];
}

INLINE void store_bytes(const Requantization *r, int64_t panel, const ivec *sums,
                        const int64_t *places, int64_t count, const Source source,
                        const bool divides, const bool is_signed) {
    const Affine a = affine_of(r, panel);
    const Rounding rounding = r->rounding;
    const int64_t channels = r->channels, width = min(channels - panel * PANEL, PANEL);
    const int64_t *stop = places + count;
    uint8_t *y = (uint8_t *)r->y + panel * PANEL;
    vec x[4];
    if (width == PANEL) {
        for (const int64_t *last = places + count / GROUP * GROUP; places < last;
             places += GROUP, sums += 4) {
            UNROLLED(i, 4) x[i] = real(&a, sums[i], i % PANEL_VECTORS, source);
            const bvec made = rounded(&rounding, x, divides, is_signed);
            UNROLLED(i, GROUP) store_panel(y + places[i] * channels, made, i);
        }
    } else if (width <= LANES) { /* A narrow panel takes one vector from each of four pixels. */
        for (; stop - places >= 4; places += 4, sums += 4 * PANEL_VECTORS) {
            UNROLLED(i, 4) x[i] = real(&a, sums[i * PANEL_VECTORS], 0, source);
            const bvec made = rounded(&rounding, x, divides, is_signed);
            UNROLLED(i, 4) store_part(y + places[i] * channels, made, i * LANES, width, LANES);
        }
    }
    for (; places < stop; sums += 4) {
        UNROLLED(i, 4) x[i] = real(&a, sums[i], i % PANEL_VECTORS, source);
        const bvec made = rounded(&rounding, x, divides, is_signed);
        UNROLLED(i, GROUP)
            if (places < stop) store_part(y + *places++ * channels, made, i * PANEL, width, PANEL);
    }
}

INLINE void make_real(const Requantization *r, int64_t panel, ivec *sums, const int64_t *places,
                      int64_t count, const bool clips, const bool adds) {
    const Affine a = affine_of(r, panel);
    const vec low = splat(r->bounds[0]), high = splat(r->bounds[1]),
              scale = splat(r->residual_scale);
    const ivec zero = splat_int(r->residual_zero);
    const int64_t channels = r->channels, width = channels - panel * PANEL;
    const uint8_t *residual = adds ? r->residual + panel * PANEL : NULL;
    const Source source = r->sums_are_floats ? FLOAT_SUMS : INTEGER_SUMS;
    for (int64_t at = 0; at < count; at++, sums += PANEL_VECTORS) {
        UNROLLED(v, PANEL_VECTORS) {
            vec x = real(&a, sums[v], v, source);
            if (clips) x = min_floats(max_floats(x, low), high);
            if (adds && width > v * LANES) {
                const uint8_t *bytes = residual + places[at] * channels + v * LANES;
                x += as_floats(few_as_ints(bytes, width - v * LANES) - zero) * scale;
            }
            sums[v] = (ivec)x;
        }
    }
}

static void store_wide(const Requantization *r, int64_t panel, const ivec *values,
                       const int64_t *places, int64_t count) {
    const int64_t channels = r->channels, width = channels - panel * PANEL;
    int32_t *y = (int32_t *)r->y + panel * PANEL;
    for (int64_t at = 0; at < count; at++, values += PANEL_VECTORS) {
        int32_t *to = y + places[at] * channels;
        if (width >= PANEL)
            UNROLLED(v, PANEL_VECTORS) ((ivec *)to)[v] = values[v];
        else memcpy(to, values, 4 * width);
    }
}

#define STORE_BYTES(...) store_bytes(r, panel, sums, places, count, __VA_ARGS__)

void requantize(const Requantization *r, int64_t panel, ivec *sums, const int64_t *places,
                int64_t count) {
    if (r->type == INT32) return store_wide(r, panel, sums, places, count);
    if (only_rounds(r)) {
        const bool is_signed = r->rounding.is_signed;
        if (r->sums_are_floats && is_signed) STORE_BYTES(FLOAT_SUMS, false, true);
        else if (r->sums_are_floats) STORE_BYTES(FLOAT_SUMS, false, false);
        else if (is_signed) STORE_BYTES(INTEGER_SUMS, false, true);
        else STORE_BYTES(INTEGER_SUMS, false, false);
        return;
    }
    if (r->residual && has_bounds(r)) make_real(r, panel, sums, places, count, true, true);
    else if (r->residual) make_real(r, panel, sums, places, count, false, true);
    else make_real(r, panel, sums, places, count, true, false);
    for (int64_t i = 0; r->hard_swish && i < count * PANEL_VECTORS; i++) {
        const vec x = (vec)sums[i];
        sums[i] = (ivec)(min_floats(max_floats(x + 3, ZERO), splat(6)) * x * (1.f / 6));
    }
    finish(&r->activation, 0, (vec *)sums, NULL, count * PANEL_VECTORS);
    if (r->type == FLOAT32) store_wide(r, panel, sums, places, count);
    else if (r->rounding.divides) STORE_BYTES(REAL_NUMBERS, true, true);
    else STORE_BYTES(REAL_NUMBERS, false, true);
}
