/* This file asks the processor whether it has the instructions of this build. */
#include "operator.h"

#ifdef __x86_64__
#ifdef __AVX512F__
#define IS_ABLE                                                                  \
    (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && \
     __builtin_cpu_supports("fma"))
#elif defined(__AVX2__)
#define IS_ABLE (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#endif
#endif

#ifdef IS_ABLE
__attribute__((target("no-avx"))) bool can_run(void) { return IS_ABLE; }
#else
bool can_run(void) { return true; }
#endif
