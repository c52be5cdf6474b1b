/* The runtime's own operators have the interface of the kernels (operator.h), and take more types.
 * Unless its comment says otherwise, each means what ONNX's operator of its name does.
 *
 * Like a kernel, an operator trusts neither its attributes nor its operands. The host makes sure
 * that it has at least one operand, and that each has a known type and a sound shape. */
#pragma once

#include <string.h>

#include "operator.h"
#include "symbols.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MAX_ELEMENTS (INT64_C(1) << 40)

#define TAKES(least, most)                                           \
    REQUIRE(call->input_count >= least && call->input_count <= most, \
            "it has the wrong number of operands")

extern const char NO_MEMORY[];

/* Each family ends with an operator that has no name. */
extern const Operator ELEMENTWISE_OPERATORS[], SHAPE_OPERATORS[], INDEXING_OPERATORS[],
    REDUCING_OPERATORS[], POOLING_OPERATORS[];

/* make_result is `make_output` for any type. `data` is the address of a pointer. */
Status make_result(Call *call, ElementType type, int64_t rank, const int64_t *shape, void *data);

/* share_operand makes the result the first operand's memory, with another shape. */
Status share_operand(Call *call, int64_t rank, const int64_t *shape);

/* size_of gives 0 for a number that is no type. */
static inline int64_t size_of(int64_t type) {
    static const int8_t sizes[] = {
        [FLOAT32] = 4, [UINT8] = 1, [INT8] = 1,    [UINT16] = 2,  [INT16] = 2,  [INT32] = 4,
        [INT64] = 8,   [BOOL] = 1,  [FLOAT16] = 2, [FLOAT64] = 8, [UINT32] = 4, [UINT64] = 8};
    return type > 0 && type <= UINT64 ? sizes[type] : 0;
}

static inline bool is_float(ElementType type) {
    return type == FLOAT32 || type == FLOAT16 || type == FLOAT64;
}

/* is_shape tells whether no product of some of the sizes is too large. None may be negative. */
static inline bool is_shape(int64_t rank, const int64_t *sizes) {
    int64_t product = 1;
    for (int64_t axis = 0; axis < rank; axis++) product = times(product, max(sizes[axis], 1));
    return product <= MAX_ELEMENTS;
}

static inline int64_t product_of(const int64_t *sizes, int64_t count) {
    int64_t product = 1;
    for (int64_t i = 0; i < count; i++) product *= sizes[i];
    return product;
}

static inline int64_t count_of(const Tensor *x) { return product_of(x->shape, x->rank); }
static inline int64_t bytes_of(const Tensor *x) { return count_of(x) * size_of(x->type); }

/* inside_of counts the elements that one index of an axis stands for. */
static inline int64_t inside_of(const Tensor *x, int64_t axis) {
    return product_of(x->shape + axis + 1, x->rank - axis - 1);
}

static inline void copy_shape(int64_t *shape, const Tensor *x) {
    for (int64_t axis = 0; axis < x->rank; axis++) shape[axis] = x->shape[axis];
}

static inline bool has_shape(const Tensor *x, int64_t rank, const int64_t *shape) {
    bool is_same = x->rank == rank;
    for (int64_t axis = 0; is_same && axis < rank; axis++) is_same = x->shape[axis] == shape[axis];
    return is_same;
}

/* resolve_axis reads an axis that may count from the back. */
static inline Status resolve_axis(int64_t given, int64_t rank, int64_t *axis) {
    REQUIRE(given >= -rank && given < rank, "its operand has no such axis");
    *axis = given < 0 ? given + rank : given;
    return NULL;
}

static inline bool holds_indices(const Tensor *x) { return x->type == INT64 || x->type == INT32; }

static inline int64_t index_at(const Tensor *x, int64_t place) {
    return x->type == INT64 ? ((const int64_t *)x->data)[place] : ((const int32_t *)x->data)[place];
}

/* A List is a few integers, such as a shape or some axes. */
typedef struct {
    int64_t count, at[2 * MAX_RANK];
} List;

static inline Status read_list(const Tensor *x, int64_t most, List *list) {
    REQUIRE(holds_indices(x) && count_of(x) <= most, "it needs a short list of integers");
    list->count = count_of(x);
    for (int64_t i = 0; i < list->count; i++) list->at[i] = index_at(x, i);
    return NULL;
}

/* read_axes reads distinct axes among `rank`. It also gives them as bits. */
static inline Status read_axes(const Tensor *x, int64_t rank, List *axes, unsigned *bits) {
    TRY(read_list(x, MAX_RANK, axes));
    *bits = 0;
    for (int64_t i = 0; i < axes->count; i++) {
        TRY(resolve_axis(axes->at[i], rank, axes->at + i));
        REQUIRE(!(*bits >> axes->at[i] & 1), "it names an axis twice");
        *bits |= 1u << axes->at[i];
    }
    return NULL;
}

/* broadcast widens a shape, which starts with the rank 0, so that it covers another. */
static inline Status broadcast(List *shape, int64_t rank, const int64_t *sizes) {
    for (; shape->count < rank; shape->count++, shape->at[0] = 1)
        memmove(shape->at + 1, shape->at, shape->count * sizeof *shape->at);
    for (int64_t axis = 0; axis < rank; axis++) {
        int64_t *own = shape->at + shape->count - rank + axis;
        if (*own == 1) *own = sizes[axis];
        REQUIRE(sizes[axis] == 1 || sizes[axis] == *own, "its operands' shapes do not broadcast");
    }
    return NULL;
}
