/* Convolution(x, filter, [offsets, mask]) serves the planar images that no kernel takes: those with
 * three axes, say, or with a filter that is not known ahead. It has no bias.
 *
 * The filter is (outputs, inputs of a group, taps...), also if the convolution is `transposed`. The
 * `window` is as volume.h describes it. With offsets and a mask, it is ONNX's DeformConv.
 *
 * A task gathers what a panel of the result's pixels reads, and multiplies the filter with that. */
#include <math.h>

#include "vectors.h"
#include "volume.h"

enum { WINDOW, GROUPS, TRANSPOSED };

typedef struct {
    Volume v;
    const float *x, *filter, *offsets, *mask;
    float *y;
    int64_t groups, reads, makes, panels; /* A group reads and makes so many channels. */
    int64_t offset_groups;
    bool is_transposed;
} Job;

/* source_of gives the pixel that a tap reads for a place of the result, or -1 if there is none. */
static inline int64_t source_of(const Job *job, const int64_t *place, const int64_t *tap) {
    int64_t pixel = 0;
    for (int side = 0; side < SIDES; side++) {
        const Extent *e = job->v.window + side;
        int64_t at = place[side] * e->stride - e->before + tap[side] * e->dilation;
        if (job->is_transposed) {
            at = place[side] + e->before - tap[side] * e->dilation;
            at = at % e->stride ? -1 : at / e->stride;
        }
        if (at < 0 || at >= job->v.in[side]) return -1;
        pixel = pixel * job->v.in[side] + at;
    }
    return pixel;
}

/* deformed reads a plane between its pixels, where the offsets put a tap. Around it are zeros. */
static float deformed(const Job *job, int64_t plane, const int64_t *place, const int64_t *tap) {
    const Volume *v = &job->v;
    const Extent h = v->window[1], w = v->window[2];
    const int64_t group = plane / (job->groups * job->reads / job->offset_groups);
    const int64_t own = group * v->tap_count + tap[1] * w.size + tap[2];
    const int64_t pixel = place[1] * v->out[2] + place[2];
    const float *offsets = job->offsets + 2 * own * v->outputs + pixel;
    const float row = (place[1] * h.stride - h.before + tap[1] * h.dilation) + offsets[0];
    const float column =
        (place[2] * w.stride - w.before + tap[2] * w.dilation) + offsets[v->outputs];
    float sum = 0;
    if (row > -1 && row < v->in[1] && column > -1 && column < v->in[2]) {
        const int64_t top = floorf(row), left = floorf(column);
        for (int64_t r = max(top, 0); r <= min(top + 1, v->in[1] - 1); r++)
            for (int64_t c = max(left, 0); c <= min(left + 1, v->in[2] - 1); c++)
                sum += (1 - fabsf(row - r)) * (1 - fabsf(column - c)) *
                       job->x[plane * v->inputs + r * v->in[2] + c];
    }
    return sum * job->mask[own * v->outputs + pixel];
}

static void split(int64_t index, int64_t rows, int64_t columns, int64_t *place) {
    place[0] = index / columns / rows, place[1] = index / columns % rows,
    place[2] = index % columns;
}

