/* This file holds the poolings of planar images, over windows and over regions. */
#include <float.h>
#include <math.h>

#include "parallel.h"
#include "volume.h"

typedef struct {
    Volume v;
    const float *x;
    float *y;
    int64_t mode;
} Pooling;

static float larger(float most, float x) { return x > most || x != x ? x : most; }

static float pool_window(const Pooling *p, const float *x, const int64_t *place) {
    const Extent *e = p->v.window;
    int64_t starts[SIDES], first[SIDES], stop[SIDES], inside = 1;
    for (int side = 0; side < SIDES; side++) {
        starts[side] = place[side] * e[side].stride - e[side].before;
        taps_inside(e[side], starts[side], p->v.in[side], first + side, stop + side);
        inside *= stop[side] - first[side];
    }
    double sum = 0;
    float most = -INFINITY;
    for (int64_t d = first[0]; d < stop[0]; d++)
        for (int64_t h = first[1]; h < stop[1]; h++) {
            const int64_t row =
                (starts[0] + d * e[0].dilation) * p->v.in[1] + starts[1] + h * e[1].dilation;
            for (int64_t w = first[2]; w < stop[2]; w++) {
                const float value = x[row * p->v.in[2] + starts[2] + w * e[2].dilation];
                sum += value, most = larger(most, value);
            }
        }
    if (p->mode == POOL_MODE_MAXIMUM) return most;
    return sum / (p->mode == POOL_MODE_MEAN ? p->v.tap_count : inside);
}

static void pool_plane(const void *job, int64_t plane, void *scratch) {
    const Pooling *p = job;
    float *y = p->y + plane * p->v.outputs;
    int64_t at[SIDES];
    for (at[0] = 0; at[0] < p->v.out[0]; at[0]++)
        for (at[1] = 0; at[1] < p->v.out[1]; at[1]++)
            for (at[2] = 0; at[2] < p->v.out[2]; at[2]++)
                *y++ = pool_window(p, p->x + plane * p->v.inputs, at);
}

/* Pool takes a `window` as volume.h describes it, and a PoolMode. */
static Status Pool(Call *call) {
    const Tensor *x = call->inputs;
    Pooling p = {.x = x->data, .mode = int_attribute(call, 1, -1)};
    REQUIRE(p.mode >= 0 && p.mode < POOL_MODE_COUNT, "it has no such mode");
    TRY(read_volume(x, call->attributes[0], false, &p.v));
    TRY(make_result(call, FLOAT32, x->rank, p.v.shape, &p.y));
    const int64_t planes = x->shape[0] * x->shape[1];
    return parallel_for(call, pool_plane, &p, planes,
                        workers_for(call, times(planes * p.v.outputs, p.v.tap_count)), 0);
}

/* A Regions job has one item for each channel of each region. */
typedef struct {
    const float *x, *boxes;
    const Tensor *items;
    float *y, scale;
    int64_t channels, height, width, rows, columns, samples;
} Regions;

/* over_regions takes images, a box and an image's index for each region, and the `bins`. */
static Status over_regions(Call *call, Task *task, Regions *r) {
    TAKES(3, 3);
    const Tensor *x = call->inputs, *boxes = x + 1, *items = x + 2;
    const Attribute bins = call->attributes[0];
    const int64_t count = count_of(items);
    REQUIRE(x->type == FLOAT32 && x->rank == 4 && x->shape[2] && x->shape[3] && bins.count == 2 &&
                boxes->type == FLOAT32 && has_shape(boxes, 2, (int64_t[]){count, 4}) &&
                holds_indices(items),
            "it takes images of floats, and a box and an index for each region");
    for (int64_t i = 0; i < count; i++)
        REQUIRE(index_at(items, i) >= 0 && index_at(items, i) < x->shape[0],
                "a region names an image that is not there");
    r->x = x->data, r->boxes = boxes->data, r->items = items;
    r->channels = x->shape[1], r->height = x->shape[2], r->width = x->shape[3];
    r->rows = bins.ints[0], r->columns = bins.ints[1];
    TRY(make_result(call, FLOAT32, 4, (int64_t[]){count, r->channels, r->rows, r->columns}, &r->y));
    const int64_t total = count * r->channels * r->rows * r->columns;
    return parallel_for(call, task, r, total ? count * r->channels : 0,
                        workers_for(call, times(total, 16)), 0);
}

static const float *plane_of(const Regions *r, int64_t item) {
    const int64_t image = index_at(r->items, item / r->channels);
    return r->x + (image * r->channels + item % r->channels) * r->height * r->width;
}

