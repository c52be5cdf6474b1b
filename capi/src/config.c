/* This file holds the version, the defaults, and the calls that take a LiteConfig of either size.
 *
 * Up to 1.10 LiteConfig ended after its options, 16 bytes short of today's. It goes by value, so
 * for such a caller the last two fields are whatever follows on its stack. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "shared.h"

#define DEFAULT_CONFIG                                                                             \
    {                                                                                              \
        .device_id = -1,                                                                           \
        .options = {.var_sanity_check_first_run = 1, .graph_opt_level = 2, .async_exec_level = 1}, \
    }

enum { OLD_CONFIG_SIZE = offsetof(LiteConfig, auto_optimize_inference) };

int LITE_get_version(int *major, int *minor, int *patch) {
    if (!major || !minor || !patch)
        return fail(LITE_ERROR_INVALID_INPUT, "LITE_get_version: a pointer is NULL");
    *major = 1, *minor = 13, *patch = 0;
    return 0;
}

LiteConfig *default_config(void) {
    static LiteConfig config = DEFAULT_CONFIG;
    return &config;
}

LiteNetworkIO *default_network_io(void) {
    static LiteNetworkIO io;
    return &io;
}

#ifdef __linux__
/* copy_if_readable copies a string from an address that may be garbage, or gives "". The operating
 * system does the reading, and answers a bad address with an error instead of a signal. */
static int copy_if_readable(const char *source, char *target, size_t room) {
    int ends[2];
    target[0] = 0;
    if (!source) return 0;
    if (pipe2(ends, O_CLOEXEC))
        return failf(LITE_ERROR_OTHER, "cannot read discrete_input_name: %m");
    size_t at = 0;
    while (at < room && write(ends[1], source + at, 1) == 1 && read(ends[0], target + at, 1) == 1) {
        if (!target[at++]) break;
    }
    if (at && target[at - 1]) target[0] = 0;
    close(ends[0]);
    close(ends[1]);
    return 0;
}
#else
/* On other systems every program is built with today's headers. */
static int copy_if_readable(const char *source, char *target, size_t room) {
    snprintf(target, room, "%s", source ? source : "");
    return 0;
}
#endif

/* `make` is not inlined, so that the config is really copied: `given` may reach into an old
 * caller's variables. */
__attribute__((noinline)) static int make(LiteNetwork *network, const LiteConfig *given,
                                          const char *discrete_name, LiteNetworkIO io) {
    char name[MESSAGE_SIZE];
    if (copy_if_readable(discrete_name, name, sizeof name)) return -1;
    LiteConfig config = {.discrete_input_name = name};
    memcpy(&config, given, OLD_CONFIG_SIZE);
    if (!io.inputs) io.input_size = 0;
    if (!io.outputs) io.output_size = 0;
    return core_make_network(network, config, io);
}

int LITE_make_default_network(LiteNetwork *network) {
    return make(network, &(LiteConfig)DEFAULT_CONFIG, NULL, (LiteNetworkIO){0});
}

int LITE_make_network_config(LiteNetwork *network, const LiteConfig config) {
    return make(network, &config, config.discrete_input_name, (LiteNetworkIO){0});
}

#if defined(__linux__) && defined(__x86_64__)
/* is_list says whether an address and a count may be a list of inputs or outputs. No such list has
 * 65,536 items, and none lies below that address. */
static bool is_list(const LiteIO *items, size_t count) {
    return count < 65536 && (!count || !items || (uintptr_t)items >= 65536);
}
#endif

int LITE_make_network(LiteNetwork *network, const LiteConfig config, const LiteNetworkIO io) {
#if defined(__linux__) && defined(__x86_64__)
    /* A caller built for 1.10 or earlier passes the shorter LiteConfig, so its `io` starts where
     * the new fields do. Such a call has small counts where this `io` has the lists' addresses. It
     * also has an address in place of the flag auto_optimize_inference, unless it lists only
     * outputs. */
    LiteNetworkIO old;
    memcpy(&old.inputs, (const char *)&config + OLD_CONFIG_SIZE, sizeof old.inputs);
    old.outputs = (LiteIO *)config.discrete_input_name;
    old.input_size = (size_t)io.inputs;
    old.output_size = (size_t)io.outputs;
    bool has_lists = (old.input_size || old.output_size) && is_list(old.inputs, old.input_size) &&
                     is_list(old.outputs, old.output_size);
    bool only_outputs = !old.inputs && old.outputs && !old.input_size;
    if (has_lists && ((unsigned)config.auto_optimize_inference > 1 || only_outputs))
        return make(network, &config, NULL, old);
#endif
    return make(network, &config, config.discrete_input_name, io);
}
