/* Norm(scale, bias, [residual], parts of the image...) is a group norm with its epilogue. An
 * instance norm has as many `groups` as channels.
 *
 * The first step finds the mean and the spread of each plane, where the spread is the sum of the
 * squared distances from the mean. The second joins the planes of each group, and the third
 * normalises. A stretch of pixels is summed in float32, about a first estimate of its own mean, and
 * stretches are joined in float64. So neither a large picture nor a large mean costs accuracy. */
#include "by_channel.h"
#include "parallel.h"

enum { GROUPS = OWN_ATTRIBUTE, EPSILON };
enum { CHAINS = 4, STRETCH = 64 * CHAINS };

/* Moments describe one block of one item. After the second step, `spread` holds the reciprocal of
 * the deviation. */
typedef struct {
    double mean[LANES], spread[LANES];
} Moments;

typedef struct {
    ByChannel layer;
    Moments *moments;
    int64_t pixels;
} Job;

static const vec *plane_of(const Job *job, int64_t index) {
    const Image *x = &job->layer.x;
    return (const vec *)span_of_item(x->spans + index % x->span_count, index / x->span_count);
}

/* add_distances adds up the pixels' distances from `centre`, and their squares. */
INLINE void add_distances(const vec *x, int64_t count, vec centre, vec *sum, vec *squares) {
    vec sums[CHAINS] = {ZERO}, energies[CHAINS] = {ZERO};
    int64_t at = 0;
    for (; at + CHAINS <= count; at += CHAINS)
        UNROLLED(i, CHAINS) {
            const vec distance = x[at + i] - centre;
            sums[i] += distance, energies[i] = multiply_add(distance, distance, energies[i]);
        }
    for (; at < count; at++) {
        const vec distance = x[at] - centre;
        sums[0] += distance, energies[0] = multiply_add(distance, distance, energies[0]);
    }
    *sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    *squares = (energies[0] + energies[1]) + (energies[2] + energies[3]);
}

static void measure_plane(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const vec *x = plane_of(job, index);
    Moments m = {{0}};
    for (int64_t done = 0; done < job->pixels; done += STRETCH) {
        const int64_t count = min(job->pixels - done, STRETCH);
        vec sum, squares;
        add_distances(x + done, count, ZERO, &sum, &squares);
        const vec centre = sum * (1.f / count);
        add_distances(x + done, count, centre, &sum, &squares);
        const double each = 1.0 / count, share = (double)count / (done + count);
        for (int i = 0; i < LANES; i++) {
            const double offset = sum[i] * each, gap = centre[i] + offset - m.mean[i];
            m.spread[i] += squares[i] - sum[i] * offset + gap * gap * done * share;
            m.mean[i] += gap * share;
        }
    }
    job->moments[index] = m;
}

/* A Cursor walks over the channels of one item. */
typedef struct {
    const Span *span;
    Moments *moments;
    int lane;
} Cursor;

static Cursor step(Cursor *next) {
    if (next->lane == next->span->lane + next->span->count)
        next->span++, next->moments++, next->lane = next->span->lane;
    return (Cursor){next->span, next->moments, next->lane++};
}

static void join_groups(const Job *job, int64_t item, int64_t groups, double epsilon) {
    const Image *x = &job->layer.x;
    const int64_t size = x->channels / groups;
    Cursor next = {x->spans, job->moments + item * x->span_count, x->spans->lane};
    for (int64_t group = 0; group < groups; group++) {
        Cursor first = next, second = next;
        double mean = 0, variance = 0;
        for (int64_t k = 0; k < size; k++) {
            const Cursor at = step(&first);
            mean += at.moments->mean[at.lane];
        }
        mean /= size;
        for (int64_t k = 0; k < size; k++) {
            const Cursor at = step(&second);
            const double gap = at.moments->mean[at.lane] - mean;
            variance += at.moments->spread[at.lane] + gap * gap * job->pixels;
        }
        variance /= (double)size * job->pixels;
        const double factor = 1 / __builtin_sqrt((variance < 0 ? 0 : variance) + epsilon);
        for (int64_t k = 0; k < size; k++) {
            const Cursor at = step(&next);
            at.moments->mean[at.lane] = mean, at.moments->spread[at.lane] = factor;
        }
    }
}

static void normalise_plane(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const ByChannel *layer = &job->layer;
    const Moments *m = job->moments + index;
    const int64_t block = index % layer->x.span_count, pixels = job->pixels;
    vec mean, factor, bias;
    for (int i = 0; i < LANES; i++) { /* The bias makes up for the rounding of the mean. */
        mean[i] = m->mean[i], factor[i] = m->spread[i] * layer->scale[block][i];
        bias[i] = layer->bias[block][i] - (m->mean[i] - mean[i]) * factor[i];
    }
    const vec *x = plane_of(job, index);
    vec *y = layer->y + index * pixels;
    for (int64_t first = 0; first < pixels; first += STRETCH / 4) {
        const int64_t stop = min(first + STRETCH / 4, pixels);
        for (int64_t at = first; at < stop; at++) y[at] = multiply_add(x[at] - mean, factor, bias);
        finish_stretch(layer, block, index * pixels + first, stop - first);
    }
}

static Status run(Call *call) {
    Job job;
    const Image *x = &job.layer.x;
    TRY(read_by_channel(call, 0, NULL, &job.layer));
    const int64_t groups = int_attribute(call, GROUPS, 0), planes = x->batch * x->span_count;
    REQUIRE(groups > 0 && x->channels % groups == 0, "its groups do not divide its image");
    void *memory;
    TRY(take_scratch(call, times(planes, sizeof(Moments)), &memory));
    job.moments = memory, job.pixels = x->height * x->width;
    const int64_t workers = workers_for(call, times(planes, 4 * job.pixels));
    TRY(parallel_for(call, measure_plane, &job, planes, workers, 0));
    for (int64_t item = 0; item < x->batch; item++)
        join_groups(&job, item, groups, float_attribute(call, EPSILON, 0));
    return parallel_for(call, normalise_plane, &job, planes, workers, 0);
}

const Operator NORM = {
    "Norm",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64},
     EPILOGUE_ATTRIBUTES,
     [GROUPS] = {"groups", INT64},
     [EPSILON] = {"epsilon", FLOAT32}},
};
