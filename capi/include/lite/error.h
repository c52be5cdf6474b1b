// The exception of every failed call.
#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

#include "detail/c_api.h"

namespace lite {

class LiteError : public std::runtime_error {
public:
    explicit LiteError(const std::string& message, LiteErrorKind kind = LITE_ERROR_OTHER)
        : std::runtime_error(message), kind_(kind) {}

    LiteErrorKind kind() const noexcept { return kind_; }

private:
    LiteErrorKind kind_;
};

namespace detail {

inline void check(int status) {
    if (status) throw LiteError(LITE_get_last_error(), LITE_get_last_error_kind());
}

inline void require(bool condition, const char* message) {
    if (!condition) throw LiteError(message, LITE_ERROR_INVALID_INPUT);
}

// What a C function writes through its last parameter.
template <class Result, class Function, class... Arguments>
Result get(Function function, const Arguments&... arguments) {
    Result result{};
    check(function(arguments..., &result));
    return result;
}

// Throws a kept exception, once.
inline void rethrow(std::exception_ptr& kept) {
    if (kept) std::rethrow_exception(std::exchange(kept, nullptr));
}

}  // namespace detail
}  // namespace lite
