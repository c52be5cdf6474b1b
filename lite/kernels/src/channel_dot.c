/* ChannelDot(a, b) multiplies two planar images, sums over the channels and divides by `divisor`.
 * The result is (N, 1, h, w). `margins` first cuts rows and columns off each image, in the order
 * top, left, bottom, right. */
#include "image.h"
#include "parallel.h"

enum { MARGINS, DIVISOR };
enum { CHAINS = 4 };

typedef struct {
    const float *data; /* `data` starts at the top left of what is kept. */
    int64_t row, plane, height, width;
} Crop;

typedef struct {
    Crop a, b;
    int64_t channels;
    float *y, divisor;
} Job;

INLINE void dot_vectors(const Job *job, const float *a, const float *b, int count, float *y) {
    vec sums[CHAINS] = {ZERO};
    for (int64_t c = 0; c < job->channels; c++) {
        const vec *u = (const vec *)(a + c * job->a.plane),
                  *v = (const vec *)(b + c * job->b.plane);
        UNROLLED(i, count) sums[i] += u[i] * v[i];
    }
    UNROLLED(i, count) ((vec *)y)[i] = sums[i] / job->divisor;
}

static void dot_row(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const int64_t width = job->a.width, row = index % job->a.height;
    const int64_t planes = index / job->a.height * job->channels;
    const float *a = job->a.data + planes * job->a.plane + row * job->a.row;
    const float *b = job->b.data + planes * job->b.plane + row * job->b.row;
    float *y = job->y + index * width;
    int64_t at = 0;
    for (; at + CHAINS * LANES <= width; at += CHAINS * LANES)
        dot_vectors(job, a + at, b + at, CHAINS, y + at);
    for (; at < width && width >= LANES; at += LANES) {
        /* The last vector may overlap the one before it. */
        const int64_t start = min(at, width - LANES);
        dot_vectors(job, a + start, b + start, 1, y + start);
    }
    for (; at < width; at++) {
        float sum = 0;
        for (int64_t c = 0; c < job->channels; c++)
            sum += a[c * job->a.plane + at] * b[c * job->b.plane + at];
        y[at] = sum / job->divisor;
    }
}

static Status read_crop(const Tensor *x, const int64_t *margins, Crop *crop) {
    REQUIRE(x->type == FLOAT32 && x->rank == 4, "it takes two images");
    const int64_t height = x->shape[2], width = x->shape[3];
    for (int i = 0; i < 4; i++)
        REQUIRE(margins[i] >= 0 && margins[i] <= (i % 2 ? width : height), "a margin is too wide");
    *crop = (Crop){x->data, width, times(height, width), height - margins[0] - margins[2],
                   width - margins[1] - margins[3]};
    REQUIRE(crop->height > 0 && crop->width > 0, "nothing is left of an image");
    if (x->shape[0] && x->shape[1]) crop->data += margins[0] * width + margins[1];
    return NULL;
}

static Status run(Call *call) {
    const Attribute margins = call->attributes[MARGINS];
    REQUIRE(call->input_count == 2 && margins.count == 8, "it takes two images and their margins");
    const Tensor *a = call->inputs, *b = call->inputs + 1;
    Job job = {.divisor = float_attribute(call, DIVISOR, 1)};
    TRY(read_crop(a, margins.ints, &job.a));
    TRY(read_crop(b, margins.ints + 4, &job.b));
    REQUIRE(a->shape[0] == b->shape[0] && a->shape[1] == b->shape[1] && a->shape[1] &&
                job.a.height == job.b.height && job.a.width == job.b.width,
            "its images differ in shape");
    void *y;
    TRY(make_output(call, 4, (int64_t[]){a->shape[0], 1, job.a.height, job.a.width}, &y));
    job.y = y, job.channels = a->shape[1];
    const int64_t rows = a->shape[0] * job.a.height;
    const int64_t work = times(times(rows, job.channels), 3 * divide_up(job.a.width, LANES));
    return parallel_for(call, dot_row, &job, rows, workers_for(call, work), 0);
}

const Operator CHANNEL_DOT = {
    "ChannelDot", run, FLOAT32, {[MARGINS] = {"margins", INT64}, [DIVISOR] = {"divisor", FLOAT32}}};
