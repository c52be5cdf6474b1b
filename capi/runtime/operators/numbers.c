/* This file implements numbers.h. */
#include "numbers.h"

#include <math.h>

static double from_half(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? (1024 + fraction) * 0x1p-25 * (1 << exponent)
                                       : fraction * 0x1p-24;
    return bits >> 15 ? -size : size;
}

static uint16_t to_half(double x) {
    const uint16_t sign = signbit(x) ? 0x8000 : 0;
    const double size = fabs(x);
    if (!(size < 65520)) return sign | (size == size ? 0x7C00 : 0x7E00);
    int exponent = -13;
    if (size >= 0x1p-14) frexp(size, &exponent);
    /* The leading bit, or a carry from the rounding, counts towards the exponent. */
    return sign | (((exponent + 13) << 10) + (int)nearbyint(ldexp(size, 11 - exponent)));
}

static int32_t to_int32(double x) { return fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN; }
static int64_t to_int64(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }
static uint64_t to_uint64(double x) {
    return x >= 0x1p63 && x < 0x1p64 ? (uint64_t)x : (uint64_t)to_int64(x);
}

#define LOAD(name, T, formula)                             \
    case name:                                             \
        if (step == sizeof(T))                             \
            for (int64_t i = 0; i < count; i++) {          \
                const T x = ((const T *)from)[i];          \
                to[i] = formula;                           \
            }                                              \
        else                                               \
            for (int64_t i = 0; i < count; i++) {          \
                const T x = *(const T *)(from + i * step); \
                to[i] = formula;                           \
            }                                              \
        return;
#define LOAD_INTEGERS           \
    LOAD(BOOL, uint8_t, x != 0) \
    LOAD(UINT8, uint8_t, x)     \
    LOAD(INT8, int8_t, x)       \
    LOAD(UINT16, uint16_t, x)   \
    LOAD(INT16, int16_t, x)     \
    LOAD(UINT32, uint32_t, x)   \
    LOAD(INT32, int32_t, x) LOAD(UINT64, uint64_t, x) LOAD(INT64, int64_t, x)
#define STORE(name, T, formula)                  \
    case name:                                   \
        for (int64_t i = 0; i < count; i++) {    \
            const __typeof__(*from) x = from[i]; \
            ((T *)to)[i] = formula;              \
        }                                        \
        return;

/* clang-format off */
void load_reals(ElementType type, const char *from, int64_t step, int64_t count, double *to) {
    switch (type) {
    LOAD(FLOAT16, uint16_t, from_half(x)) LOAD(FLOAT32, float, x) LOAD(FLOAT64, double, x)
    LOAD_INTEGERS
    }
}

void load_integers(ElementType type, const char *from, int64_t step, int64_t count, int64_t *to) {
    switch (type) {
    LOAD_INTEGERS
    default: return;
    }
}

void store_reals(ElementType type, const double *from, int64_t count, char *to) {
    switch (type) {
    STORE(FLOAT16, uint16_t, to_half(x)) STORE(FLOAT32, float, x) STORE(FLOAT64, double, x)
    STORE(BOOL, uint8_t, x != 0)
    case INT8: STORE(UINT8, uint8_t, to_int32(x))
    case INT16: STORE(UINT16, uint16_t, to_int32(x))
    STORE(INT32, int32_t, to_int32(x)) STORE(UINT32, uint32_t, to_int64(x))
    STORE(INT64, int64_t, to_int64(x)) STORE(UINT64, uint64_t, to_uint64(x))
    }
}

void store_integers(ElementType type, const int64_t *from, int64_t count, char *to) {
    switch (type) {
    STORE(FLOAT16, uint16_t, to_half(x)) STORE(FLOAT32, float, x) STORE(FLOAT64, double, x)
    STORE(BOOL, uint8_t, x != 0)
    case INT8: STORE(UINT8, uint8_t, x)
    case INT16: STORE(UINT16, uint16_t, x)
    case INT32: STORE(UINT32, uint32_t, x)
    case INT64: STORE(UINT64, uint64_t, x)
    }
}
/* clang-format on */
