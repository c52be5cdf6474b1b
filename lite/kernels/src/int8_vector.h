/* This header defines vectors of bytes and of 16-bit words, with the operations of the int8 kernels
 * that differ between instruction sets. Those kernels' images are uint8, with the channels last. */
#pragma once

#include <string.h>

#include "operator.h"
#include "vector.h"

/* A panel is the output channels that a register block holds. int8_operands.py packs by it. */
enum { PANEL_VECTORS = LANES == 4 ? 4 : 2, PANEL = PANEL_VECTORS * LANES };

typedef uint8_t bvec __attribute__((vector_size(4 * LANES), aligned(1)));
typedef int16_t wvec __attribute__((vector_size(4 * LANES), aligned(1)));

/* A product of bytes reads its input as this type. NEON cannot multiply unsigned with signed bytes
 * before i8mm. */
#if LANES == 4
typedef int8_t InputByte;
#else
typedef uint8_t InputByte;
#endif

#ifdef X86
#if LANES == 16
typedef __m512i native;
#define PERMUTED(x, order) _mm512_permutexvar_epi32((native)(order), x)
#else
typedef __m256i native;
#define PERMUTED(x, order) _mm256_permutevar8x32_epi32(x, (native)(order))
#endif
#define X86_INT(name, a, b) X86(name)((native)(a), (native)(b))
#endif

/* Older compilers come with assemblers that do not know the instructions. */
#if defined(VECTOR_REGISTER) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#define DOT_INSTRUCTIONS
#endif

/* VNNI gives the text of an instruction that adds the products of %1 and %2 to %0.
 *
 * Assemblers know the form for AVX2 only from binutils 2.36 on, and RHEL 9 pairs GCC 11 with 2.35.
 * So it is given as its five bytes, after a loop that finds the registers' numbers. They are the
 * VEX prefix C4; the inverted top bits of %0 and %2, with the opcode map 0F38; %1 inverted, with
 * 256 bits and the prefix 66; the opcode; and the low bits of %0 and %2. */
#if LANES == 16
#define VNNI(name, opcode) name " %2, %1, %0"
#else
#define VNNI(name, opcode)                                      \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"            \
    ".ifc %0,%%ymm\\n\n .set .Lsum,\\n\n .endif\n"              \
    ".ifc %1,%%ymm\\n\n .set .Lleft,\\n\n .endif\n"             \
    ".ifc %2,%%ymm\\n\n .set .Lright,\\n\n .endif\n"            \
    ".endr\n"                                                   \
    ".byte 0xc4, 0xe2 - (.Lsum & 8) * 16 - (.Lright & 8) * 4\n" \
    ".byte 0x7d - .Lleft * 8, " #opcode "\n"                    \
    ".byte 0xc0 + (.Lsum & 7) * 8 + (.Lright & 7)"
#endif

INLINE ivec splat_int(int32_t x) { return x - (ivec){0}; }
INLINE vec as_floats(ivec x) { return __builtin_convertvector(x, vec); }
INLINE ivec wrapping_add(ivec a, ivec b) { return (ivec)((uvec)a + (uvec)b); }

/* Sound weights never make this sum wrap, but a damaged file may. */
INLINE wvec wrapping_add_words(wvec a, wvec b) {
    typedef uint16_t Unsigned __attribute__((vector_size(4 * LANES)));
    return (wvec)((Unsigned)a + (Unsigned)b);
}

INLINE ivec splat_quad(const void *bytes) {
    int32_t quad;
    memcpy(&quad, bytes, 4);
    return splat_int(quad);
}

/* byte_pairs multiplies bytes, and adds each two neighbouring products in 16 bits. The weights must
 * be such that the sums fit. */
INLINE wvec byte_pairs(ivec x, ivec w) {
#if defined(X86)
    return (wvec)X86_INT(maddubs_epi16, x, w);
#elif defined(NEON)
    const int8x16_t a = (int8x16_t)x, b = (int8x16_t)w;
    return (wvec)vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
#else
    const bvec a = (bvec)x, b = (bvec)w;
    wvec y;
    for (int i = 0; i < 2 * LANES; i++)
        y[i] =
            (InputByte)a[2 * i] * (int8_t)b[2 * i] + (InputByte)a[2 * i + 1] * (int8_t)b[2 * i + 1];
    return y;
#endif
}

