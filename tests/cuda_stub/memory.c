/* Hands out memory, and notes the copies.
 *
 * GPU memory is the host's. Copies move their bytes, except for those that ONNX Runtime queues
 * during a run. Such a download gives zeros, since stale bytes would pass for indices or sizes. */
#define _GNU_SOURCE
#include "stub.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

typedef enum { UNKNOWN, PINNED, DEVICE } Kind; /* as CUDA numbers them */

enum { MOST_BLOCKS = 1 << 14 };
static struct {
    char *start;
    size_t size;
    Kind kind;
} blocks[MOST_BLOCKS];
static int block_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A test sets this to have each download of one float give that, as a failed check would. */
float stub_verdict;

static int allocate(void **address, size_t size, Kind kind) {
    if (spoils_capture("an allocation")) return fail(NOT_IN_A_CAPTURE);
    if (size > MEMORY) return fail(NO_MEMORY);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, status = NO_MEMORY;
    pthread_mutex_lock(&lock);
    if (block_count < MOST_BLOCKS) {
        *address = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
        if (*address != MAP_FAILED) {
            blocks[block_count].start = *address;
            blocks[block_count].size = size + 1;
            blocks[block_count++].kind = kind;
            status = 0;
        }
    }
    pthread_mutex_unlock(&lock);
    return status ? fail(status) : 0;
}

int cudaMalloc(void **address, size_t size) { return allocate(address, size, DEVICE); }
int cuMemAlloc_v2(void **address, size_t size) { return allocate(address, size, DEVICE); }
int cudaMallocHost(void **address, size_t size) { return allocate(address, size, PINNED); }
int cudaHostAlloc(void **address, size_t size) { return allocate(address, size, PINNED); }
int cuMemHostAlloc(void **address, size_t size) { return allocate(address, size, PINNED); }

int cudaFree(void *address) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < block_count; i++)
        if (blocks[i].start == address) {
            munmap(address, blocks[i].size);
            blocks[i] = blocks[--block_count];
            break;
        }
    pthread_mutex_unlock(&lock);
    return 0;
}

int cudaFreeHost(void *address) { return cudaFree(address); }
int cuMemFree_v2(void *address) { return cudaFree(address); }
int cuMemFreeHost(void *address) { return cudaFree(address); }

static Kind kind_of(const void *address) {
    Kind kind = UNKNOWN;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < block_count; i++)
        if ((uintptr_t)address - (uintptr_t)blocks[i].start < blocks[i].size) kind = blocks[i].kind;
    pthread_mutex_unlock(&lock);
    return kind;
}

typedef struct {
    Kind kind;
    int device;
    void *device_address, *host_address;
    char rest[64];
} PointerFacts;

int cudaPointerGetAttributes(PointerFacts *facts, const void *address) {
    *facts = (PointerFacts){.kind = kind_of(address)};
    return 0;
}

int cudaHostGetDevicePointer(void **on_device, void *on_host) {
    *on_device = on_host;
    return 0;
}

static void copy(void *target, const void *source, size_t size, bool moves_bytes) {
    bool to_device = kind_of(target) == DEVICE, from_device = kind_of(source) == DEVICE;
    if (to_device) note(from_device ? "launch a copy of %zu" : "upload %zu", size);
    else if (from_device) note("download %zu", size);
    bool is_download = from_device && !to_device;
    if (is_download && size == sizeof stub_verdict && stub_verdict)
        memcpy(target, &stub_verdict, size);
    else if (moves_bytes || !(to_device || from_device)) memmove(target, source, size);
    else if (is_download) memset(target, 0, size);
}

int cuMemcpyAsync(void *target, const void *source, size_t size) {
    copy(target, source, size, true);
    return 0;
}

int cudaMemcpyAsync(void *target, const void *source, size_t size) {
    copy(target, source, size, false);
    return 0;
}

int cuMemcpy(void *target, const void *source, size_t size) {
    if (spoils_capture("cuMemcpy")) return NOT_IN_A_CAPTURE;
    note("wait cuMemcpy");
    return cuMemcpyAsync(target, source, size);
}

int cudaMemcpy(void *target, const void *source, size_t size) {
    if (spoils_capture("cudaMemcpy")) return fail(NOT_IN_A_CAPTURE);
    note("wait cudaMemcpy");
    return cuMemcpyAsync(target, source, size);
}

int cudaMemcpy2DAsync(void *target, size_t target_step, const void *source, size_t source_step,
                      size_t width, size_t height) {
    note("launch a copy of %zu", width * height);
    return 0;
}

int cudaMemsetAsync(void *target, int byte, size_t size) {
    note("launch a fill of %zu", size);
    return 0;
}

/* This one runs on the default stream, for which the provider's own stream does not wait. */
int cudaMemset(void *target, int byte, size_t size) {
    if (spoils_capture("cudaMemset")) return fail(NOT_IN_A_CAPTURE);
    note("unordered fill of %zu", size);
    return 0;
}

int cuMemsetD8_v2(void *target, unsigned char byte, size_t size) {
    memset(target, byte, size);
    return 0;
}
