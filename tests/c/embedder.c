/* A host that embeds Python itself: embedder SCENARIO MODEL. It prints what each use of lite gave. */
#include <Python.h>
#include <pthread.h>
#include <stdbool.h>

#include "lite-c/global_c.h"

static void* use(void* model) {
    LiteNetwork network = NULL;
    int failed = LITE_make_default_network(&network) || LITE_load_model_from_path(network, model) ||
                 LITE_forward(network) || LITE_wait(network);
    bool stopped = failed && LITE_get_last_error_kind() == LITE_ERROR_NOT_RUNNING;
    puts(stopped ? "stopped" : failed ? LITE_get_last_error() : network ? "ran" : "did nothing");
    return NULL;
}

static PyInterpreterState* second;

static void* use_in_second(void* model) {
    PyThreadState_New(second);
    return use(model);
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    if (!strcmp(argv[1], "again")) {
        Py_Initialize();
        use(argv[2]);
        Py_Finalize();
        Py_Initialize();
        use(argv[2]);
    } else if (!strcmp(argv[1], "later")) { /* as the manual says */
        use(argv[2]);
        Py_Initialize();
        PyGILState_STATE state = PyGILState_Ensure();
        if (PyRun_SimpleString("import lite")) return 1;
        PyGILState_Release(state);
        use(argv[2]);
    } else if (!strcmp(argv[1], "subinterpreter")) {
        pthread_t worker;
        Py_Initialize();
        use(argv[2]);
        second = PyThreadState_GetInterpreter(Py_NewInterpreter());
        PyEval_SaveThread();
        pthread_create(&worker, NULL, use_in_second, argv[2]);
        pthread_join(worker, NULL);
    } else { /* as the manual says */
        pthread_t worker;
        Py_Initialize();
        Py_BEGIN_ALLOW_THREADS
        pthread_create(&worker, NULL, use, argv[2]);
        pthread_join(worker, NULL);
        Py_END_ALLOW_THREADS
        use(argv[2]);
    }
    return 0;
}
