/* A Walk visits every index of a shape in several arrays at once, a row at a time. Each array is a
 * stream with its own steps, so one walk serves broadcasting, slicing and transposing alike. */
#pragma once

#include "step.h"

enum { MAX_STREAMS = 4 };

typedef struct {
    int64_t rank, shape[MAX_RANK], streams;
    char *starts[MAX_STREAMS];
    int64_t steps[MAX_RANK][MAX_STREAMS]; /* Steps count bytes. */
} Walk;

/* A Row handles `count` elements, which start at `at` in each stream and lie `steps` apart. */
typedef void Row(const void *job, char *const *at, const int64_t *steps, int64_t count);

void begin_walk(Walk *walk, int64_t rank, const int64_t *shape);
void add_stream(Walk *walk, const void *start, const int64_t *steps);

/* add_tensor adds a dense array, which is broadcast to the walk's shape. */
void add_tensor(Walk *walk, const Tensor *x);

/* dense_steps gives the steps of a dense array's axes. */
void dense_steps(const Tensor *x, int64_t *steps);

/* walk_rows shares the rows among threads, if they are many and each element has this `cost`. With
 * no call, it visits them in order on this thread, and cannot fail. */
Status walk_rows(Call *call, Walk *walk, Row *row, const void *job, int64_t cost);

/* copy_elements copies from a walk's second stream to its first. They need no alignment. */
Status copy_elements(Call *call, Walk *walk, int64_t element_size);
