/* first_result.py as a C program, which is linked against lite's library or MegEngine Lite's.
 *
 * Usage: first_result MODEL THREADS MORE_RUNS FOLDER
 *
 * It reads the bytes of each input from FOLDER/NAME.in, and writes each output's to
 * FOLDER/NAME.out. It prints the system's monotonic clock at the first result. After more runs it
 * adds the quickest of those, and its peak memory.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "lite-c/global_c.h"

enum { MOST_TENSORS = 16 };

static void require(int holds, const char *reason) {
    if (holds) return;
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

static void check(int status) {
    if (status) require(0, LITE_get_last_error());
}

/* Fills every input from its file, or writes every output to its file. */
static void transfer(LiteNetwork network, LiteTensorPhase phase, const char *folder) {
    int reads = phase == LITE_INPUT;
    const char *names[MOST_TENSORS];
    size_t count;
    check((reads ? LITE_get_all_input_name : LITE_get_all_output_name)(network, &count, NULL));
    require(count <= MOST_TENSORS, "the model has too many inputs or outputs");
    check((reads ? LITE_get_all_input_name : LITE_get_all_output_name)(network, NULL, names));
    for (size_t i = 0; i < count; i++) {
        LiteTensor tensor;
        void *data;
        size_t size;
        check(LITE_get_io_tensor(network, names[i], phase, &tensor) ||
              LITE_get_tensor_memory(tensor, &data) ||
              LITE_get_tensor_total_size_in_byte(tensor, &size));
        char path[4096];
        snprintf(path, sizeof path, "%s/%s.%s", folder, names[i], reads ? "in" : "out");
        FILE *file = fopen(path, reads ? "rb" : "wb");
        require(file && (reads ? fread(data, 1, size, file) : fwrite(data, 1, size, file)) == size,
                "cannot read an input's file, or write an output's");
        fclose(file);
    }
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double peak_mb(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    double kb = 0;
    while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %lf", &kb);
    if (status) fclose(status);
    return kb / 1024;
}

int main(int argc, char **argv) {
    require(argc == 5, "usage: first_result MODEL THREADS MORE_RUNS FOLDER");
    int threads = atoi(argv[2]), more_runs = atoi(argv[3]);
    LiteNetwork network;
    check(LITE_make_default_network(&network));
    if (threads > 1) check(LITE_set_cpu_threads_number(network, (size_t)threads));
    check(LITE_load_model_from_path(network, argv[1]));
    transfer(network, LITE_INPUT, argv[4]);

    check(LITE_forward(network) || LITE_wait(network));
    const double first = seconds();
    double quickest = 1e9;
    for (int i = 0; i < more_runs; i++) {
        const double start = seconds();
        check(LITE_forward(network) || LITE_wait(network));
        const double taken = seconds() - start;
        if (taken < quickest) quickest = taken;
    }

    printf("{\"clock\": %.6f", first);
    if (more_runs) printf(", \"run_ms\": %.4f, \"mb\": %.1f", quickest * 1e3, peak_mb());
    puts("}");
    transfer(network, LITE_OUTPUT, argv[4]);
    check(LITE_destroy_network(network));
    return 0;
}
