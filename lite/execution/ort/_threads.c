/* What threads.py needs of the processor and of pthreads. It describes both functions. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "denormals.h"

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "the flags of this processor are not known"
#endif

static PyObject *flushing(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count < 1 || count > 4) return PyErr_Format(PyExc_TypeError, "it takes 1 to 4 arguments");
    PyObject *given[4] = {NULL};
    for (Py_ssize_t i = 0; i < count; i++) given[i] = arguments[i];
    uint64_t own = get_flags();
    set_flags(own | FLUSH);
    PyObject *result = PyObject_CallFunctionObjArgs(given[0], given[1], given[2], given[3], NULL);
    set_flags(own);
    return result;
}

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t arrived, released;
    long present;
    int done;
} Meeting;

static void *attend(void *argument) {
    Meeting *meeting = argument;
    void *volatile block = malloc(1); /* a thread's first block reserves a heap of its own */
    pthread_mutex_lock(&meeting->lock);
    meeting->present++;
    pthread_cond_signal(&meeting->arrived);
    while (!meeting->done) pthread_cond_wait(&meeting->released, &meeting->lock);
    pthread_mutex_unlock(&meeting->lock);
    free(block);
    return NULL;
}

static PyObject *startable(PyObject *module, PyObject *argument) {
    (void)module;
    long wanted = PyLong_AsLong(argument), started = 0;
    if (wanted <= 0) return PyErr_Occurred() ? NULL : PyLong_FromLong(0);
    pthread_t *threads = calloc((size_t)wanted, sizeof *threads);
    if (!threads) return PyErr_NoMemory();
    Meeting meeting = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                       PTHREAD_COND_INITIALIZER, 0, 0};
    Py_BEGIN_ALLOW_THREADS pthread_mutex_lock(&meeting.lock);
    while (started < wanted && !pthread_create(&threads[started], NULL, attend, &meeting))
        for (started++; meeting.present < started;)
            pthread_cond_wait(&meeting.arrived, &meeting.lock);
    meeting.done = 1;
    pthread_cond_broadcast(&meeting.released);
    pthread_mutex_unlock(&meeting.lock);
    for (long i = 0; i < started; i++) pthread_join(threads[i], NULL);
    Py_END_ALLOW_THREADS free(threads);
    return PyLong_FromLong(started);
}

static PyMethodDef methods[] = {
    {"flushing", (PyCFunction)(void (*)(void))flushing, METH_FASTCALL, NULL},
    {"startable", startable, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_threads",
                                        .m_methods = methods};

PyMODINIT_FUNC PyInit__threads(void) { return PyModuleDef_Init(&definition); }
