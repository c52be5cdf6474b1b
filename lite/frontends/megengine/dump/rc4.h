/* The two loops of the RC4 ciphers, for _rc4.c and the C runtime. rc4.py describes them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint8_t next_byte(uint8_t *s, uint8_t *pi, uint8_t *pj) {
    uint8_t i = ++*pi, a = s[i], j = *pj += a, b = s[j];
    s[i] = b;
    s[j] = a;
    uint8_t c = s[(uint8_t)(i << 5 ^ j >> 3)] + s[(uint8_t)(j << 5 ^ i >> 3)];
    return (uint8_t)(s[(uint8_t)(a + b)] + s[c ^ 0xAA]) ^ s[(uint8_t)(j + b)];
}

static inline void apply_key_stream(uint8_t *bytes, size_t size, uint64_t key) {
    uint8_t s[256], i = 0, j = 0;
    for (int n = 0; n < 256; n++) s[n] = (uint8_t)n;
    for (int n = 0; n < 256; n++) {
        uint8_t held = s[n];
        j += held + (uint8_t)(key >> n % 8 * 8);
        s[n] = s[j];
        s[j] = held;
    }
    j = 0;
    for (int n = 0; n < 768; n++) next_byte(s, &i, &j);
    for (int n = next_byte(s, &i, &j); n > 0; n--) next_byte(s, &i, &j);
    for (size_t n = 0; n < size; n++) bytes[n] ^= next_byte(s, &i, &j);
}

static inline uint64_t word_at(const uint8_t *bytes) {
    uint64_t word = 0;
    for (int n = 0; n < 8; n++) word |= (uint64_t)bytes[n] << 8 * n;
    return word;
}

static inline uint64_t digest_words(const uint8_t *bytes, size_t size, uint64_t state) {
    for (size_t at = 0; at + 8 <= size; at += 8) {
        uint64_t word = word_at(bytes + at);
        word = (word ^ word >> 23) * 0x2127599BF4325C37u;
        state = (state ^ word ^ word >> 47) * 0x880355F21E6D1965u;
    }
    return state;
}
