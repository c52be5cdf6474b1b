/* Linear(x, filter, bias, [residual]) multiplies each row of `x` with a matrix of `output_count`
 * columns, and applies an epilogue. The filter lies as (block of outputs, input, LANES).
 *
 * A worker takes a chunk of rows and a share of the outputs. It cuts the inputs into slabs, so that
 * the chunk's slab stays in the L2 cache while the weights pass over it, a panel of a few blocks at
 * a time. The next panel is prefetched meanwhile. Each slab is summed by itself and then added,
 * which also keeps the rounding error of a long sum small. */
#include "epilogue.h"
#include "image.h"
#include "parallel.h"
#include "row_gemm.h"

enum { OUTPUTS, ACTIVATIONS, NUMBERS, RESIDUAL };
enum { PANEL = TILE_BLOCKS * LANES };
enum { SLAB = 768, CHUNK = 240, SMALL_CHUNK = 48, CACHED_WEIGHT_BYTES = 400 << 10 };

typedef struct {
    const float *x, *residual;
    const vec *filter, *bias;
    float *y;
    Epilogue epilogue;
    int64_t rows, inputs, outputs, panels, slabs, chunks, shares, ahead_step;
} Job;

/* The microkernel clips by itself. Any other epilogue follows it. */
static bool is_simple(const Epilogue *e) { return e->kind <= ACTIVATION_KIND_CLIP && !e->residual; }

/* prefetch_tile asks for a tile's places in `y` or the residual, which else would come from memory
 * one by one at its end. */
static void prefetch_tile(const float *corner, int64_t step, int rows, int64_t columns) {
    for (int r = 0; r < rows; r++)
        for (int64_t at = 0; at < columns; at += 16)
            prefetch_near((uintptr_t)(corner + r * step + at));
}

/* finish_tile applies the epilogue to the sums of a tile, and stores its `columns` columns. */
static void finish_tile(const Job *job, vec *sums, int64_t at, int rows, int64_t columns) {
    vec residual[TILE_ROWS * TILE_BLOCKS];
    const int blocks = divide_up(columns, LANES);
    const int64_t outputs = job->outputs;
#define EACH_VECTOR(step)                                                   \
    for (int64_t r = 0, i = 0, place = at; r < rows; r++, place += outputs) \
        if (columns == PANEL)                                               \
            UNROLLED(b, TILE_BLOCKS) step(i++, place + b * LANES, LANES);   \
        else                                                                \
            for (int b = 0; b < blocks; b++)                                \
                step(i++, place + b * LANES, min(columns - b * LANES, LANES));
#define LOAD(i, place, count) residual[i] = load_some(from + place, count)
#define STORE(i, place, count) store_some(y + place, sums[i], count)
    const float *from = job->residual;
    float *y = job->y;
    if (from) {
        EACH_VECTOR(LOAD)
    }
    if (!is_simple(&job->epilogue)) finish(&job->epilogue, 0, sums, residual, rows * blocks);
    EACH_VECTOR(STORE)
}

/* multiply_panel adds one slab's products to one panel of some rows. The sums so far lie in `y`. If
 * the panel ends within a block, they lie in `ragged`. */
static void multiply_panel(const Job *job, int64_t top, int64_t rows, int64_t slab, int64_t panel,
                           const vec *next, vec *ragged) {
    const int64_t first = part_start(job->inputs, job->slabs, slab), left = panel * PANEL;
    const int64_t depth = part_start(job->inputs, job->slabs, slab + 1) - first;
    const int64_t columns = min(job->outputs - left, PANEL), blocks = divide_up(columns, LANES);
    const Epilogue *e = &job->epilogue;
    const bool is_last = slab + 1 == job->slabs;
    const bool finishes = is_last && (!is_simple(e) || columns % LANES);
    const Grid kept = columns % LANES
                          ? (Grid){(float *)ragged, PANEL, LANES}
                          : (Grid){job->y + top * job->outputs + left, job->outputs, LANES};
    RowGemm g = {.x = job->x + top * job->inputs + first,
                 .x_stride = job->inputs,
                 .depth = depth,
                 .weights = job->filter + panel * TILE_BLOCKS * job->inputs + first,
                 .weight_stride = job->inputs,
                 .start = slab ? kept : (Grid){(float *)job->bias + left, 0, LANES},
                 .y = kept,
                 .clips = is_last && is_simple(e) && e->kind == ACTIVATION_KIND_CLIP,
                 .low = e->alpha,
                 .high = e->beta,
                 .ahead_step = job->ahead_step};
    vec sums[TILE_ROWS * TILE_BLOCKS];
    for (int64_t done = 0, tile = 0, count; done < rows; done += count, tile++) {
        count = tile_rows(rows - done);
        /* Each tile prefetches a part of one of the next panel's blocks. */
        g.ahead = (uintptr_t)next + tile % TILE_BLOCKS * job->inputs * VECTOR_BYTES +
                  tile / TILE_BLOCKS * (depth / TERMS_AT_ONCE) * g.ahead_step;
        const int64_t at = (top + done) * job->outputs + left;
        if (job->panels > 1) prefetch_tile(job->y + at, job->outputs, count, columns);
        if (job->residual && is_last)
            prefetch_tile(job->residual + at, job->outputs, count, columns);
        if (finishes) g.y = (Grid){(float *)sums, blocks * LANES, LANES};
        multiply_tile(&g, count, blocks);
        if (finishes) finish_tile(job, sums, at, count, columns);
    }
}

