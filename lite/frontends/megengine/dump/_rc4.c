/* This module gives Python the loops of rc4.h. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "rc4.h"

static PyObject *apply_stream(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    unsigned long long key;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "w*K", &data, &key)) return NULL;
    Py_BEGIN_ALLOW_THREADS apply_key_stream(data.buf, data.len, key);
    Py_END_ALLOW_THREADS PyBuffer_Release(&data);
    Py_RETURN_NONE;
}

static PyObject *digest(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    unsigned long long state;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*K", &data, &state)) return NULL;
    Py_BEGIN_ALLOW_THREADS state = digest_words(data.buf, data.len, state);
    Py_END_ALLOW_THREADS PyBuffer_Release(&data);
    return PyLong_FromUnsignedLongLong(state);
}

static PyMethodDef methods[] = {
    {"apply_stream", apply_stream, METH_VARARGS, NULL},
    {"digest", digest, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "_rc4", .m_methods = methods};

PyMODINIT_FUNC PyInit__rc4(void) { return PyModule_Create(&definition); }
