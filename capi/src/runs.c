/* This file holds LITE_forward and LITE_wait. A tiny model's run ends inside LITE_forward, and
 * entering Python only to hear that again would add a tenth to its time. So the front remembers
 * which runs have ended. */
#include <stdatomic.h>

#include "front.h"

/* This table holds networks with nothing to wait for. Two that share a place only cost each other
 * the shortcut. */
static _Atomic(LiteNetwork) ended[61];

static _Atomic(LiteNetwork) *place(LiteNetwork network) {
    return &ended[(uintptr_t)network % (sizeof ended / sizeof *ended)];
}

void forget_run(LiteNetwork network) {
    atomic_store_explicit(place(network), NULL, memory_order_release);
}

int LITE_forward(const LiteNetwork network) {
    int status = core_forward(network);
    if (status > 0) atomic_store_explicit(place(network), network, memory_order_release);
    return status < 0 ? -1 : 0;
}

int LITE_wait(const LiteNetwork network) {
    return network && *place(network) == network ? 0 : core_wait(network);
}
