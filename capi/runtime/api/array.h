/* An Array is what a LiteTensor stands for: a typed and shaped view of memory. */
#pragma once

#include "call.h"
#include "model.h"

typedef struct Network Network;

typedef struct {
    Shared shared;
    Bytes bytes;
} Buffer;

typedef struct {
    ElementType type;
    int64_t rank, shape[LAYOUT_MAX_DIM]; /* With the rank 0 there is no shape yet. */
} Layout;

typedef struct {
    Shared shared;
    Layout layout;
    int64_t steps[LAYOUT_MAX_DIM]; /* Steps count bytes. */
    char *data;
    uint64_t capacity; /* A new layout may use so many bytes from `data` on. */
    Buffer *buffer;    /* It is NULL if the memory is the caller's. */
    int device_type, device_id;
    bool is_pinned;
    Network *network; /* A run of this network may be using the memory. */
    bool is_output;
    ElementType required_type; /* It is not 0 for a network's own input or output. */
} Array;

/* The functions that give an int give 0, or -1 after recording an error. */

/* make_array gives one with no shape, or NULL after recording an error. */
Array *make_array(ElementType type);

/* find_array retains a handle's array, once no run is using that. */
Array *find_array(LiteTensor handle);
#define ARRAY(name, handle) HOLD(Array, name, find_array(handle))

int read_layout(const LiteLayout *given, Layout *layout);
LiteLayout as_lite_layout(const Layout *layout);
Layout layout_of(ElementType type, int64_t rank, const int64_t *shape);
const char *type_name(ElementType type);

/* append_shape adds a shape, such as [2, 3], to a message. */
void append_shape(char *text, size_t room, const Layout *layout);

/* view_of leaves out the steps. An array with no shape shows as an empty vector. */
Tensor view_of(const Array *array);

bool is_contiguous(const Array *array);
bool may_overlap(const Array *one, const Array *other);

/* resize keeps the memory if it suffices, and else takes new zeros. Without memory it gives false,
 * and records no error. */
bool resize(Array *array, const Layout *layout);

/* use_memory makes an array dense, on memory that belongs to `buffer` or else to the caller. */
void use_memory(Array *array, const Layout *layout, void *data, uint64_t capacity, Buffer *buffer);

/* copy_values copies between two arrays of one layout, which must not overlap. */
void copy_values(const Array *to, const Array *from);

/* dense_view describes a dense array that owns nothing, and that is never released. */
Array dense_view(const Layout *layout, const void *data);

/* join fills `whole` with the parts, one after the other along an axis. */
int join(Array *whole, Array *const *parts, int64_t count, int64_t axis);

int require_cpu(int device_type);
