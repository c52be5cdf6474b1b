/* This file computes 3x3 int8 convolutions by Winograd's F(4x4, 3x3), in integers and with no
 * error.
 *
 * A worker transforms the 6x6 patches of a group of tiles into 36 positions, multiplies each
 * position with its weights in int8_gemm.c, and transforms each tile's 36 sums into 4x4 results.
 * The transformed inputs and weights fit 16 bits. int8_operands.py transforms the weights, and lays
 * them out as (panel, position, pair of input channels, channel of the panel). It scales them by 24
 * along each axis to avoid fractions, so a result comes out 576 = 9 * 64 times too large, modulo
 * 2**32. Nine has an inverse modulo 2**32, and a shift removes the 64. That leaves the result's low
 * 26 bits, and int8_operands.py checks that it has no more.
 *
 * For example, a sum of 10,000,000 comes out as 5,760,000,000, which wraps to 1,465,032,704.
 * Multiplying that by NINTH wraps to 640,000,000, and a shift by 6 bits gives 10,000,000. */
#include "int8_conv.h"

enum { TILE = 4, SIDE = 6, POSITIONS = SIDE * SIDE, MAX_TILES = 32, WORD_LANES = 2 * LANES };
#define NINTH 0x38e38e39u

typedef struct {
    const Int8Convolution *c;
    /* These count the tiles in a row, in an image, and in the whole batch. */
    int64_t tiles_w, per_item, tiles;
    /* A worker takes `group` tiles at a time, and one of `parts` parts of the panels. */
    int64_t group, parts;
    /* These strides lead from one position to the next, in bytes and in vectors. */
    int64_t input_stride, sum_stride;
    int32_t pixels[MAX_TILES + BLOCK_ROWS];
    const int32_t *offsets;
} Job;

typedef struct {
    int64_t item, top, left;
} Corner;

static Corner corner_of(const Job *job, int64_t tile) {
    const int64_t own = tile % job->per_item;
    return (Corner){tile / job->per_item, own / job->tiles_w * TILE, own % job->tiles_w * TILE};
}

INLINE void spread_line(const wvec d[SIDE], wvec y[SIDE]) {
    const wvec a = d[4] - d[2] * 4, b = d[3] - d[1] * 4, c = d[4] - d[2], e = d[3] - d[1];
    y[0] = (d[0] - d[2]) * 4 + c, y[1] = a + b, y[2] = a - b;
    y[3] = c + (e + e), y[4] = c - (e + e), y[5] = d[5] - d[3] - e * 4;
}

static void transform_input(const Job *job, Corner at, char *to) {
    const ByteImage *x = &job->c->x;
    const int16_t zero = job->c->zero;
    const uint8_t *sources[SIDE][SIDE];
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) {
            const int64_t row = at.top + i - x->pad[0], column = at.left + j - x->pad[1];
            const bool inside = row >= 0 && row < x->size[0] && column >= 0 && column < x->size[1];
            sources[i][j] = inside ? pixel_at(x, at.item, row, column) : NULL;
        }
    }
    const int64_t channels = x->channels, stride = job->input_stride;
    for (int64_t next = 0; next < channels; next += WORD_LANES) {
        /* The last vector of channels may overlap the one before it. */
        const int64_t first = min(next, channels - WORD_LANES);
        wvec rows[SIDE][SIDE], line[SIDE], made[SIDE];
        for (int i = 0; i < SIDE; i++) {
            UNROLLED(j, SIDE)
                line[j] = sources[i][j] ? bytes_as_words(sources[i][j] + first) - zero : (wvec){0};
            spread_line(line, rows[i]);
        }
        for (int j = 0; j < SIDE; j++) {
            UNROLLED(i, SIDE) line[i] = rows[i][j];
            spread_line(line, made);
            UNROLLED(i, SIDE) *(wvec *)(to + (i * SIDE + j) * stride + 2 * first) = made[i];
        }
    }
}

/* The weights of the last position were halved to fit 16 bits, so its sums count twice. */
INLINE void gather_line(const uvec m[SIDE], uvec y[TILE]) {
    const uvec a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], d = m[3] - m[4];
    y[0] = m[0] + a + c, y[1] = b + (d + d), y[2] = a + (c << 2),
    y[3] = b + (((d << 2) + m[5]) << 1);
}

