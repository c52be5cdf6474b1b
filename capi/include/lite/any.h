// A value of any type, as an info parser gives its settings.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

#include "error.h"

namespace lite {

// A copy has a value of its own.
class LiteAny {
public:
    enum Type {
        STRING, INT32, UINT32, UINT8, INT8, INT64, UINT64, BOOL, VOID_PTR, FLOAT, NONE_SUPPORT
    };

    LiteAny() = default;
    template <class T>
    LiteAny(T value) : value_(std::make_shared<T>(std::move(value))), kind_(kind_of<T>()) {}
    LiteAny(const LiteAny& other) { *this = other; }

    LiteAny& operator=(const LiteAny& other) {
        value_ = other.kind_ ? other.kind_->copy(other.value_.get()) : nullptr;
        kind_ = other.kind_;
        return *this;
    }

    // The number of T, whatever this one holds.
    template <class T>
    Type get_type() const {
        return place<T, std::string, int32_t, uint32_t, uint8_t, int8_t, int64_t, uint64_t, bool,
                     void*, float>();
    }

    template <class T>
    bool try_cast() const {
        return kind_ == kind_of<T>();
    }
    template <class T>
    T safe_cast() const {
        if (!try_cast<T>()) type_missmatch(0, 0);
        return *static_cast<const T*>(value_.get());
    }

    // The address of the value.
    void* cast_void_ptr() const { return value_.get(); }

    [[noreturn]] void type_missmatch(size_t /*expected*/, size_t /*found*/) const {
        throw LiteError("the LiteAny holds another type", LITE_ERROR_INVALID_INPUT);
    }

private:
    struct Kind {
        std::shared_ptr<void> (*copy)(const void* value);
    };

    // Its address stands for the type. Not typeid: programs are often built without RTTI.
    template <class T>
    static const Kind* kind_of() {
        static Kind kind{[](const void* value) -> std::shared_ptr<void> {
            return std::make_shared<T>(*static_cast<const T*>(value));
        }};
        return &kind;
    }

    template <class T, class... Listed>
    static Type place() {
        const bool matches[] = {std::is_same<T, Listed>::value..., true};
        int at = 0;
        while (!matches[at]) at++;
        return static_cast<Type>(at);
    }

    std::shared_ptr<void> value_;
    const Kind* kind_ = nullptr;
};

}  // namespace lite
