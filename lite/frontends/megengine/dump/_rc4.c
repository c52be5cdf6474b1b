/* The two loops of the RC4 ciphers. rc4.py has the same ones in Python, and describes them. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>

static inline uint8_t next_byte(uint8_t *s, uint8_t *pi, uint8_t *pj) {
    uint8_t i = ++*pi, a = s[i], j = *pj += a, b = s[j];
    s[i] = b;
    s[j] = a;
    uint8_t c = s[(uint8_t)(i << 5 ^ j >> 3)] + s[(uint8_t)(j << 5 ^ i >> 3)];
    return (uint8_t)(s[(uint8_t)(a + b)] + s[c ^ 0xAA]) ^ s[(uint8_t)(j + b)];
}

static PyObject *apply_stream(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    unsigned long long key;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "w*K", &data, &key)) return NULL;
    Py_BEGIN_ALLOW_THREADS uint8_t s[256], i = 0, j = 0, *bytes = data.buf;
    for (int n = 0; n < 256; n++) s[n] = (uint8_t)n;
    for (int n = 0; n < 256; n++) {
        uint8_t held = s[n];
        j += held + (uint8_t)(key >> n % 8 * 8);
        s[n] = s[j];
        s[j] = held;
    }
    j = 0;
    for (int n = 0; n < 768; n++) next_byte(s, &i, &j);
    for (int n = next_byte(s, &i, &j); n > 0; n--) next_byte(s, &i, &j);
    for (Py_ssize_t n = 0, size = data.len; n < size; n++) bytes[n] ^= next_byte(s, &i, &j);
    Py_END_ALLOW_THREADS PyBuffer_Release(&data);
    Py_RETURN_NONE;
}

static PyObject *digest(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    unsigned long long state;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*K", &data, &state)) return NULL;
    Py_BEGIN_ALLOW_THREADS const uint8_t *bytes = data.buf;
    for (Py_ssize_t at = 0; at + 8 <= data.len; at += 8) {
        uint64_t word = 0;
        for (int n = 0; n < 8; n++) word |= (uint64_t)bytes[at + n] << 8 * n;
        word = (word ^ word >> 23) * 0x2127599BF4325C37u;
        state = (state ^ word ^ word >> 47) * 0x880355F21E6D1965u;
    }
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
