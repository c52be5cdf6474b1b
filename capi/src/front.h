/* The files of the front, which is liblite.so, share these declarations. None of them is
 * exported. */
#ifndef LITE_FRONT_H_
#define LITE_FRONT_H_

#include <limits.h>
#include <stdbool.h>

#include "shared.h"
#include "core.h"
#include "float_state.h"

/* set_variable, in environment.c, returns 0, or -1 if there is no memory. */
int set_variable(const char *name, const char *value);

/* These three, in locate.c, return 0 or record an error. Paths have room for PATH_MAX bytes. */
int find_core(char *site, char *core);
int find_python(const char *site, char *executable);
int load_libpython(const char *executable);

/* Every call into the core lies between an `enter` that gave true and a `leave` (lifecycle.c). */
bool enter(FloatState *callers);
int leave(const FloatState *callers, size_t entry, int status);

/* Any call on a network may give LITE_wait something to do, so each calls forget_run (runs.c). */
void forget_run(LiteNetwork network);

/* generate.py writes these from the public headers. */
extern LiteEntry entries[ENTRY_COUNT];
int core_forward(const LiteNetwork network); /* It gives 1 if the run has ended already. */
int core_wait(const LiteNetwork network);

#endif
