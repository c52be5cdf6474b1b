/* This file holds LITE_forward, LITE_wait and the callbacks.
 *
 * LITE_forward queues a run, and wakes the network's one worker thread. Whichever thread first
 * needs the result computes it, so a caller who waits at once keeps its warm caches. Touching one
 * of the network's tensors needs the result too. Once a run has proved too short for a thread,
 * later ones of that size take place inside LITE_forward, as all do where no thread can start. */
#include "network.h"

/* acquire also mends a network in a forked child, where its threads are gone. */
static void acquire(Network *n) {
    if (n->forks != fork_count()) {
        pthread_mutex_init(&n->lock, NULL);
        pthread_cond_init(&n->changed, NULL);
        if (n->state == RUN_COMPUTING) {
            /* The executor stopped anywhere, so its memory is given up. */
            Executor *executor = &n->binding->executor;
            executor->arena = (Arena){.limit = executor->arena.limit};
            note_fault(&n->fault, "the process was forked during this run", "run it again");
            n->state = RUN_ENDED, n->has_failed = n->is_unreported = true;
        }
        if (n->has_worker) n->shared.references--;
        n->has_worker = false, n->callbacks_made = n->callbacks_due, n->forks = fork_count();
    }
    pthread_mutex_lock(&n->lock);
}

static void unlock(Network *n) { pthread_mutex_unlock(&n->lock); }

static bool is_worker(const Network *n) {
    return n->has_worker && pthread_equal(n->worker, pthread_self());
}

static int64_t input_size(const Binding *b) {
    int64_t size = 1;
    for (int64_t i = 0; i < b->inputs.count; i++) size += count_of(b->fed + i);
    return size;
}

/* complete computes a queued run, or waits for the thread that does. The lock is held. */
static void complete(Network *n) {
    while (n->state == RUN_COMPUTING) pthread_cond_wait(&n->changed, &n->lock);
    if (n->state != RUN_QUEUED) return;
    n->state = RUN_COMPUTING;
    unlock(n);
    bool is_quick;
    const bool is_sound = compute_run(n->binding, n->plan, true, &n->fault, &is_quick);
    acquire(n);
    n->state = RUN_ENDED, n->has_failed = n->is_unreported = !is_sound;
    n->quick_size = is_quick ? input_size(n->binding) : 0;
    n->successes_due += is_sound && !n->owes_finish;
    n->owes_finish &= is_sound;
    pthread_cond_broadcast(&n->changed);
}

/* report records the last run's fault as this call's error. The lock is held. */
static int report(Network *n) {
    n->is_unreported = false;
    return refuse(n->fault.kind, "%s", n->fault.reason);
}

int await_run(Network *n, bool reports) {
    acquire(n);
    complete(n);
    const int status = reports && n->has_failed ? report(n) : 0;
    unlock(n);
    return status;
}

/* call_with_tensors calls a start or finish callback, if there is one. The lock is held. */
static void call_with_tensors(Network *n, Callback callback, bool of_outputs) {
    if (!callback.function || !n->binding) return;
    HELD Binding *b = retain(n->binding);
    Side *side = of_outputs ? &b->outputs : &b->inputs;
    for (int64_t i = 0; i < side->count; i++)
        side->ios[i].config_layout = as_lite_layout(&side->arrays[i]->layout);
    unlock(n);
    const char *call = begin_call("");
    if (callback.takes_data)
        ((LiteStartCallbackWithData)callback.function)(side->ios, side->handles, side->count,
                                                       callback.data);
    else ((LiteStartCallback)callback.function)(side->ios, side->handles, side->count);
    begin_call(call);
    acquire(n);
}

/* call_back makes the callbacks for one run that has ended. The lock is held. */
static void call_back(Network *n) {
    const Callback done = n->on_done;
    const bool is_success = n->successes_due > 0;
    n->successes_due -= is_success;
    unlock(n);
    if (done.takes_data) ((LiteAsyncCallbackWithData)done.function)(done.data);
    else ((LiteAsyncCallback)done.function)();
    acquire(n);
    if (is_success) complete(n), call_with_tensors(n, n->on_finish, true);
    n->callbacks_made++;
    pthread_cond_broadcast(&n->changed);
}

