/* lite_kernels_can_run says whether this processor can run this build. It is the one function of
 * the build that any processor can run. */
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
__attribute__((target("no-avx"))) EXPORTED int lite_kernels_can_run(void) { return IS_ABLE; }
#else
EXPORTED int lite_kernels_can_run(void) { return 1; }
#endif
