/* This file implements the functions of tensor_c.h. */
#include <stdlib.h>

#include "array.h"

static int give(Array *array, LiteTensor *result) {
    void *handle = issue_handle(TENSOR_HANDLE, array);
    if (handle) *result = handle;
    return handle ? 0 : -1;
}

static int require_axes(long long count) {
    if (count >= 0 && count <= LAYOUT_MAX_DIM) return 0;
    return invalid("a tensor has at most %d axes, not %lld", LAYOUT_MAX_DIM, count);
}

/* refuse_for says what a tensor of this shape does not allow. */
static int refuse_for(const Array *array, const char *what) {
    char shape[LAYOUT_MAX_DIM * 24] = "";
    append_shape(shape, sizeof shape, &array->layout);
    return invalid("a tensor of shape %s %s", shape, what);
}

static int wrong_type(ElementType expected, ElementType given) {
    return invalid("the tensor: expected %s, got %s", type_name(expected), type_name(given));
}

static uint64_t size_in_bytes(const Layout *layout) {
    return layout->rank ? product_of(layout->shape, layout->rank) * size_of(layout->type) : 0;
}

int LITE_make_tensor(const LiteTensorDesc description, LiteTensor *tensor) {
    NEEDS(tensor);
    Layout layout;
    MUST(require_cpu(description.device_type) || read_layout(&description.layout, &layout));
    HOLD(Array, array, make_array(layout.type));
    array->device_type = description.device_type, array->device_id = description.device_id;
    array->is_pinned = description.is_pinned_host;
    return resize(array, &layout) ? give(array, tensor) : no_memory();
}

int LITE_destroy_tensor(LiteTensor tensor) {
    if (was_revoked(TENSOR_HANDLE, tensor)) return 0;
    HOLD(Array, array, object_of(TENSOR_HANDLE, tensor));
    if (!array->required_type) revoke_handle(tensor);
    return 0;
}

int LITE_set_tensor_layout(LiteTensor tensor, const LiteLayout layout) {
    ARRAY(array, tensor);
    Layout wanted;
    MUST(read_layout(&layout, &wanted));
    return resize(array, &wanted) ? 0 : no_memory();
}

static int adopt(Array *array, const Layout *layout, void *data, uint64_t size) {
    if (size < size_in_bytes(layout) || size > UINTPTR_MAX - (uintptr_t)data)
        return invalid("the tensor needs %llu bytes at a valid address",
                       (unsigned long long)size_in_bytes(layout));
    /* A program may pass the tensor's own memory, which must then stay. */
    Buffer *own = array->buffer;
    const bool is_own = own && (uintptr_t)data - (uintptr_t)own->bytes.data < own->bytes.size;
    use_memory(array, layout, data, size, is_own ? own : NULL);
    return 0;
}

int LITE_reset_tensor_memory(LiteTensor tensor, void *data, size_t size) {
    NEEDS(data);
    ARRAY(array, tensor);
    return adopt(array, &array->layout, data, size);
}

int LITE_reset_tensor(LiteTensor tensor, const LiteLayout layout, void *data) {
    NEEDS(data);
    ARRAY(array, tensor);
    Layout wanted;
    MUST(read_layout(&layout, &wanted));
    return adopt(array, &wanted, data, size_in_bytes(&wanted));
}

int LITE_tensor_reshape(LiteTensor tensor, const int *shape, int size) {
    NEEDS(shape);
    ARRAY(array, tensor);
    MUST(require_axes(size));
    if (!is_contiguous(array))
        return invalid("a strided tensor cannot be reshaped in place; copy it first");
    const Tensor view = view_of(array);
    Layout layout = {view.type, max(size, 1), {1}};
    int64_t *rest = NULL, taken = 1, open = 0;
    for (int axis = 0; axis < size; axis++)
        if (shape[axis] < 0) rest = layout.shape + axis, open++;
        else taken = times(taken, layout.shape[axis] = shape[axis]);
    if (rest && taken) taken *= *rest = count_of(&view) / taken;
    else if (rest) open++;
    if (open > 1 || taken != count_of(&view) || !is_shape(layout.rank, layout.shape))
        return refuse_for(array, "cannot become one of that shape");
    return resize(array, &layout) ? 0 : no_memory();
}

/* cut narrows one axis of a view, as a slice of Python does. */
static void cut(Array *view, int64_t axis, int64_t start, int64_t end, int64_t step) {
    const int64_t size = view->layout.shape[axis], back = step < 0;
    step = max(min(step, size + 1), -size - 1);
    start = min(start < 0 ? start + size : start, size - back);
    end = min(end < 0 ? end + size : end, size - back);
    const int64_t count = divide_up(max(back ? start - end : end - start, 0), back ? -step : step);
    if (count) view->data += start * view->steps[axis];
    if (count > 1) view->steps[axis] *= step;
    view->layout.shape[axis] = count;
}

/* alias makes `view` stand for the same elements as `whole`. */
static void alias(Array *view, const Array *whole) {
    if (view == whole) return;
    use_memory(view, &whole->layout, whole->data, 0, whole->buffer);
    memcpy(view->steps, whole->steps, sizeof view->steps);
}

/* A view may take another layout within its own elements, if they have no gaps. */
static void limit_capacity(Array *view) {
    view->capacity = is_contiguous(view) ? size_in_bytes(&view->layout) : 0;
}

