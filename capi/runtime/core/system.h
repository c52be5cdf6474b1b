/* This header holds what differs between operating systems. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "symbols.h"

/* Bytes are memory that starts on a cache line, or a file's contents. */
typedef struct {
    uint8_t *data;
    size_t size;
    void *allocation; /* It is NULL if the bytes are mapped. */
} Bytes;

/* allocate_bytes gives false if there is no memory. The bytes start as zeros. */
bool allocate_bytes(uint64_t size, Bytes *bytes);
void release_bytes(Bytes *bytes);

/* read_file maps a file, or else reads it. It gives 0, or an error number. */
int read_file(const char *path, Bytes *bytes);

int64_t usable_processors(void);
double seconds_now(void);

bool start_thread(pthread_t *thread, void *(*body)(void *), void *argument);

/* keep_waiting spends a moment of a busy wait, and gives false once that has lasted long. */
bool keep_waiting(int64_t *turns);

/* fork_count grows in a forked child, which has none of its parent's other threads. */
int fork_count(void);
