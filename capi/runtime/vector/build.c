/* This file describes one build to core/builds.c. It holds data alone, as any processor reads it.
 */
#include "builds.h"
#include "vectors.h"

#if LANES == 16
#define ISA "avx512"
#elif LANES == 8
#define ISA "avx2"
#elif defined(NEON)
#define ISA "neon"
#else
#define ISA "portable"
#endif

static const Operator *const OWN[] = {&ACTIVATION, &CONVOLUTION, &MAT_MUL, &QUANTIZE,
                                      &RECURRENCE, &SOFTMAX,     NULL};

const Build OF_BUILD(build) = {ISA, LANES, can_run, have_dot_products, OPERATORS, OWN};
