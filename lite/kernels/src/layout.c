/* These operators move an image's channels between layouts. Block(x) makes a blocked tensor, with
 * zeros after the last channel. Unblock(parts...) makes a planar tensor from blocked ones, and
 * Select(parts...) makes one blocked tensor from them. With `channels_last`, the planar side is (N,
 * H, W, C). */
#include "image.h"
#include "parallel.h"
#include "transpose.h"

enum { SPANS, CHANNELS_LAST };
enum { STRETCH = 512 }; /* An item of work has this many pixels. */

typedef struct {
    Image x;
    int64_t pixels, stretches;
    bool channels_last;
    float *y;
} Job;

typedef struct {
    int64_t item, first, count;
} Stretch;

static Stretch stretch_of(const Job *job, int64_t index) {
    const int64_t first = index % job->stretches * STRETCH;
    return (Stretch){index / job->stretches, first, min(job->pixels - first, STRETCH)};
}

/* These two turn up to LANES pixels of one block. The planes lie `step` apart. */
INLINE void block_square(vec *y, const float *x, int64_t step, int64_t channels, int64_t pixels) {
    vec rows[LANES];
    UNROLLED(i, LANES) rows[i] = i < channels ? load_some(x + i * step, pixels) : ZERO;
    transpose(rows);
    UNROLLED(i, LANES)
        if (i < pixels) y[i] = rows[i];
}

INLINE void unblock_square(float *y, const vec *x, int64_t step, Span span, int64_t pixels) {
    vec rows[LANES];
    UNROLLED(i, LANES) rows[i] = i < pixels ? x[i] : ZERO;
    transpose(rows);
    UNROLLED(i, LANES)
        if (i >= span.lane && i < span.lane + span.count)
            store_some(y + (i - span.lane) * step, rows[i], pixels);
}

static void block_stretch(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Stretch s = stretch_of(job, index);
    const int64_t channels = job->x.channels, pixels = job->pixels,
                  blocks = divide_up(channels, LANES);
    const int64_t channel_step = job->channels_last ? 1 : pixels,
                  pixel_step = job->channels_last ? channels : 1;
    for (int64_t block = 0; block < blocks; block++) {
        const float *x = span_of_item(job->x.spans, s.item) + block * LANES * channel_step +
                         s.first * pixel_step;
        vec *y = (vec *)job->y + (s.item * blocks + block) * pixels + s.first;
        const int64_t count = min(channels - block * LANES, LANES);
        for (int64_t p = 0; job->channels_last && p < s.count; p++)
            y[p] = load_some(x + p * channels, count);
        for (int64_t p = 0; !job->channels_last && p < s.count; p += LANES) {
            if (p + LANES <= s.count) block_square(y + p, x + p, pixels, count, LANES);
            else if (pixels == 1) *y = load_some(x, count);
            else block_square(y + p, x + p, pixels, count, s.count - p);
        }
    }
}

static void unblock_stretch(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Stretch s = stretch_of(job, index);
    const int64_t channels = job->x.channels, pixels = job->pixels;
    const int64_t channel_step = job->channels_last ? 1 : pixels,
                  pixel_step = job->channels_last ? channels : 1;
    float *y = job->y + s.item * channels * pixels + s.first * pixel_step;
    for (int64_t at = 0, channel = 0; at < job->x.span_count; channel += job->x.spans[at++].count) {
        const Span span = job->x.spans[at];
        const vec *x = (const vec *)span_of_item(&span, s.item) + s.first;
        float *to = y + channel * channel_step;
        if (job->channels_last || pixels == 1) {
            for (int64_t p = 0; p < s.count; p++) {
                const vec value = load_some((const float *)(x + p) + span.lane, span.count);
                store_some(to + p * channels, value, span.count);
            }
            continue;
        }
        for (int64_t p = 0; p < s.count; p += LANES) {
            if (p + LANES <= s.count) unblock_square(to + p, x + p, pixels, span, LANES);
            else unblock_square(to + p, x + p, pixels, span, s.count - p);
        }
    }
}

/* move_lanes moves `count` lanes of each pixel. A move to lane 0 also clears the block's other
 * lanes. */
static void move_lanes(vec *y, int64_t to, const vec *x, int64_t from, int64_t count,
                       int64_t pixels) {
    ivec lanes;
    for (int i = 0; i < LANES; i++) lanes[i] = i;
    const ivec moved = (lanes >= (int32_t)to) & (lanes < (int32_t)(to + count));
    for (int64_t p = 0; p < pixels; p++) {
        /* A shifted load reaches into a neighbouring pixel, which the first and the last may
         * lack. */
        vec value = x[p];
        if (from == to || (p > 0 && p + 1 < pixels))
            value = *(const vec *)((const float *)(x + p) + (from - to));
        else
            for (int64_t i = 0; i < count; i++) value[to + i] = x[p][from + i];
        y[p] = choose(moved, value, to ? y[p] : ZERO);
    }
}

static void select_stretch(const void *shared, int64_t index, void *scratch) {
    const Job *job = shared;
    const Stretch s = stretch_of(job, index);
    vec *y = (vec *)job->y + s.item * divide_up(job->x.channels, LANES) * job->pixels + s.first;
    int64_t slot = 0;
    for (const Span *span = job->x.spans; span < job->x.spans + job->x.span_count; span++) {
        const vec *x = (const vec *)span_of_item(span, s.item) + s.first;
        for (int64_t done = 0, count; done < span->count; done += count, slot += count) {
            count = min(span->count - done, LANES - slot % LANES);
            move_lanes(y + slot / LANES * job->pixels, slot % LANES, x, span->lane + done, count,
                       s.count);
        }
    }
}

static Status move(Call *call, Task *task) {
    Job job = {.channels_last = int_attribute(call, CHANNELS_LAST, 0)};
    Image *x = &job.x;
    TRY(read_image(call, 0, call->attributes[SPANS], x));
    REQUIRE(x->planar == (task == block_stretch), "its image has the wrong layout");
    if (x->planar && job.channels_last)
        *x = (Image){x->batch, x->channels, x->height, x->width, 1, x->spans, true};
    const int64_t slots =
        task == unblock_stretch ? x->channels : divide_up(x->channels, LANES) * LANES;
    const int64_t first[] = {x->batch, slots, x->height, x->width},
                  last[] = {x->batch, x->height, x->width, slots};
    void *y;
    TRY(make_output(call, 4, task == unblock_stretch && job.channels_last ? last : first, &y));
    job.y = y, job.pixels = x->height * x->width, job.stretches = divide_up(job.pixels, STRETCH);
    const int64_t workers = workers_for(call, times(x->batch * job.pixels, slots) / 2);
    return parallel_for(call, task, &job, x->batch * job.stretches, workers, 0);
}

static Status block(Call *call) { return move(call, block_stretch); }
static Status unblock(Call *call) { return move(call, unblock_stretch); }
static Status select_channels(Call *call) { return move(call, select_stretch); }

#define ATTRIBUTES                                                               \
    {                                                                            \
        [SPANS] = {"spans", INT64}, [CHANNELS_LAST] = { "channels_last", INT64 } \
    }
const Operator BLOCK = {"Block", block, FLOAT32, ATTRIBUTES};
const Operator UNBLOCK = {"Unblock", unblock, FLOAT32, ATTRIBUTES};
const Operator SELECT = {"Select", select_channels, FLOAT32, ATTRIBUTES};
