/* Attention(queries, keys, values, [masks...]) computes softmax(scale * Q K' + masks) V for a batch
 * of matrices, and never holds more than a block of the scores.
 *
 * Each operand is three inputs: a tensor, the place in it where each matrix of the batch starts,
 * and the matrices' layout as (rows, columns, row step, column step). So heads are read where they
 * lie, and a mask is broadcast without a copy. An axis of size 1 is broadcast too. The result is
 * (batch / heads, queries, heads, the values' columns).
 *
 * A worker takes a few vectors of queries, with one query in each lane. Scores and results are so
 * turned on their side, and the softmax needs no sums across lanes. It takes the keys a block at a
 * time, and keeps each query's greatest score so far, the sum of exp(score - greatest), and the
 * values weighted likewise. When a greater score comes, both sums are scaled down to match.
 *
 * For example, the scores 1 and 2 give the sum e**-1 + 1. A later 4 multiplies that by e**-2,
 * and adds 1. A query whose scores are all -infinity ends with 0 / 0, which is the NaN of the plain
 * form. */
#include <float.h>

#include "epilogue.h"
#include "parallel.h"
#include "row_gemm.h"
#include "transpose.h"

enum { SCALE, HEADS };
enum { QUERIES, KEYS, VALUES, MASKS, MAX_OPERANDS = MAX_INPUTS / 3 };
enum { KEY_BLOCK = 96, QUERY_BLOCK = TILE_BLOCKS * LANES };

typedef struct {
    const float *data;
    const int64_t *starts;
    int64_t rows, columns, row_step, column_step;
} Matrices;

typedef struct {
    Matrices operands[MAX_OPERANDS];
    int64_t operand_count, batch, queries, keys, depth, width, heads, query_blocks;
    float scale, *y;
} Job;

static const float *corner_of(const Matrices *m, int64_t item, int64_t row, int64_t column) {
    return m->data + m->starts[item] + row * m->row_step + column * m->column_step;
}

OUT_OF_LINE vec load_column(const float *x, int64_t step, int64_t rows) {
    if (step == 1) return load_some(x, rows);
    vec column = ZERO;
    for (int r = 0; r < rows; r++) column[r] = x[r * step];
    return column;
}

/* load_turned reads up to LANES rows and columns, and gives one vector for each column. */
INLINE void load_turned(const float *x, const Matrices *m, int64_t rows, int64_t columns,
                        vec to[LANES]) {
    if (m->column_step == 1 && m->row_step) {
        UNROLLED(r, LANES) to[r] = r < rows ? load_some(x + r * m->row_step, columns) : ZERO;
        transpose(to);
        return;
    }
    UNROLLED(c, LANES) {
        if (c >= columns) to[c] = ZERO;
        else if (!m->row_step) to[c] = splat(x[c * m->column_step]);
        else to[c] = load_column(x + c * m->column_step, m->row_step, rows);
    }
}

/* load_queries reads the queries from `top` on, with one in each lane, and scales them. */
OUT_OF_LINE void load_queries(const Job *job, int64_t item, int64_t top, int64_t rows, vec *to) {
    const Matrices *m = job->operands + QUERIES;
    for (int64_t at = 0; at < job->depth; at += LANES) {
        const int64_t columns = min(job->depth - at, LANES);
        vec turned[LANES];
        load_turned(corner_of(m, item, top, at), m, rows, columns, turned);
        UNROLLED(c, LANES)
            if (c < columns) to[at + c] = turned[c] * job->scale;
    }
}

/* add_turned adds a part of a matrix to `count` vectors, with one row in each lane. */
OUT_OF_LINE void add_turned(const Matrices *m, int64_t item, int64_t top, int64_t rows,
                            int64_t left, int64_t count, vec *to) {
    for (int64_t at = 0; at < count; at += LANES) {
        const int64_t columns = min(count - at, LANES);
        vec turned[LANES];
        load_turned(corner_of(m, item, top, left + at), m, rows, columns, turned);
        UNROLLED(c, LANES)
            if (c < columns) to[at + c] += turned[c];
    }
}

OUT_OF_LINE void store_turned(const vec *sums, vec total, int64_t count, int64_t rows, float *y,
                              int64_t row_step) {
    const vec factor = 1 / total;
    for (int64_t at = 0; at < count; at += LANES) {
        const int64_t columns = min(count - at, LANES);
        vec turned[LANES];
        UNROLLED(c, LANES) turned[c] = c < columns ? sums[at + c] * factor : ZERO;
        transpose(turned);
        UNROLLED(r, LANES)
            if (r < rows) store_some(y + r * row_step + at, turned[r], columns);
    }
}