static void transform_sums(const Job *job, Corner at, int64_t panel, const ivec *sums) {
    const Int8Convolution *c = job->c;
    const int64_t *out = c->x.out, stride = job->sum_stride;
    const int64_t rows = min(out[0] - at.top, TILE), columns = min(out[1] - at.left, TILE);
    _Alignas(64) ivec results[(TILE * TILE + 1) * PANEL_VECTORS];
    int64_t places[TILE * TILE];
    for (int v = 0; v < vectors_in(&c->result, panel); v++) {
        const ivec start = c->starts[panel * PANEL_VECTORS + v];
        uvec halves[SIDE][TILE], line[SIDE], made[TILE];
        UNROLLED(j, SIDE) {
            UNROLLED(i, SIDE) line[i] = (uvec)sums[(i * SIDE + j) * stride + v];
            gather_line(line, halves[j]);
        }
        UNROLLED(i, TILE) { /* What lies beyond the last column is overwritten, or never read. */
            UNROLLED(j, SIDE) line[j] = halves[j][i];
            gather_line(line, made);
            UNROLLED(j, TILE)
                results[(i * columns + j) * PANEL_VECTORS + v] =
                    wrapping_add((ivec)(made[j] * NINTH) >> 6, start);
        }
    }
    for (int64_t i = 0; i < rows; i++)
        UNROLLED(j, TILE)
            places[i * columns + j] = (at.item * out[0] + at.top + i) * out[1] + at.left + j;
    requantize(&c->result, panel, results, places, rows * columns);
}

static void run_group(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Int8Convolution *c = job->c;
    const int64_t part = index % job->parts, first = index / job->parts * job->group;
    const int64_t count = min(job->group, job->tiles - first), steps = c->x.channels / 2;
    ivec *sums = scratch;
    char *inputs = (char *)(sums + POSITIONS * job->sum_stride);
    Corner corners[MAX_TILES];
    for (int64_t i = 0; i < count; i++)
        transform_input(job, corners[i] = corner_of(job, first + i), inputs + job->pixels[i]);
    const int64_t stop = part_start(c->panels, job->parts, part + 1);
    for (int64_t panel = part_start(c->panels, job->parts, part); panel < stop; panel++) {
        Products p = {
            .operands = OPERANDS_WORDS,
            .pixels = job->pixels,
            .count = count,
            .offsets = job->offsets,
            .steps = steps,
            .vectors = vectors_in(&c->result, panel),
            .ahead_stride = prefetch_stride(count),
        };
        for (int64_t at = 0; at < POSITIONS; at++) {
            p.x = inputs + at * job->input_stride, p.sums = sums + at * job->sum_stride;
            p.weights =
                (const ivec *)c->weights->data + (panel * POSITIONS + at) * steps * PANEL_VECTORS;
            p.ahead = (uintptr_t)(p.weights + steps * PANEL_VECTORS);
            multiply_panel(&p);
        }
        for (int64_t i = 0; i < count; i++)
            transform_sums(job, corners[i], panel, sums + i * PANEL_VECTORS);
    }
}

Status int8_winograd(Call *call, const Int8Convolution *c) {
    const ByteImage *x = &c->x;
    for (int axis = 0; axis < 2; axis++)
        REQUIRE(x->window[axis] == 3 && x->stride[axis] == 1 && x->dilation[axis] == 1,
                "Winograd's algorithm takes a plain 3x3 window");
    REQUIRE(x->channels >= WORD_LANES && x->channels % 2 == 0,
            "Winograd's algorithm takes other channels");
    const int64_t steps = x->channels / 2;
    REQUIRE(is_tensor(c->weights, INT32, 2, (int64_t[]){c->panels * POSITIONS * steps, PANEL}),
            "its weights do not fit its channels");
    Job job = {c, .tiles_w = divide_up(x->out[1], TILE)};
    job.per_item = divide_up(x->out[0], TILE) * job.tiles_w, job.tiles = x->batch * job.per_item;
    const int64_t workers = workers_for(call, times(job.tiles, 4 * c->weights->shape[0]));
    const int64_t even = divide_up(job.tiles, divide_up(job.tiles, MAX_TILES));
    job.group = divide_up(even, BLOCK_ROWS / 2) * (BLOCK_ROWS / 2);
    job.group = min(job.group, MAX_TILES);
    const int64_t groups = divide_up(job.tiles, job.group);
    /* The panels are cut only if there are few groups, since each part transforms the inputs
     * again. */
    job.parts = groups >= 3 * workers ? 1 : min(groups % workers ? workers : 1, c->panels);
    /* Each stride is an odd number of cache lines, so that the positions fall into different
     * sets. */
    job.input_stride = (divide_up(job.group * 2 * x->channels, 64) | 1) * 64;
    job.sum_stride = (divide_up((job.group + BLOCK_ROWS) * PANEL, 16) | 1) * (16 / LANES);
    for (int64_t i = 0; i < job.group; i++) job.pixels[i] = i * 2 * x->channels;
    void *offsets;
    TRY(take_scratch(call, 4 * steps, &offsets));
    for (int64_t i = 0; i < steps; i++) ((int32_t *)offsets)[i] = 4 * i;
    job.offsets = offsets;
    const int64_t bytes = POSITIONS * (job.input_stride + job.sum_stride * VECTOR_BYTES);
    return parallel_for(call, run_group, &job, groups * job.parts, workers, bytes);
}
