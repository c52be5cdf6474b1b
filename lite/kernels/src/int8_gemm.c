/* This file holds the integer microkernels, one for each kind of multiply instruction. */
#include "int8_gemm.h"

#include <stdatomic.h>

#if defined(DOT_INSTRUCTIONS) && defined(X86)
#include <cpuid.h>
static bool detect_dot_products(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, LANES == 16 ? 0 : 1, &a, &b, &c, &d)) return false;
    /* These bits stand for AVX512-VNNI and AVX-VNNI. */
    return LANES == 16 ? c >> 11 & 1 : a >> 4 & 1;
}
#elif defined(DOT_INSTRUCTIONS) && defined(__linux__)
#include <sys/auxv.h>
/* Bit 20 is HWCAP_ASIMDDP. */
static bool detect_dot_products(void) { return getauxval(AT_HWCAP) >> 20 & 1; }
#elif defined(DOT_INSTRUCTIONS) && defined(__APPLE__)
static bool detect_dot_products(void) { return true; }
#elif defined(VECTOR_REGISTER)
static bool detect_dot_products(void) { return false; }
#else
static bool detect_dot_products(void) { return true; }
#endif

bool have_dot_products(void) {
    /* The answer is kept, since asking is slow in a virtual machine. */
    static _Atomic int known = -1;
    if (known < 0) known = detect_dot_products();
    return known;
}

typedef enum { WORD_PRODUCTS, BYTE_PAIRS, DOT_BYTES, DOT_WORDS } Instruction;

INLINE ivec step(const Instruction instruction, ivec sum, ivec x, ivec w) {
    switch (instruction) {
    case WORD_PRODUCTS: return add_word_products(sum, x, w);
    case BYTE_PAIRS: return add_words(sum, byte_pairs(x, w));
    case DOT_BYTES: return dot_bytes(sum, x, w);
    default: return dot_words(sum, x, w);
    }
}

/* block sums `rows` pixels from `first` on, for `vectors` vectors of the panel from `column` on. */
INLINE void block(Products *p, int64_t first, int column, const Instruction instruction,
                  const int rows, const int vectors) {
    ivec sums[BLOCK_ROWS][PANEL_VECTORS], a[PANEL_VECTORS], b[PANEL_VECTORS];
    const char *x[BLOCK_ROWS];
    UNROLLED(r, rows) {
        x[r] = p->x + p->pixels[first + r];
        __asm__("" : "+r"(x[r]));
    }
    UNROLLED(v, vectors) a[v] = p->start ? p->start[column + v] : (ivec){0};
    UNROLLED(r, rows)
        UNROLLED(v, vectors) sums[r][v] = a[v];
    const ivec *w = p->weights + column;
    const int32_t *offset = p->offsets;
    uintptr_t ahead = p->ahead;
    if (instruction == BYTE_PAIRS) {
        for (const int32_t *stop = offset + p->paired; offset < stop; offset += 2) {
            const int64_t one = offset[0], other = offset[1];
            UNROLLED(v, vectors) {
                a[v] = w[v], b[v] = w[PANEL_VECTORS + v];
                PIN(a[v]);
                if (REGISTERS > 16) PIN(b[v]);
            }
            UNROLLED(r, rows) {
                const ivec left = splat_quad(x[r] + one), right = splat_quad(x[r] + other);
                UNROLLED(v, vectors) {
                    const wvec four =
                        wrapping_add_words(byte_pairs(left, a[v]), byte_pairs(right, b[v]));
                    sums[r][v] = add_words(sums[r][v], four);
                    PIN(sums[r][v]);
                }
            }
            prefetch_far(ahead), ahead += 2 * p->ahead_stride, w += 2 * PANEL_VECTORS;
        }
    }
    for (const int32_t *stop = p->offsets + p->steps; offset < stop; offset++) {
        const int64_t at = *offset;
        UNROLLED(v, vectors) {
            a[v] = w[v];
            PIN(a[v]);
        }
        UNROLLED(r, rows) {
            const ivec quad = splat_quad(x[r] + at);
            UNROLLED(v, vectors) {
                sums[r][v] = step(instruction, sums[r][v], quad, a[v]);
                PIN(sums[r][v]);
            }
        }
        prefetch_far(ahead), ahead += p->ahead_stride, w += PANEL_VECTORS;
    }
    p->ahead = ahead;
    ivec *y = p->sums + first * PANEL_VECTORS + column;
    UNROLLED(r, rows)
        UNROLLED(v, vectors) y[r * PANEL_VECTORS + v] = sums[r][v];
}

INLINE void blocks(Products *p, const Instruction instruction) {
    int64_t at = 0;
    if (p->vectors < PANEL_VECTORS) {
        for (; at < p->count; at += BLOCK_ROWS)
            for (int v = 0; v < p->vectors; v++) block(p, at, v, instruction, BLOCK_ROWS, 1);
        return;
    }
    for (; p->count - at > BLOCK_ROWS * 3 / 4; at += BLOCK_ROWS)
        block(p, at, 0, instruction, BLOCK_ROWS, PANEL_VECTORS);
    if (p->count - at >= BLOCK_ROWS / 2)
        block(p, at, 0, instruction, BLOCK_ROWS / 2, PANEL_VECTORS), at += BLOCK_ROWS / 2;
    for (; at < p->count; at++) block(p, at, 0, instruction, 1, PANEL_VECTORS);
}

OUT_OF_LINE void by_word_products(Products *p) { blocks(p, WORD_PRODUCTS); }
OUT_OF_LINE void by_byte_pairs(Products *p) { blocks(p, BYTE_PAIRS); }
OUT_OF_LINE void by_dot_bytes(Products *p) { blocks(p, DOT_BYTES); }
OUT_OF_LINE void by_dot_words(Products *p) { blocks(p, DOT_WORDS); }

void multiply_panel(Products *p) {
    if (p->operands == OPERANDS_SAFE_BYTES) by_byte_pairs(p);
    else if (p->operands == OPERANDS_ANY_BYTES) by_dot_bytes(p);
    else if (have_dot_products()) by_dot_words(p);
    else by_word_products(p);
}
