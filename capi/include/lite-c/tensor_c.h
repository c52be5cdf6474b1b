/* Tensors. global_c.h states the rules for errors, handles and threads. */
#ifndef LITE_TENSOR_C_H_
#define LITE_TENSOR_C_H_

#include <stddef.h>
#include <stdint.h>

#include "common_enum_c.h"
#include "macro.h"

#ifdef __cplusplus
extern "C" {
#endif

#define LAYOUT_MAX_DIM 7

/* With ndim 0 there is no shape yet, and no memory. A scalar has the shape {1}. */
typedef struct LiteLayout {
    size_t shapes[LAYOUT_MAX_DIM];
    size_t ndim;
    LiteDataType data_type;
} LiteLayout;

/* All zeros describe an empty float tensor on the CPU. On a CUDA device, is_pinned_host asks for
 * page-locked host memory in place of GPU memory. */
typedef struct LiteTensorDesc {
    int is_pinned_host;
    LiteLayout layout;
    LiteDeviceType device_type;
    int device_id;
} LiteTensorDesc;

typedef void* LiteTensor;

/* A tensor of zeros, which the caller destroys. */
LITE_API int LITE_make_tensor(const LiteTensorDesc description, LiteTensor* tensor);

/* Its memory lives on while a slice or a sharer uses it. For a network's tensor, or one that is
 * already destroyed, this succeeds and does nothing. */
LITE_API int LITE_destroy_tensor(LiteTensor tensor);

/* The memory stays if it is large enough. Otherwise new zeros replace it, and earlier addresses
 * are no longer the tensor's. */
LITE_API int LITE_set_tensor_layout(LiteTensor tensor, const LiteLayout layout);

/* Use the caller's memory, on the tensor's device, and keep the layout. The caller keeps it valid
 * while the tensor, a slice or a sharer uses it. A network writes such an output in place. */
LITE_API int LITE_reset_tensor_memory(LiteTensor tensor, void* data, size_t size_in_bytes);

/* As LITE_reset_tensor_memory, with a new layout that the memory must be large enough for. */
LITE_API int LITE_reset_tensor(LiteTensor tensor, const LiteLayout layout, void* data);

/* Give a contiguous tensor another shape of as many elements. One size may be -1. */
LITE_API int LITE_tensor_reshape(LiteTensor tensor, const int* shape, int size);

/* A view of start[i] <= index < end[i] along the first `size` axes, which the caller destroys.
 * It shares the tensor's memory and keeps it alive. `step` may be NULL, for steps of 1.
 * The numbers are read as signed, and as in Python: (size_t)-1 is the last index, and a range stops
 * at the end of its axis. So the view may be smaller than was asked for: get its layout. */
LITE_API int LITE_tensor_slice(const LiteTensor tensor, const size_t* start, const size_t* end,
                               const size_t* step, size_t size, LiteTensor* slice);

LITE_API int LITE_tensor_fill_zero(LiteTensor tensor);

/* Copy shape and values, between any devices. The types must agree unless the target has no shape
 * yet. A strided target cannot change its shape. */
LITE_API int LITE_tensor_copy(LiteTensor target, const LiteTensor source);

/* The target takes the source's layout and memory, and keeps that memory alive. */
LITE_API int LITE_tensor_share_memory_with(LiteTensor target, const LiteTensor source);

/* The address of the first element, on the tensor's device. It holds until the tensor grows, takes
 * other memory or is destroyed. A tensor with no shape has none. */
LITE_API int LITE_get_tensor_memory(const LiteTensor tensor, void** data);

/* The address of the element at `index`. Axes past `size` count as 0. */
LITE_API int LITE_get_tensor_memory_with_index(const LiteTensor tensor, const size_t* index,
                                               size_t size, void** data);

/* The number of elements times the size of one. */
LITE_API int LITE_get_tensor_total_size_in_byte(const LiteTensor tensor, size_t* size);

LITE_API int LITE_get_tensor_layout(const LiteTensor tensor, LiteLayout* layout);
LITE_API int LITE_get_tensor_device_type(const LiteTensor tensor, LiteDeviceType* device_type);
LITE_API int LITE_get_tensor_device_id(const LiteTensor tensor, int* device_id);
LITE_API int LITE_is_pinned_host(const LiteTensor tensor, int* is_pinned_host);

/* Whether the elements lie in row-major order with no gaps. Only a slice may have gaps. */
LITE_API int LITE_is_memory_continue(const LiteTensor tensor, int* is_contiguous);

/* Join tensors along the axis `dim` into a new one, which the caller destroys. With
 * LITE_DEVICE_DEFAULT it is on the first tensor's device. With a count of 0, `tensors` may be NULL,
 * and the result has no shape. */
LITE_API int LITE_tensor_concat(LiteTensor* tensors, int count, int dim, LiteDeviceType device_type,
                                int device_id, LiteTensor* result);

#ifdef __cplusplus
}
#endif
#endif
