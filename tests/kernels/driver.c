/* A host for the kernels that needs only libc, so that they can run under sanitizers and emulators.
 * It answers calls from standard input; hosts.py has the format. Every buffer has its exact size.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "operator.h"

static void *blocks[1024], *output;
static int block_count;
static int64_t allocations_left, output_rank, output_shape[8], output_bytes;

static void *allocate(int64_t bytes) {
    void *memory;
    if (posix_memalign(&memory, 64, bytes)) abort();
    return blocks[block_count++] = memset(memory, 0xff, bytes); /* NaN */
}

static void *receive(int64_t bytes) {
    void *memory = allocate(bytes);
    if (bytes && fread(memory, bytes, 1, stdin) != 1) abort();
    return memory;
}

static int64_t number(void) { return *(int64_t *)receive(8); }
static char *text(void) { return receive(number()); }
static int64_t size_of(ElementType type) {
    return type == INT64 ? 8 : type == UINT8 || type == INT8 ? 1 : 4;
}

static int64_t elements(int64_t rank, const int64_t *shape) {
    return rank ? times(shape[0], elements(rank - 1, shape + 1)) : 1;
}

Status take_scratch(Call *call, int64_t bytes, void **data) {
    REQUIRE(allocations_left-- && bytes < 1 << 28, "out of memory");
    *data = allocate(bytes);
    return NULL;
}

static const Operator *operator;

Status make_output(Call *call, int64_t rank, const int64_t *shape, void **data) {
    output_rank = rank, output_bytes = elements(rank, shape) * size_of(operator->output_type);
    memcpy(output_shape, shape, 8 * rank);
    TRY(take_scratch(call, output_bytes, data));
    output = *data;
    return NULL;
}

typedef struct {
    void (*work)(void *, size_t);
    void *job;
    size_t index;
    pthread_t thread;
} Worker;

static void *start(void *state) {
    Worker *worker = state;
    worker->work(worker->job, worker->index);
    return NULL;
}

Status run_workers(Call *call, int64_t count, void (*work)(void *, size_t), void *job) {
    Worker workers[MAX_WORKERS];
    for (int64_t i = 0; i < count; i++) {
        workers[i] = (Worker){work, job, i};
        if (pthread_create(&workers[i].thread, NULL, start, workers + i)) abort();
    }
    for (int64_t i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
    return NULL;
}

static void read_attribute(Attribute *attributes) {
    const char *name = text();
    int at = 0;
    while (strcmp(operator->attributes[at].name, name)) at++;
    attributes[at].count = number();
    attributes[at].data = receive(attributes[at].count * size_of(operator->attributes[at].type));
}

static void answer(int64_t threads) {
    Tensor inputs[MAX_INPUTS];
    Attribute attributes[MAX_ATTRIBUTES] = {{0}};
    allocations_left = number();
    const char *name = text();
    for (int i = 0; strcmp((operator = OPERATORS[i])->name, name); i++) continue;
    for (int64_t left = number(); left; left--) read_attribute(attributes);
    Call call = {inputs, number(), attributes, threads};
    for (Tensor *x = inputs; x < inputs + call.input_count; x++) {
        x->type = number(), x->rank = number(), x->shape = receive(8 * x->rank);
        x->data = receive(elements(x->rank, x->shape) * size_of(x->type));
    }
    const Status failure = operator->run(&call);
    const int64_t head[] = {failure ? 0 : operator->output_type,
                            failure ? strlen(failure) : output_rank};
    fwrite(head, 8, 2, stdout);
    if (failure) fputs(failure, stdout);
    else fwrite(output_shape, 8, output_rank, stdout), fwrite(output, 1, output_bytes, stdout);
    fflush(stdout);
    while (block_count) free(blocks[--block_count]);
}

int main(void) {
    for (int64_t threads; fread(&threads, 8, 1, stdin);) answer(threads);
    return 0;
}
