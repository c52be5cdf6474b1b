/* Int8Add(a, b) gives round(((a - zero) * scale + (b - zero) * scale) * factor), for equal shapes.
 * Each input has its own zero and scale. With `multiplies`, it takes the product for the sum.
 *
 * Int8Quantize(x) gives round(x * factor). With `planar`, an image's channels move to its last
 * axis. Both may divide by the factor instead. */
#include "int8_rounding.h"
#include "parallel.h"

enum { GRID, FACTOR, SCALES, ZEROS, MULTIPLIES, PLANAR = SCALES };
enum { STRETCH = 4096 }; /* An item of work has this many elements. */

typedef struct {
    Rounding rounding;
    const void *x[2];
    uint8_t *y;
    int64_t count, channels;
    float scales[2];
    int32_t zeros[2];
    bool multiplies;
} Job;

static int64_t elements_of(const Tensor *x) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < x->rank; axis++) count = times(count, x->shape[axis]);
    return count;
}

INLINE bvec added(const Job *job, const uint8_t *a, const uint8_t *b) {
    vec x[4];
    UNROLLED(i, 4) {
        const vec first = as_floats(bytes_as_ints(a + i * LANES) - job->zeros[0]) * job->scales[0];
        const vec second = as_floats(bytes_as_ints(b + i * LANES) - job->zeros[1]) * job->scales[1];
        x[i] = job->multiplies ? first * second : first + second;
    }
    return rounded(&job->rounding, x, job->rounding.divides, true);
}

static void add_stretch(const void *shared, int64_t index, void *scratch) {
    const Job job = *(const Job *)shared;
    const uint8_t *a = job.x[0], *b = job.x[1];
    int64_t at = index * STRETCH;
    const int64_t stop = min(at + STRETCH, job.count);
    for (; at + VECTOR_BYTES <= stop; at += VECTOR_BYTES)
        *(bvec *)(job.y + at) = added(&job, a + at, b + at);
    if (at == stop) return;
    const bvec rest[] = {load_few(a + at, stop - at), load_few(b + at, stop - at)};
    store_few(job.y + at, added(&job, (const uint8_t *)rest, (const uint8_t *)(rest + 1)),
              stop - at);
}

static Status add(Call *call) {
    const Tensor *a = call->inputs, *b = a + 1;
    const Attribute scales = call->attributes[SCALES], zeros = call->attributes[ZEROS];
    REQUIRE(call->input_count == 2 && a->type == UINT8 && b->type == UINT8,
            "it takes two uint8 tensors");
    REQUIRE(a->rank == b->rank && (!a->rank || !memcmp(a->shape, b->shape, 8 * a->rank)),
            "their shapes differ");
    REQUIRE(scales.count == 2 && zeros.count == 2 && is_byte(zeros.ints[0]) &&
                is_byte(zeros.ints[1]),
            "it takes two scales and two zeros");
    Job job = {.x = {a->data, b->data},
               .count = elements_of(a),
               .scales = {scales.floats[0], scales.floats[1]},
               .zeros = {zeros.ints[0], zeros.ints[1]},
               .multiplies = int_attribute(call, MULTIPLIES, 0)};
    TRY(read_rounding(call->attributes[GRID], float_attribute(call, FACTOR, 1), &job.rounding));
    void *y;
    TRY(make_output(call, a->rank, a->shape, &y));
    job.y = y;
    return parallel_for(call, add_stretch, &job, divide_up(job.count, STRETCH),
                        workers_for(call, job.count / LANES * 8), 0);
}

static void quantize_run(const Rounding *shared, uint8_t *y, const float *x, int64_t count) {
    const Rounding rounding = *shared;
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES)
        *(bvec *)(y + at) = rounded(&rounding, (const vec *)(x + at), rounding.divides, true);
    if (at == count) return;
    vec rest[4] = {ZERO};
    memcpy(rest, x + at, 4 * (count - at));
    store_few(y + at, rounded(&rounding, rest, rounding.divides, true), count - at);
}

