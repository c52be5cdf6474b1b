/* Notes the launches of kernels, the waits and the graphs. */
#include "stub.h"

typedef struct {
    unsigned x, y, z;
} Sizes;

typedef struct {
    Sizes grid, block;
    size_t shared;
    void *stream;
} Launch;

/* The provider registers the names of its kernels as it loads. This is a table by address. */
enum { KERNELS = 1 << 17 };
static struct {
    const void *function;
    const char *name;
} kernels[KERNELS];

static _Thread_local Launch pending;
static _Thread_local bool capturing;

static size_t place_of(const void *function) {
    size_t place = (uintptr_t)function / 16 % KERNELS;
    while (kernels[place].function && kernels[place].function != function)
        place = (place + 1) % KERNELS;
    return place;
}

void *__cudaRegisterFatBinary(void *binary) { return binary; }

void __cudaRegisterFunction(void *binary, const void *function, char *code, const char *name) {
    size_t place = place_of(function);
    kernels[place].function = function;
    kernels[place].name = name;
}

int __cudaGetKernel(const void **kernel, const void *function) {
    *kernel = function;
    return 0;
}

int __cudaPushCallConfiguration(Sizes grid, Sizes block, size_t shared, void *stream) {
    pending = (Launch){grid, block, shared, stream};
    return 0;
}

int __cudaPopCallConfiguration(Sizes *grid, Sizes *block, size_t *shared, void **stream) {
    *grid = pending.grid;
    *block = pending.block;
    *shared = pending.shared;
    *stream = pending.stream;
    return 0;
}

static bool within(Sizes sizes, Sizes most) {
    return sizes.x && sizes.y && sizes.z && sizes.x <= most.x && sizes.y <= most.y &&
           sizes.z <= most.z;
}

int cudaLaunchKernel(const void *function, Sizes grid, Sizes block) {
    const char *name = kernels[place_of(function)].name;
    name = name ? name : "unnamed";
    note("launch %s", name);
    if (within(grid, (Sizes){INT32_MAX, 65535, 65535}) && within(block, (Sizes){1024, 1024, 64}) &&
        block.x * block.y * block.z <= 1024)
        return 0;
    note("illegal grid %u,%u,%u of blocks %u,%u,%u for %s", grid.x, grid.y, grid.z, block.x,
         block.y, block.z, name);
    return fail(BAD_CONFIGURATION);
}

int __cudaLaunchKernel(const void *function, Sizes grid, Sizes block) {
    return cudaLaunchKernel(function, grid, block);
}

int cudaLaunchCooperativeKernel(const void *function, Sizes grid, Sizes block) {
    return cudaLaunchKernel(function, grid, block);
}

int cudaLaunchKernelExC(const Launch *launch, const void *function) {
    return cudaLaunchKernel(function, launch->grid, launch->block);
}

int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *argument) {
    function(argument);
    return 0;
}

typedef struct {
    size_t bytes[3];
    int most_threads, registers, ptx_version, binary_version;
    char rest[104];
} KernelFacts;

int cudaFuncGetAttributes(KernelFacts *facts) {
    *facts = (KernelFacts){
        .most_threads = 1024, .registers = 32, .ptx_version = 90, .binary_version = 90};
    return 0;
}

MAKES_HANDLE(cudaStreamCreate)
MAKES_HANDLE(cudaStreamCreateWithFlags)
MAKES_HANDLE(cudaStreamCreateWithPriority)
MAKES_HANDLE(cuStreamCreate)
MAKES_HANDLE(cudaEventCreate)
MAKES_HANDLE(cudaEventCreateWithFlags)
MAKES_HANDLE(cuEventCreate)
MAKES_HANDLE(cudaGraphInstantiate)

bool spoils_capture(const char *what) {
    if (capturing) note("illegal %s in a capture", what);
    return capturing;
}

#define WAITS(name)                                               \
    int name(void) {                                              \
        if (spoils_capture(#name)) return fail(NOT_IN_A_CAPTURE); \
        note("wait " #name);                                      \
        return 0;                                                 \
    }

WAITS(cudaStreamSynchronize)
WAITS(cuStreamSynchronize)
WAITS(cudaDeviceSynchronize)
WAITS(cudaEventSynchronize)

int cudaStreamBeginCapture(void) {
    capturing = true;
    note("capture");
    return 0;
}

int cudaStreamEndCapture(void *stream, void **graph) {
    capturing = false;
    return new_handle(graph);
}

int cudaStreamIsCapturing(void *stream, int *status) {
    *status = capturing;
    return 0;
}

int cudaGraphLaunch(void) {
    note("replay");
    return 0;
}
