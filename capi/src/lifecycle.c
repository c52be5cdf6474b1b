/* Starts the core at the first call, and keeps it safe through the host's forks and exit.
 * Python is never finalized. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "front.h"

enum { STARTER_STACK = 8 << 20, MOST_MILLISECONDS_TO_REST = 10000 };

static _Atomic enum { UNSTARTED, STARTING, READY, BROKEN } state;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static char why_broken[MESSAGE_SIZE];
static LiteLink core = {.entries = entries, .entry_count = ENTRY_COUNT, .fail = fail};
static int (*host_python_runs)(void); /* NULL where the interpreter is our own */

static atomic_bool exiting;
static atomic_int forks, calls;     /* in progress */
static _Thread_local int own_calls; /* more than one inside a callback */
static _Thread_local bool prepared_fork;

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL); }

/* Lets the other threads' calls and the background passes end. A callback may never return, so
 * the wait has a limit. */
static void come_to_rest(void) {
    for (int waited = 0; calls > own_calls; waited++) {
        if (waited == MOST_MILLISECONDS_TO_REST) return;
        pause_briefly();
    }
    if (state == READY && !host_python_runs) core.settle();
}

/* ---- Exit ---- */

/* ONNX Runtime's static objects are about to be destroyed, so nothing may be using them. */
static void drain(void) {
    if (!atomic_exchange(&exiting, true)) come_to_rest();
}

/* ---- Fork. A Python host prepares its interpreter by itself. ---- */

static bool in_callback(void) {
    return own_calls || (state == READY && !host_python_runs && core.in_python());
}

/* Any lock that another thread holds, in Python or in ONNX Runtime, stays locked in the child. */
static void before_fork(void) {
    forks++;
    if (state != UNSTARTED && !host_python_runs && !in_callback()) come_to_rest();
    prepared_fork = state == READY && !host_python_runs;
    if (prepared_fork) core.before_fork();
}

static void after_fork_in_parent(void) {
    if (prepared_fork) core.after_fork_in_parent();
    forks--;
}

/* Counts a call in, after any fork. A callback goes ahead, as a call may be waiting for it. */
static void admit(void) {
    calls++;
    while (forks && !host_python_runs && !in_callback()) {
        calls--;
        while (forks) pause_briefly();
        calls++;
    }
    own_calls++;
}

static void after_fork_in_child(void) {
    forks = 0;
    calls = own_calls;
    pthread_mutex_init(&start_lock, NULL);
    if (prepared_fork) {
        core.after_fork_in_child();
    } else if (state == STARTING || (state == READY && !host_python_runs)) {
        strcpy(why_broken, "the process was forked while another thread was starting it");
        state = BROKEN;
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* ---- Start ---- */

static int start_core(void) {
    char site[PATH_MAX], file[PATH_MAX], executable[PATH_MAX];
    if (find_core(site, file)) return -1;
    const char* (*version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    if (version && strncmp(version(), PYTHON_VERSION ".", strlen(PYTHON_VERSION ".")))
        return failf("it is built for Python " PYTHON_VERSION ", and this process holds %.*s",
                     (int)strcspn(version(), " "), version());
    if (!host_python_runs && find_python(site, executable)) return -1;
    if (!version && load_libpython(executable)) return -1;
    void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    LiteCoreStart* start = library ? dlsym(library, "lite_core_start") : NULL;
    if (!start) return fail(dlerror());
    return start(&core, host_python_runs ? NULL : executable, site);
}

static void* try_start(void* unused) {
    own_calls++; /* an import that forks must not wait for the start */
    if (start_core()) snprintf(why_broken, sizeof why_broken, "%s", LITE_get_last_error());
    own_calls--;
    return unused;
}

/* The caller's stack may be too small for the imports. Threads that they create inherit a mask
 * that keeps the host's signals away. */
static void start_on_own_thread(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STARTER_STACK);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, try_start, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        snprintf(why_broken, sizeof why_broken, "there is no thread for it: %s", strerror(error));
    else
        pthread_join(thread, NULL);
}

static bool started(void) {
    pthread_mutex_lock(&start_lock);
    if (state == UNSTARTED) {
        int (*python_runs)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
        if (python_runs && python_runs()) host_python_runs = python_runs;
        state = STARTING;
        atexit(drain);
        if (host_python_runs)
            try_start(NULL);
        else
            start_on_own_thread();
        atexit(drain);
        state = why_broken[0] ? BROKEN : READY;
    }
    pthread_mutex_unlock(&start_lock);
    return state == READY;
}

/* ---- Calls ---- */

bool enter(void) {
    admit();
    if (exiting)
        fail("lite takes no more calls: the process is exiting");
    else if (state != READY && !started())
        failf("lite cannot start: %s", why_broken);
    else if (host_python_runs && !host_python_runs())
        fail("lite takes no more calls: the process has shut its Python down");
    else
        return true;
    calls--;
    own_calls--;
    return false;
}

int leave(size_t entry, int status) {
    /* Exit handlers run last to first, and ours must precede the destructors of static objects.
     * The first load and the first run create more of those. */
    static atomic_bool succeeded[ENTRY_COUNT];
    if (status >= 0 && !succeeded[entry] && !atomic_exchange(&succeeded[entry], true))
        atexit(drain);
    calls--;
    own_calls--;
    return status;
}
