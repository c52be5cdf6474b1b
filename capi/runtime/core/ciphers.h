/* The process has one list of ciphers: MegEngine Lite's three, and those that it registers. */
#pragma once

#include "shared.h"
#include "system.h"

/* Each function gives 0, or -1 after recording an error. */
int add_cipher(const char *name, LiteDecryptionFunc function, const uint8_t *key, size_t key_size);

/* change_cipher keeps the function if it gets NULL, and the key if it gets an empty one. */
int change_cipher(const char *name, LiteDecryptionFunc function, const uint8_t *key,
                  size_t key_size);

/* decrypt may give no bytes, or wrong ones, if the key is wrong. */
int decrypt(const char *name, const uint8_t *data, size_t size, const char *label, Bytes *plain);

/* decrypt_aes decrypts whole blocks of AES-256 in CBC mode, in place. */
void decrypt_aes(uint8_t *data, size_t size, const uint8_t key[32], const uint8_t start[16]);
