/* This file implements ciphers.h. lite/frontends/megengine/dump/ciphers.py has the encryption. */
#include "ciphers.h"

#include <stdlib.h>
#include <string.h>

#include "failure.h"
#include "rc4.h"

/* A built-in cipher works in place. It gives the plain size, or 0 if the data or key is wrong. */
typedef size_t BuiltIn(uint8_t *data, size_t size, const uint8_t *key);

typedef struct Cipher {
    const char *name;
    BuiltIn *built_in;
    LiteDecryptionFunc function; /* This comes before `built_in`. */
    const uint8_t *key;
    size_t key_size, least_key_size;
    struct Cipher *next;
    bool owns_key;
} Cipher;

/* The data is the IV, whole blocks, and the plain size with its highest byte first. */
static size_t aes(uint8_t *data, size_t size, const uint8_t *key) {
    if (size < 40 || size % 16 != 8) return 0;
    const uint64_t plain_size = __builtin_bswap64(word_at(data + size - 8));
    if (plain_size > size - 24) return 0;
    uint8_t start[16];
    memcpy(start, data, sizeof start);
    memmove(data, data + 16, size - 24);
    decrypt_aes(data, size - 24, key, start);
    return plain_size;
}

static size_t fast_rc4(uint8_t *data, size_t size, const uint8_t *key) {
    if (size < 16 || size % 8) return 0;
    if (digest_words(data, size - 8, word_at(key)) != word_at(data + size - 8)) return 0;
    apply_key_stream(data, size - 8, word_at(key + 8));
    return size - 8;
}

static size_t double_rc4(uint8_t *data, size_t size, const uint8_t *key) {
    if (size < 16 || size % 8) return 0;
    apply_key_stream(data, size, word_at(key + 8));
    const uint64_t inner = word_at(data + size - 8) ^ digest_words(data, size - 8, word_at(key));
    apply_key_stream(data, size - 8, inner);
    return digest_words(data, size - 8, word_at(key)) == inner ? size - 8 : 0;
}

static const uint8_t AES_KEY[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                  16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
static const uint64_t RC4_KEY[] = {0x686B66676A65696C, 0x7A7B7D78797E7F7C};

static Cipher built_in[] = {
    {"AES_default", aes, NULL, AES_KEY, 32, 32, built_in + 1, false},
    {"RC4_default", double_rc4, NULL, (const uint8_t *)RC4_KEY, 16, 16, built_in + 2, false},
    {"SIMPLE_FAST_RC4_default", fast_rc4, NULL, (const uint8_t *)RC4_KEY, 16, 16, NULL, false},
};
static Cipher *first = built_in;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void acquire(void) { pthread_mutex_lock(&lock); }
static void release(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(acquire, release, release);
}

static Cipher *named(const char *name) {
    Cipher *cipher = first;
    while (cipher && strcmp(cipher->name, name)) cipher = cipher->next;
    return cipher;
}

/* take_key gives a cipher its own copy of a key. */
static int take_key(Cipher *cipher, const uint8_t *key, size_t size) {
    if (size && !key) return invalid("%zu bytes are given at NULL", size);
    uint8_t *copy = malloc(size ? size : 1);
    if (!copy) return no_memory();
    if (size) memcpy(copy, key, size);
    if (cipher->owns_key) free((void *)cipher->key);
    cipher->key = copy, cipher->key_size = size, cipher->owns_key = true;
    return 0;
}

int add_cipher(const char *name, LiteDecryptionFunc function, const uint8_t *key, size_t key_size) {
    Cipher *cipher = calloc(1, sizeof *cipher + strlen(name) + 1);
    if (!cipher) return no_memory();
    cipher->name = strcpy((char *)(cipher + 1), name), cipher->function = function;
    acquire();
    const int status = named(name)
                           ? invalid("the decryption method \"%s\" is already registered", name)
                           : take_key(cipher, key, key_size);
    if (!status) cipher->next = first, first = cipher;
    release();
    if (status) free(cipher);
    return status;
}

int change_cipher(const char *name, LiteDecryptionFunc function, const uint8_t *key,
                  size_t key_size) {
    acquire();
    Cipher *cipher = named(name);
    int status = cipher ? 0 : invalid("there is no decryption method \"%s\"", name);
    if (!status && key_size) status = take_key(cipher, key, key_size);
    if (!status && function) cipher->function = function;
    release();
    return status;
}

/* apply decrypts `work`, which some ciphers overwrite. */
static int apply(const Cipher *cipher, Bytes *work, Bytes *plain) {
    if (!cipher->function) {
        if (cipher->key_size < cipher->least_key_size)
            return invalid("the cipher needs a key of %zu bytes, and its key has %zu",
                           cipher->least_key_size, cipher->key_size);
        work->size = cipher->built_in(work->data, work->size, cipher->key);
        *plain = *work, *work = (Bytes){0};
        return 0;
    }
    const char *call = begin_call("");
    const size_t size = cipher->function(work->data, work->size, cipher->key, cipher->key_size, 0);
    const bool has_room = allocate_bytes(size, plain);
    if (has_room)
        cipher->function(work->data, work->size, cipher->key, cipher->key_size, plain->data);
    begin_call(call);
    return has_room ? 0 : no_memory();
}

int decrypt(const char *name, const uint8_t *data, size_t size, const char *label, Bytes *plain) {
    Cipher own = {0};
    acquire();
    const Cipher *cipher = named(name);
    if (cipher) own = *cipher, own.owns_key = false;
    int status = cipher ? take_key(&own, own.key, own.key_size) : -1;
    release();
    if (!cipher)
        return refuse(LITE_ERROR_INVALID_MODEL,
                      "cannot load %s: it needs the decryption method \"%s\", which is not "
                      "registered",
                      label, name);
    if (status) return -1;
    Bytes work = {0};
    if (allocate_bytes(size, &work)) memcpy(work.data, data, size);
    status = work.data ? apply(&own, &work, plain) : no_memory();
    release_bytes(&work);
    free((void *)own.key);
    return status;
}
