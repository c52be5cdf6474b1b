// Lets a std::function be a cipher. The C callback has no user data, so each cipher's name gets a
// C function of its own, from a fixed number.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "../error.h"

namespace lite {

using DecryptionFunc =
    std::function<std::vector<uint8_t>(const void*, size_t, const std::vector<uint8_t>&)>;

namespace detail {

// A cipher runs on the thread that loads.
inline std::exception_ptr& cipher_error() {
    static thread_local std::exception_ptr error;
    return error;
}

inline void check_load(int status) {
    rethrow(cipher_error());
    check(status);
}

class Ciphers {
public:
    using InC = size_t (*)(const void*, size_t, const uint8_t*, size_t, const void*);

    // `install` is LITE_register_decryption_and_key or LITE_update_decryption_or_key.
    template <class Install>
    static void set(Install install, const std::string& name, const DecryptionFunc& function,
                    const std::vector<uint8_t>& key) {
        if (!function) return check(install(name.c_str(), nullptr, key.data(), key.size()));
        Ciphers& all = instance();
        std::lock_guard<std::mutex> guard(all.mutex_);
        size_t slot = 0;
        while (slot < SLOTS && all.functions_[slot] && all.names_[slot] != name) slot++;
        if (slot == SLOTS)
            throw LiteError("C++ can register at most 32 ciphers", LITE_ERROR_UNSUPPORTED);
        InC decrypt = in_c(slot, std::make_index_sequence<SLOTS>());
        check(install(name.c_str(), decrypt, key.data(), key.size()));
        all.names_[slot] = name;
        all.functions_[slot] = function;
    }

private:
    enum : size_t { SLOTS = 32 };

    static Ciphers& instance() {
        static Ciphers* all = new Ciphers;  // never destroyed: a thread may load during exit
        return *all;
    }

    template <size_t... Slots>
    static InC in_c(size_t slot, std::index_sequence<Slots...>) {
        const InC each[] = {at<Slots>...};
        return each[slot];
    }

    template <size_t Slot>
    static size_t at(const void* data, size_t size, const uint8_t* key, size_t key_size,
                     const void* output) {
        return decrypt(Slot, data, size, key, key_size, output);
    }

    // The first call asks for the size, and the second for the bytes.
    static size_t decrypt(size_t slot, const void* data, size_t size, const uint8_t* key,
                          size_t key_size, const void* output) noexcept {
        static thread_local std::vector<uint8_t> plain;
        if (output) {
            std::copy(plain.begin(), plain.end(), static_cast<uint8_t*>(const_cast<void*>(output)));
            return std::exchange(plain, std::vector<uint8_t>()).size();
        }
        plain.clear();
        try {
            std::unique_lock<std::mutex> guard(instance().mutex_);
            DecryptionFunc function = instance().functions_[slot];
            guard.unlock();
            plain = function(data, size, std::vector<uint8_t>(key, key + key_size));
        } catch (...) {
            cipher_error() = std::current_exception();
        }
        return plain.size();
    }

    std::mutex mutex_;
    std::string names_[SLOTS];
    DecryptionFunc functions_[SLOTS];
};

}  // namespace detail
}  // namespace lite
