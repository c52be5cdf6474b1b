// The types of a tensor's elements. A quantized tensor has the type that stores it.
#pragma once

#include "common.h"

namespace mgb {

using dt_float32 = float;
using dt_int32 = int32_t;
using dt_int16 = int16_t;
using dt_uint16 = uint16_t;
using dt_int8 = int8_t;
using dt_uint8 = uint8_t;
using dt_bool = bool;
enum class dt_byte : unsigned char {};

class DType {
public:
    DType() = default;
    explicit DType(LiteDataType type) : type_(type), valid_(true) {}

    bool valid() const { return valid_; }
    size_t size(size_t count = 1) const {
        return count * ::lite::Layout{{}, 0, in_lite()}.get_elem_size();
    }
    const char* name() const {
        static const char* const names[] = {"Float32", "Float16", "Int32",  "Int16", "Int8",
                                            "Uint8",   "Uint32",  "Uint16", "Int64", "Bool",
                                            "Float64", "Uint64"};
        return valid_ ? names[type_] : "invalid";
    }
    bool operator==(const DType& other) const {
        return valid_ == other.valid_ && type_ == other.type_;
    }
    bool operator!=(const DType& other) const { return !(*this == other); }

    LiteDataType in_lite() const {
        detail::require(valid_, "the tensor has no dtype yet");
        return type_;
    }

private:
    LiteDataType type_ = LITE_FLOAT;
    bool valid_ = false;
};

namespace detail {

template <LiteDataType Type>
struct FixedDType : DType {
    FixedDType() : DType(Type) {}
};

}  // namespace detail

namespace dtype {

using Float32 = detail::FixedDType<LITE_FLOAT>;
using Float16 = detail::FixedDType<LITE_HALF>;
using Int32 = detail::FixedDType<LITE_INT>;
using Int16 = detail::FixedDType<LITE_INT16>;
using Uint16 = detail::FixedDType<LITE_UINT16>;
using Int8 = detail::FixedDType<LITE_INT8>;
using Uint8 = detail::FixedDType<LITE_UINT8>;
using Int64 = detail::FixedDType<LITE_INT64>;
using Float64 = detail::FixedDType<LITE_DOUBLE>;
using Bool = detail::FixedDType<LITE_BOOL>;

}  // namespace dtype

namespace detail {

inline DType dtype_of(const dt_float32*) { return dtype::Float32(); }
inline DType dtype_of(const dt_int32*) { return dtype::Int32(); }
inline DType dtype_of(const dt_int16*) { return dtype::Int16(); }
inline DType dtype_of(const dt_uint16*) { return dtype::Uint16(); }
inline DType dtype_of(const dt_int8*) { return dtype::Int8(); }
inline DType dtype_of(const dt_uint8*) { return dtype::Uint8(); }
inline DType dtype_of(const int64_t*) { return dtype::Int64(); }
inline DType dtype_of(const double*) { return dtype::Float64(); }
inline DType dtype_of(const dt_bool*) { return dtype::Bool(); }

inline void require_dtype(DType held, DType wanted) {
    if (held != wanted)
        throw MegBrainError(std::string("the tensor holds ") + held.name() + ", not " + wanted.name(),
                            LITE_ERROR_INVALID_INPUT);
}

}  // namespace detail
}  // namespace mgb
