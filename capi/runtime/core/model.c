/* This file opens a compiled file: it reads the header, decrypts, and verifies the checksum. */
#include "model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ciphers.h"
#include "failure.h"
#include "rc4.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file is read where it lies");

enum { VERSION = 2, MAX_CIPHER_NAME = 255 };
static const char MAGIC[8] = "\x89lite\r\n\x1a";

typedef struct {
    char magic[8];
    uint64_t version, file_size, cipher_name_size, table_size, checksum, reserved[2];
} Header;

static bool is_compiled(Bytes file) {
    return file.size >= sizeof MAGIC && !memcmp(file.data, MAGIC, sizeof MAGIC);
}

static int damaged(Reading reading, const char *reason) {
    return refuse(LITE_ERROR_INVALID_MODEL, "cannot load %s: %s. Copy or compile it again",
                  reading.label, reason);
}

static int read_header(Bytes file, Reading reading, Header *header) {
    if (file.size < sizeof *header) return damaged(reading, "it is cut short");
    memcpy(header, file.data, sizeof *header);
    if (header->version > VERSION)
        return refuse(LITE_ERROR_UNSUPPORTED,
                      "cannot load %s: its format has version %" PRIu64 ", and this runtime reads "
                      "up to version %d. Use the runtime of the lite that compiled it",
                      reading.label, header->version, VERSION);
    if (header->file_size > file.size) return damaged(reading, "it is cut short");
    const uint64_t room = header->file_size - sizeof *header;
    if (!header->version || header->file_size < sizeof *header || header->table_size > room ||
        header->table_size % 64 || header->cipher_name_size > room ||
        header->cipher_name_size > MAX_CIPHER_NAME)
        return damaged(reading, "its header is damaged");
    return 0;
}

/* replace_with_plain decrypts `size` bytes of the file from `start` on. */
static int replace_with_plain(Bytes *file, size_t start, size_t size, const char *cipher,
                              Reading reading) {
    Bytes plain = {0};
    if (decrypt(cipher, file->data + start, size, reading.label, &plain)) return -1;
    release_bytes(file);
    *file = plain;
    if (is_compiled(plain)) return 0;
    return refuse(LITE_ERROR_INVALID_MODEL,
                  "cannot load %s: decrypting it with \"%s\" gives no compiled file. The key or "
                  "the method is wrong, the file is damaged, or it has yet to go through "
                  "`lite-run compile`",
                  reading.label, cipher);
}

static int open_model(Model *model, Reading reading) {
    Bytes *file = &model->file;
    if (!is_compiled(*file) && !reading.cipher)
        return refuse(LITE_ERROR_INVALID_MODEL,
                      "cannot load %s: it is no compiled file. Make one of a dump or an ONNX file "
                      "with `lite-run compile MODEL -o FILE`, or link " OTHER_LIBRARY,
                      reading.label);
    if (!is_compiled(*file) && replace_with_plain(file, 0, file->size, reading.cipher, reading))
        return -1;
    Header header;
    if (read_header(*file, reading, &header)) return -1;
    if (header.cipher_name_size) {
        char cipher[MAX_CIPHER_NAME + 1] = "";
        memcpy(cipher, file->data + sizeof header, header.cipher_name_size);
        const size_t start = sizeof header + header.cipher_name_size;
        if (replace_with_plain(file, start, header.file_size - start, cipher, reading) ||
            read_header(*file, reading, &header))
            return -1;
    }
    const uint8_t *tables = file->data + sizeof header;
    model->version = header.version;
    model->checksum = digest_words(tables, header.table_size, header.file_size);
    if (model->checksum != header.checksum) return damaged(reading, "its checksum is wrong");
    return read_tables(model, tables, header.table_size, tables + header.table_size,
                       header.file_size - sizeof header - header.table_size, reading);
}

Model *load_model(Bytes file, Reading reading) {
    Model *model = calloc(1, sizeof *model);
    if (!model) return release_bytes(&file), no_memory(), NULL;
    *model = (Model){1, file};
    if (!open_model(model, reading)) return model;
    release_model(model);
    return NULL;
}

void release_model(Model *model) {
    if (!model || --model->references) return;
    for (void **block = model->allocations, **next; block; block = next) next = *block, free(block);
    release_bytes(&model->file);
    free(model);
}
