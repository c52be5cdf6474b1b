/* This file implements pool.h. */
#include "pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "denormals.h"

enum { MAX_THREADS = 64 };

struct Pool {
    /* Each worker has a bit. Whoever clears it does that worker's share, and may read the job. */
    _Atomic uint64_t unclaimed;
    _Atomic int64_t unfinished;
    void (*work)(void *, size_t);
    void *job;
    _Atomic bool is_running, is_closing;
    _Atomic int sleepers, numbered;
    int forks, helper_count;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t helpers[MAX_THREADS];
};

static bool try_share(Pool *pool, int worker) {
    const uint64_t bit = UINT64_C(1) << worker;
    if (!(pool->unclaimed & bit) || !(atomic_fetch_and(&pool->unclaimed, ~bit) & bit)) return false;
    pool->work(pool->job, worker);
    pool->unfinished--;
    return true;
}

static void *help(void *shared) {
    Pool *pool = shared;
    const int worker = ++pool->numbered;
    set_flags(get_flags() | FLUSH);
    for (int64_t turns = 0; !pool->is_closing;) {
        if (try_share(pool, worker)) turns = 0;
        else if (!pool->is_running || !keep_waiting(&turns)) {
            pthread_mutex_lock(&pool->lock);
            pool->sleepers++;
            if (!(pool->unclaimed >> worker & 1) && !pool->is_closing)
                pthread_cond_wait(&pool->wake, &pool->lock);
            pool->sleepers--;
            pthread_mutex_unlock(&pool->lock);
            turns = 0;
        }
    }
    return NULL;
}

static void wake_all(Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
}

Pool *make_pool(int64_t threads) {
    Pool *pool = calloc(1, sizeof *pool);
    if (!pool) return NULL;
    pool->forks = fork_count();
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    while (pool->helper_count + 1 < threads && pool->helper_count + 1 < MAX_THREADS &&
           start_thread(pool->helpers + pool->helper_count, help, pool))
        pool->helper_count++;
    return pool;
}

bool is_inherited(const Pool *pool) { return pool->forks != fork_count(); }

void free_pool(Pool *pool) {
    if (pool && !is_inherited(pool)) {
        pool->is_closing = true;
        wake_all(pool);
        for (int i = 0; i < pool->helper_count; i++) pthread_join(pool->helpers[i], NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->lock);
    }
    free(pool);
}

void share_work(Pool *pool, int64_t count, void (*work)(void *, size_t), void *job) {
    pool->work = work, pool->job = job;
    pool->unfinished = count - 1;
    pool->is_running = true;
    pool->unclaimed = UINT64_MAX >> (MAX_THREADS - count) & ~UINT64_C(1);
    if (pool->sleepers) wake_all(pool);
    work(job, 0);
    for (int worker = 1; worker < count; worker++) try_share(pool, worker);
    for (int64_t turns = 0; pool->unfinished;) keep_waiting(&turns);
}

void let_sleep(Pool *pool) { pool->is_running = false; }
