/* Stands in for NVIDIA's libraries, so that ONNX Runtime's real CUDA provider runs with no GPU.
 *
 * The provider places its nodes, checks its shapes and makes its calls as it would on an H100. No
 * kernel computes anything. The stub notes each launch, copy and wait as one line, and refuses what
 * NVIDIA documents as illegal. Any function that these files lack does nothing and succeeds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NO_MEMORY = 2, BAD_CONFIGURATION = 9, NOT_IN_A_CAPTURE = 900 };
enum { VERSION = 13000 };
#define MEMORY ((size_t)80 << 30)

/* Adds a line to the log, if one is open. Its first word says what kind of event it is. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* Makes `status` this thread's last error, and returns it. */
int fail(int status);

/* Tells whether this thread is recording a graph, and then notes `what` as illegal. */
bool spoils_capture(const char *what);

/* Makes an object of a library. It is room for whatever the stub has to remember of it. */
int new_handle(void **handle);

#define MAKES_HANDLE(name) \
    int name(void **handle) { return new_handle(handle); }
