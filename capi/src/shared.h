/* errors.c and config.c belong to both libraries: the front and the runtime of capi/runtime. This
 * header says what they offer, and what they need. */
#ifndef LITE_SHARED_H_
#define LITE_SHARED_H_

#include <stdbool.h>
#include <stdio.h>

#include "lite-c/global_c.h"

/* A program that links the runtime statically may have these names too. */
#define fail lite_fail
#define failf lite_failf
#define core_make_network lite_core_make_network

#ifdef __MINGW_PRINTF_FORMAT
#define FORMATS(index) __attribute__((format(__MINGW_PRINTF_FORMAT, index, index + 1)))
#else
#define FORMATS(index) __attribute__((format(printf, index, index + 1)))
#endif

enum { MESSAGE_SIZE = 4096 };

/* These two, in errors.c, record a LiteErrorKind and a message, and return -1. */
int fail(int kind, const char *message);
FORMATS(2) int failf(int kind, const char *format, ...);

/* Each library defines this. The config has its full size, and a name for the discrete input. */
int core_make_network(LiteNetwork *network, const LiteConfig config, const LiteNetworkIO io);

#endif
