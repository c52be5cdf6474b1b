// The tensors of MegEngine Lite's C++ API. lite-c/tensor_c.h describes each call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>  // MegEngine's examples use it without including it
#include <memory>
#include <unordered_map>
#include <vector>

#include "any.h"
#include "error.h"

namespace lite {

struct Layout {
    static constexpr uint32_t MAXDIM = sizeof(detail::LiteLayout::shapes) / sizeof(size_t);

    size_t shapes[MAXDIM] = {};
    size_t ndim = 0;
    LiteDataType data_type = LITE_FLOAT;

    size_t get_elem_size() const {
        switch (data_type) {
            case LITE_INT8: case LITE_UINT8: case LITE_BOOL: return 1;
            case LITE_HALF: case LITE_INT16: case LITE_UINT16: return 2;
            case LITE_FLOAT: case LITE_INT: case LITE_UINT: return 4;
            case LITE_INT64: case LITE_UINT64: case LITE_DOUBLE: return 8;
        }
        throw LiteError("the layout has no data type", LITE_ERROR_INVALID_INPUT);
    }

    bool operator==(const Layout& other) const {
        return ndim == other.ndim && data_type == other.data_type &&
               std::equal(shapes, shapes + (ndim < MAXDIM ? ndim : MAXDIM), other.shapes);
    }
};

namespace detail {

template <class To, class From>
To as_layout(const From& from) {
    To to{};
    std::copy_n(from.shapes, std::min<size_t>(from.ndim, size_t{Layout::MAXDIM}), to.shapes);
    to.ndim = from.ndim;
    to.data_type = from.data_type;
    return to;
}

class NetworkState;

}  // namespace detail

// A copy is the same tensor. One that belongs to a network keeps that network's memory alive.
class Tensor {
public:
    Tensor() : Tensor(LITE_CPU) {}
    Tensor(LiteDeviceType device_type, bool is_pinned_host = false)
        : Tensor(0, device_type, Layout(), is_pinned_host) {}
    Tensor(LiteDeviceType device_type, const Layout& layout, bool is_pinned_host = false)
        : Tensor(0, device_type, layout, is_pinned_host) {}
    Tensor(int device_id, LiteDeviceType device_type, const Layout& layout = {},
           bool is_pinned_host = false)
        : handle_(owned(detail::get<detail::LiteTensor>(
              detail::LITE_make_tensor,
              detail::LiteTensorDesc{is_pinned_host, in_c(layout), device_type, device_id}))) {}
    Tensor(int device_id, int /*stream_id*/, LiteDeviceType device_type,
           bool is_pinned_host = false)
        : Tensor(device_id, device_type, Layout(), is_pinned_host) {}
    Tensor(LiteBackend, LiteDeviceType device_type = LITE_CPU, int device_id = 0,
           const Layout& layout = {}, bool is_pinned_host = false)
        : Tensor(device_id, device_type, layout, is_pinned_host) {}

    LiteDeviceType get_device_type() const {
        return detail::get<LiteDeviceType>(detail::LITE_get_tensor_device_type, raw());
    }
    int get_device_id() const { return detail::get<int>(detail::LITE_get_tensor_device_id, raw()); }
    bool is_pinned_host() const { return detail::get<int>(detail::LITE_is_pinned_host, raw()); }
    bool is_continue_memory() const {
        return detail::get<int>(detail::LITE_is_memory_continue, raw());
    }

    Layout get_layout() const {
        return detail::as_layout<Layout>(
            detail::get<detail::LiteLayout>(detail::LITE_get_tensor_layout, raw()));
    }
    size_t get_tensor_total_size_in_byte() const {
        return detail::get<size_t>(detail::LITE_get_tensor_total_size_in_byte, raw());
    }

    // Null for a tensor with no layout yet.
    void* get_memory_ptr() const { return get_memory_ptr({}); }
    void* get_memory_ptr(const std::vector<size_t>& index) const {
        if (!get_layout().ndim) return nullptr;
        return detail::get<void*>(detail::LITE_get_tensor_memory_with_index, raw(), index.data(),
                                  index.size());
    }

    void set_layout(const Layout& layout) {
        detail::check(detail::LITE_set_tensor_layout(raw(), in_c(layout)));
    }
    void reset(void* data, size_t size_in_bytes) {
        detail::check(detail::LITE_reset_tensor_memory(raw(), data, size_in_bytes));
    }
    void reset(void* data, const Layout& layout) {
        detail::check(detail::LITE_reset_tensor(raw(), in_c(layout), data));
    }
    void reshape(const std::vector<int>& shape) {
        detail::check(
            detail::LITE_tensor_reshape(raw(), shape.data(), static_cast<int>(shape.size())));
    }

    std::shared_ptr<Tensor> slice(const std::vector<size_t>& start, const std::vector<size_t>& end,
                                  const std::vector<size_t>& step = {}) {
        detail::require(start.size() == end.size() && (step.empty() || step.size() == end.size()),
                        "a slice's start, end and step differ in length");
        return of(owned(detail::get<detail::LiteTensor>(
            detail::LITE_tensor_slice, raw(), start.data(), end.data(),
            step.empty() ? nullptr : step.data(), end.size())));
    }

    void fill_zero() { detail::check(detail::LITE_tensor_fill_zero(raw())); }
    void copy_from(const Tensor& source) {
        detail::check(detail::LITE_tensor_copy(raw(), source.raw()));
    }
    void share_memory_with(const Tensor& source) {
        detail::check(detail::LITE_tensor_share_memory_with(raw(), source.raw()));
    }

    // Nothing is cached here, so nothing can be out of date.
    void update_from_implement() {}

private:
    friend class TensorUtils;
    friend class detail::NetworkState;

    // Points to the handle, and owns the tensor or its network.
    using Handle = std::shared_ptr<void>;

    explicit Tensor(Handle handle) : handle_(std::move(handle)) {}

    static Handle owned(detail::LiteTensor tensor) {
        return Handle(tensor, detail::LITE_destroy_tensor);
    }
    static std::shared_ptr<Tensor> of(Handle handle) {
        return std::make_shared<Tensor>(Tensor(std::move(handle)));
    }
    static detail::LiteLayout in_c(const Layout& layout) {
        return detail::as_layout<detail::LiteLayout>(layout);
    }
    detail::LiteTensor raw() const { return handle_.get(); }

    Handle handle_;
};

class TensorUtils {
public:
    static std::shared_ptr<Tensor> concat(const std::vector<Tensor>& tensors, int dim,
                                          LiteDeviceType device_type = LITE_DEVICE_DEFAULT,
                                          int device_id = -1) {
        std::vector<detail::LiteTensor> parts;
        for (const Tensor& tensor : tensors) parts.push_back(tensor.raw());
        return Tensor::of(Tensor::owned(detail::get<detail::LiteTensor>(
            detail::LITE_tensor_concat, parts.data(), static_cast<int>(parts.size()), dim,
            device_type, device_id)));
    }
};

}  // namespace lite
