/* Mean(parts of the image...) gives each channel's mean over its plane. Each span of the input
 * gives one block, and keeps its lanes. */
#include "image.h"
#include "parallel.h"

enum { SPANS };
/* STRETCH pixels are added in float32, and the stretches' sums in float64. */
enum { CHAINS = 4, STRETCH = 64 * CHAINS };

typedef struct {
    Image x;
    vec *y;
} Job;

static void average_block(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const int64_t pixels = job->x.height * job->x.width, spans = job->x.span_count;
    const vec *x = (const vec *)span_of_item(job->x.spans + index % spans, index / spans);
    double totals[LANES] = {0};
    for (int64_t at = 0; at < pixels;) {
        const int64_t stop = min(at + STRETCH, pixels);
        vec sums[CHAINS] = {ZERO};
        for (; at + CHAINS <= stop; at += CHAINS)
            UNROLLED(i, CHAINS) sums[i] += x[at + i];
        for (; at < stop; at++) sums[0] += x[at];
        const vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (int i = 0; i < LANES; i++) totals[i] += sum[i];
    }
    const double share = 1.0 / pixels;
    for (int i = 0; i < LANES; i++) job->y[index][i] = totals[i] * share;
}

static Status run(Call *call) {
    Job job;
    const Image *x = &job.x;
    void *y;
    TRY(read_image(call, 0, call->attributes[SPANS], &job.x));
    REQUIRE(!x->planar, "it takes a blocked image");
    TRY(make_output(call, 4, (int64_t[]){x->batch, x->span_count * LANES, 1, 1}, &y));
    job.y = y;
    const int64_t blocks = x->batch * x->span_count;
    return parallel_for(call, average_block, &job, blocks,
                        workers_for(call, times(blocks, 4 * x->height * x->width)), 0);
}

const Operator MEAN = {"Mean", run, FLOAT32, {[SPANS] = {"spans", INT64}}};
