/* This file reads an epilogue from a call's attributes, and applies it to sums in memory. */
#include "epilogue.h"

#include "image.h"

Status read_activation(Attribute kinds, Attribute numbers, int64_t stage, Epilogue *epilogue) {
    *epilogue = (Epilogue){ACTIVATION_KIND_IDENTITY};
    if (stage >= kinds.count) return NULL;
    int64_t kind = kinds.ints[stage];
    REQUIRE(kind >= 0 && kind < ACTIVATION_KIND_COUNT, "its activation is unknown");
    REQUIRE(numbers.count == 2 * kinds.count, "each activation takes two numbers");
    *epilogue = (Epilogue){kind, numbers.floats[2 * stage], numbers.floats[2 * stage + 1]};
    return NULL;
}

Status read_epilogue(Attribute kinds, Attribute numbers, Attribute residual, Epilogue *epilogue) {
    const int64_t place = residual.count ? residual.ints[0] : RESIDUAL_PLACE_NONE;
    REQUIRE(place >= 0 && place < RESIDUAL_PLACE_COUNT, "its residual has no such place");
    TRY(read_activation(kinds, numbers, 0, epilogue));
    epilogue->residual = place;
    return NULL;
}

Status read_bias(const Call *call, int64_t index, int64_t blocks, Epilogue *epilogue,
                 const vec **bias) {
    const bool has_slopes = epilogue->kind == ACTIVATION_KIND_PRELU;
    TRY(read_floats(call, index, 1, (int64_t[]){times(blocks, (1 + has_slopes) * LANES)}, bias));
    epilogue->slopes = *bias + blocks;
    return NULL;
}

INLINE void finish_some(const Epilogue *epilogue, int64_t block, vec *y, const vec *residual,
                        int64_t at, const int count) {
    vec values[EPILOGUE_UNROLL];
    UNROLLED(i, count) values[i] = y[at + i];
    if (epilogue->residual == RESIDUAL_PLACE_BEFORE_ACTIVATION)
        UNROLLED(i, count) values[i] += residual[at + i];
    activate(epilogue, block, values, count);
    if (epilogue->residual == RESIDUAL_PLACE_AFTER_ACTIVATION)
        UNROLLED(i, count) values[i] += residual[at + i];
    UNROLLED(i, count) y[at + i] = values[i];
}

void finish(const Epilogue *epilogue, int64_t block, vec *y, const vec *residual, int64_t count) {
    const Epilogue own = *epilogue;
    if (own.kind == ACTIVATION_KIND_IDENTITY && own.residual == RESIDUAL_PLACE_NONE) return;
    int64_t at = 0;
    for (; at + EPILOGUE_UNROLL <= count; at += EPILOGUE_UNROLL)
        finish_some(&own, block, y, residual, at, EPILOGUE_UNROLL);
    for (; at + 2 <= count; at += 2) finish_some(&own, block, y, residual, at, 2);
    for (; at < count; at++) finish_some(&own, block, y, residual, at, 1);
}
