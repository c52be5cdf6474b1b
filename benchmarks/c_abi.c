/* Measures the C library: how it scales over threads, and whether its memory stays flat.
 *
 *   cc -O2 benchmarks/c_abi.c -o c_abi -pthread $(lite-run config --cflags --libs)
 *   c_abi threads MODEL   runs a second with one and with two threads, each on its own network
 *   c_abi runs MODEL      resident memory over 100,000 runs
 *   c_abi cycles MODEL    resident memory over 5,000 times make, load, run and destroy
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lite-c/global_c.h"

enum { ROUNDS = 5, SECONDS = 2 };

static const char* model;

static void check(int status) {
    if (status == 0) return;
    fprintf(stderr, "%s\n", LITE_get_last_error());
    exit(1);
}

static void run(LiteNetwork network) { check(LITE_forward(network) || LITE_wait(network)); }

static LiteNetwork warm_network(void) {
    LiteNetwork network;
    check(LITE_make_default_network(&network));
    check(LITE_load_model_from_path(network, model));
    run(network);
    return network;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

typedef struct {
    pthread_t thread;
    LiteNetwork network;
    double rate;
} Worker;

static void* work(void* data) {
    Worker* worker = data;
    double start = now(), runs = 0;
    for (; now() < start + SECONDS; runs++) run(worker->network);
    worker->rate = runs / (now() - start);
    return NULL;
}

static double rate(Worker* workers, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i])) abort();
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        total += workers[i].rate;
    }
    return total;
}

static void threads(void) {
    Worker workers[] = {{.network = warm_network()}, {.network = warm_network()}};
    for (int round = 0; round < ROUNDS; round++) {
        double one = rate(workers, 1), two = rate(workers, 2);
        printf("one thread %.1f runs/s, two threads %.1f: %.2fx\n", one, two, two / one);
    }
}

static void print_memory(int done, const char* what) {
    long pages;
    FILE* file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) abort();
    fclose(file);
    printf("after %d %s: %ld KiB\n", done, what, pages * sysconf(_SC_PAGESIZE) / 1024);
}

static void runs(void) {
    LiteNetwork network = warm_network();
    for (int done = 1; done <= 100000; done++) {
        run(network);
        if (done == 1000 || done % 20000 == 0) print_memory(done, "runs");
    }
}

static void cycles(void) {
    for (int done = 1; done <= 5000; done++) {
        check(LITE_destroy_network(warm_network()));
        if (done == 10 || done % 1000 == 0) print_memory(done, "cycles");
    }
}

int main(int argc, char** argv) {
    const char* mode = argc == 3 ? argv[1] : "";
    void (*measure)(void) = !strcmp(mode, "threads")  ? threads
                            : !strcmp(mode, "runs")   ? runs
                            : !strcmp(mode, "cycles") ? cycles
                                                      : NULL;
    if (!measure) return fprintf(stderr, "usage: %s threads|runs|cycles MODEL\n", argv[0]), 2;
    model = argv[2];
    measure();
    return 0;
}