/* A Tap is the two pixels around a place on one axis. Both weights are 0 outside the image. */
typedef struct {
    int64_t low, high;
    float low_weight, high_weight;
} Tap;

static Tap tap_at(float place, int64_t size) {
    if (!(place >= -1 && place <= size)) return (Tap){0};
    if (place <= 0) place = 0;
    const int64_t low = place;
    if (low >= size - 1) return (Tap){size - 1, size - 1, 1, 0};
    return (Tap){low, low + 1, 1 - (place - low), place - low};
}

static void align_region(const void *job, int64_t item, void *scratch) {
    const Regions *r = job;
    const float *x = plane_of(r, item), *box = r->boxes + item / r->channels * 4;
    const float left = box[0] - 0.5f, wide = (box[2] - 0.5f - left) / r->columns;
    const float top = box[1] - 0.5f, tall = (box[3] - 0.5f - top) / r->rows;
    float *y = r->y + item * r->rows * r->columns;
    for (int64_t row = 0; row < r->rows; row++)
        for (int64_t column = 0; column < r->columns; column++) {
            float sum = 0;
            for (int64_t i = 0; i < r->samples; i++) {
                const Tap v = tap_at(top + row * tall + (i + 0.5f) * tall / r->samples, r->height);
                const float *above = x + v.low * r->width, *below = x + v.high * r->width;
                for (int64_t k = 0; k < r->samples; k++) {
                    const Tap h =
                        tap_at(left + column * wide + (k + 0.5f) * wide / r->samples, r->width);
                    if (!(v.low_weight + v.high_weight) || !(h.low_weight + h.high_weight))
                        continue;
                    sum += v.low_weight * h.low_weight * above[h.low] +
                           v.low_weight * h.high_weight * above[h.high] +
                           v.high_weight * h.low_weight * below[h.low] +
                           v.high_weight * h.high_weight * below[h.high];
                }
            }
            *y++ = sum / (r->samples * r->samples);
        }
}

/* RoiAlign averages `samples` times `samples` points of each bin. Its boxes are in pixels. */
static Status RoiAlign(Call *call) {
    Regions r = {.samples = int_attribute(call, 1, 0)};
    REQUIRE(r.samples > 0 && r.samples <= 1024, "its number of samples is out of range");
    return over_regions(call, align_region, &r);
}

/* bin_edge gives where a bin starts, or with `ceilf` where the one before it ends. */
static int64_t bin_edge(const Regions *r, const float *box, bool is_row, int64_t bin,
                        float (*whole)(float)) {
    const float start = roundf(box[is_row] * r->scale), end = roundf(box[2 + is_row] * r->scale);
    const float each = fmaxf(end - start + 1, 1) / (is_row ? r->rows : r->columns);
    const double edge = (double)whole(bin * each) + start;
    return fmin(fmax(edge, 0), is_row ? r->height : r->width);
}

static void pool_region(const void *job, int64_t item, void *scratch) {
    const Regions *r = job;
    const float *x = plane_of(r, item), *box = r->boxes + item / r->channels * 4;
    float *y = r->y + item * r->rows * r->columns;
    for (int64_t row = 0; row < r->rows; row++) {
        const int64_t top = bin_edge(r, box, true, row, floorf);
        const int64_t bottom = bin_edge(r, box, true, row + 1, ceilf);
        for (int64_t column = 0; column < r->columns; column++) {
            const int64_t left = bin_edge(r, box, false, column, floorf);
            const int64_t right = bin_edge(r, box, false, column + 1, ceilf);
            float most = bottom > top && right > left ? -FLT_MAX : 0;
            for (int64_t h = top; h < bottom; h++)
                for (int64_t w = left; w < right; w++)
                    if (x[h * r->width + w] > most) most = x[h * r->width + w];
            *y++ = most;
        }
    }
}

/* RoiPool is ONNX's MaxRoiPool, with the operands of RoiAlign. */
static Status RoiPool(Call *call) {
    return over_regions(call, pool_region, &(Regions){.scale = float_attribute(call, 1, 1)});
}

const Operator POOLING_OPERATORS[] = {
    {"Pool", Pool, .attributes = {{"window", INT64}, {"mode", INT64}}},
    {"RoiAlign", RoiAlign, .attributes = {{"bins", INT64}, {"samples", INT64}}},
    {"RoiPool", RoiPool, .attributes = {{"bins", INT64}, {"scale", FLOAT32}}},
    {NULL},
};
