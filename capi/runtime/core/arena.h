/* An arena holds the values and the scratch of a run, each in the first gap that fits it.
 *
 * It keeps its memory between runs. A run with the shapes of the one before asks for the same sizes
 * in the same order, gets the same places, and so allocates nothing. */
#pragma once

#include "system.h"

enum { MAX_CHUNKS = 48 }; /* Each chunk is at least as large as all before it. */

typedef struct {
    int chunk;
    size_t start, end;
} Placement;

typedef struct {
    Bytes chunks[MAX_CHUNKS];
    int chunk_count;
    Placement *taken; /* They are in order of chunk and start. */
    size_t taken_count, taken_room;
    uint64_t used, peak, limit; /* A limit of 0 is none. */
} Arena;

/* arena_take gives memory on a cache line, or NULL if there is none or the limit forbids it. */
void *arena_take(Arena *arena, uint64_t size);
void arena_give_back(Arena *arena, const void *data);

/* arena_clear takes everything back. It frees the memory if the run has used only a small part. */
void arena_clear(Arena *arena);
void arena_free(Arena *arena);
