#include "int8_epilogue.h"

#include <math.h>

enum { GROUP = 4 / PANEL_VECTORS }; /* the pixels in a vector of bytes */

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

INLINE vec real(const Affine *a, ivec sum, int v) { return as_floats(sum) * a->scales[v] + a->terms[v]; }

/* Without `scales`, the sums are floats already. */
INLINE void store_bytes(const Requantization *r, int64_t panel, const ivec *sums, const int64_t *places,
                        int64_t count, const bool scales, const bool divides, const bool is_signed) {
    const Affine a = affine_of(r, panel);
    const Rounding rounding = r->rounding;
    const int64_t channels = r->channels, width = channels - panel * PANEL;
    uint8_t *y = (uint8_t *)r->y + panel * PANEL;
    for (int64_t at = 0; at < count; at += GROUP, sums += 4) {
        vec x[4];
        UNROLLED(i, 4) x[i] = scales ? real(&a, sums[i], i % PANEL_VECTORS) : (vec)sums[i];
        union {
            bvec whole;
            struct Pixel { uint8_t bytes[PANEL]; } pixels[GROUP];
        } made = {rounded(&rounding, x, divides, is_signed)};
        UNROLLED(i, GROUP) {
            if (i && at + i == count) break;
            uint8_t *to = y + places[at + i] * channels;
            if (width >= PANEL) *(struct Pixel *)to = made.pixels[i];
            else if (width == LANES) memcpy(to, made.pixels + i, LANES);
            else copy_few(to, made.pixels + i, width & (PANEL - 1));
        }
    }
}

INLINE void make_floats(const Requantization *r, int64_t panel, ivec *sums, const int64_t *places,
                        int64_t count, const bool clips, const bool adds) {
    const Affine a = affine_of(r, panel);
    const vec low = splat(r->bounds[0]), high = splat(r->bounds[1]), scale = splat(r->residual_scale);
    const ivec zero = splat_int(r->residual_zero);
    const int64_t channels = r->channels, width = channels - panel * PANEL;
    const uint8_t *residual = adds ? r->residual + panel * PANEL : NULL;
    for (int64_t at = 0; at < count; at++, sums += PANEL_VECTORS) {
        UNROLLED(v, PANEL_VECTORS) {
            vec x = real(&a, sums[v], v);
            if (clips) x = at_most(at_least(x, low), high);
            if (adds && width > v * LANES) {
                const uint8_t *bytes = residual + places[at] * channels + v * LANES;
                x += as_floats(few_as_ints(bytes, width - v * LANES) - zero) * scale;
            }
            sums[v] = (ivec)x;
        }
    }
}

static void store_wide(const Requantization *r, int64_t panel, const ivec *values, const int64_t *places,
                       int64_t count) {
    const int64_t channels = r->channels, width = channels - panel * PANEL;
    int32_t *y = (int32_t *)r->y + panel * PANEL;
    for (int64_t at = 0; at < count; at++, values += PANEL_VECTORS) {
        int32_t *to = y + places[at] * channels;
        if (width >= PANEL) UNROLLED(v, PANEL_VECTORS) ((ivec *)to)[v] = values[v];
        else memcpy(to, values, 4 * width);
    }
}

void requantize(const Requantization *r, int64_t panel, ivec *sums, const int64_t *places, int64_t count) {
    if (r->type == INT32) return store_wide(r, panel, sums, places, count);
    const bool clips = r->bounds[0] > -INFINITY || r->bounds[1] < INFINITY;
    const bool activates = r->hard_swish || r->activation.kind != IDENTITY;
    if (r->type == UINT8 && !(clips || r->residual || activates || r->rounding.divides)) {
        if (r->rounding.is_signed) return store_bytes(r, panel, sums, places, count, true, false, true);
        return store_bytes(r, panel, sums, places, count, true, false, false);
    }
    if (r->residual) make_floats(r, panel, sums, places, count, true, true);
    else if (clips) make_floats(r, panel, sums, places, count, true, false);
    else make_floats(r, panel, sums, places, count, false, false);
    for (int64_t i = 0; r->hard_swish && i < count * PANEL_VECTORS; i++) {
        const vec x = (vec)sums[i];
        sums[i] = (ivec)(at_most(at_least(x + 3, ZERO), splat(6)) * x * (1.f / 6));
    }
    finish(&r->activation, (vec *)sums, NULL, count * PANEL_VECTORS);
    if (r->type == FLOAT32) store_wide(r, panel, sums, places, count);
    else if (r->rounding.divides) store_bytes(r, panel, sums, places, count, false, true, true);
    else store_bytes(r, panel, sums, places, count, false, false, true);
}
