/* Loads damaged compiled files, and runs those that load. It mends each file's checksum first.
 *
 * With -DLIBFUZZER it is a target of libFuzzer. Otherwise: fuzz SECONDS FILE... damages the files by
 * a fixed sequence of numbers, and leaves the one that it is at in last.bin. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lite-c/global_c.h"
#include "rc4.h"

enum { HEADER = 64, FILE_SIZE = 2, TABLE_SIZE = 4, CHECKSUM = 5, LARGEST = 1 << 16 };

static long loads, runs;
static uint64_t state = 1;

static uint64_t below(uint64_t count) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 24) % count;
}

static void run(LiteNetwork network, size_t more_rows) {
    const char *name;
    for (size_t i = 0; !LITE_get_input_name(network, i, &name); i++) {
        LiteTensor input;
        LiteLayout layout;
        size_t size;
        void *data;
        if (LITE_get_io_tensor(network, name, LITE_INPUT, &input) ||
            LITE_get_tensor_layout(input, &layout))
            abort();
        layout.shapes[0] += more_rows;
        if (LITE_get_tensor_total_size_in_byte(input, &size) || size > LARGEST || !size ||
            LITE_set_tensor_layout(input, layout) || LITE_get_tensor_memory(input, &data))
            return;
        for (size_t at = 0; layout.data_type == LITE_FLOAT && at < size / 4; at++)
            ((float *)data)[at] = (float)(at % 7) / 4;
    }
    runs += !LITE_forward(network) && !LITE_wait(network);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t *file = memcpy(malloc(size + 1), data, size);
    if (size >= HEADER && file[TABLE_SIZE] <= size - HEADER)
        file[CHECKSUM] = digest_words((uint8_t *)file + HEADER, file[TABLE_SIZE], file[FILE_SIZE]);
    LiteNetwork network;
    if (LITE_make_default_network(&network) || LITE_set_cpu_inplace_mode(network) ||
        LITE_set_option(network, "memory_limit", "500000") ||
        LITE_set_option(network, "threads", "1"))
        abort();
    if (!LITE_load_model_from_mem(network, file, size)) loads++, run(network, 0), run(network, 1);
    free(file);
    return LITE_destroy_network(network);
}

/* Most changes are to whole words, since the tables are made of those. */
static void damage(uint8_t *data, size_t size) {
    static const int64_t edges[] = {-2, -1, 0, 1, 2, 3, 4, 7, 8, 9, 32, 255, 16384, 1 << 20,
                                    INT32_MAX, INT32_MIN, INT64_C(1) << 40, INT64_MAX, INT64_MIN};
    for (int count = 1 + below(3); count && size >= 8; count--) {
        uint8_t *at = data + below(size / 8) * 8;
        /* Changing a text says little, so numbers get a second chance. */
        if (at[2] && at[2] != 255) at = data + below(size / 8) * 8;
        uint64_t word = word_at(at);
        switch (below(5)) {
        case 0: word = edges[below(sizeof edges / sizeof *edges)]; break;
        case 1: word = word_at(data + below(size / 8) * 8); break;
        case 2: word ^= UINT64_C(1) << below(64); break;
        default: word += below(9) - 4;
        }
        memcpy(at, &word, 8);
    }
}

#ifdef LIBFUZZER
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    state = seed;
    if (!below(4)) return LLVMFuzzerMutate(data, size, room);
    damage(data, size);
    return size;
}
#else
int main(int argc, char **argv) {
    static uint8_t data[LARGEST];
    FILE *last = fopen("last.bin", "wb");
    long tried = 0;
    for (const time_t end = time(NULL) + atoi(argv[1]); time(NULL) < end; tried++) {
        FILE *file = fopen(argv[2 + tried % (argc - 2)], "rb");
        const size_t whole = fread(data, 1, sizeof data, file);
        const size_t size = below(50) ? whole : below(whole);
        fclose(file);
        damage(data, size);
        if (pwrite(fileno(last), data, size, 0) < 0 || ftruncate(fileno(last), size)) abort();
        alarm(120);
        LLVMFuzzerTestOneInput(data, size);
    }
    printf("%ld files, %ld loaded, %ld runs\n", tried, loads, runs);
    return fclose(last);
}
#endif
