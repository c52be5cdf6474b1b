// Reads a handwritten seven. From the repository's root:
//
//   c++ capi/examples/cpp/digits.cpp -o /tmp/digits $(lite-run config --cflags --libs)
//   /tmp/digits models/digits.mge
#include <cstdio>

#include "lite/network.h"

static float seven[8][8] = {
    {0, 0, 5, 16, 12, 2, 0, 0}, {0, 0, 4, 11, 16, 10, 0, 0},  {0, 0, 0, 0, 14, 11, 0, 0},
    {0, 0, 2, 4, 14, 14, 2, 0}, {0, 0, 13, 16, 16, 10, 4, 0}, {0, 0, 3, 10, 14, 0, 0, 0},
    {0, 0, 0, 15, 5, 0, 0, 0},  {0, 0, 6, 11, 0, 0, 0, 0},
};

int main(int argc, char** argv) try {
    if (argc != 2) return std::fprintf(stderr, "usage: %s digits.mge\n", argv[0]), 2;
    lite::Network network;
    network.load_model(argv[1]);
    network.get_io_tensor("pixels")->reset(seven, sizeof seven);
    network.forward();
    network.wait();
    void* answer = network.get_io_tensor("digit")->get_memory_ptr();
    std::printf("digit: %d\n", *static_cast<int32_t*>(answer));
} catch (const std::exception& error) {
    return std::fprintf(stderr, "%s\n", error.what()), 1;
}