static void *work(void *shared) {
    HELD Network *n = shared;
    acquire(n);
    while (!n->is_closed)
        if (n->state == RUN_QUEUED || n->callbacks_made < n->callbacks_due) {
            complete(n);
            if (n->callbacks_made < n->callbacks_due) call_back(n);
        } else pthread_cond_wait(&n->changed, &n->lock);
    unlock(n);
    return NULL;
}

static bool start_worker(Network *n) {
    if (!n->has_worker && !(n->has_worker = start_thread(&n->worker, work, retain(n))))
        n->shared.references--;
    return n->has_worker;
}

void stop_worker(Network *n) {
    acquire(n);
    const bool has_worker = n->has_worker, is_own = is_worker(n), was_closed = n->is_closed;
    n->is_closed = true;
    pthread_cond_broadcast(&n->changed);
    unlock(n);
    if (was_closed || !has_worker) return;
    if (is_own) pthread_detach(n->worker);
    else pthread_join(n->worker, NULL);
}

/* await_callbacks waits for those that are due now. A callback cannot wait for itself. */
static void await_callbacks(Network *n) {
    const int64_t due = n->callbacks_due;
    while (n->has_worker && !is_worker(n) && !n->is_closed && n->callbacks_made < due)
        pthread_cond_wait(&n->changed, &n->lock);
}

void end_runs(Network *n) {
    acquire(n);
    complete(n);
    await_callbacks(n);
    complete(n);
    n->has_failed = n->is_unreported = n->owes_finish = false, n->quick_size = 0;
    unlock(n);
}

void replace_binding(Network *n, Binding *binding) {
    end_runs(n);
    acquire(n);
    Binding *earlier = n->binding;
    n->binding = binding;
    unlock(n);
    drop_binding(earlier);
}

static int forward(Network *n) {
    complete(n);
    n->has_failed = n->owes_finish = false;
    if (n->is_unreported) return report(n);
    call_with_tensors(n, n->on_start, false);
    complete(n);
    if (!n->binding || n->is_closed) return invalid("the network has been destroyed");
    MUST(prepare_run(n->binding, &n->plan));
    const bool calls_back = n->on_done.function;
    const bool is_short = n->settings.is_in_place || n->quick_size == input_size(n->binding);
    n->state = RUN_QUEUED, n->owes_finish = !calls_back, n->callbacks_due += calls_back;
    if ((calls_back || !is_short) && start_worker(n)) return pthread_cond_broadcast(&n->changed), 0;
    complete(n);
    if (calls_back) return call_back(n), 0;
    return n->has_failed ? report(n) : 0;
}

int LITE_forward(const LiteNetwork network) {
    LOADED(n, network);
    acquire(n);
    const int status = forward(n);
    unlock(n);
    return status;
}

int LITE_wait(const LiteNetwork network) {
    LOADED(n, network);
    acquire(n);
    complete(n);
    const int status = n->has_failed ? report(n) : 0;
    await_callbacks(n);
    n->has_failed &= n->is_unreported; /* A callback may have started a run that has failed too. */
    if (n->owes_finish && n->state == RUN_ENDED)
        n->owes_finish = false, call_with_tensors(n, n->on_finish, true);
    unlock(n);
    return status;
}

static int set_callback(Network *n, Callback *place, Callback callback) {
    if (place == &n->on_done && n->settings.is_in_place)
        return invalid("a network in CPU in-place mode cannot have an async callback");
    acquire(n);
    *place = callback;
    unlock(n);
    return 0;
}

#define SETTERS(name, Type, field)                                                            \
    int LITE_set_##name##_callback(LiteNetwork network, const Type callback) {                \
        NEEDS(callback);                                                                      \
        NETWORK(n, network);                                                                  \
        return set_callback(n, &n->field, (Callback){(void (*)(void))callback, NULL, false}); \
    }                                                                                         \
    int LITE_set_##name##_callback_with_userdata(LiteNetwork network,                         \
                                                 const Type##WithData callback, void *data) { \
        NEEDS(callback);                                                                      \
        NETWORK(n, network);                                                                  \
        return set_callback(n, &n->field, (Callback){(void (*)(void))callback, data, true});  \
    }
SETTERS(async, LiteAsyncCallback, on_done)
SETTERS(start, LiteStartCallback, on_start)
SETTERS(finish, LiteFinishCallback, on_finish)
