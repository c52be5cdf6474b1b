/* This file holds MatMul, for matrices that are not known ahead, and the products of vectors.h. */
#include "vectors.h"

enum { TASK_ROWS = 192 };

void pack_panel(const float *from, int64_t stride, int64_t depth, int64_t columns, vec *panel) {
    for (int64_t k = 0; k < depth; k++)
        for (int64_t at = 0; at < columns; at += LANES)
            panel[at / LANES * depth + k] =
                load_some(from + k * stride + at, min(columns - at, LANES));
}

void multiply_rows(Factors f, int64_t depth, const vec *panel, int64_t columns, bool adds) {
    const int blocks = divide_up(columns, LANES);
    vec sums[TILE_ROWS * TILE_BLOCKS];
    for (int64_t done = 0, rows; done < f.rows; done += rows) {
        RowGemm g = {.x = f.x + done * f.x_stride,
                     .x_stride = f.x_stride,
                     .depth = depth,
                     .weights = panel,
                     .weight_stride = depth,
                     .y = {(float *)sums, PANEL_COLUMNS, LANES},
                     .ahead = (uintptr_t)panel};
        multiply_tile(&g, rows = tile_rows(f.rows - done), blocks);
        for (int64_t r = 0; r < rows; r++)
            for (int b = 0; b < blocks; b++) {
                const int64_t n = min(columns - b * LANES, LANES);
                float *y = f.y + (done + r) * f.y_stride + b * LANES;
                const vec sum = sums[r * TILE_BLOCKS + b];
                store_some(y, adds ? load_some(y, n) + sum : sum, n);
            }
    }
}

typedef struct {
    const Tensor *x, *w;
    char *y;
    List shape;
    int64_t rows, depth, columns, chunks, panels;
} Job;

/* matrix_of gives the place of an operand's matrix for one matrix of the result. */
static int64_t matrix_of(const Job *job, const Tensor *x, int64_t matrix) {
    int64_t place = 0, step = inside_of(x, x->rank - 3);
    for (int64_t back = 3; back <= x->rank; back++) {
        const int64_t own = x->shape[x->rank - back], all = job->shape.at[job->shape.count - back];
        place += matrix % all % own * step, step *= own, matrix /= all;
    }
    return place;
}

#define PLAIN_PRODUCT(T)                                                        \
    for (int64_t r = 0; r < rows; r++) {                                        \
        T *restrict sums = (T *)job->y + y + r * job->columns;                  \
        for (int64_t c = 0; c < columns; c++) sums[c] = 0;                      \
        for (int64_t k = 0; k < job->depth; k++) {                              \
            const T factor = ((const T *)job->x->data)[x + r * job->depth + k]; \
            const T *terms = (const T *)job->w->data + w + k * job->columns;    \
            for (int64_t c = 0; c < columns; c++) sums[c] += factor * terms[c]; \
        }                                                                       \
    }

static void multiply_part(const void *shared, int64_t item, void *scratch) {
    const Job *job = shared;
    const int64_t left = item % job->panels * PANEL_COLUMNS,
                  matrix = item / job->panels / job->chunks;
    const int64_t top = item / job->panels % job->chunks * TASK_ROWS;
    const int64_t rows = min(job->rows - top, TASK_ROWS);
    const int64_t columns = min(job->columns - left, PANEL_COLUMNS);
    const int64_t x = matrix_of(job, job->x, matrix) + top * job->depth;
    const int64_t w = matrix_of(job, job->w, matrix) + left;
    const int64_t y = (matrix * job->rows + top) * job->columns + left;
    if (job->x->type == FLOAT64) PLAIN_PRODUCT(double)
    if (job->x->type == INT32) PLAIN_PRODUCT(uint32_t)
    if (job->x->type == INT64) PLAIN_PRODUCT(uint64_t)
    for (int64_t k = 0; job->x->type == FLOAT32 && k < job->depth; k += SLAB_DEPTH) {
        const int64_t depth = min(job->depth - k, SLAB_DEPTH);
        const float *from = (const float *)job->w->data + w + k * job->columns;
        pack_panel(from, job->columns, depth, columns, scratch);
        const Factors f = {(const float *)job->x->data + x + k, (float *)job->y + y, rows,
                           job->depth, job->columns};
        multiply_rows(f, depth, scratch, columns, k > 0);
    }
}

/* MatMul takes no vectors. */
static Status run(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs, *w = x + 1;
    REQUIRE(x->type == w->type && (x->type == FLOAT32 || x->type == FLOAT64 || holds_indices(x)),
            "it does not take operands of this type");
    REQUIRE(x->rank >= 2 && w->rank >= 2 && x->shape[x->rank - 1] == w->shape[w->rank - 2],
            "its matrices do not fit each other");
    Job job = {x, w, .rows = x->shape[x->rank - 2], .depth = x->shape[x->rank - 1],
               .columns = w->shape[w->rank - 1]};
    TRY(broadcast(&job.shape, x->rank - 2, x->shape));
    TRY(broadcast(&job.shape, w->rank - 2, w->shape));
    job.shape.at[job.shape.count++] = job.rows, job.shape.at[job.shape.count++] = job.columns;
    TRY(make_result(call, x->type, job.shape.count, job.shape.at, &job.y));
    const int64_t total = product_of(job.shape.at, job.shape.count);
    if (!total || !job.depth) return memset(job.y, 0, total * size_of(x->type)), NULL;
    job.chunks = divide_up(job.rows, TASK_ROWS), job.panels = divide_up(job.columns, PANEL_COLUMNS);
    return parallel_for(call, multiply_part, &job,
                        total / job.rows / job.columns * job.chunks * job.panels,
                        workers_for(call, times(total, job.depth) / LANES),
                        SLAB_DEPTH * PANEL_COLUMNS * sizeof(float));
}

const Operator MAT_MUL = {"MatMul", run};