static void multiply_chunk(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const int64_t chunk = index / job->shares, share = index % job->shares;
    const int64_t top = part_start(job->rows, job->chunks, chunk);
    const int64_t rows = part_start(job->rows, job->chunks, chunk + 1) - top;
    const int64_t first = part_start(job->panels, job->shares, share);
    const int64_t stop = part_start(job->panels, job->shares, share + 1);
    for (int64_t slab = 0; slab < job->slabs; slab++)
        for (int64_t panel = first; panel < stop; panel++) {
            const bool is_last = panel + 1 == stop;
            const int64_t next = (is_last ? first : panel + 1) * TILE_BLOCKS * job->inputs +
                                 part_start(job->inputs, job->slabs, (slab + is_last) % job->slabs);
            multiply_panel(job, top, rows, slab, panel, job->filter + next, scratch);
        }
}

static Status run(Call *call) {
    const Attribute *a = call->attributes;
    const Tensor *x = call->inputs;
    Job job = {.outputs = int_attribute(call, OUTPUTS, 0), .rows = 1};
    REQUIRE(call->input_count && x->type == FLOAT32 && x->rank > 0 && x->rank <= MAX_RANK,
            "it takes rows of float32");
    TRY(read_epilogue(a[ACTIVATIONS], a[NUMBERS], a[RESIDUAL], &job.epilogue));
    REQUIRE(job.epilogue.kind != ACTIVATION_KIND_PRELU, "it has no slopes");
    int64_t shape[MAX_RANK];
    for (int64_t axis = 0; axis < x->rank - 1; axis++)
        job.rows = times(job.rows, shape[axis] = x->shape[axis]);
    job.x = x->data, job.inputs = x->shape[x->rank - 1], shape[x->rank - 1] = job.outputs;
    REQUIRE(job.inputs > 0 && job.outputs > 0 && job.outputs < INT32_MAX,
            "its matrix is empty or too large");
    const int64_t blocks = divide_up(job.outputs, LANES);
    TRY(read_floats(call, 1, 3, (int64_t[]){blocks, job.inputs, LANES}, &job.filter));
    TRY(read_bias(call, 2, blocks, &job.epilogue, &job.bias));
    if (job.epilogue.residual) {
        const vec *residual;
        TRY(read_floats(call, 3, x->rank, shape, &residual));
        job.residual = (const float *)residual;
    }
    void *y;
    TRY(make_output(call, x->rank, shape, &y));
    if (!job.rows) return NULL;
    job.y = y, job.panels = divide_up(blocks, TILE_BLOCKS), job.slabs = divide_up(job.inputs, SLAB);
    const int64_t workers = workers_for(call, times(blocks * job.inputs, max(job.rows, TILE_ROWS)));
    /* Weights that stay in the cache may be read often, so their chunks can be small. */
    const bool stays = blocks * job.inputs * VECTOR_BYTES < CACHED_WEIGHT_BYTES;
    job.chunks = divide_up(job.rows, stays ? SMALL_CHUNK : CHUNK), job.shares = 1;
    /* Workers share the outputs where those divide well, and else the rows. */
    if (workers > 1 && job.chunks < 4 * workers) {
        if (job.panels % workers == 0 || job.panels >= 4 * workers ||
            job.rows < workers * TILE_ROWS)
            job.shares = min(workers, job.panels);
        else job.chunks = min(divide_up(job.chunks, workers) * workers, job.rows);
    }
    const int64_t parts = max(divide_up(job.rows, job.chunks * TILE_ROWS) / TILE_BLOCKS, 1);
    job.ahead_step = min(divide_up(TERMS_AT_ONCE * VECTOR_BYTES, parts), 128);
    const bool keeps_ragged = job.outputs % LANES;
    return parallel_for(call, multiply_chunk, &job, job.chunks * job.shares, workers,
                        keeps_ragged * divide_up(job.rows, job.chunks) * PANEL * sizeof(float));
}

const Operator LINEAR = {
    "Linear",
    run,
    FLOAT32,
    {[OUTPUTS] = {"output_count", INT64}, EPILOGUE_ATTRIBUTES},
};
