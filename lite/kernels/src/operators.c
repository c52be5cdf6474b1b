/* This file lists the operators that the library registers. */
#include "operator.h"

extern const Operator BLOCK, CONV, DEPTHWISE, MEAN, SELECT, UNBLOCK;
extern const Operator CHANNEL_DOT, PATCHES, REMAP;
extern const Operator INT8_ADD, INT8_CONV, INT8_CONV_TO_FLOAT, INT8_CONV_TO_SUMS, INT8_POOL,
    INT8_QUANTIZE;

const Operator *const OPERATORS[] = {&CHANNEL_DOT,
                                     &PATCHES,
                                     &REMAP,
                                     &INT8_ADD,
                                     &INT8_POOL,
                                     &INT8_QUANTIZE,
                                     &INT8_CONV,
                                     &INT8_CONV_TO_FLOAT,
                                     &INT8_CONV_TO_SUMS,
                                     &BLOCK,
                                     &CONV,
                                     &DEPTHWISE,
                                     &MEAN,
                                     &SELECT,
                                     &UNBLOCK,
                                     NULL};