/* add_word_products adds to each lane its two products of 16-bit words. */
INLINE ivec add_word_products(ivec sum, ivec x, ivec w) {
#if defined(X86)
    return wrapping_add(sum, (ivec)X86_INT(madd_epi16, x, w));
#elif defined(NEON)
    const int16x8_t a = (int16x8_t)x, b = (int16x8_t)w;
    return vaddq_s32(sum,
                     vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
#else
    const ivec even = ((ivec)((uvec)x << 16) >> 16) * ((ivec)((uvec)w << 16) >> 16);
    return wrapping_add(wrapping_add(sum, even), (x >> 16) * (w >> 16));
#endif
}

/* add_words adds to each lane its two 16-bit words. */
INLINE ivec add_words(ivec sum, wvec words) {
#ifdef NEON
    return vpadalq_s16(sum, (int16x8_t)words);
#else
    return add_word_products(sum, (ivec)words, splat_int(0x10001));
#endif
}

/* dot_bytes adds to each lane its four products of bytes. The processor must have dot products. */
INLINE ivec dot_bytes(ivec sum, ivec x, ivec w) {
#if defined(DOT_INSTRUCTIONS) && defined(X86)
    __asm__ __inline__(VNNI("vpdpbusd", 0x50)
                       : "+" VECTOR_REGISTER(sum)
                       : VECTOR_REGISTER(x), VECTOR_REGISTER(w));
#elif defined(DOT_INSTRUCTIONS)
    __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
#else
    const bvec a = (bvec)x, b = (bvec)w;
    ivec products = {0};
    for (int i = 0; i < 4 * LANES; i++) products[i / 4] += (InputByte)a[i] * (int8_t)b[i];
    sum = wrapping_add(sum, products);
#endif
    return sum;
}

/* dot_words gives what add_word_products gives. The processor must have dot products. */
INLINE ivec dot_words(ivec sum, ivec x, ivec w) {
#if defined(DOT_INSTRUCTIONS) && defined(X86)
    __asm__ __inline__(VNNI("vpdpwssd", 0x52)
                       : "+" VECTOR_REGISTER(sum)
                       : VECTOR_REGISTER(x), VECTOR_REGISTER(w));
    return sum;
#else
    return add_word_products(sum, x, w);
#endif
}

/* bytes_as_ints loads LANES bytes, and widens each to 32 bits. */
INLINE ivec bytes_as_ints(const uint8_t *bytes) {
#if defined(X86) && LANES == 16
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)bytes));
#elif defined(X86)
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes));
#elif defined(NEON)
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)splat_quad(bytes)))));
#else
    ivec y;
    for (int i = 0; i < LANES; i++) y[i] = bytes[i];
    return y;
#endif
}

/* bytes_as_words loads 2 * LANES bytes, and widens each to 16 bits. */
INLINE wvec bytes_as_words(const uint8_t *bytes) {
#if defined(X86) && LANES == 16
    return (wvec)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)bytes));
#elif defined(X86)
    return (wvec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)bytes));
#else
    typedef uint8_t half __attribute__((vector_size(2 * LANES), aligned(1)));
    return __builtin_convertvector(*(const half *)bytes, wvec);
#endif
}

INLINE bvec max_bytes(bvec a, bvec b) {
#if defined(X86)
    return (bvec)X86_INT(max_epu8, a, b);
#else
    const bvec mask = (bvec)(a > b);
    return (a & mask) | (b & ~mask);
#endif
}

INLINE bvec min_bytes(bvec a, bvec b) {
#if defined(X86)
    return (bvec)X86_INT(min_epu8, a, b);
#else
    const bvec mask = (bvec)(a < b);
    return (a & mask) | (b & ~mask);
#endif
}

/* truncated rounds towards zero. `x` must be below 2**31. A NaN gives a large negative number, as
 * on x86. */
INLINE ivec truncated(vec x) {
#ifdef X86
    return (ivec)X86(cvttps_epi32)(x);
#else
    return __builtin_convertvector(choose(x > -1e9f, x, splat(-1e9f)), ivec);
#endif
}

/* nearest_even rounds halves to the even side. A huge number stays huge. */
INLINE ivec nearest_even(vec x) {
#ifdef X86
    return (ivec)X86(cvtps_epi32)(x);
#else
    const vec bounded = choose(x > -4e6f, choose(x < 4e6f, x, splat(4e6f)), splat(-4e6f));
    return (ivec)(bounded + 0x1.8p23f) - (ivec)splat(0x1.8p23f);
#endif
}

/* narrowed turns four vectors into bytes, in order. It adds `zero` unless that is NULL, and clamps
 * to 0..255. */
