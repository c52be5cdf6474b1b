/* Resize(sizes, scale, bias, [residual], parts of the image...) resizes each plane to the height
 * and width in `sizes`, and applies an epilogue. `interpolation` says how. The places are computed
 * in float32, as in ONNX Runtime's Resize.
 *
 * A bilinear resize mixes two rows of the input into one, and then two of its pixels into each
 * result. */
#include "by_channel.h"
#include "parallel.h"

enum { INTERPOLATION = OWN_ATTRIBUTE };
enum { LARGEST_SIDE = 1 << 24, BAND_PIXELS = 512 };

/* A Mix is the two places that a result reads along one axis, with their weights. */
typedef struct {
    int64_t low, high;
    float low_weight, high_weight;
} Mix;

typedef struct {
    ByChannel layer;
    bool is_nearest;
    int64_t rows, columns, band, bands;
    const Mix *down, *across;
} Job;

static void find_mixes(Interpolation how, int64_t size, int64_t count, Mix *mixes) {
    const float scale = (float)count / size, last = size - 1;
    for (int64_t i = 0; i < count; i++) {
        float at = how == INTERPOLATION_HALF_PIXEL ? (i + 0.5f) / scale - 0.5f : i / scale;
        if (how == INTERPOLATION_ALIGN_CORNERS) at = count > 1 ? i * last / (count - 1) : 0;
        at = at < 0 || count == size ? (at < 0 ? 0 : i) : at > last ? last : at;
        const int64_t low = min(at, size - 1), high = min(low + 1, size - 1);
        mixes[i] = low < high ? (Mix){low, high, high - at, at - low} : (Mix){low, low, 0.5f, 0.5f};
    }
}

static void resize_band(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const ByChannel *layer = &job->layer;
    const int64_t plane = index / job->bands, block = plane % layer->x.span_count;
    const int64_t top = index % job->bands * job->band, width = layer->x.width;
    const int64_t columns = job->columns;
    const vec *x = (const vec *)span_of_item(layer->x.spans + block, plane / layer->x.span_count);
    const vec scale = layer->scale[block], bias = layer->bias[block];
    const Mix *across = job->across;
    const int64_t stop = min(top + job->band, job->rows);
    for (int64_t r = top; r < stop; r++) {
        const Mix down = job->down[r];
        const vec *upper = x + down.low * width, *lower = x + down.high * width;
        vec *y = layer->y + (plane * job->rows + r) * columns, *mixed = scratch;
        if (job->is_nearest && r > top && down.low == job->down[r - 1].low) {
            copy_vectors(y, y - columns, columns);
        } else if (job->is_nearest) {
            for (int64_t at = 0; at < columns; at++)
                y[at] = multiply_add(upper[across[at].low], scale, bias);
        } else {
            for (int64_t at = 0; at < width; at++)
                mixed[at] = scale_add(down.low_weight, upper[at], lower[at] * down.high_weight);
            for (int64_t at = 0; at < columns; at++) {
                const Mix m = across[at];
                const vec value =
                    scale_add(m.low_weight, mixed[m.low], mixed[m.high] * m.high_weight);
                y[at] = multiply_add(value, scale, bias);
            }
        }
    }
    finish_stretch(layer, block, (plane * job->rows + top) * columns, (stop - top) * columns);
}

static Status run(Call *call) {
    const Tensor *given = call->inputs;
    REQUIRE(call->input_count && given->type == INT64 && given->rank == 1 && given->shape[0] == 2,
            "it needs a height and a width");
    const int64_t *sizes = given->data, how = int_attribute(call, INTERPOLATION, 0);
    REQUIRE(min(sizes[0], sizes[1]) > 0 && max(sizes[0], sizes[1]) <= LARGEST_SIDE,
            "its height or its width is out of range");
    REQUIRE(how >= 0 && how < INTERPOLATION_COUNT, "its interpolation is unknown");
    Job job = {.is_nearest = how == INTERPOLATION_NEAREST, sizes[0], sizes[1]};
    const Image *x = &job.layer.x;
    TRY(read_by_channel(call, 1, sizes, &job.layer));
    void *memory;
    TRY(take_scratch(call, (job.rows + job.columns) * sizeof(Mix), &memory));
    Mix *mixes = memory;
    find_mixes(how, x->height, job.rows, mixes);
    find_mixes(how, x->width, job.columns, mixes + job.rows);
    job.down = mixes, job.across = mixes + job.rows;
    job.band = divide_up(BAND_PIXELS, job.columns), job.bands = divide_up(job.rows, job.band);
    const int64_t planes = x->batch * x->span_count;
    return parallel_for(call, resize_band, &job, planes * job.bands,
                        workers_for(call, times(planes, 6 * job.rows * job.columns)),
                        job.is_nearest ? 0 : x->width * VECTOR_BYTES);
}

const Operator RESIZE = {
    "Resize",
    run,
    FLOAT32,
    {[SPANS] = {"spans", INT64}, EPILOGUE_ATTRIBUTES, [INTERPOLATION] = {"interpolation", INT64}}};
