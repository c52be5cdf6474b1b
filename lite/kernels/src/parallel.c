/* This file gives each worker a queue of items, and lets idle workers take from other queues. */
#include "parallel.h"

#include <stdatomic.h>

enum { CACHE_LINE = 64, MIN_INSTRUCTIONS = 10000 };

typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} Queue;

typedef struct {
    Task *task;
    const void *job;
    char *scratch;
    int64_t workers, scratch_bytes;
    Queue queues[MAX_WORKERS];
} Team;

int64_t workers_for(const Call *call, int64_t instructions) {
    return max(min(min(call->threads, MAX_WORKERS), instructions / MIN_INSTRUCTIONS), 1);
}

/* A worker starts on a range of its own, so that it meets the rows that it wrote in the layer
 * before. Then it helps the others. */
static void work(void *shared, size_t worker) {
    Team *team = shared;
    void *scratch = team->scratch ? team->scratch + worker * team->scratch_bytes : NULL;
    for (int64_t i = 0; i < team->workers; i++) {
        Queue *queue = team->queues + (worker + i) % team->workers;
        int64_t item;
        while ((item = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed)) <
               queue->end)
            team->task(team->job, item, scratch);
    }
}

Status parallel_for(Call *call, Task *task, const void *job, int64_t items, int64_t workers,
                    int64_t scratch_bytes) {
    if (!items) return NULL;
    workers = min(workers, items),
    scratch_bytes = divide_up(scratch_bytes, CACHE_LINE) * CACHE_LINE;
    void *scratch = NULL;
    if (scratch_bytes) TRY(take_scratch(call, times(workers, scratch_bytes), &scratch));
    if (workers == 1) {
        for (int64_t item = 0; item < items; item++) task(job, item, scratch);
        return NULL;
    }
    Team team;
    team.task = task, team.job = job, team.workers = workers;
    team.scratch = scratch, team.scratch_bytes = scratch_bytes;
    for (int64_t worker = 0; worker < workers; worker++) {
        atomic_init(&team.queues[worker].next, part_start(items, workers, worker));
        team.queues[worker].end = part_start(items, workers, worker + 1);
    }
    return run_workers(call, workers, work, &team);
}