INLINE vec to_shares(const int count, vec *scores, vec greatest) {
    vec x[EPILOGUE_UNROLL];
    UNROLLED(i, count) x[i] = (scores[i] - greatest) * LOG2_E;
    powers_of_two(x, count);
    UNROLLED(i, count) scores[i] = x[i];
    UNROLLED(i, count - 1) x[0] += x[i + 1];
    return x[0];
}

/* weigh turns scores into exp(score - greatest), and updates `greatest` and `total`. It gives the
 * factor for the sums so far. */
OUT_OF_LINE vec weigh(vec *scores, int64_t count, vec *greatest, vec *total) {
    vec tops[] = {*greatest, *greatest}, factor = *greatest, sum = ZERO;
    for (int64_t at = 0; at < count; at += 2)
        UNROLLED(i, 2) tops[i] = max_floats(tops[i], scores[min(at + i, count - 1)]);
    const vec top = *greatest = max_floats(tops[0], tops[1]);
    to_shares(1, &factor, top);
    int64_t at = 0;
    for (; at + EPILOGUE_UNROLL <= count; at += EPILOGUE_UNROLL)
        sum += to_shares(EPILOGUE_UNROLL, scores + at, top);
    for (; at < count; at++) sum += to_shares(1, scores + at, top);
    *total = multiply_add(*total, factor, sum);
    return factor;
}

/* multiply computes `rows` rows of a product whose left side has these steps. One of them must be
 * 1, or belong to an axis of one number. */
static void multiply(RowGemm g, int64_t rows, int64_t row_step, int64_t term_step, int blocks) {
    g.is_turned = term_step != 1 && g.depth > 1;
    g.x_stride = g.is_turned ? term_step : row_step, g.ahead = (uintptr_t)g.x;
    for (int count; rows; rows -= count) multiply_tile(&g, count = tile_rows(rows), blocks);
}

static void attend(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Matrices *keys = job->operands + KEYS, *values = job->operands + VALUES;
    const int64_t item = index / job->query_blocks, part = index % job->query_blocks;
    const int64_t depth = job->depth, width = job->width, vectors = divide_up(job->queries, LANES);
    const int64_t first = part_start(vectors, job->query_blocks, part), top = first * LANES;
    const int blocks = part_start(vectors, job->query_blocks, part + 1) - first;
    vec *queries = scratch, *sums = queries + TILE_BLOCKS * depth,
        *scores = sums + TILE_BLOCKS * width;
    vec greatest[TILE_BLOCKS], totals[TILE_BLOCKS];
    int64_t rows[TILE_BLOCKS];
    for (int b = 0; b < blocks; b++) {
        rows[b] = min(job->queries - top - b * LANES, LANES);
        greatest[b] = splat(-FLT_MAX), totals[b] = ZERO;
        load_queries(job, item, top + b * LANES, rows[b], queries + b * depth);
    }
    const int64_t key_blocks = divide_up(job->keys, KEY_BLOCK);
    for (int64_t i = 0; i < key_blocks; i++) {
        const int64_t key = part_start(job->keys, key_blocks, i);
        const int64_t count = part_start(job->keys, key_blocks, i + 1) - key;
        multiply((RowGemm){corner_of(keys, item, key, 0), .depth = depth, .weights = queries,
                           .weight_stride = depth, .y = {(float *)scores, LANES, count * LANES}},
                 count, keys->row_step, keys->column_step, blocks);
        for (int b = 0; b < blocks; b++) {
            for (int64_t m = MASKS; m < job->operand_count; m++)
                add_turned(job->operands + m, item, top + b * LANES, rows[b], key, count,
                           scores + b * count);
            const vec factor = weigh(scores + b * count, count, greatest + b, totals + b);
            for (int64_t k = 0; k < width && i; k++) sums[b * width + k] *= factor;
        }
        const Grid kept = {(float *)sums, LANES, width * LANES};
        multiply((RowGemm){corner_of(values, item, key, 0), .depth = count, .weights = scores,
                           .weight_stride = count, .start = i ? kept : (Grid){NULL}, .y = kept},
                 width, values->column_step, values->row_step, blocks);
    }
    const int64_t row_step = job->heads * width;
    float *y =
        job->y + (item / job->heads * job->queries + top) * row_step + item % job->heads * width;
    for (int b = 0; b < blocks; b++)
        store_turned(sums + b * width, totals[b], width, rows[b], y + b * LANES * row_step,
                     row_step);
}

