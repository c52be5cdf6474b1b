/* A failed call records one message, which starts with the name of its function. */
#pragma once

#include "shared.h"
#include "symbols.h"

#define OTHER_LIBRARY "the library that embeds Python (`lite-run config --libs`)"

/* begin_call names the function that this thread is in, and gives the name that it replaces. */
const char *begin_call(const char *function);

/* refuse records an error of a LiteErrorKind, and gives -1. */
FORMATS(2) int refuse(int kind, const char *format, ...);

#define invalid(...) refuse(LITE_ERROR_INVALID_INPUT, __VA_ARGS__)
#define no_memory() refuse(LITE_ERROR_OUT_OF_MEMORY, "there is not enough memory")

/* remark prints a warning, if the log level asks for that. */
FORMATS(1) void remark(const char *format, ...);

extern _Atomic int log_level;

/* append adds to the text in a buffer of `room` bytes, as far as that goes. */
FORMATS(3) void append(char *text, size_t room, const char *format, ...);