int LITE_tensor_slice(const LiteTensor tensor, const size_t *start, const size_t *end,
                      const size_t *step, size_t size, LiteTensor *slice) {
    NEEDS(start);
    NEEDS(end);
    NEEDS(slice);
    ARRAY(whole, tensor);
    MUST(require_axes(size));
    HOLD(Array, view, make_array(whole->layout.type));
    alias(view, whole);
    for (size_t axis = 0; axis < size; axis++) {
        const int64_t first = (ptrdiff_t)start[axis], stop = (ptrdiff_t)end[axis];
        if ((int64_t)size > whole->layout.rank || min(first, stop) < -whole->layout.shape[axis])
            return refuse_for(whole, "has no slice with those bounds");
        if (step && !step[axis]) return refuse_for(whole, "has no slice with the step 0");
        cut(view, axis, first, stop, step ? (ptrdiff_t)step[axis] : 1);
    }
    limit_capacity(view);
    view->device_type = whole->device_type, view->device_id = whole->device_id;
    view->is_pinned = whole->is_pinned, view->is_output = whole->is_output;
    view->network = whole->network ? retain(whole->network) : NULL;
    return give(view, slice);
}

int LITE_tensor_fill_zero(LiteTensor tensor) {
    ARRAY(array, tensor);
    if (!array->layout.rank) return invalid("the tensor has no shape yet");
    if (is_contiguous(array)) memset(array->data, 0, size_in_bytes(&array->layout));
    else copy_values(array, &(Array){.layout = array->layout, .data = (char[8]){0}});
    return 0;
}

int LITE_tensor_copy(LiteTensor target, const LiteTensor source) {
    ARRAY(to, target);
    ARRAY(from, source);
    const Tensor view = view_of(from);
    const Layout layout = layout_of(view.type, view.rank, view.shape);
    if (to->layout.rank && to->layout.type != view.type)
        return wrong_type(to->layout.type, view.type);
    if (!is_contiguous(to) && !has_shape(&view, to->layout.rank, to->layout.shape))
        return refuse_for(to, "is a strided view, and cannot take another shape");
    if (!resize(to, &layout)) return no_memory();
    if (!may_overlap(to, from)) return copy_values(to, from), 0;
    HOLD(Array, spare, make_array(view.type));
    if (!resize(spare, &layout)) return no_memory();
    copy_values(spare, from);
    copy_values(to, spare);
    return 0;
}

int LITE_tensor_share_memory_with(LiteTensor target, const LiteTensor source) {
    ARRAY(sharer, target);
    ARRAY(owner, source);
    if (sharer->required_type && sharer->required_type != owner->layout.type)
        return wrong_type(sharer->required_type, owner->layout.type);
    alias(sharer, owner);
    limit_capacity(sharer);
    return 0;
}

static int address_of(const Array *array, const size_t *index, size_t size, void **data) {
    MUST(require_axes(size));
    int64_t offset = 0;
    for (size_t axis = 0; axis < size; axis++) {
        if ((int64_t)size > array->layout.rank ||
            index[axis] >= (uint64_t)array->layout.shape[axis])
            return refuse_for(array, "has no element at that index");
        offset += (int64_t)index[axis] * array->steps[axis];
    }
    if (!array->layout.rank) return invalid("the tensor has no layout yet, and so no memory");
    *data = array->data + offset;
    return 0;
}

int LITE_get_tensor_memory(const LiteTensor tensor, void **data) {
    NEEDS(data);
    ARRAY(array, tensor);
    return address_of(array, NULL, 0, data);
}

int LITE_get_tensor_memory_with_index(const LiteTensor tensor, const size_t *index, size_t size,
                                      void **data) {
    NEEDS(data);
    if (size) NEEDS(index);
    ARRAY(array, tensor);
    return address_of(array, index, size, data);
}

#define GETTER(name, T, result, value)             \
    int name(const LiteTensor tensor, T *result) { \
        NEEDS(result);                             \
        ARRAY(array, tensor);                      \
        *result = value;                           \
        return 0;                                  \
    }
GETTER(LITE_get_tensor_total_size_in_byte, size_t, size, size_in_bytes(&array->layout))
GETTER(LITE_get_tensor_layout, LiteLayout, layout, as_lite_layout(&array->layout))
GETTER(LITE_get_tensor_device_type, LiteDeviceType, device_type, array->device_type)
GETTER(LITE_get_tensor_device_id, int, device_id, array->device_id)
GETTER(LITE_is_pinned_host, int, is_pinned_host, array->is_pinned)
GETTER(LITE_is_memory_continue, int, has_no_gaps, is_contiguous(array))

int LITE_tensor_concat(LiteTensor *tensors, int count, int dim, LiteDeviceType device_type,
                       int device_id, LiteTensor *result) {
    NEEDS(result);
    if (count < 0) return invalid("cannot join %d tensors", count);
    if (count) NEEDS(tensors);
    HOLD(Array, whole, make_array(FLOAT32));
    if (!count) return give(whole, result);
    MUST(require_cpu(device_type));
    Array **parts = calloc(count, sizeof *parts);
    if (!parts) return no_memory();
    int found = 0;
    while (found < count && (parts[found] = find_array(tensors[found]))) found++;
    const int status = found < count ? -1 : join(whole, parts, count, dim);
    while (found) release(parts[--found]);
    free(parts);
    return status ? -1 : give(whole, result);
}
