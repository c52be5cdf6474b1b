/* This file implements walk.h. */
#include "walk.h"

#include "parallel.h"

enum { ITEMS_FOR_EACH_WORKER = 4 };

typedef struct {
    const Walk *walk;
    Row *row;
    const void *job;
    int64_t total, items;
} Rows;

void begin_walk(Walk *walk, int64_t rank, const int64_t *shape) {
    walk->rank = rank, walk->streams = 0;
    for (int64_t axis = 0; axis < rank; axis++) walk->shape[axis] = shape[axis];
}

void add_stream(Walk *walk, const void *start, const int64_t *steps) {
    for (int64_t axis = 0; axis < walk->rank; axis++)
        walk->steps[axis][walk->streams] = steps[axis];
    walk->starts[walk->streams++] = (char *)start;
}

void dense_steps(const Tensor *x, int64_t *steps) {
    for (int64_t axis = x->rank - 1, step = size_of(x->type); axis >= 0; step *= x->shape[axis--])
        steps[axis] = step;
}

void add_tensor(Walk *walk, const Tensor *x) {
    int64_t steps[MAX_RANK] = {0}, *own = steps + walk->rank - x->rank;
    dense_steps(x, own);
    for (int64_t axis = 0; axis < x->rank; axis++) own[axis] *= x->shape[axis] != 1;
    add_stream(walk, x->data, steps);
}

/* merge_axes drops the axes of size 1, and joins those that follow each other in every stream. */
static void merge_axes(Walk *w) {
    int64_t rank = 0;
    for (int64_t axis = 0; axis < w->rank; axis++) {
        const int64_t size = w->shape[axis];
        if (size == 1) continue;
        bool joins = rank > 0;
        for (int64_t s = 0; joins && s < w->streams; s++)
            joins = w->steps[rank - 1][s] == w->steps[axis][s] * size;
        if (joins) w->shape[rank - 1] *= size;
        else w->shape[rank++] = size;
        for (int64_t s = 0; s < w->streams; s++) w->steps[rank - 1][s] = w->steps[axis][s];
    }
    if (!rank) w->shape[0] = 1, memset(w->steps[0], 0, sizeof w->steps[0]);
    w->rank = max(rank, 1);
}

static void walk_part(const void *shared, int64_t item, void *scratch) {
    const Rows *rows = shared;
    const Walk *w = rows->walk;
    const int64_t last = w->rank - 1, first = part_start(rows->total, rows->items, item);
    int64_t index[MAX_RANK], offsets[MAX_STREAMS] = {0};
    for (int64_t axis = last, rest = first; axis >= 0; axis--) {
        index[axis] = rest ? rest % w->shape[axis] : 0, rest = rest ? rest / w->shape[axis] : 0;
        for (int64_t s = 0; s < w->streams; s++) offsets[s] += index[axis] * w->steps[axis][s];
    }
    for (int64_t left = part_start(rows->total, rows->items, item + 1) - first; left;) {
        const int64_t count = min(left, w->shape[last] - index[last]);
        char *at[MAX_STREAMS];
        for (int64_t s = 0; s < w->streams; s++) at[s] = w->starts[s] + offsets[s];
        rows->row(rows->job, at, w->steps[last], count);
        if (!(left -= count)) return;
        int64_t axis = last;
        do {
            for (int64_t s = 0; s < w->streams; s++) offsets[s] -= index[axis] * w->steps[axis][s];
            index[axis--] = 0;
        } while (index[axis] + 1 == w->shape[axis]);
        index[axis]++;
        for (int64_t s = 0; s < w->streams; s++) offsets[s] += w->steps[axis][s];
    }
}

Status walk_rows(Call *call, Walk *walk, Row *row, const void *job, int64_t cost) {
    Rows rows = {walk, row, job, product_of(walk->shape, walk->rank), 1};
    if (!rows.total) return NULL;
    merge_axes(walk);
    const int64_t workers = call ? workers_for(call, rows.total * cost / 2) : 1;
    if (workers == 1) return walk_part(&rows, 0, NULL), NULL;
    rows.items = workers * ITEMS_FOR_EACH_WORKER;
    return parallel_for(call, walk_part, &rows, rows.items, workers, 0);
}

#define COPY_ROW(size)                                                                           \
    static void copy_##size(const void *job, char *const *at, const int64_t *steps,              \
                            int64_t count) {                                                     \
        char *restrict to = at[0];                                                               \
        const char *restrict from = at[1];                                                       \
        const int64_t to_step = steps[0], step = steps[1];                                       \
        if (to_step == size && step == size) memcpy(to, from, count * size);                     \
        else if (to_step == size && !step)                                                       \
            for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from, size);               \
        else                                                                                     \
            for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * step, size); \
    }
COPY_ROW(1)
COPY_ROW(2)
COPY_ROW(4)
COPY_ROW(8)

Status copy_elements(Call *call, Walk *walk, int64_t element_size) {
    static Row *const rows[] = {[1] = copy_1, [2] = copy_2, [4] = copy_4, [8] = copy_8};
    return walk_rows(call, walk, rows[element_size], NULL, 1);
}
