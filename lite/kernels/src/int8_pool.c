/* Int8Pool(x) gives the maximum or the mean of each window.
 *
 * `padding` is the byte outside the image, and halves are rounded away from the byte `centre`. A
 * mean is MegEngine's: the sum as a float32, divided by the count. */
#include "int8_image.h"
#include "int8_rounding.h"
#include "parallel.h"

enum { WINDOW, MODE, PADDING, CENTRE };
enum { MAX_TERMS = 1 << 23 };

typedef struct {
    ByteImage x;
    uint8_t *y;
    int32_t mode, zero, centre;
} Job;

/* A Patch is the part of a window that lies in the image. */
typedef struct {
    const uint8_t *corner;
    int64_t rows, columns, row_bytes, channels;
} Patch;

INLINE void maximum(Patch p, uint8_t *y) {
    for (int64_t first = 0; first < p.channels; first += VECTOR_BYTES) {
        const int64_t left = p.channels - first;
        bvec best = {0};
        for (int64_t i = 0; i < p.rows; i++)
            for (int64_t j = 0; j < p.columns; j++)
                best = max_bytes(
                    best, load_few(p.corner + i * p.row_bytes + j * p.channels + first, left));
        store_few(y + first, best, left);
    }
}

INLINE void mean(const Job *job, Patch p, uint8_t *y) {
    const int64_t inside = p.rows * p.columns;
    const int64_t count =
        job->mode == POOL_MODE_MEAN ? job->x.window[0] * job->x.window[1] : inside;
    const ivec start = splat_int((count - inside) * job->zero - count * job->centre);
    for (int64_t first = 0; first < p.channels; first += VECTOR_BYTES) {
        const int64_t left = p.channels - first;
        ivec sums[4] = {start, start, start, start};
        for (int64_t i = 0; i < p.rows; i++) {
            for (int64_t j = 0; j < p.columns; j++) {
                const bvec bytes =
                    load_few(p.corner + i * p.row_bytes + j * p.channels + first, left);
                UNROLLED(v, 4) sums[v] += bytes_as_ints((const uint8_t *)&bytes + v * LANES);
            }
        }
        UNROLLED(v, 4) sums[v] = nearest(as_floats(sums[v]) / (float)count, true, true);
        const wvec centre = (wvec){0} + (int16_t)job->centre;
        store_few(y + first, narrowed(sums, &centre), left);
    }
}

static void pool_row(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const ByteImage *x = &job->x;
    const int64_t item = index / x->out[0], top = index % x->out[0] * x->stride[0] - x->pad[0];
    Patch p = {.row_bytes = x->size[1] * x->channels, .channels = x->channels};
    p.rows = min(top + x->window[0], x->size[0]) - max(top, 0);
    for (int64_t column = 0; column < x->out[1]; column++) {
        const int64_t left = column * x->stride[1] - x->pad[1];
        uint8_t *y = job->y + (index * x->out[1] + column) * x->channels;
        p.columns = min(left + x->window[1], x->size[1]) - max(left, 0);
        p.corner = pixel_at(x, item, max(top, 0), max(left, 0));
        if (job->mode == POOL_MODE_MAXIMUM) maximum(p, y);
        else mean(job, p, y);
    }
}

static Status run(Call *call) {
    Job job;
    const ByteImage *x = &job.x;
    const int64_t mode = int_attribute(call, MODE, -1);
    const int64_t padding = int_attribute(call, PADDING, 0),
                  centre = int_attribute(call, CENTRE, 0);
    TRY(read_byte_image(call->inputs, call->attributes[WINDOW], &job.x));
    REQUIRE(mode >= 0 && mode < POOL_MODE_COUNT && is_byte(padding) && is_byte(centre),
            "it takes a mode and two bytes");
    job.mode = mode, job.zero = padding, job.centre = centre;
    for (int axis = 0; axis < 2; axis++)
        REQUIRE(x->dilation[axis] == 1 && x->pad[axis] < x->window[axis] && x->size[axis],
                "a window holds no pixel");
    const int64_t terms = x->window[0] * x->window[1], rows = x->batch * x->out[0];
    REQUIRE(terms <= MAX_TERMS, "its window is too large");
    void *y;
    TRY(make_output(call, 4, (int64_t[]){x->batch, x->out[0], x->out[1], x->channels}, &y));
    job.y = y;
    const int64_t work = times(rows * x->out[1] * divide_up(x->channels, VECTOR_BYTES), 4 * terms);
    return parallel_for(call, pool_row, &job, rows, workers_for(call, work), 0);
}

const Operator INT8_POOL = {"Int8Pool",
                            run,
                            UINT8,
                            {[WINDOW] = {"window", INT64},
                             [MODE] = {"mode", INT64},
                             [PADDING] = {"padding", INT64},
                             [CENTRE] = {"centre", INT64}}};
