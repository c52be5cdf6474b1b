/* This file is the part of the core that needs Python's own API, to start the interpreter and to
 * fork. */
#include <Python.h>
#include <signal.h>

#include "core.h"

/* ---- Fork ---- */

static int in_python(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    int found = PyEval_GetFrame() != NULL;
    PyGILState_Release(state);
    return found;
}

static _Thread_local PyGILState_STATE before;

/* A thread that holds the GIL is forking from Python, which takes these steps itself. */
static void before_fork(void) {
    before = PyGILState_Ensure();
    if (before == PyGILState_UNLOCKED) PyOS_BeforeFork();
}

static void after_fork_in_parent(void) {
    if (before == PyGILState_UNLOCKED) PyOS_AfterFork_Parent();
    PyGILState_Release(before);
}

static void after_fork_in_child(void) {
    if (before == PyGILState_LOCKED) return PyGILState_Release(before);
    PyOS_AfterFork_Child();
    PyEval_SaveThread(); /* This call keeps the thread state, which is the interpreter's last. */
}

/* ---- Start ---- */

/* The interpreter is isolated: it reads no PYTHON* variable, and leaves the locale, stdio and
 * signals alone. */
static PyStatus initialize(const char *executable) {
    PyPreConfig early;
    PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    PyStatus status = Py_PreInitialize(&early);
    if (PyStatus_Exception(status)) return status;
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.buffered_stdio = 0; /* Nothing would flush a buffer at exit. */
    status = PyConfig_SetBytesString(&config, &config.executable, executable);
    if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    return status;
}

/* The first import of `signal` takes SIGINT, whatever the config says. */
static void import_signal(void) {
    struct sigaction hosts;
    sigaction(SIGINT, NULL, &hosts);
    Py_XDECREF(PyImport_ImportModule("_signal"));
    PyErr_Clear();
    sigaction(SIGINT, &hosts, NULL);
}

static const char CONNECT[] =
    "try:\n"
    "    import site, sys\n"
    "    if folder not in sys.path:\n"
    "        sys.path.insert(0 if is_own else len(sys.path), folder)\n"
    "        site.addsitedir(folder)\n"
    "    from lite_capi.start import connect\n"
    "    connect(link)\n"
    "except BaseException as error:\n"
    "    problem = ascii(f'{type(error).__name__}: {error} (in {sys.executable})')[1:-1]\n";

static int connect_core(LiteLink *link, const char *site, int is_own) {
    PyObject *names = Py_BuildValue("{sNsNsi}", "folder", PyUnicode_DecodeFSDefault(site), "link",
                                    PyLong_FromVoidPtr(link), "is_own", is_own);
    PyObject *done = names ? PyRun_String(CONNECT, Py_file_input, names, names) : NULL;
    PyObject *problem = done ? PyDict_GetItemString(names, "problem") : NULL;
    int status = done ? 0 : link->fail(0, "Python cannot run any code");
    if (problem) status = link->fail(0, PyUnicode_AsUTF8(problem));
    PyErr_Clear();
    Py_XDECREF(done);
    Py_XDECREF(names);
    return status;
}

__attribute__((visibility("default"))) LiteCoreStart lite_core_start;

int lite_core_start(LiteLink *link, const char *executable, const char *site) {
    if (executable) {
        PyStatus status = initialize(executable);
        if (PyStatus_Exception(status))
            return link->fail(0, status.err_msg ? status.err_msg : "Python exited as it started");
        import_signal();
        PyEval_SaveThread();
    }
    link->in_python = in_python;
    link->before_fork = before_fork;
    link->after_fork_in_parent = after_fork_in_parent;
    link->after_fork_in_child = after_fork_in_child;
    PyGILState_STATE state = PyGILState_Ensure();
    int status = Py_AtExit(link->finalized) ? link->fail(0, "Python takes no more exit handlers")
                                            : connect_core(link, site, executable != NULL);
    PyGILState_Release(state);
    return status;
}
