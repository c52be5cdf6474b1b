/* This file implements array.h. */
#include "array.h"

#include <inttypes.h>
#include <stdlib.h>

#include "network.h"
#include "walk.h"

static const struct {
    ElementType type;
    const char *name;
} TYPES[] = {
    [LITE_FLOAT] = {FLOAT32, "float32"},  [LITE_HALF] = {FLOAT16, "float16"},
    [LITE_INT] = {INT32, "int32"},        [LITE_INT16] = {INT16, "int16"},
    [LITE_INT8] = {INT8, "int8"},         [LITE_UINT8] = {UINT8, "uint8"},
    [LITE_UINT] = {UINT32, "uint32"},     [LITE_UINT16] = {UINT16, "uint16"},
    [LITE_INT64] = {INT64, "int64"},      [LITE_BOOL] = {BOOL, "bool"},
    [LITE_DOUBLE] = {FLOAT64, "float64"}, [LITE_UINT64] = {UINT64, "uint64"},
};

static LiteDataType number_of(ElementType type) {
    LiteDataType number = LITE_FLOAT;
    while (TYPES[number].type != type) number++;
    return number;
}

const char *type_name(ElementType type) { return TYPES[number_of(type)].name; }

int read_layout(const LiteLayout *given, Layout *layout) {
    if (given->ndim > LAYOUT_MAX_DIM)
        return invalid("a layout has at most %d axes, not %zu", LAYOUT_MAX_DIM, given->ndim);
    if ((unsigned)given->data_type >= COUNT(TYPES))
        return invalid("a tensor cannot hold the data type %d", given->data_type);
    *layout = (Layout){TYPES[given->data_type].type, given->ndim};
    for (size_t axis = 0; axis < given->ndim; axis++) {
        const uint64_t size = given->shapes[axis];
        layout->shape[axis] = size > MAX_ELEMENTS ? MAX_ELEMENTS + 1 : size;
    }
    if (is_shape(layout->rank, layout->shape)) return 0;
    return refuse(LITE_ERROR_OUT_OF_MEMORY, "there is no memory for a tensor of that shape");
}

LiteLayout as_lite_layout(const Layout *layout) {
    LiteLayout made = {.ndim = layout->rank, .data_type = number_of(layout->type)};
    for (int64_t axis = 0; axis < layout->rank; axis++) made.shapes[axis] = layout->shape[axis];
    return made;
}

/* A scalar gets the shape {1}, and a rank of -1 gives no shape. */
Layout layout_of(ElementType type, int64_t rank, const int64_t *shape) {
    Layout layout = {type, rank < 0 ? 0 : max(rank, 1), {rank == 0}};
    for (int64_t axis = 0; axis < rank; axis++) layout.shape[axis] = shape[axis];
    return layout;
}

void append_shape(char *text, size_t room, const Layout *layout) {
    append(text, room, "[");
    for (int64_t axis = 0; axis < layout->rank; axis++)
        append(text, room, "%s%" PRId64, axis ? ", " : "", layout->shape[axis]);
    append(text, room, "]");
}

static void destroy_buffer(Shared *shared) {
    release_bytes(&((Buffer *)shared)->bytes);
    free(shared);
}

static void destroy_array(Shared *shared) {
    Array *array = (Array *)shared;
    release(array->buffer);
    release(array->network);
    free(array);
}

Array *make_array(ElementType type) {
    Array *array = malloc(sizeof *array);
    if (!array) return no_memory(), NULL;
    *array = (Array){{1, destroy_array}, {type}};
    return array;
}

Array *find_array(LiteTensor handle) {
    Array *array = object_of(TENSOR_HANDLE, handle);
    if (!array || !array->network || !await_run(array->network, array->is_output)) return array;
    release(array);
    return NULL;
}

Tensor view_of(const Array *array) {
    static const int64_t nothing = 0;
    const Layout *own = &array->layout;
    return (Tensor){array->data, own->type, max(own->rank, 1), own->rank ? own->shape : &nothing};
}

