/* The operators that the library registers. */
#include "operator.h"

extern const Operator BLOCK, CONV, DEPTHWISE, MEAN, SELECT, UNBLOCK;

const Operator *const OPERATORS[] = {&BLOCK, &CONV, &DEPTHWISE, &MEAN, &SELECT, &UNBLOCK, NULL};
