/* A vec is a vector of LANES floats, which is one block of channels. This header holds the float
 * operations that differ between instruction sets. The compiler fuses no multiply-add by itself, so
 * equal formulas give equal bits. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "names.h"

#if LANES == 16 && defined(__AVX512F__)
#include <immintrin.h>
#define X86(name) _mm512_##name
#define VECTOR_REGISTER "v"
#elif LANES == 8 && defined(__AVX2__)
#include <immintrin.h>
#define X86(name) _mm256_##name
#define VECTOR_REGISTER "x"
#elif LANES == 4 && defined(__aarch64__)
#include <arm_neon.h>
#define NEON
#define VECTOR_REGISTER "w"
#endif

#define REGISTERS (LANES == 8 ? 16 : 32)

#define OUT_OF_LINE static __attribute__((noinline))

/* Inlining and unrolling put arrays in vector registers. In a portable build they would only cost
 * build time. */
#ifndef VECTOR_REGISTER
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#endif
#define UNROLLED(i, count) UNROLL for (int i = 0; i < (count); i++)

/* PIN keeps a value in a register, where the compiler would load it again for each use. KEEP_ORDER
 * also has it computed at this point. */
#ifdef VECTOR_REGISTER
#define PIN(v) __asm__("" : "+" VECTOR_REGISTER(v))
#define KEEP_ORDER(v) __asm__ volatile("" : "+" VECTOR_REGISTER(v))
#else
#define PIN(v) (void)(v)
#define KEEP_ORDER(v) (void)(v)
#endif

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES), aligned(4)));

#define ZERO ((vec){0})
#define VECTOR_BYTES ((int64_t)sizeof(vec))

INLINE vec splat(float x) { return x - ZERO; }

/* choose takes each lane from `yes` or from `no`, by the result of a comparison. */
INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* max_floats and min_floats keep a NaN in `x`. */
#if defined(X86)
INLINE vec multiply_add(vec a, vec b, vec c) { return X86(fmadd_ps)(a, b, c); }
INLINE vec max_floats(vec x, vec low) { return X86(max_ps)(low, x); }
INLINE vec min_floats(vec x, vec high) { return X86(min_ps)(high, x); }
#elif defined(NEON)
INLINE vec multiply_add(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec max_floats(vec x, vec low) { return vmaxq_f32(x, low); }
INLINE vec min_floats(vec x, vec high) { return vminq_f32(x, high); }
#else
INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec max_floats(vec x, vec low) { return choose(x < low, low, x); }
INLINE vec min_floats(vec x, vec high) { return choose(x > high, high, x); }
#endif

/* OPAQUE hides where a pointer came from, or the compiler would spend a register on each offset
 * from it. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

/* accumulate does `*sum += a * b` in the sum's own register. Compilers otherwise move and spill a
 * tile's sums. */
INLINE void accumulate(vec *sum, vec a, vec b) {
#ifdef X86
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
#else
    *sum = multiply_add(a, b, *sum);
#endif
}

/* accumulate_number does the same with a number from memory. AVX-512 loads and multiplies it in one
 * instruction. */
INLINE void accumulate_number(vec *sum, const float *a, vec b) {
#if defined(X86) && LANES == 16
    __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(*sum) : "v"(b), "m"(*a));
#else
    accumulate(sum, splat(*a), b);
#endif
}

INLINE vec scale_add(float a, vec b, vec c) { return multiply_add(splat(a), b, c); }

INLINE float sum_of_lanes(vec x) {
#if defined(X86) && LANES == 16
    return _mm512_reduce_add_ps(x);
#elif defined(X86)
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    four += _mm_movehl_ps(four, four);
    return four[0] + four[1];
#elif defined(NEON)
    return vaddvq_f32(x);
#else
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
#endif
}

/* permute gives lane i the lane `from[i]` of `x`. */
INLINE vec permute(vec x, ivec from) {
#if defined(X86) && LANES == 16
    return _mm512_permutexvar_ps((__m512i)from, x);
#elif defined(X86)
    return _mm256_permutevar8x32_ps(x, (__m256i)from);
#elif defined(NEON)
    return (vec)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(from * 0x04040404 + 0x03020100));
#else
    vec y;
    for (int lane = 0; lane < LANES; lane++) y[lane] = x[from[lane]];
    return y;
#endif
}

/* first_lanes is the mask of the lanes before `count`. */
INLINE ivec first_lanes(int64_t count) {
    ivec lanes;
    UNROLLED(lane, LANES) lanes[lane] = lane;
    return lanes < (int32_t)count;
}

/* load_some and store_some touch only `count` floats, from 1 to LANES. The other lanes load 0. */
INLINE vec load_some(const float *from, int64_t count) {
    if (count == LANES) return *(const vec *)from;
#if defined(X86) && LANES == 16
    return _mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif defined(X86)
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
    vec x = ZERO;
    for (int lane = 0; lane < LANES && lane < count; lane++) x[lane] = from[lane];
    return x;
#endif
}

INLINE void store_some(float *to, vec x, int64_t count) {
    if (count == LANES) *(vec *)to = x;
#if defined(X86) && LANES == 16
    else _mm512_mask_storeu_ps(to, (1 << count) - 1, x);
#elif defined(X86)
    else _mm256_maskstore_ps(to, (__m256i)first_lanes(count), x);
#else
    else
        for (int lane = 0; lane < LANES && lane < count; lane++) to[lane] = x[lane];
#endif
}

INLINE void copy_vectors(vec *to, const vec *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        vec v = from[i];
        /* Without PIN, the loop becomes a call of memcpy, which is slow for a few vectors. */
        PIN(v);
        to[i] = v;
    }
}

/* A prefetch never faults, so its address may lie anywhere. */
INLINE void prefetch_near(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 3); }
INLINE void prefetch_far(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }
