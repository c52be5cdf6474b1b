/* Remap(images, coordinates...) gives bilinear samples of planar images (N, C, H, W). The
 * coordinates are one tensor (N, h, w, 2) of x and y, or a tensor (N, h, w) for each. */
#include <math.h>
#include <string.h>

#include "image.h"
#include "parallel.h"

enum { BORDER, FILL };
/* The taps of STRETCH samples are found together, and serve all the channels. */
enum { STRETCH = 256, OUTSIDE = -1 };
enum { EXACT = 1 << 24 }; /* A float holds every whole number up to here. */

typedef struct {
    const float *image, *x, *y;
    float *result, fill;
    int64_t channels, height, width, samples, step, border;
} Job;

/* An Edge lists a sample's four pixels: the upper two, then the lower two. */
typedef struct {
    int64_t sample, at[4];
} Edge;

/* The pixels of an inner sample form a square. A sample at or past the image's edge is listed by
 * itself, in `edges`. */
typedef struct {
    float weights[4][STRETCH];
    /* A corner is a square's upper left pixel. find_inner_taps gives -1 at an edge. */
    int32_t corners[STRETCH];
    Edge edges[STRETCH];
    int64_t edge_count;
} Taps;

static int64_t modulo(int64_t a, int64_t b) { return (a % b + b) % b; }

/* folded gives the pixel that an index stands for under the border's rule, or OUTSIDE. */
static inline int64_t folded(int64_t i, int64_t size, int64_t border) {
    if (i >= 0 && i < size) return i;
    const int64_t period = border == BORDER_REFLECT ? 2 * size : max(2 * size - 2, 1);
    switch (border) {
    case BORDER_REPLICATE: return i < 0 ? 0 : size - 1;
    case BORDER_WRAP: return modulo(i, size);
    case BORDER_REFLECT: return min(modulo(i, period), modulo(-1 - i, period));
    case BORDER_REFLECT_101: return min(modulo(i, period), modulo(-i, period));
    default: return OUTSIDE;
    }
}

/* split gives the pixel at or before a coordinate, and the fraction in `part`. That is NaN unless
 * the coordinate is finite. */
static inline int64_t split(float coordinate, float *part) {
    if (!(fabsf(coordinate) < 0x1p31f)) {
        *part = coordinate - coordinate;
        return INT32_MIN; /* MegEngine's conversion to int32 gives this too. */
    }
    int64_t whole = (int64_t)coordinate;
    whole -= (float)whole > coordinate;
    *part = coordinate - (float)whole;
    return whole;
}

static inline void weigh(Taps *taps, int64_t i, float dy, float dx) {
    taps->weights[0][i] = (1 - dy) * (1 - dx), taps->weights[1][i] = (1 - dy) * dx;
    taps->weights[2][i] = dy * (1 - dx), taps->weights[3][i] = dy * dx;
}

/* find_inner_taps has no branches, so that the compiler takes a vector of samples at a time. */
INLINE void find_inner_taps(const Job *job, const float *restrict xs, const float *restrict ys,
                            int step, int64_t count, Taps *restrict taps) {
    const bool fits = times(job->height, job->width) < INT32_MAX;
    const float right = fits * (min(job->width, EXACT) - 1), bottom = min(job->height, EXACT) - 1;
    const int32_t width = fits * job->width;
    for (int64_t i = 0; i < count; i++) {
        union {
            float number;
            int32_t bits;
        } x = {xs[i * step]}, y = {ys[i * step]};
        const int32_t inner =
            -((x.number >= 0) & (x.number < right) & (y.number >= 0) & (y.number < bottom));
        x.bits &= inner, y.bits &= inner;
        const int32_t left = (int32_t)x.number, top = (int32_t)y.number;
        taps->corners[i] = (top * width + left) | ~inner;
        weigh(taps, i, y.number - (float)top, x.number - (float)left);
    }
}

