/* These functions move a batch of numbers between any type and the widest of its kind, so that an
 * operator which is not short of time needs only two forms. */
#pragma once

#include "step.h"

enum { BATCH = 256 };

/* The elements that are loaded lie `step` bytes apart. Those that are stored follow each other. */
void load_reals(ElementType type, const char *from, int64_t step, int64_t count, double *to);

/* store_reals cuts off fractions as x86 does: what no int32 or int64 holds becomes the least. */
void store_reals(ElementType type, const double *from, int64_t count, char *to);

/* load_integers takes no type of floats. */
void load_integers(ElementType type, const char *from, int64_t step, int64_t count, int64_t *to);
void store_integers(ElementType type, const int64_t *from, int64_t count, char *to);
