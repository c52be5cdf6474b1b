/* This file keeps the last error. There is one for the process, as a task may fail on one thread
 * and ask on another. Each thread reads a copy, and its own failure first, so threads do not garble
 * it. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "shared.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char shared[MESSAGE_SIZE];
static _Thread_local char own[MESSAGE_SIZE];
static int shared_kind;
static _Thread_local bool own_is_unread;
static _Thread_local int own_kind; /* The thread's kind lasts until it is read. */

static void acquire(void) { pthread_mutex_lock(&lock); }
static void release(void) { pthread_mutex_unlock(&lock); }

/* A forked child needs a new lock, since the thread that held the old one is not in the child. */
static void renew_lock(void) { pthread_mutex_init(&lock, NULL); }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, renew_lock);
}

int fail(int kind, const char *message) {
    size_t size = strnlen(message, MESSAGE_SIZE - 1);
    /* A long message is cut between UTF-8 characters. */
    while (size && (message[size] & 0xC0) == 0x80) size--;
    memmove(own, message, size);
    own[size] = 0;
    own_is_unread = true;
    own_kind = kind;
    acquire();
    shared_kind = kind;
    strcpy(shared, own);
    release();
    return -1;
}

int failf(int kind, const char *format, ...) {
    char message[MESSAGE_SIZE + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return fail(kind, message);
}

const char *LITE_get_last_error(void) {
    if (!own_is_unread) {
        acquire();
        strcpy(own, shared);
        own_kind = LITE_ERROR_NONE;
        release();
    }
    own_is_unread = false;
    return own;
}

ErrorCode LITE_get_last_error_code(void) {
    acquire();
    bool failed = own_is_unread || shared[0];
    release();
    return failed ? LITE_INTERNAL_ERROR : OK;
}

LiteErrorKind LITE_get_last_error_kind(void) {
    acquire();
    int kind = own_kind ? own_kind : shared_kind;
    release();
    own_kind = LITE_ERROR_NONE;
    return kind;
}

void LITE_clear_last_error(void) {
    own_is_unread = false;
    acquire();
    own_kind = shared_kind = LITE_ERROR_NONE;
    shared[0] = 0;
    release();
}