static bool is_vector(const Tensor *x, int64_t length) {
    return x->type == INT64 && x->rank == 1 && x->shape[0] == length;
}

/* read_matrices reads one operand, and makes sure that each of its matrices lies in its tensor. */
static Status read_matrices(const Tensor *x, int64_t batch, Matrices *m) {
    REQUIRE(x->type == FLOAT32 && is_vector(x + 1, batch) && is_vector(x + 2, 4),
            "the batches of its operands differ");
    const int64_t *n = x[2].data;
    for (int i = 0; i < 4; i++)
        REQUIRE(n[i] >= 0 && n[i] < INT64_C(1) << 40, "a layout is out of range");
    *m = (Matrices){x->data, x[1].data, n[0], n[1], n[0] > 1 ? n[2] : 0, n[1] > 1 ? n[3] : 0};
    if (!m->rows || !m->columns) return NULL;
    int64_t size = 1;
    for (int64_t axis = 0; axis < x->rank; axis++) size = times(size, x->shape[axis]);
    const int64_t last = times(m->rows - 1, m->row_step) + times(m->columns - 1, m->column_step);
    for (int64_t i = 0; i < batch; i++)
        REQUIRE(m->starts[i] >= 0 && m->starts[i] < size - last,
                "a matrix lies outside its tensor");
    return NULL;
}

static bool has_a_unit_step(const Job *job, const Matrices *m) {
    return m->column_step == 1 || m->row_step == 1 || m->columns < 2 || job->keys < 2;
}

static Status read_job(Call *call, Job *job) {
    const Matrices *m = job->operands;
    job->operand_count = call->input_count / 3;
    REQUIRE(job->operand_count >= MASKS && call->input_count % 3 == 0 && call->inputs[1].rank == 1,
            "an input is missing");
    job->batch = call->inputs[1].shape[0];
    for (int64_t i = 0; i < job->operand_count; i++)
        TRY(read_matrices(call->inputs + 3 * i, job->batch, job->operands + i));
    job->queries = m[QUERIES].rows, job->depth = m[QUERIES].columns;
    job->keys = m[VALUES].rows, job->width = m[VALUES].columns;
    bool fits = m[KEYS].columns == job->depth && (m[KEYS].rows == job->keys || m[KEYS].rows == 1);
    bool has_all_keys = m[KEYS].rows == job->keys;
    for (const Matrices *mask = m + MASKS; mask < m + job->operand_count; mask++) {
        if (job->queries == 1) job->queries = mask->rows;
        fits &= mask->rows == job->queries || mask->rows == 1;
        fits &= mask->columns == job->keys || mask->columns == 1;
        has_all_keys |= mask->columns == job->keys;
    }
    REQUIRE(fits && has_all_keys, "the shapes of its inputs do not fit");
    REQUIRE(has_a_unit_step(job, m + KEYS) && has_a_unit_step(job, m + VALUES),
            "its keys or values are scattered");
    job->scale = float_attribute(call, SCALE, 1), job->heads = int_attribute(call, HEADS, 1);
    REQUIRE(job->heads > 0 && job->batch % job->heads == 0, "its heads do not divide its batch");
    return NULL;
}

static Status run(Call *call) {
    Job job;
    TRY(read_job(call, &job));
    const int64_t shape[] = {job.batch / job.heads, job.queries, job.heads, job.width};
    const int64_t size = times(times(job.batch, job.queries), job.width);
    void *y;
    TRY(make_output(call, 4, shape, &y));
    if (!size) return NULL;
    if (!job.keys) return memset(y, 0, size * sizeof(float)), NULL;
    job.y = y, job.query_blocks = divide_up(job.queries, QUERY_BLOCK);
    const int64_t vectors = times(job.batch, divide_up(job.queries, LANES));
    const int64_t workers =
        workers_for(call, times(times(vectors, job.keys), job.depth + job.width));
    return parallel_for(call, attend, &job, job.batch * job.query_blocks, workers,
                        (job.depth + job.width + KEY_BLOCK) * TILE_BLOCKS * VECTOR_BYTES);
}

const Operator ATTENTION = {
    "Attention", run, FLOAT32, {[SCALE] = {"scale", FLOAT32}, [HEADS] = {"heads", INT64}}};
