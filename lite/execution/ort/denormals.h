/* With the flag FLUSH, a thread takes denormal floats as zero. The C runtime shares this header. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH = 0x8040 }; /* flush-to-zero and denormals-are-zero */
static inline uint64_t get_flags(void) { return _mm_getcsr(); }
static inline void set_flags(uint64_t flags) { _mm_setcsr((unsigned)flags); }
#elif defined(__aarch64__)
enum { FLUSH = 1 << 24 };
static inline uint64_t get_flags(void) {
    uint64_t flags;
    __asm__ volatile("mrs %0, fpcr" : "=r"(flags));
    return flags;
}
static inline void set_flags(uint64_t flags) { __asm__ volatile("msr fpcr, %0" : : "r"(flags)); }
#else
enum { FLUSH = 0 };
static inline uint64_t get_flags(void) { return 0; }
static inline void set_flags(uint64_t flags) { (void)flags; }
#endif
