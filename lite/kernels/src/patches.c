/* Patches(images) gives the windows of planar images (N, C, H, W), padded with zeros, as (N, C,
 * rows, columns, window height, window width). */
#include <string.h>

#include "image.h"
#include "parallel.h"

enum { WINDOW };
enum { LONG_ROW = 16 }; /* From this length on, memcpy is faster than a loop. */

typedef struct {
    const float *x;
    float *y;
    Window window;
    int64_t height, width, rows, columns;
} Job;

static inline void copy_row(const float *x, int64_t left, int64_t width, Extent w, float *y) {
    if (w.size >= LONG_ROW && w.dilation == 1 && left >= 0 && left + w.size <= width)
        memcpy(y, x + left, w.size * sizeof *y);
    else
        for (int64_t j = 0, at = left; j < w.size; j++, at += w.dilation)
            y[j] = at >= 0 && at < width ? x[at] : 0;
}

/* copy_windows copies one row of one plane's windows. */
static void copy_windows(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Extent h = job->window.h, w = job->window.w;
    const float *plane = job->x + index / job->rows * job->height * job->width;
    const int64_t top = index % job->rows * h.stride - h.before;
    float *y = job->y + index * job->columns * taps(&job->window);
    for (int64_t column = 0; column < job->columns; column++)
        for (int64_t i = 0, row = top; i < h.size; i++, row += h.dilation, y += w.size) {
            const bool inside = row >= 0 && row < job->height;
            copy_row(plane + inside * row * job->width, column * w.stride - w.before,
                     inside * job->width, w, y);
        }
}

static Status run(Call *call) {
    const Tensor *x = call->inputs;
    REQUIRE(call->input_count == 1 && x->type == FLOAT32 && x->rank == 4, "it takes one image");
    Job job = {.x = x->data, .height = x->shape[2], .width = x->shape[3]};
    TRY(read_window(call->attributes[WINDOW], &job.window));
    TRY(count_positions(&job.window, job.height, job.width, &job.rows, &job.columns));
    const int64_t shape[] = {x->shape[0], x->shape[1],       job.rows,
                             job.columns, job.window.h.size, job.window.w.size};
    const int64_t items = times(times(shape[0], shape[1]), job.rows);
    const int64_t numbers = times(times(items, job.columns), taps(&job.window));
    REQUIRE(numbers < INT64_C(1) << 40, "the result is too large");
    void *y;
    TRY(make_output(call, 6, shape, &y));
    job.y = y;
    return parallel_for(call, copy_windows, &job, items, workers_for(call, numbers / 4), 0);
}

const Operator PATCHES = {"Patches", run, FLOAT32, {[WINDOW] = {"window", INT64}}};
