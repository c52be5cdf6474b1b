/* Keeps the log of events and each thread's last error. */
#include "stub.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *log_file;
static _Thread_local int last_error;

/* Starts a log in this file, or ends it for NULL. No other thread may be at work. */
void stub_log(const char *path) {
    if (log_file) fclose(log_file);
    log_file = path ? fopen(path, "w") : NULL;
}

void note(const char *format, ...) {
    if (!log_file) return;
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(log_file, "%s\n", line);
}

int new_handle(void **handle) { return (*handle = calloc(1, 128)) ? 0 : NO_MEMORY; }

int fail(int status) { return last_error = status; }

int cudaPeekAtLastError(void) { return last_error; }

int cudaGetLastError(void) {
    int status = last_error;
    last_error = 0;
    return status;
}

const char *cudaGetErrorString(int status) {
    switch (status) {
    case NO_MEMORY: return "out of memory";
    case BAD_CONFIGURATION: return "no GPU takes a launch of these sizes";
    case NOT_IN_A_CAPTURE: return "a graph cannot record this call";
    default: return "the stub refuses this call";
    }
}

const char *cudaGetErrorName(int status) { return cudaGetErrorString(status); }
const char *cublasGetStatusName(int status) { return cudaGetErrorString(status); }
const char *cublasGetStatusString(int status) { return cudaGetErrorString(status); }
const char *cudnnGetErrorString(int status) { return cudaGetErrorString(status); }
void cudnnGetLastErrorString(char *text) { *text = 0; }
