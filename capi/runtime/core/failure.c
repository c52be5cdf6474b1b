/* This file writes messages. A name in them may come from a model, and so must stay text. */
#include "failure.h"

#include <stdarg.h>
#include <string.h>

static _Thread_local const char *current_call = "lite";
_Atomic int log_level = ERROR;

const char *begin_call(const char *function) {
    const char *outer = current_call;
    current_call = function;
    return outer;
}

static void write_printable(char *text, size_t room, const char *format, va_list arguments) {
    vsnprintf(text, room, format, arguments);
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (*c == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0) c[0] = c[1] = '?'; /* a C1 control */
        if (*c < ' ' || *c == 0x7F) *c = '?';
    }
}

#define WRITE(text, room)                               \
    do {                                                \
        va_list arguments;                              \
        va_start(arguments, format);                    \
        write_printable(text, room, format, arguments); \
        va_end(arguments);                              \
    } while (0)

int refuse(int kind, const char *format, ...) {
    char message[MESSAGE_SIZE];
    WRITE(message, sizeof message);
    return failf(kind, "%s: %s", current_call, message);
}

void remark(const char *format, ...) {
    if (log_level > WARN) return;
    char message[MESSAGE_SIZE];
    WRITE(message, sizeof message);
    fprintf(stderr, "lite: warning: %s\n", message);
}

void append(char *text, size_t room, const char *format, ...) {
    const size_t used = strlen(text);
    WRITE(text + used, room - used);
}
