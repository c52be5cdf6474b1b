/* LayerNorm(x, scale, bias) normalises each stretch of `x` that is as long as the vector `scale`.
 *
 * The variance is taken about a first mean, and the same pass finds that mean's rounding error. So
 * a mean that is far larger than the deviation costs no accuracy. */
#include "image.h"
#include "parallel.h"

enum { EPSILON };
enum { ROWS_AT_ONCE = 4, TASK_NUMBERS = 8192 };

typedef struct {
    const float *x, *scale, *bias;
    float *y, epsilon;
    int64_t rows, length, task_rows;
} Job;

/* EACH_VECTOR visits the places of a row's vectors, with `n` numbers at each. */
#define EACH_VECTOR(...)                                                 \
    {                                                                    \
        int64_t at = 0;                                                  \
        for (const int n = LANES; at + n <= length; at += n) __VA_ARGS__ \
        const int n = length - at;                                       \
        if (n) __VA_ARGS__                                               \
    }

/* clang-format off */
/* Several rows take each step together, since one short row would wait for its own sums. */
INLINE void normalise_rows(const int rows, const Job *job, int64_t top) {
    const int64_t length = job->length;
    const float *x = job->x + top * length, *scale = job->scale, *bias = job->bias;
    const float each = 1.f / length;
    float *y = job->y + top * length;
    vec sums[ROWS_AT_ONCE], squares[ROWS_AT_ONCE], means[ROWS_AT_ONCE];
    vec factors[ROWS_AT_ONCE], shifts[ROWS_AT_ONCE];
    UNROLLED(r, rows) sums[r] = ZERO;
    EACH_VECTOR({
        UNROLLED(r, rows) sums[r] += load_some(x + r * length + at, n);
    })
    UNROLLED(r, rows) means[r] = splat(sum_of_lanes(sums[r]) * each), sums[r] = squares[r] = ZERO;
    EACH_VECTOR({
        UNROLLED(r, rows) {
            vec distance = load_some(x + r * length + at, n) - means[r];
            if (n < LANES) distance = choose(first_lanes(n), distance, ZERO);
            sums[r] += distance, squares[r] = multiply_add(distance, distance, squares[r]);
        }
    })
    UNROLLED(r, rows) {
        const float offset = sum_of_lanes(sums[r]) * each;
        const float variance = sum_of_lanes(squares[r]) * each - offset * offset;
        const float factor = 1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + job->epsilon);
        factors[r] = splat(factor), shifts[r] = splat(offset);
    }
    EACH_VECTOR({
        const vec gain = load_some(scale + at, n), shift = load_some(bias + at, n);
        UNROLLED(r, rows) {
            const vec distance = load_some(x + r * length + at, n) - means[r] - shifts[r];
            store_some(y + r * length + at, multiply_add(distance * factors[r], gain, shift), n);
        }
    })
}
/* clang-format on */

static void normalise_task(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    int64_t top = index * job->task_rows;
    const int64_t stop = min(top + job->task_rows, job->rows);
    for (; top + ROWS_AT_ONCE <= stop; top += ROWS_AT_ONCE) normalise_rows(ROWS_AT_ONCE, job, top);
    for (; top < stop; top++) normalise_rows(1, job, top);
}

static Status run(Call *call) {
    const Tensor *x = call->inputs;
    REQUIRE(call->input_count == 3 && x->type == FLOAT32 && x[1].rank == 1,
            "it takes float32 numbers and two vectors");
    Job job = {x->data, .epsilon = float_attribute(call, EPSILON, 0), .length = x[1].shape[0]};
    const vec *scale, *bias;
    TRY(read_floats(call, 1, 1, &job.length, &scale));
    TRY(read_floats(call, 2, 1, &job.length, &bias));
    int64_t axis = x->rank, length = 1;
    while (axis && length != job.length) length = times(length, x->shape[--axis]);
    REQUIRE(length > 0 && length == job.length, "its rows are not as long as its scale");
    for (job.rows = 1; axis;) job.rows = times(job.rows, x->shape[--axis]);
    void *y;
    TRY(make_output(call, x->rank, x->shape, &y));
    job.y = y, job.scale = (const float *)scale, job.bias = (const float *)bias;
    job.task_rows = divide_up(TASK_NUMBERS, ROWS_AT_ONCE * length) * ROWS_AT_ONCE;
    return parallel_for(call, normalise_task, &job, divide_up(job.rows, job.task_rows),
                        workers_for(call, times(job.rows, length) / 2), 0);
}

const Operator LAYER_NORM = {"LayerNorm", run, FLOAT32, {[EPSILON] = {"epsilon", FLOAT32}}};
