/* Suppress(boxes) is the non-maximum suppression of boxes (N, count, 4) that are sorted by score.
 *
 * A box (x0, y0, x1, y1) is kept unless its intersection with a kept one is more than `threshold`
 * times their union. Up to `count` are kept for each image, and the result has a row (image, 0,
 * index) for each. The kept boxes lie side by side, so that a vector compares several at once. */
#include "parallel.h"
#include "vector.h"

enum { THRESHOLD, COUNT };

typedef struct {
    const float *boxes;
    int64_t total, most;
    float threshold;
    int64_t *indices, *counts; /* Each image has room for `most` indices. */
} Job;

typedef struct {
    vec left, top, right, bottom, area;
} Boxes;

static bool is_covered(const Boxes *kept, int64_t count, const float *box, float area,
                       float threshold) {
    for (; count > 0; count -= LANES, kept++) {
        const vec width =
            min_floats(kept->right, splat(box[2])) - max_floats(kept->left, splat(box[0]));
        const vec height =
            min_floats(kept->bottom, splat(box[3])) - max_floats(kept->top, splat(box[1]));
        const vec shared = max_floats(width, ZERO) * max_floats(height, ZERO);
        const ivec covers =
            (shared > (kept->area + area - shared) * threshold) & first_lanes(min(count, LANES));
        if (sum_of_lanes(choose(covers, splat(1), ZERO))) return true;
    }
    return false;
}

static void suppress_image(const void *shared, int64_t image, void *scratch) {
    const Job *job = shared;
    Boxes *kept = scratch;
    int64_t count = 0;
    for (int64_t i = 0; i < job->total && count < job->most; i++) {
        const float *box = job->boxes + (image * job->total + i) * 4;
        const float area = (box[2] - box[0]) * (box[3] - box[1]);
        if (is_covered(kept, count, box, area, job->threshold)) continue;
        Boxes *last = kept + count / LANES;
        const int lane = count % LANES;
        if (!lane) *last = (Boxes){ZERO};
        last->left[lane] = box[0], last->top[lane] = box[1];
        last->right[lane] = box[2], last->bottom[lane] = box[3], last->area[lane] = area;
        job->indices[image * job->most + count++] = i;
    }
    job->counts[image] = count;
}

static Status run(Call *call) {
    const Tensor *x = call->inputs;
    REQUIRE(call->input_count == 1 && x->type == FLOAT32 && x->rank == 3 && x->shape[2] == 4,
            "it takes boxes of four numbers");
    const int64_t batch = x->shape[0], count = int_attribute(call, COUNT, -1);
    REQUIRE(count >= 0, "it needs a count");
    Job job = {x->data, x->shape[1], min(count, x->shape[1]), float_attribute(call, THRESHOLD, 0)};
    void *memory, *y;
    TRY(take_scratch(call, times(times(batch, job.most + 1), sizeof(int64_t)), &memory));
    job.counts = memory, job.indices = job.counts + batch;
    TRY(parallel_for(call, suppress_image, &job, batch,
                     workers_for(call, times(batch * job.total, job.most)),
                     divide_up(job.most, LANES) * sizeof(Boxes)));
    int64_t shape[] = {0, 3};
    for (int64_t image = 0; image < batch; image++) shape[0] += job.counts[image];
    TRY(make_output(call, 2, shape, &y));
    int64_t *row = y;
    for (int64_t image = 0; image < batch; image++)
        for (int64_t i = 0; i < job.counts[image]; i++, row += 3)
            row[0] = image, row[1] = 0, row[2] = job.indices[image * job.most + i];
    return NULL;
}

const Operator SUPPRESS = {
    "Suppress", run, INT64, {[THRESHOLD] = {"threshold", FLOAT32}, [COUNT] = {"count", INT64}}};
