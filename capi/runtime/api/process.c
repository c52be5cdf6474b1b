/* This file holds the settings of the whole process. */
#include "call.h"
#include "ciphers.h"

int LITE_get_device_count(LiteDeviceType device_type, size_t *count) {
    NEEDS(count);
    *count =
        device_type == LITE_CPU || device_type == LITE_DEVICE_DEFAULT ? usable_processors() : 0;
    return 0;
}

int LITE_set_log_level(LiteLogLevel level) {
    BEGIN;
    if ((unsigned)level > ERROR) return invalid("there is no log level %d", level);
    log_level = level;
    return 0;
}

int LITE_get_log_level(LiteLogLevel *level) {
    NEEDS(level);
    *level = log_level;
    return 0;
}

int LITE_register_decryption_and_key(const char *name, const LiteDecryptionFunc function,
                                     const uint8_t *key, size_t key_size) {
    NEEDS(name);
    NEEDS(function);
    return add_cipher(name, function, key, key_size);
}

int LITE_update_decryption_or_key(const char *name, const LiteDecryptionFunc function,
                                  const uint8_t *key, size_t key_size) {
    NEEDS(name);
    return change_cipher(name, function, key, key_size);
}