static void convolve_panel(const void *shared, int64_t item, void *scratch) {
    const Job *job = shared;
    const Volume *v = &job->v;
    const int64_t image = item / job->panels, first = item % job->panels * PANEL_COLUMNS;
    const int64_t columns = min(v->outputs - first, PANEL_COLUMNS), all = job->reads * v->tap_count;
    int64_t places[PANEL_COLUMNS][SIDES], sources[PANEL_COLUMNS], corners[PANEL_COLUMNS],
        tap[SIDES];
    const int64_t first_tap[SIDES] = {0},
                  last_tap[SIDES] = {v->window[0].size - 1, v->window[1].size - 1,
                                     v->window[2].size - 1};
    for (int64_t c = 0; c < columns; c++) {
        split(first + c, v->out[1], v->out[2], places[c]);
        /* Where the whole window is inside the image, each tap is one step from its corner. */
        const bool is_inside = !job->is_transposed && source_of(job, places[c], last_tap) >= 0;
        corners[c] = is_inside ? source_of(job, places[c], first_tap) : -1;
    }
    for (int64_t start = 0; start < all; start += SLAB_DEPTH) {
        const int64_t depth = min(all - start, SLAB_DEPTH);
        float *panel = memset(scratch, 0, depth * PANEL_COLUMNS * sizeof(float));
        /* The terms of one tap lie `tap_count` apart, and read the same pixels of each channel. */
        for (int64_t lead = 0; lead < min(depth, v->tap_count); lead++) {
            split((start + lead) % v->tap_count, v->window[1].size, v->window[2].size, tap);
            int64_t step = 0;
            for (int side = 0; side < SIDES; side++)
                step = times(step, v->in[side]) + tap[side] * v->window[side].dilation;
            for (int64_t c = 0; c < columns; c++)
                sources[c] = corners[c] >= 0 ? corners[c] + step : source_of(job, places[c], tap);
            int64_t plane = image * job->reads + (start + lead) / v->tap_count;
            for (int64_t k = lead; k < depth; k += v->tap_count, plane++) {
                const float *x = job->x + plane * v->inputs;
                for (int64_t left = 0; left < columns; left += LANES) {
                    float *terms = panel + (left / LANES * depth + k) * LANES - left;
                    const int64_t stop = min(left + LANES, columns);
                    if (job->offsets)
                        for (int64_t c = left; c < stop; c++)
                            terms[c] = deformed(job, plane, places[c], tap);
                    else
                        for (int64_t c = left; c < stop; c++)
                            if (sources[c] >= 0) terms[c] = x[sources[c]];
                }
            }
        }
        const Factors f = {job->filter + image % job->groups * job->makes * all + start,
                           job->y + image * job->makes * v->outputs + first, job->makes, all,
                           v->outputs};
        multiply_rows(f, depth, scratch, columns, start > 0);
    }
}

static Status read_deformation(const Call *call, Job *job) {
    const Tensor *x = call->inputs, *offsets = x + 2, *mask = x + 3;
    const Volume *v = &job->v;
    REQUIRE(call->input_count == 4 && x->rank == 4 && mask->rank == 4 && !job->is_transposed &&
                offsets->type == FLOAT32 && mask->type == FLOAT32,
            "its offsets or its mask do not fit");
    job->offset_groups = mask->shape[1] / v->tap_count;
    int64_t shape[] = {x->shape[0], job->offset_groups * v->tap_count, v->out[1], v->out[2]};
    const bool fits =
        job->offset_groups && x->shape[1] % job->offset_groups == 0 && has_shape(mask, 4, shape);
    shape[1] *= 2;
    REQUIRE(fits && has_shape(offsets, 4, shape), "its offsets or its mask do not fit");
    job->offsets = offsets->data, job->mask = mask->data;
    return NULL;
}

static Status run(Call *call) {
    TAKES(2, 4);
    const Tensor *x = call->inputs, *filter = x + 1;
    Job job = {.x = x->data,
               .filter = filter->data,
               .groups = int_attribute(call, GROUPS, 1),
               .is_transposed = int_attribute(call, TRANSPOSED, 0)};
    TRY(read_volume(x, call->attributes[WINDOW], job.is_transposed, &job.v));
    REQUIRE(filter->type == FLOAT32 && filter->rank == x->rank && job.groups > 0 && x->shape[1] &&
                times(filter->shape[1], job.groups) == x->shape[1] &&
                filter->shape[0] % job.groups == 0 && inside_of(filter, 1) == job.v.tap_count,
            "its filter does not fit its input");
    job.reads = filter->shape[1], job.makes = filter->shape[0] / job.groups;
    if (call->input_count > 2) TRY(read_deformation(call, &job));
    job.v.shape[1] = filter->shape[0];
    TRY(make_result(call, FLOAT32, x->rank, job.v.shape, &job.y));
    const int64_t total = product_of(job.v.shape, x->rank);
    job.panels = divide_up(job.v.outputs, PANEL_COLUMNS);
    return parallel_for(call, convolve_panel, &job,
                        total ? x->shape[0] * job.groups * job.panels : 0,
                        workers_for(call, times(total, inside_of(filter, 0)) / LANES),
                        SLAB_DEPTH * PANEL_COLUMNS * sizeof(float));
}

const Operator CONVOLUTION = {
    "Convolution",
    run,
    FLOAT32,
    {[WINDOW] = {"window", INT64},
     [GROUPS] = {"groups", INT64},
     [TRANSPOSED] = {"transposed", INT64}},
};
