/* This file implements arena.h. */
#include "arena.h"

#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

/* AddressSanitizer is told which bytes are in use. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GUARD = 64 };
#else
#define ASAN_POISON_MEMORY_REGION(data, size) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(data, size) (void)0
enum { GUARD = 0 };
#endif

enum { LEAST_CHUNK = 64 << 10, WORTH_FREEING = 64 << 20 };

static uint64_t capacity(const Arena *arena) {
    uint64_t total = 0;
    for (int i = 0; i < arena->chunk_count; i++) total += arena->chunks[i].size;
    return total;
}

/* add_chunk leaves room for a few values of this size. Pages cost nothing until they are used. */
static bool add_chunk(Arena *arena, uint64_t size) {
    if (arena->chunk_count == MAX_CHUNKS) return false;
    Bytes *chunk = arena->chunks + arena->chunk_count;
    const uint64_t generous = 4 * size + capacity(arena) + LEAST_CHUNK;
    if (!allocate_bytes(generous, chunk) && !allocate_bytes(size, chunk)) return false;
    ASAN_POISON_MEMORY_REGION(chunk->data, chunk->size);
    arena->chunk_count++;
    return true;
}

static bool make_room(Arena *arena) {
    if (arena->taken_count < arena->taken_room) return true;
    const size_t room = 2 * arena->taken_room + 32;
    Placement *larger = realloc(arena->taken, room * sizeof *larger);
    if (larger) arena->taken = larger, arena->taken_room = room;
    return larger;
}

void *arena_take(Arena *arena, uint64_t size) {
    if (size > PTRDIFF_MAX / 2 || size > UINT64_C(1) << 56) return NULL;
    const size_t padded = (size + GUARD + 63 + !size) / 64 * 64;
    if ((arena->limit && arena->used + padded > arena->limit) || !make_room(arena)) return NULL;
    Placement *next = arena->taken, *const last = next + arena->taken_count;
    for (int chunk = 0; chunk < arena->chunk_count || add_chunk(arena, padded); chunk++) {
        size_t start = 0;
        while (next < last && next->chunk == chunk && next->start - start < padded)
            start = next++->end;
        if (arena->chunks[chunk].size - start < padded) continue;
        memmove(next + 1, next, (last - next) * sizeof *next);
        *next = (Placement){chunk, start, start + padded};
        arena->taken_count++, arena->used += padded;
        if (arena->used > arena->peak) arena->peak = arena->used;
        ASAN_UNPOISON_MEMORY_REGION(arena->chunks[chunk].data + start, size);
        return arena->chunks[chunk].data + start;
    }
    return NULL;
}

void arena_give_back(Arena *arena, const void *data) {
    Placement *own = arena->taken;
    while (arena->chunks[own->chunk].data + own->start != data) own++;
    ASAN_POISON_MEMORY_REGION(data, own->end - own->start);
    arena->used -= own->end - own->start;
    memmove(own, own + 1, (arena->taken + --arena->taken_count - own) * sizeof *own);
}

void arena_clear(Arena *arena) {
    while (arena->taken_count) {
        const Placement *first = arena->taken;
        arena_give_back(arena, arena->chunks[first->chunk].data + first->start);
    }
    if (capacity(arena) > WORTH_FREEING + 32 * arena->peak) arena_free(arena);
    arena->peak = 0;
}

void arena_free(Arena *arena) {
    for (int i = 0; i < arena->chunk_count; i++) release_bytes(arena->chunks + i);
    free(arena->taken);
    *arena = (Arena){.limit = arena->limit};
}
