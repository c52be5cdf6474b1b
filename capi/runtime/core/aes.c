/* This file decrypts AES-256, by the equivalent inverse cipher of FIPS 197. A column of the state
 * is one word, with its first row in the lowest byte. */
#include <string.h>

#include "ciphers.h"

enum { ROUNDS = 14, KEY_WORDS = 8 };

typedef struct {
    uint8_t forward[256], inverse[256]; /* These are the two S-boxes. */
    uint32_t unmixed[256];              /* This is a first row's part in InvMixColumns. */
    uint32_t keys[4 * (ROUNDS + 1)];
} Schedule;

static uint8_t doubled(uint8_t x) { return x << 1 ^ (x >> 7) * 0x1B; }
static uint32_t rotated(uint32_t x, int rows) { return x << 8 * rows | x >> (32 - 8 * rows) % 32; }
static uint8_t row_of(uint32_t column, int row) { return column >> 8 * row; }

static void make_tables(Schedule *s) {
    uint8_t powers[255]; /* 3 generates the field. */
    for (int i = 0, x = 1; i < 255; i++, x ^= doubled(x)) powers[i] = x;
    s->forward[0] = 0x63;
    for (int i = 0; i < 255; i++) {
        const uint32_t r = powers[(255 - i) % 255], spread = r ^ r << 1 ^ r << 2 ^ r << 3 ^ r << 4;
        s->forward[powers[i]] = spread ^ spread >> 8 ^ 0x63;
    }
    for (uint32_t x = 0; x < 256; x++) {
        const uint32_t x2 = doubled(x), x4 = doubled(x2), x8 = doubled(x4);
        s->inverse[s->forward[x]] = x;
        s->unmixed[x] = (x8 ^ x4 ^ x2) | (x8 ^ x) << 8 | (x8 ^ x4 ^ x) << 16 | (x8 ^ x2 ^ x) << 24;
    }
}

static uint32_t unmix(const Schedule *s, uint32_t column) {
    uint32_t sum = 0;
    for (int row = 0; row < 4; row++) sum ^= rotated(s->unmixed[row_of(column, row)], row);
    return sum;
}

static void expand_key(Schedule *s, const uint8_t *key) {
    memcpy(s->keys, key, 4 * KEY_WORDS);
    for (int i = KEY_WORDS; i < 4 * (ROUNDS + 1); i++) {
        uint32_t last = s->keys[i - 1], boxed = 0;
        for (int row = 0; row < 4; row++) boxed |= rotated(s->forward[row_of(last, row)], row);
        if (i % KEY_WORDS == 0) last = rotated(boxed, 3) ^ 1 << (i / KEY_WORDS - 1);
        else if (i % 4 == 0) last = boxed;
        s->keys[i] = s->keys[i - KEY_WORDS] ^ last;
    }
    for (int i = 4; i < 4 * ROUNDS; i++) s->keys[i] = unmix(s, s->keys[i]);
}

void decrypt_aes(uint8_t *data, size_t size, const uint8_t key[32], const uint8_t start[16]) {
    Schedule s;
    make_tables(&s);
    expand_key(&s, key);
    uint32_t in_round[256], in_last_round[256], before[4], block[4], state[4], next[4];
    for (int x = 0; x < 256; x++) in_round[x] = s.unmixed[in_last_round[x] = s.inverse[x]];
    memcpy(before, start, 16);
    for (; size >= 16; size -= 16, data += 16) {
        memcpy(block, data, 16);
        for (int c = 0; c < 4; c++) state[c] = block[c] ^ s.keys[4 * ROUNDS + c];
        for (int round = ROUNDS - 1; round >= 0; round--) {
            const uint32_t *table = round ? in_round : in_last_round;
            for (int c = 0; c < 4; c++) {
                next[c] = s.keys[4 * round + c];
                for (int row = 0; row < 4; row++)
                    next[c] ^= rotated(table[row_of(state[(c + 4 - row) % 4], row)], row);
            }
            memcpy(state, next, 16);
        }
        for (int c = 0; c < 4; c++) state[c] ^= before[c], before[c] = block[c];
        memcpy(data, state, 16);
    }
}