INLINE bvec narrowed(const ivec x[4], const wvec *zero) {
#if defined(X86)
    native low = X86_INT(packs_epi32, x[0], x[1]), high = X86_INT(packs_epi32, x[2], x[3]);
    if (zero) low = X86_INT(adds_epi16, low, *zero), high = X86_INT(adds_epi16, high, *zero);
    ivec order; /* Packing works within each 128 bits, and `order` sorts its result. */
    UNROLLED(i, LANES) order[i] = i % (LANES / 4) * 4 + i / (LANES / 4);
    return (bvec)PERMUTED(X86(packus_epi16)(low, high), order);
#elif defined(NEON)
    int16x8_t low = vqmovn_high_s32(vqmovn_s32(x[0]), x[1]),
              high = vqmovn_high_s32(vqmovn_s32(x[2]), x[3]);
    if (zero) low = vqaddq_s16(low, (int16x8_t)*zero), high = vqaddq_s16(high, (int16x8_t)*zero);
    return (bvec)vqmovun_high_s16(vqmovun_s16(low), high);
#else
    bvec y;
    const int64_t shift = zero ? (*zero)[0] : 0;
    for (int i = 0; i < 4 * LANES; i++) y[i] = min(max(x[i / LANES][i % LANES] + shift, 0), 255);
    return y;
#endif
}

/* copy_few copies fewer bytes than a vector has, without calling a function. */
INLINE void copy_few(void *to, const void *from, int64_t count) {
    UNROLLED(bit, 6) {
        const int piece = 32 >> bit;
        if (piece >= 4 * LANES || !(count & piece)) continue;
        memcpy(to, from, piece);
        to = (char *)to + piece, from = (const char *)from + piece;
    }
}

/* load_few loads up to a vector of the first `count` bytes, and fills the rest with zeros. */
INLINE bvec load_few(const uint8_t *bytes, int64_t count) {
    if (count >= VECTOR_BYTES) return *(const bvec *)bytes;
#if defined(X86) && LANES == 16
    return (bvec)_mm512_maskz_loadu_epi8((UINT64_C(1) << count) - 1, bytes);
#else
    bvec y = {0};
    copy_few(&y, bytes, count);
    return y;
#endif
}

/* store_part stores `count` bytes of the vector, from byte `first` on. `count` is at most `limit`,
 * and is less than the whole vector. */
INLINE void store_part(uint8_t *bytes, bvec x, const int first, int64_t count, const int limit) {
#if defined(X86) && LANES == 16
    const __mmask64 mask = ((UINT64_C(1) << count) - 1) << first;
    _mm512_mask_storeu_epi8((void *)((uintptr_t)bytes - first), mask, (native)x);
#else
    if (count == limit) memcpy(bytes, (const uint8_t *)&x + first, limit);
    else copy_few(bytes, (const uint8_t *)&x + first, count & (limit - 1));
#endif
}

/* store_panel stores one pixel of a vector that holds a panel's bytes for each of a few pixels. */
INLINE void store_panel(uint8_t *bytes, bvec x, const int pixel) {
#if defined(X86) && LANES == 16
    _mm256_storeu_si256((void *)bytes, pixel ? _mm512_extracti64x4_epi64((native)x, 1)
                                             : _mm512_castsi512_si256((native)x));
#elif defined(X86)
    _mm_storeu_si128((void *)bytes, pixel ? _mm256_extracti128_si256((native)x, 1)
                                          : _mm256_castsi256_si128((native)x));
#else
    memcpy(bytes, (const uint8_t *)&x + pixel * PANEL, PANEL);
#endif
}

/* store_lanes stores one pixel of a vector that holds LANES bytes for each of four pixels. */
INLINE void store_lanes(uint8_t *bytes, bvec x, const int pixel) {
#if defined(X86) && LANES == 16
    const __m128i part = pixel == 0   ? _mm512_castsi512_si128((native)x)
                         : pixel == 1 ? _mm512_extracti32x4_epi32((native)x, 1)
                         : pixel == 2 ? _mm512_extracti32x4_epi32((native)x, 2)
                                      : _mm512_extracti32x4_epi32((native)x, 3);
    _mm_storeu_si128((void *)bytes, part);
#elif defined(X86)
    const __m128i half =
        pixel < 2 ? _mm256_castsi256_si128((native)x) : _mm256_extracti128_si256((native)x, 1);
    if (pixel % 2) _mm_storeh_pi((void *)bytes, (__m128)half);
    else _mm_storel_epi64((void *)bytes, half);
#else
    memcpy(bytes, (const uint8_t *)&x + pixel * LANES, LANES);
#endif
}

INLINE void store_few(uint8_t *bytes, bvec x, int64_t count) {
    if (count >= VECTOR_BYTES) *(bvec *)bytes = x;
    else store_part(bytes, x, 0, count, VECTOR_BYTES);
}

/* few_as_ints is bytes_as_ints for memory of which only `count` bytes may be read. */
INLINE ivec few_as_ints(const uint8_t *bytes, int64_t count) {
    if (count >= LANES) return bytes_as_ints(bytes);
    const bvec few = load_few(bytes, count);
    return bytes_as_ints((const uint8_t *)&few);
}
