// What the C++ test programs share. Each runs in a folder that test_cpp.py has filled.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#define CHECK(...) \
    ((__VA_ARGS__) ? (void)0 : (std::printf("line %d: %s\n", __LINE__, #__VA_ARGS__), std::exit(1)))

// The statement throws an error of this kind, whose message has these words.
#define FAILS(expected, words, ...)                                              \
    do {                                                                         \
        try {                                                                    \
            __VA_ARGS__;                                                         \
            CHECK(!"it throws");                                                 \
        } catch (const lite::LiteError& error) {                                 \
            bool found = std::string(error.what()).find(words) != std::string::npos; \
            if (!found) std::puts(error.what());                                 \
            CHECK(found && error.kind() == LITE_ERROR_##expected);               \
        }                                                                        \
    } while (0)

using Floats = std::vector<float>;

struct Own {};  // an exception that lite knows nothing of

template <class Body>
bool throws_own(Body body) {
    try {
        body();
    } catch (const Own&) {
        return true;
    }
    return false;
}

inline std::vector<char> read_file(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
}

inline void write_file(const std::string& path, const void* data, size_t size) {
    std::ofstream(path, std::ios::binary).write(static_cast<const char*>(data), size);
}