static void find_taps(const Job *job, int64_t first, int64_t count, Taps *taps) {
    const float *xs = job->x + first * job->step, *ys = job->y + first * job->step;
    if (job->step == 2) find_inner_taps(job, xs, xs + 1, 2, count, taps);
    else find_inner_taps(job, xs, ys, 1, count, taps);
    taps->edge_count = 0;
    for (int64_t i = 0; i < count; i++) {
        if (taps->corners[i] >= 0) continue;
        float dy, dx;
        const int64_t top = split(ys[i * job->step], &dy), left = split(xs[i * job->step], &dx);
        Edge *edge = taps->edges + taps->edge_count++;
        for (int tap = 0; tap < 4; tap++) {
            const int64_t row = folded(top + tap / 2, job->height, job->border);
            const int64_t column = folded(left + tap % 2, job->width, job->border);
            edge->at[tap] =
                row == OUTSIDE || column == OUTSIDE ? OUTSIDE : row * job->width + column;
        }
        edge->sample = i, taps->corners[i] = 0;
        weigh(taps, i, dy, dx);
    }
}

static void sample_plane(const Job *job, const float *plane, const Taps *taps, int64_t count,
                         float *restrict y) {
    float rows[2][2 * STRETCH];
    /* If any sample is an inner one, the image also has a square at 0 for the others to read. */
    if (taps->edge_count < count)
        for (int64_t i = 0; i < count; i++) {
            const float *corner = plane + taps->corners[i];
            memcpy(rows[0] + 2 * i, corner, 2 * sizeof(float));
            memcpy(rows[1] + 2 * i, corner + job->width, 2 * sizeof(float));
        }
    for (const Edge *edge = taps->edges; edge < taps->edges + taps->edge_count; edge++)
        for (int tap = 0; tap < 4; tap++)
            rows[tap / 2][2 * edge->sample + tap % 2] =
                edge->at[tap] == OUTSIDE ? job->fill : plane[edge->at[tap]];
    for (int64_t i = 0; i < count; i++)
        y[i] = rows[0][2 * i] * taps->weights[0][i] + rows[0][2 * i + 1] * taps->weights[1][i] +
               rows[1][2 * i] * taps->weights[2][i] + rows[1][2 * i + 1] * taps->weights[3][i];
}

static void sample_stretch(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const int64_t stretches = divide_up(job->samples, STRETCH), item = index / stretches;
    const int64_t first = index % stretches * STRETCH, count = min(STRETCH, job->samples - first);
    Taps taps;
    find_taps(job, item * job->samples + first, count, &taps);
    for (int64_t plane = item * job->channels; plane < (item + 1) * job->channels; plane++)
        sample_plane(job, job->image + plane * job->height * job->width, &taps, count,
                     job->result + plane * job->samples + first);
}

static Status run(Call *call) {
    const int64_t count = call->input_count, rank = count == 2 ? 4 : 3;
    REQUIRE(count == 2 || count == 3, "it takes images and their coordinates");
    const Tensor *image = call->inputs, *map = call->inputs + 1;
    REQUIRE(image->type == FLOAT32 && image->rank == 4 && map->rank == rank, "its ranks are wrong");
    const int64_t *n = image->shape, shape[] = {n[0], map->shape[1], map->shape[2], 2};
    const vec *x, *y;
    TRY(read_floats(call, 1, rank, shape, &x));
    TRY(read_floats(call, count - 1, rank, shape, &y));
    Job job = {.image = image->data,
               .x = (const float *)x,
               .y = (const float *)y + (count == 2),
               .fill = float_attribute(call, FILL, 0),
               .channels = n[1],
               .height = n[2],
               .width = n[3],
               .samples = times(shape[1], shape[2]),
               .step = count == 2 ? 2 : 1,
               .border = int_attribute(call, BORDER, BORDER_REPLICATE)};
    REQUIRE(job.border >= 0 && job.border < BORDER_COUNT, "it has no such border");
    REQUIRE(job.height && job.width, "its image is empty");
    void *result;
    TRY(make_output(call, 4, (int64_t[]){n[0], n[1], shape[1], shape[2]}, &result));
    job.result = result;
    const int64_t work = times(times(n[0], job.samples), 4 * job.channels + 4);
    return parallel_for(call, sample_stretch, &job, n[0] * divide_up(job.samples, STRETCH),
                        workers_for(call, work), 0);
}

const Operator REMAP = {
    "Remap", run, FLOAT32, {[BORDER] = {"border", INT64}, [FILL] = {"fill", FLOAT32}}};
