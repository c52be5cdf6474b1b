/* This file stores a convolution's results at any pixels, also those of an interleaved one. */
#include "convolution.h"

/* kept_along finds the results of one phase that a crop keeps, along one axis. The first result
 * would land at `offset`. */
static void kept_along(int64_t offset, int64_t stride, int64_t size, int64_t *first,
                       int64_t *count) {
    *first = divide_up(max(-offset, 0), stride);
    *count = max(divide_up(max(size - offset, 0), stride) - *first, 0);
}

Placement placement_of(const Convolution *c, int64_t block) {
    const Interleaving *i = c->interleaving;
    if (!i) {
        const int64_t plane = c->rows * c->columns;
        return (Placement){
            block * plane, c->groups * c->blocks * plane, c->columns, 1, 0, c->rows, 0, c->columns};
    }
    const int64_t phases = i->stride_h * i->stride_w, phase = block % phases;
    const int64_t top = phase / i->stride_w - i->top, left = phase % i->stride_w - i->left;
    const int64_t plane = i->height * i->width;
    Placement p = {block / phases * plane + top * i->width + left, c->blocks / phases * plane,
                   i->stride_h * i->width, i->stride_w};
    kept_along(top, i->stride_h, i->height, &p.top, &p.rows);
    kept_along(left, i->stride_w, i->width, &p.left, &p.columns);
    return p;
}

INLINE bool is_stored(const Placement *p, Pixel at) {
    return (uint64_t)(at.row - p->top) < (uint64_t)p->rows &&
           (uint64_t)(at.column - p->left) < (uint64_t)p->columns;
}

void store_results(const Convolution *c, int64_t block, vec *sums, const Pixel *pixels,
                   int64_t count) {
    const Placement p = placement_of(c, block);
    const ResidualPlace place = c->epilogue.residual;
    const vec *residual = c->residual;
    vec *y = c->y;
    for (int64_t i = 0; i < count && place == RESIDUAL_PLACE_BEFORE_ACTIVATION; i++)
        if (is_stored(&p, pixels[i])) sums[i] += residual[index_of(&p, pixels[i])];
    Epilogue activation = c->epilogue;
    activation.residual = RESIDUAL_PLACE_NONE;
    finish(&activation, block, sums, NULL, count);
    for (int64_t i = 0; i < count; i++) {
        if (!is_stored(&p, pixels[i])) continue;
        const int64_t at = index_of(&p, pixels[i]);
        y[at] = place == RESIDUAL_PLACE_AFTER_ACTIVATION ? sums[i] + residual[at] : sums[i];
    }
}
