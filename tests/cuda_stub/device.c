/* Describes the one GPU, through the runtime's functions and through the driver's. */
#include "stub.h"

#include <string.h>

#define NAME "Stub of an H100"
enum { PROPERTIES_SIZE = 1008, TOTAL_MEMORY_AT = 288 };

/* Each fact has a number as an attribute, and an offset in CUDA 13's structure of properties. A
 * field of eight bytes there gets its lower half. */
static const struct {
    int attribute, offset, value;
} facts[] = {
    {1, 320, 1024},      /* threads in a block */
    {2, 324, 1024},      /* a block's x */
    {3, 328, 1024},      /* its y */
    {4, 332, 64},        /* its z */
    {5, 336, INT32_MAX}, /* a grid's x */
    {6, 340, 65535},     /* its y */
    {7, 344, 65535},     /* its z */
    {8, 296, 49152},     /* shared bytes of a block */
    {10, 308, 32},       /* threads in a warp */
    {12, 304, 65536},    /* registers of a block */
    {16, 384, 132},      /* multiprocessors */
    {38, 596, 50 << 20}, /* bytes of the second cache */
    {39, 604, 2048},     /* threads of a multiprocessor */
    {41, 588, 1},        /* unified addresses */
    {75, 360, 9},        /* the compute capability's major number */
    {81, 624, 233472},   /* shared bytes of a multiprocessor */
    {82, 632, 65536},    /* its registers */
    {95, 668, 1},        /* cooperative launches */
    {97, 672, 232448},   /* shared bytes of a block that asks for more */
    {106, 688, 32},      /* blocks of a multiprocessor */
};
enum { FACTS = sizeof facts / sizeof *facts };

int cudaGetDeviceProperties(char *properties) {
    memset(properties, 0, PROPERTIES_SIZE);
    strcpy(properties, NAME);
    memcpy(properties + TOTAL_MEMORY_AT, &(size_t){MEMORY}, sizeof(size_t));
    for (int i = 0; i < FACTS; i++)
        memcpy(properties + facts[i].offset, &facts[i].value, sizeof(int));
    return 0;
}

int cudaDeviceGetAttribute(int *value, int attribute) {
    *value = 0;
    for (int i = 0; i < FACTS; i++)
        if (facts[i].attribute == attribute) *value = facts[i].value;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute) {
    return cudaDeviceGetAttribute(value, attribute);
}

int cuDeviceGetName(char *name) {
    strcpy(name, NAME);
    return 0;
}

#define ANSWERS(name, type, answer) \
    int name(type *value) {         \
        *value = answer;            \
        return 0;                   \
    }

ANSWERS(cudaGetDevice, int, 0)
ANSWERS(cuDeviceGet, int, 0)
ANSWERS(cudaGetDeviceCount, int, 1)
ANSWERS(cuDeviceGetCount, int, 1)
ANSWERS(cudaDriverGetVersion, int, VERSION)
ANSWERS(cudaRuntimeGetVersion, int, VERSION)
ANSWERS(cuDriverGetVersion, int, VERSION)
ANSWERS(cuDeviceTotalMem_v2, size_t, MEMORY)
ANSWERS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int, 2)

int cudaMemGetInfo(size_t *available, size_t *total) {
    *available = *total = MEMORY;
    return 0;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) { return cudaMemGetInfo(available, total); }

MAKES_HANDLE(cuDevicePrimaryCtxRetain)
MAKES_HANDLE(cuCtxGetCurrent)