bool is_contiguous(const Array *array) {
    const Tensor view = view_of(array);
    int64_t steps[LAYOUT_MAX_DIM];
    dense_steps(&view, steps);
    for (int64_t axis = 0; axis < view.rank; axis++)
        if (view.shape[axis] > 1 && steps[axis] != array->steps[axis]) return !count_of(&view);
    return true;
}

/* span_of gives the first address of an array's elements, and the one after the last. */
static void span_of(const Array *array, uintptr_t *start, uintptr_t *end) {
    const Tensor view = view_of(array);
    *start = *end = (uintptr_t)array->data;
    if (!count_of(&view)) return;
    *end += size_of(view.type);
    for (int64_t axis = 0; axis < view.rank; axis++)
        *(array->steps[axis] < 0 ? start : end) += (view.shape[axis] - 1) * array->steps[axis];
}

bool may_overlap(const Array *one, const Array *other) {
    uintptr_t start, end, other_start, other_end;
    span_of(one, &start, &end);
    span_of(other, &other_start, &other_end);
    return start < other_end && other_start < end;
}

void use_memory(Array *array, const Layout *layout, void *data, uint64_t capacity, Buffer *buffer) {
    if (buffer) retain(buffer);
    release(array->buffer);
    array->layout = *layout, array->data = data, array->capacity = capacity, array->buffer = buffer;
    const Tensor view = view_of(array);
    dense_steps(&view, array->steps);
}

bool resize(Array *array, const Layout *layout) {
    const Layout *own = &array->layout;
    const Tensor wanted = {NULL, layout->type, layout->rank, layout->shape};
    if (own->type == layout->type && has_shape(&wanted, own->rank, own->shape)) return true;
    const uint64_t size = layout->rank ? bytes_of(&wanted) : 0;
    if (size <= array->capacity && (array->data || !layout->rank))
        return use_memory(array, layout, array->data, array->capacity, array->buffer), true;
    HELD Buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) return false;
    *buffer = (Buffer){{1, destroy_buffer}};
    if (!allocate_bytes(size, &buffer->bytes)) return false;
    use_memory(array, layout, buffer->bytes.data, size, buffer);
    return true;
}

Array dense_view(const Layout *layout, const void *data) {
    Array view = {0};
    use_memory(&view, layout, (void *)data, 0, NULL);
    return view;
}

void copy_values(const Array *to, const Array *from) {
    const Tensor view = view_of(from);
    Walk walk;
    begin_walk(&walk, view.rank, view.shape);
    add_stream(&walk, to->data, to->steps);
    add_stream(&walk, from->data, from->steps);
    copy_elements(NULL, &walk, size_of(view.type));
}

int join(Array *whole, Array *const *parts, int64_t count, int64_t axis) {
    const Tensor first = view_of(parts[0]);
    if (resolve_axis(axis, first.rank, &axis))
        return invalid("cannot join the tensors: they have no such axis");
    Layout layout = layout_of(first.type, first.rank, first.shape);
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        const Tensor part = view_of(parts[i]);
        if (part.rank == first.rank) layout.shape[axis] = part.shape[axis];
        if (part.type != first.type || !has_shape(&part, layout.rank, layout.shape))
            return invalid("cannot join the tensors: they differ in type, or on another axis");
        total = min(total + part.shape[axis], MAX_ELEMENTS + 1);
    }
    layout.shape[axis] = total;
    if (!is_shape(layout.rank, layout.shape) || !resize(whole, &layout)) return no_memory();
    Array place = {.data = whole->data};
    memcpy(place.steps, whole->steps, sizeof place.steps);
    for (int64_t i = 0; i < count && product_of(layout.shape, layout.rank); i++) {
        copy_values(&place, parts[i]);
        place.data += view_of(parts[i]).shape[axis] * place.steps[axis];
    }
    return 0;
}

int require_cpu(int device_type) {
    if (device_type == LITE_CPU || device_type == LITE_DEVICE_DEFAULT) return 0;
    return refuse(LITE_ERROR_DEVICE_UNAVAILABLE,
                  "this runtime has only the CPU, and not the device type %d. To run on the CPU "
                  "and on CUDA, link " OTHER_LIBRARY,
                  device_type);
}
