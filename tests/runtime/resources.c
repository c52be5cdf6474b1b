/* Watches the runtime's memory and threads. It is linked with --wrap for each allocating function.
 *
 * Usage: resources FILE    The file takes any batch of "pixels", and gives each item's "digit". */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lite-c/global_c.h"

#define CHECK(holds) \
    ((holds) ? (void)0 : (printf("line %d: %s\n", __LINE__, LITE_get_last_error()), exit(1)))

static _Atomic long asked, alive, fails_at = -1;

void *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t), __real_free(void *);

void *__wrap_calloc(size_t count, size_t size) {
    if (asked++ == fails_at) return NULL;
    alive++;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    if (asked++ == fails_at) return NULL;
    alive += !old;
    return __real_realloc(old, size);
}

void *__wrap_malloc(size_t size) { return __wrap_realloc(NULL, size); }

char *__wrap_strdup(const char *text) {
    char *copy = __wrap_malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}

void __wrap_free(void *block) {
    alive -= block != NULL;
    __real_free(block);
}

static int digit_of_zeros = -1;

/* run gives 0 if a batch of zeros has the digit that the first such run had. */
static int run(LiteNetwork network, size_t batch) {
    LiteTensor pixels, digits;
    void *data;
    if (LITE_get_io_tensor(network, "pixels", LITE_INPUT, &pixels) ||
        LITE_set_tensor_layout(pixels, (LiteLayout){{batch, 1, 8, 8}, 4, LITE_FLOAT}) ||
        LITE_forward(network) || LITE_wait(network) ||
        LITE_get_io_tensor(network, "digit", LITE_OUTPUT, &digits) ||
        LITE_get_tensor_memory(digits, &data))
        return -1;
    if (digit_of_zeros < 0) digit_of_zeros = *(int *)data;
    for (size_t i = 0; i < batch; i++) CHECK(((int *)data)[i] == digit_of_zeros);
    return 0;
}

static int load(const char *path, LiteNetwork *network) {
    LiteIO listed = {"pixels", 1, LITE_IO_VALUE, {{3, 1, 8, 8}, 4, LITE_FLOAT}};
    return LITE_make_network(network, *default_config(), (LiteNetworkIO){&listed, NULL, 1, 0}) ||
           LITE_set_cpu_threads_number(*network, 3) || LITE_load_model_from_path(*network, path);
}

static int whole_life(const char *path) {
    LiteNetwork network = NULL;
    LiteTensor pixels, slice = NULL, joined = NULL;
    const int failed =
        load(path, &network) || run(network, 1) || run(network, 200) ||
        LITE_get_io_tensor(network, "pixels", LITE_INPUT, &pixels) ||
        LITE_tensor_slice(pixels, (size_t[]){1}, (size_t[]){9}, NULL, 1, &slice) ||
        LITE_tensor_concat((LiteTensor[]){slice, slice}, 2, 0, LITE_CPU, 0, &joined) ||
        LITE_tensor_copy(pixels, slice);
    CHECK(!failed || LITE_get_last_error_kind() == LITE_ERROR_OUT_OF_MEMORY);
    CHECK(!network || !LITE_destroy_network(network));
    CHECK((!slice || !LITE_destroy_tensor(slice)) && (!joined || !LITE_destroy_tensor(joined)));
    return failed;
}

static int threads_in_state(char state) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], own = 0;
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        count += file && fscanf(file, "%*d (%*[^)]) %c", &own) == 1 && own == state;
        if (file) fclose(file);
    }
    closedir(tasks);
    return count;
}

int main(int argc, char **argv) {
    alarm(120);
    CHECK(!whole_life(argv[1]));
    const long lasting = alive; /* The tables of handles stay. */
    long failures = 0;
    for (long nth = 0, total = asked; nth < total; nth++) {
        fails_at = asked + nth;
        failures += whole_life(argv[1]);
        CHECK(alive == lasting);
    }
    fails_at = -1;
    CHECK(failures > 50);

    LiteNetwork network;
    CHECK(!load(argv[1], &network) && !run(network, 400) && !run(network, 400));
    const long before = asked;
    for (int i = 0; i < 20; i++) CHECK(!run(network, 400));
    CHECK(asked == before);

    /* Two helpers and the worker go to sleep. A thread that spins never shows as asleep. */
    while (threads_in_state('S') < 3) usleep(1000);

    CHECK(!LITE_forward(network));
    const pid_t child = fork();
    if (!child) {
        alarm(60);
        LITE_wait(network); /* It fails if the run was under way. */
        _exit(run(network, 400) || run(network, 2) || LITE_destroy_network(network));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status && !LITE_wait(network));
    CHECK(!LITE_destroy_network(network) && alive == lasting);
    puts("ok");
}
