/* A pool is the threads that help one network's runs. They spin between the steps of a run, and
 * sleep when it has ended. */
#pragma once

#include "system.h"

typedef struct Pool Pool;

/* make_pool starts the helpers of a team of `threads`, or as many as can start. It gives NULL if
 * there is no memory. */
Pool *make_pool(int64_t threads);
void free_pool(Pool *pool);

/* is_inherited tells whether the pool is a parent process's, whose threads are not here. */
bool is_inherited(const Pool *pool);

/* share_work calls `work` once for each number below `count`, which is at most 64. The caller does
 * the work of any helper that is late. */
void share_work(Pool *pool, int64_t count, void (*work)(void *job, size_t worker), void *job);

/* let_sleep tells the helpers that the run has ended. */
void let_sleep(Pool *pool);
