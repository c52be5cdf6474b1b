/* The operators that the library registers. */
#include "operator.h"

extern const Operator BLOCK, CONV, DEPTHWISE, MEAN, SELECT, UNBLOCK;
extern const Operator CHANNEL_DOT, PATCHES, REMAP;

const Operator *const OPERATORS[] = {&CHANNEL_DOT, &PATCHES, &REMAP,
                                     &BLOCK, &CONV, &DEPTHWISE, &MEAN, &SELECT, &UNBLOCK, NULL};
