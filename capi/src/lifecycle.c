/* This file starts the core at the first call, and keeps it safe through the host's forks and exit.
 * The core is the library's Python side. The library never finalizes Python, but a host may. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "front.h"

enum { STARTER_STACK = 8 << 20, MAX_WAIT_MILLISECONDS = 10000 };

static _Atomic enum { UNSTARTED, STARTING, READY, BROKEN } state;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static char why_broken[MESSAGE_SIZE];
/* Once Python is finalized, a later interpreter has none of our functions or handles. */
static atomic_bool finalized;
static void note_finalized(void) { finalized = true; }
static LiteLink core = {entries, ENTRY_COUNT, fail, set_variable, .finalized = note_finalized};
/* This is the host's Py_IsInitialized, or NULL where the library started Python itself. */
static int (*_Atomic host_python_runs)(void);

static atomic_bool exiting;
static atomic_int forks, calls; /* These count the forks and the calls that are in progress. */
/* This counts the thread's own calls, which nest when a callback calls the library. */
static _Thread_local int own_calls;
static _Thread_local bool prepared_fork;

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL); }

static bool own_python_runs(void) { return state == READY && !host_python_runs && !finalized; }

/* come_to_rest waits for the other threads' calls and for the runs in the background. A callback
 * may never return, so the wait for calls has a limit. */
static void come_to_rest(void) {
    for (int waited = 0; calls > own_calls; waited++) {
        if (waited == MAX_WAIT_MILLISECONDS) return;
        pause_briefly();
    }
    if (own_python_runs()) core.settle();
}

/* ---- Exit ---- */

/* drain runs at exit. ONNX Runtime's static objects are about to be destroyed, so nothing may be
 * using them. */
static void drain(void) {
    if (!atomic_exchange(&exiting, true)) come_to_rest();
}

/* ---- Fork ---- */

static bool in_callback(void) { return own_calls || (own_python_runs() && core.in_python()); }

/* A lock that another thread holds, in Python or in ONNX Runtime, would stay locked in the child.
 * So a fork waits until the library is at rest. A Python host prepares its interpreter by
 * itself. */
static void before_fork(void) {
    forks++;
    if (state != UNSTARTED && !host_python_runs && !in_callback()) come_to_rest();
    prepared_fork = own_python_runs();
    if (prepared_fork) core.before_fork();
}

static void after_fork_in_parent(void) {
    if (prepared_fork) core.after_fork_in_parent();
    forks--;
}

/* admit counts a call in, once no fork is in progress. A call from a callback does not wait, since
 * the fork may be waiting for the call that made the callback. */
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
    } else if (state == STARTING || own_python_runs()) {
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
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    if (version && strncmp(version(), PYTHON_VERSION ".", strlen(PYTHON_VERSION ".")))
        return failf(LITE_ERROR_NOT_RUNNING,
                     "it is built for Python " PYTHON_VERSION ", and this process holds %.*s",
                     (int)strcspn(version(), " "), version());
    if (!host_python_runs && find_python(site, executable)) return -1;
    if (!version && load_libpython(executable)) return -1;
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    LiteCoreStart *start = library ? dlsym(library, "lite_core_start") : NULL;
    if (!start) return fail(LITE_ERROR_NOT_RUNNING, dlerror());
    return start(&core, host_python_runs ? NULL : executable, site);
}

static void *try_start(void *unused) {
    own_calls++; /* An import that forks must not wait for the start. */
    if (start_core()) snprintf(why_broken, sizeof why_broken, "%s", LITE_get_last_error());
    own_calls--;
    return unused;
}

/* The core starts on a thread of its own, since the caller's stack may be too small for the
 * imports. Threads that the imports create inherit a mask that keeps the host's signals away. */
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
    else pthread_join(thread, NULL);
}

/* The thread that is starting the core needs the host's GIL, and this one may be holding it. */
static void pause_without_gil(void) {
    int (*take)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*give_back)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    void *(*suspend)(void) = dlsym(RTLD_DEFAULT, "PyEval_SaveThread");
    void (*resume)(void *) = dlsym(RTLD_DEFAULT, "PyEval_RestoreThread");
    int before = take();
    void *thread = suspend();
    while (state == STARTING) pause_briefly();
    resume(thread);
    give_back(before);
}

static bool started(void) {
    while (pthread_mutex_trylock(&start_lock))
        host_python_runs &&state == STARTING ? pause_without_gil() : pause_briefly();
    if (state == UNSTARTED) {
        int (*python_runs)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
        if (python_runs && python_runs()) host_python_runs = python_runs;
        state = STARTING;
        atexit(drain);
        if (host_python_runs) try_start(NULL);
        else start_on_own_thread();
        atexit(drain);
        state = why_broken[0] ? BROKEN : READY;
    }
    pthread_mutex_unlock(&start_lock);
    return state == READY;
}

/* ---- Calls ---- */

bool enter(FloatState *callers) {
    use_default_floats(callers);
    admit();
    if (exiting) fail(LITE_ERROR_NOT_RUNNING, "lite takes no more calls: the process is exiting");
    else if (state != READY && !started())
        failf(LITE_ERROR_NOT_RUNNING, "lite cannot start: %s", why_broken);
    else if (finalized || (host_python_runs && !host_python_runs()))
        fail(LITE_ERROR_NOT_RUNNING,
             "lite takes no more calls: the process has shut its Python down");
    else return true;
    calls--;
    own_calls--;
    restore_floats(callers);
    return false;
}

int leave(const FloatState *callers, size_t entry, int status) {
    /* The core returns -1 for a failure, and otherwise one more than the status that the caller
     * gets. That leaves 0 for cffi, which returns it without running the core if this thread
     * belongs to another Python interpreter. */
    if (!status)
        fail(LITE_ERROR_NOT_RUNNING, "lite runs in another Python interpreter than this thread");
    if (status >= 0) status--;
    /* drain must run before ONNX Runtime's static objects are destroyed, and exit handlers run in
     * the reverse order of their registration. The first load and the first run create more such
     * objects, so drain is registered again after each function's first success. */
    static atomic_bool succeeded[ENTRY_COUNT];
    if (status >= 0 && !succeeded[entry] && !atomic_exchange(&succeeded[entry], true))
        atexit(drain);
    calls--;
    own_calls--;
    restore_floats(callers);
    return status;
}
