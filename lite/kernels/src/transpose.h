/* These functions move numbers between the lanes of a square of LANES vectors, in registers. */
#pragma once

#include "vector.h"

#if LANES == 16
#define ZIP(a, b, n) __builtin_shufflevector(a, b, ZIP8(n), ZIP8(n + 4))
#elif LANES == 8
#define ZIP(a, b, n) __builtin_shufflevector(a, b, ZIP8(n))
#else
#define ZIP(a, b, n) __builtin_shufflevector(a, b, ZIP4(n))
#endif
#define ZIP4(n) n, n + LANES, n + 1, n + 1 + LANES
#define ZIP8(n) ZIP4(n), ZIP4(n + 2)

/* sums_of_rows gives lane i the sum of the lanes of `rows[i]`, and overwrites the rows. */
INLINE vec sums_of_rows(vec rows[LANES]) {
    UNROLLED(round, __builtin_ctz(LANES)) {
        const int half = LANES / 2 >> round;
        UNROLLED(i, half)
            rows[i] = ZIP(rows[i], rows[i + half], 0) + ZIP(rows[i], rows[i + half], LANES / 2);
    }
    return rows[0];
}

INLINE void transpose(vec rows[LANES]) {
    UNROLLED(round, __builtin_ctz(LANES)) {
        vec zipped[LANES];
        UNROLLED(i, LANES / 2) {
            zipped[2 * i] = ZIP(rows[i], rows[i + LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        UNROLLED(i, LANES) rows[i] = zipped[i];
    }
}
