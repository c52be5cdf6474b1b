/* A call computes with the default rounding and no traps, whatever its caller has set, and leaves
 * the caller's modes and exception flags as they were. */
#ifndef LITE_FLOAT_STATE_H_
#define LITE_FLOAT_STATE_H_

#include <fenv.h>
#include <stdbool.h>

typedef struct {
    fenv_t whole;
    bool only_sse;
    unsigned sse;
} FloatState;

#ifdef __x86_64__
enum { DEFAULT_X87_CONTROL = 0x37f, EXCEPTION_FLAGS = 0x3f, DEFAULT_SSE = 0x1f80 };

/* Saving and restoring the x87 unit takes 300 ns, and few programs ever touch it. */
static inline bool x87_is_untouched(void) {
    unsigned short control, status;
    __asm__ volatile("fnstcw %0\n\tfnstsw %1" : "=m"(control), "=a"(status));
    return control == DEFAULT_X87_CONTROL && !(status & EXCEPTION_FLAGS);
}
#endif

static inline void use_default_floats(FloatState *callers) {
#ifdef __x86_64__
    if ((callers->only_sse = x87_is_untouched())) {
        callers->sse = __builtin_ia32_stmxcsr();
        if ((callers->sse & ~EXCEPTION_FLAGS) != DEFAULT_SSE) __builtin_ia32_ldmxcsr(DEFAULT_SSE);
        return;
    }
#endif
    fegetenv(&callers->whole);
    fesetenv(FE_DFL_ENV);
}

static inline void restore_floats(const FloatState *callers) {
#ifdef __x86_64__
    if (callers->only_sse) {
        if (!x87_is_untouched()) fesetenv(FE_DFL_ENV);
        __builtin_ia32_ldmxcsr(callers->sse);
        return;
    }
#endif
    fesetenv(&callers->whole);
}

#endif
