/* This header says what an operator is, and what it may ask of its host, which is ONNX Runtime
 * (ort.c), the C runtime (capi/runtime) or the tests' driver.
 *
 * An operator trusts neither its attributes nor its inputs. It keeps nothing between calls, and any
 * number of threads may call it at once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "choices.h"
#include "names.h"

typedef const char *Status; /* A Status is NULL for success, or else says why the call failed. */

#define TRY(step)                    \
    do {                             \
        Status failure = (step);     \
        if (failure) return failure; \
    } while (0)
#define REQUIRE(condition, message)       \
    do {                                  \
        if (!(condition)) return message; \
    } while (0)

/* Element types have the numbers that ONNX gives them. */
typedef enum {
    FLOAT32 = 1,
    UINT8 = 2,
    INT8 = 3,
    UINT16 = 4,
    INT16 = 5,
    INT32 = 6,
    INT64 = 7,
    BOOL = 9,
    FLOAT16 = 10,
    FLOAT64 = 11,
    UINT32 = 12,
    UINT64 = 13,
} ElementType;

enum { MAX_ATTRIBUTES = 16, MAX_INPUTS = 32, MAX_RANK = 8, MAX_WORKERS = 64 };

typedef struct {
    const void *data;
    ElementType type;
    int64_t rank;
    const int64_t *shape;
} Tensor;

/* Every attribute is a list of FLOAT32 or of INT64. An attribute that the node lacks is empty. */
typedef struct {
    const char *name;
    ElementType type;
} AttributeSpec;

typedef struct {
    int64_t count;
    union {
        void *data;
        const int64_t *ints;
        const float *floats;
    };
} Attribute;

typedef struct {
    const Tensor *inputs;
    int64_t input_count;
    const Attribute *attributes; /* The attributes have the order of the operator's specs. */
    int64_t threads;
} Call;

/* An operator takes any number of inputs, and has one output. */
typedef struct {
    const char *name;
    Status (*run)(Call *call);
    ElementType output_type;
    AttributeSpec attributes[MAX_ATTRIBUTES];
} Operator;

extern const Operator *const OPERATORS[]; /* The list of operators ends with NULL. */

/* can_run says whether this processor can run this build. It is the one function of the build that
 * any processor can run. */
bool can_run(void);

/* have_dot_products says whether the processor has VNNI, or NEON's dot products. A portable build
 * always has them, spelled out in plain C. */
bool have_dot_products(void);

/* The host defines these three. Scratch is aligned to 64 bytes, and lasts until the call ends. */
Status make_output(Call *call, int64_t rank, const int64_t *shape, void **data);
Status take_scratch(Call *call, int64_t bytes, void **data);
Status run_workers(Call *call, int64_t count, void (*work)(void *job, size_t worker), void *job);

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* times multiplies two sizes without overflow. It saturates at a size that no allocation can have,
 * and that can still be added to a few others. */
static inline int64_t times(int64_t a, int64_t b) {
    const int64_t limit = INT64_C(1) << 56;
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? limit : min(product, limit);
}

/* part_start gives the start of part `index` when `total` things are cut into `parts` nearly equal
 * parts. */
static inline int64_t part_start(int64_t total, int64_t parts, int64_t index) {
    return parts == 1 ? total * index : total / parts * index + min(index, total % parts);
}

static inline int64_t int_attribute(const Call *call, int index, int64_t absent) {
    return call->attributes[index].count ? call->attributes[index].ints[0] : absent;
}

static inline float float_attribute(const Call *call, int index, float absent) {
    return call->attributes[index].count ? call->attributes[index].floats[0] : absent;
}
