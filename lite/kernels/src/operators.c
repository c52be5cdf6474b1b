/* This file lists the operators that the library registers. */
#include "operator.h"

/* clang-format off */
#define EACH_OPERATOR(F) \
    F(BLOCK) F(CONV) F(DEPTHWISE) F(FEW_OUTPUTS) F(NARROW_GROUPS) \
    F(MEAN) F(NORM) F(RESIZE) F(SELECT) F(UNBLOCK) \
    F(ATTENTION) F(LAYER_NORM) F(LINEAR) \
    F(CHANNEL_DOT) F(PATCHES) F(REMAP) F(SUPPRESS) \
    F(INT8_ADD) F(INT8_CONV) F(INT8_CONV_TO_FLOAT) F(INT8_CONV_TO_SUMS) F(INT8_POOL) F(INT8_QUANTIZE)
/* clang-format on */

#define DECLARE(name) extern const Operator name;
EACH_OPERATOR(DECLARE)

#define ENTRY(name) &name,
const Operator *const OPERATORS[] = {EACH_OPERATOR(ENTRY) NULL};