static void quantize_stretch(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const int64_t at = index * STRETCH;
    quantize_run(&job->rounding, job->y + at, (const float *)job->x[0] + at,
                 min(STRETCH, job->count - at));
}

enum { PLANE_STRETCH = 256 };

/* interleave turns the first `width` of four planes into neighbouring bytes of each pixel. */
INLINE void interleave(uint8_t *y, uint8_t planes[4][PLANE_STRETCH], int64_t count,
                       int64_t channels, const int width) {
    uint32_t quads[PLANE_STRETCH];
    for (int64_t at = 0; at < count; at += LANES) {
        uvec quad = {0};
        UNROLLED(i, width) quad |= (uvec)bytes_as_ints(planes[i] + at) << 8 * i;
        *(uvec *)(quads + at) = quad;
    }
    int64_t at = 0;
    /* Three channels take one store for each pixel, whose fourth byte the next store overwrites. */
    if (width == 3 && channels == 3)
        for (; at + 1 < count; at++) memcpy(y + 3 * at, quads + at, 4);
    for (; at < count; at++) memcpy(y + at * channels, quads + at, width);
}

static void quantize_planes(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const int64_t pixels = job->count, channels = job->channels,
                  stretches = divide_up(pixels, PLANE_STRETCH);
    const int64_t item = index / stretches, at = index % stretches * PLANE_STRETCH;
    const int64_t count = min(PLANE_STRETCH, pixels - at);
    const float *x = (const float *)job->x[0] + item * channels * pixels + at;
    uint8_t planes[4][PLANE_STRETCH];
    for (int64_t first = 0; first < channels; first += 4) {
        const int64_t width = min(4, channels - first);
        uint8_t *y = job->y + (item * pixels + at) * channels + first;
        for (int i = 0; i < width; i++)
            quantize_run(&job->rounding, planes[i], x + (first + i) * pixels, count);
        if (width == 4) interleave(y, planes, count, channels, 4);
        else if (width == 3) interleave(y, planes, count, channels, 3);
        else if (width == 2) interleave(y, planes, count, channels, 2);
        else interleave(y, planes, count, channels, 1);
    }
}

static Status quantize(Call *call) {
    const Tensor *x = call->inputs;
    REQUIRE(call->input_count == 1 && x->type == FLOAT32, "it takes a float32 tensor");
    Job job = {.x = {x->data}, .count = elements_of(x)};
    TRY(read_rounding(call->attributes[GRID], float_attribute(call, FACTOR, 1), &job.rounding));
    const int64_t workers = workers_for(call, job.count / LANES * 8), *s = x->shape;
    const bool planar = int_attribute(call, PLANAR, 0);
    REQUIRE(!planar || x->rank == 4, "it takes an image");
    void *y;
    TRY(make_output(call, x->rank, planar ? (int64_t[]){s[0], s[2], s[3], s[1]} : s, &y));
    job.y = y;
    if (!planar || !job.count)
        return parallel_for(call, quantize_stretch, &job, divide_up(job.count, STRETCH), workers,
                            0);
    job.count = s[2] * s[3], job.channels = s[1];
    return parallel_for(call, quantize_planes, &job, s[0] * divide_up(job.count, PLANE_STRETCH),
                        workers, 0);
}

const Operator INT8_ADD = {"Int8Add",
                           add,
                           UINT8,
                           {[GRID] = {"grid", INT64},
                            [FACTOR] = {"factor", FLOAT32},
                            [SCALES] = {"scales", FLOAT32},
                            [ZEROS] = {"zeros", INT64},
                            [MULTIPLIES] = {"multiplies", INT64}}};
const Operator INT8_QUANTIZE = {
    "Int8Quantize",
    quantize,
    UINT8,
    {[GRID] = {"grid", INT64}, [FACTOR] = {"factor", FLOAT32}, [PLANAR] = {"planar", INT64}}};
