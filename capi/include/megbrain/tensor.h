// Shapes and tensors. A tensor is contiguous, and in host memory whatever its CompNode.
#pragma once

#include <initializer_list>

#include "comp_node.h"
#include "dtype.h"

namespace mgb {

struct TensorShape {
    static constexpr size_t MAX_NDIM = ::lite::Layout::MAXDIM;

    size_t shape[MAX_NDIM] = {};
    size_t ndim = 0;

    TensorShape() = default;
    TensorShape(std::initializer_list<size_t> sizes) : TensorShape(SmallVector<size_t>(sizes)) {}
    TensorShape(const SmallVector<size_t>& sizes) : ndim(sizes.size()) {
        detail::require(ndim <= MAX_NDIM, "a shape has at most 7 axes");
        std::copy(sizes.begin(), sizes.end(), shape);
    }

    size_t& operator[](size_t axis) { return shape[axis]; }
    size_t operator[](size_t axis) const { return shape[axis]; }

    size_t total_nr_elems() const {
        size_t count = ndim != 0;
        for (size_t axis = 0; axis < ndim; axis++)
            detail::require(!__builtin_mul_overflow(count, shape[axis], &count),
                            "the shape has too many elements");
        return count;
    }
    bool is_empty() const { return !total_nr_elems(); }
    bool eq_shape(const TensorShape& other) const {
        return ndim == other.ndim && std::equal(shape, shape + ndim, other.shape);
    }
    std::string to_string() const {
        std::string text;
        for (size_t axis = 0; axis < ndim; axis++)
            text += (axis ? "," : "") + std::to_string(shape[axis]);
        return '{' + text + '}';
    }
};

struct TensorLayout : TensorShape {
    DType dtype;

    TensorLayout() = default;
    TensorLayout(const TensorShape& sizes, DType type) : TensorShape(sizes), dtype(type) {}
};

namespace detail {

inline TensorLayout from_lite(const ::lite::Layout& layout) {
    SmallVector<size_t> sizes(layout.shapes, layout.shapes + layout.ndim);
    return {TensorShape(sizes), DType(layout.data_type)};
}

inline ::lite::Layout in_lite(const TensorLayout& layout) {
    ::lite::Layout result{{}, layout.ndim, layout.dtype.in_lite()};
    std::copy_n(layout.shape, layout.ndim, result.shapes);
    return result;
}

class Session;

// A copy shares the memory, until one of the two outgrows it.
template <bool OnHost>
class TensorND {
public:
    TensorND() = default;
    explicit TensorND(CompNode node) : node_(node) {}
    explicit TensorND(DType type) : layout_({}, type) {}
    TensorND(CompNode node, DType type) : node_(node), layout_({}, type) {}
    TensorND(CompNode node, const TensorShape& sizes, DType type = mgb::dtype::Float32())
        : TensorND(node, type) {
        resize(sizes);
    }
    TensorND(CompNode node, const TensorLayout& layout) : TensorND(node, layout, layout.dtype) {}

    const TensorLayout& layout() const { return layout_; }
    const TensorShape& shape() const { return layout_; }
    size_t shape(size_t axis) const {
        require(axis < layout_.ndim, "the tensor has no such axis");
        return layout_[axis];
    }
    bool empty() const { return layout_.is_empty(); }

    DType dtype() const { return layout_.dtype; }
    TensorND& dtype(DType type) {
        if (type != layout_.dtype) layout_ = {{}, type};
        return *this;
    }
    CompNode comp_node() const { return node_; }
    TensorND& comp_node(CompNode node) {
        node_ = node;
        return *this;
    }

    // The memory stays if it is large enough. Otherwise new zeros replace it.
    TensorND& resize(const TensorShape& sizes) {
        require(sizes.ndim <= TensorShape::MAX_NDIM, "a shape has at most 7 axes");
        size_t count = sizes.total_nr_elems(), each = layout_.dtype.size();
        if (!memory_ || count > capacity_ / each) {
            void* zeros = std::calloc(count ? count : 1, each);
            if (!zeros)
                throw MegBrainError("there is no memory for a tensor of shape " + sizes.to_string(),
                                    LITE_ERROR_OUT_OF_MEMORY);
            memory_.reset(zeros, std::free);
            capacity_ = count * each;
        }
        layout_ = {sizes, layout_.dtype};
        return *this;
    }

    dt_byte* raw_ptr() const { return static_cast<dt_byte*>(memory_.get()); }

    // The element at `index`. Axes past it count as 0.
    template <class T>
    T* ptr(std::initializer_list<size_t> index = {}) const {
        require_dtype(layout_.dtype, dtype_of(static_cast<T*>(nullptr)));
        require(index.size() <= layout_.ndim, "the index has more axes than the tensor");
        size_t offset = 0;
        for (size_t axis = 0; axis < layout_.ndim; axis++) {
            size_t at = axis < index.size() ? index.begin()[axis] : 0;
            require(!at || at < layout_[axis], "the index lies outside the tensor");
            offset = offset * layout_[axis] + at;
        }
        return static_cast<T*>(memory_.get()) + offset;
    }

    // Takes the shape and the values, and the dtype and the CompNode if it has none yet.
    template <bool Other>
    TensorND& copy_from(const TensorND<Other>& source) {
        const TensorND<Other> kept = source;  // which may be this tensor
        if (!node_.valid()) node_ = kept.comp_node();
        if (!layout_.dtype.valid()) layout_.dtype = kept.dtype();
        require_dtype(layout_.dtype, kept.dtype());
        resize(kept.shape());
        if (!empty())
            std::memmove(raw_ptr(), kept.raw_ptr(), layout_.dtype.size(layout_.total_nr_elems()));
        return *this;
    }

    // A copy has ended when it returns.
    TensorND& sync() { return *this; }
    const TensorND& sync() const { return *this; }

private:
    friend class Session;

    CompNode node_;
    TensorLayout layout_;
    std::shared_ptr<void> memory_;
    size_t capacity_ = 0;
};

}  // namespace detail

using HostTensorND = detail::TensorND<true>;
using DeviceTensorND = detail::TensorND<false>;

}  // namespace mgb
