/* This file holds Activation, Quantize and Softmax, which each pass over an array of floats. */
#include "vectors.h"

enum { STRETCH = 4096 }; /* A task takes about this many floats. */

typedef struct {
    const float *x;
    void *y;
    int64_t count, length;
    Epilogue epilogue;
    float scale, zero, low, high;
} Job;

static Status begin(Call *call, ElementType type, Job *job) {
    const Tensor *x = call->inputs;
    REQUIRE(x->type == FLOAT32, "it takes float32");
    job->x = x->data, job->count = count_of(x);
    return make_result(call, type, x->rank, x->shape, &job->y);
}

static void activate_stretch(const void *shared, int64_t item, void *scratch) {
    const Job *job = shared;
    const Epilogue epilogue = job->epilogue;
    const int64_t stop = min(job->count, (item + 1) * STRETCH);
    float *y = job->y;
    vec values[EPILOGUE_UNROLL];
    int64_t at = item * STRETCH;
    for (; at + EPILOGUE_UNROLL * LANES <= stop; at += EPILOGUE_UNROLL * LANES) {
        UNROLLED(i, EPILOGUE_UNROLL) values[i] = ((const vec *)(job->x + at))[i];
        activate(&epilogue, 0, values, EPILOGUE_UNROLL);
        UNROLLED(i, EPILOGUE_UNROLL) ((vec *)(y + at))[i] = values[i];
    }
    for (; at < stop; at += LANES) {
        values[0] = load_some(job->x + at, min(stop - at, LANES));
        finish(&epilogue, 0, values, NULL, 1);
        store_some(y + at, values[0], min(stop - at, LANES));
    }
}

/* Activation applies one activation of the kernels' epilogues, other than PRELU. */
static Status run_activation(Call *call) {
    Job job;
    TRY(read_activation(call->attributes[0], call->attributes[1], 0, &job.epilogue));
    REQUIRE(job.epilogue.kind != ACTIVATION_KIND_PRELU, "it has no slopes");
    TRY(begin(call, FLOAT32, &job));
    return parallel_for(call, activate_stretch, &job, divide_up(job.count, STRETCH),
                        workers_for(call, job.count / 2), 0);
}

const Operator ACTIVATION = {"Activation",
                             run_activation,
                             FLOAT32,
                             {{"activations", INT64}, {"activation_numbers", FLOAT32}}};

static void quantize_stretch(const void *shared, int64_t item, void *scratch) {
    const Job job = *(const Job *)shared;
    const float rounder = 0x1.8p23f; /* Adding it rounds to the nearest even number. */
    uint8_t *restrict y = job.y;
    for (int64_t i = item * STRETCH, stop = min(job.count, i + STRETCH); i < stop; i++) {
        const float q = job.x[i] / job.scale + rounder - rounder + job.zero;
        const float raised = q > job.low ? q : job.low;
        y[i] = (int32_t)(raised < job.high ? raised : job.high);
    }
}

/* Quantize is ONNX's QuantizeLinear to bytes, with one scale and one zero point. */
static Status run_quantize(Call *call) {
    TAKES(3, 3);
    const Tensor *scale = call->inputs + 1, *zero = call->inputs + 2;
    const bool is_signed = zero->type == INT8;
    REQUIRE(scale->type == FLOAT32 && count_of(scale) == 1 && count_of(zero) == 1 &&
                (is_signed || zero->type == UINT8),
            "it takes one scale and one zero point");
    Job job = {.scale = *(const float *)scale->data, .low = is_signed ? -128 : 0};
    job.zero = is_signed ? *(const int8_t *)zero->data : *(const uint8_t *)zero->data;
    job.high = job.low + 255;
    TRY(begin(call, zero->type, &job));
    return parallel_for(call, quantize_stretch, &job, divide_up(job.count, STRETCH),
                        workers_for(call, job.count / 2), 0);
}

const Operator QUANTIZE = {"Quantize", run_quantize};

static void soften_row(const float *x, float *y, int64_t length) {
    vec tops = splat(x[0]), sums = ZERO;
    for (int64_t at = 0; at < length; at += LANES) {
        const int64_t n = min(length - at, LANES);
        tops = max_floats(tops, choose(first_lanes(n), load_some(x + at, n), tops));
    }
    float top = tops[0];
    for (int lane = 1; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
    double total = 0;
    for (int64_t at = 0; at < length; at += LANES) {
        const int64_t n = min(length - at, LANES);
        vec power = (load_some(x + at, n) - top) * LOG2_E;
        powers_of_two(&power, 1);
        store_some(y + at, power, n);
        sums += choose(first_lanes(n), power, ZERO);
        if (at % (16 * LANES) == 15 * LANES) total += sum_of_lanes(sums), sums = ZERO;
    }
    const float factor = 1 / (total + sum_of_lanes(sums));
    for (int64_t at = 0; at < length; at++) y[at] *= factor;
}

static void soften_rows(const void *shared, int64_t item, void *scratch) {
    const Job *job = shared;
    const int64_t each = divide_up(STRETCH, job->length) * job->length;
    for (int64_t at = item * each; at < min(job->count, (item + 1) * each); at += job->length)
        soften_row(job->x + at, (float *)job->y + at, job->length);
}

/* Softmax works along the last axis. */
static Status run_softmax(Call *call) {
    const Tensor *x = call->inputs;
    REQUIRE(x->rank, "its operand has no such axis");
    Job job = {.length = x->shape[x->rank - 1]};
    TRY(begin(call, FLOAT32, &job));
    if (!job.count) return NULL;
    const int64_t items = divide_up(job.count / job.length, divide_up(STRETCH, job.length));
    return parallel_for(call, soften_rows, &job, items, workers_for(call, job.count), 0);
}

const Operator SOFTMAX = {"Softmax", run_softmax};
