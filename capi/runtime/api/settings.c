/* This file keeps a network's config and options until it loads a model, and tells them. */
#include <errno.h>
#include <stdlib.h>

#include "network.h"

/* set_text copies a string. An empty one is kept as NULL. */
static int set_text(char **place, const char *text) {
    char *copy = text && *text ? strdup(text) : NULL;
    if (text && *text && !copy) return no_memory();
    free(*place);
    *place = copy;
    return 0;
}

static int add_listed(Listing *listing, const char *name, Listed item) {
    Listed *larger = realloc(listing->items, (listing->count + 1) * sizeof *larger);
    if (larger) listing->items = larger;
    if (!larger || !(item.name = strdup(name))) return no_memory();
    listing->items[listing->count++] = item;
    return 0;
}

static void clear_listing(Listing *listing) {
    for (size_t i = 0; i < listing->count; i++) free(listing->items[i].name);
    free(listing->items);
    *listing = (Listing){0};
}

static int read_listing(Listing *listing, const LiteIO *ios, size_t count) {
    for (const LiteIO *io = ios; count--; io++) {
        if (!io->name) return invalid("the name of a LiteIO is NULL");
        if ((unsigned)io->io_type > LITE_IO_SHAPE)
            return invalid("%d is not a valid LiteIOType", io->io_type);
        Listed item = {.is_host = io->is_host, .is_shape_only = io->io_type == LITE_IO_SHAPE};
        MUST(read_layout(&io->config_layout, &item.layout) || add_listed(listing, io->name, item));
    }
    return 0;
}

int read_config(Settings *s, const LiteConfig *config, const LiteNetworkIO *io) {
    if (config->backend) return invalid("%d is not a valid LiteBackend", config->backend);
    s->device_type = config->device_type, s->device_id = max(config->device_id, 0), s->threads = 1;
    MUST(set_text(&s->cipher, config->bare_model_cryption_name) ||
         set_text(&s->discrete_input, config->discrete_input_name) ||
         read_listing(&s->inputs, io->inputs, io->input_size));
    return read_listing(&s->outputs, io->outputs, io->output_size);
}

void free_settings(Settings *s) {
    clear_listing(&s->inputs), clear_listing(&s->outputs), clear_listing(&s->only_outputs);
    free(s->cipher), free(s->discrete_input), free(s->decryption), free(s->isa);
}

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(word, *words)) words++;
    return *words;
}

#define IS_AMONG(word, ...) is_among(word, (const char *const[]){__VA_ARGS__, NULL})

/* read_switch_off reads a switch that is on by default. */
static int read_switch_off(const char *name, const char *value, bool *is_off) {
    if (!IS_AMONG(value, "", "true", "1", "false", "0"))
        return invalid("`%s` is true or false, not \"%s\"", name, value);
    *is_off = IS_AMONG(value, "false", "0");
    return 0;
}

static int read_count(const char *name, const char *value, int64_t *count) {
    char *end;
    errno = 0;
    const long long number = strtoll(value, &end, 10);
    if (*value && (*end || errno || number < 1))
        return invalid("`%s` is a number from 1 up, not \"%s\"", name, value);
    *count = number;
    return 0;
}

int LITE_set_option(LiteNetwork network, const char *name, const char *value) {
    NEEDS(name);
    NEEDS(value);
    NOT_LOADED(n, network);
    Settings *s = &n->settings;
    if (!strcmp(name, "threads")) return read_count(name, value, &s->threads_option);
    if (!strcmp(name, "memory_limit")) return read_count(name, value, &s->memory_limit);
    if (!strcmp(name, "assertions")) return read_switch_off(name, value, &s->skips_assertions);
    if (!strcmp(name, "use_settings"))
        return read_switch_off(name, value, &s->ignores_model_settings);
    if (!strcmp(name, "decryption")) return set_text(&s->decryption, value);
    if (!strcmp(name, "isa")) return set_text(&s->isa, value);
    if (!strcmp(name, "outputs"))
        return *value ? add_listed(&s->only_outputs, value, (Listed){0})
                      : (clear_listing(&s->only_outputs), 0);
    if (!strcmp(name, "device") && IS_AMONG(value, "", "cpu")) return s->is_on_cpu = *value, 0;
    if (!strcmp(name, "device")) return require_cpu(LITE_CUDA);
    if (!strcmp(name, "precision") && !IS_AMONG(value, "", "float32"))
        return invalid("cpu cannot compute in %s", value);
    /* These change no result of a compiled file. */
    if (IS_AMONG(name, "precision", "deterministic", "search_kernels", "reuse_memory", "low_memory",
                 "cache_dir", "on_device", "compressed", "writer", "shape_ranges", "skip_passes",
                 "print_after", "verify_passes"))
        return 0;
    if (IS_AMONG(name, "tuning", "cuda_graph", "qdq", "stream") &&
        IS_AMONG(value, "", "false", "0"))
        return 0;
    return invalid(
        "this runtime has no option \"%s\". A tuning goes to `lite-run compile --tuning`, "
        "and a GPU needs " OTHER_LIBRARY,
        name);
}

int LITE_extra_configure(LiteNetwork network, LiteExtraConfig extra_config) {
    NETWORK(n, network);
    n->settings.ignores_model_settings = extra_config.disable_configure_by_model_info;
    return 0;
}

int LITE_set_device_id(LiteNetwork network, int device_id) {
    NOT_LOADED(n, network);
    n->settings.device_id = device_id;
    return 0;
}

int LITE_set_stream_id(LiteNetwork network, int stream_id) {
    NOT_LOADED(n, network);
    n->settings.stream_id = stream_id;
    return 0;
}

int LITE_set_cpu_threads_number(LiteNetwork network, size_t threads) {
    NOT_LOADED(n, network);
    n->settings.threads = threads < INT32_MAX ? max(threads, 1) : INT32_MAX;
    return 0;
}

int LITE_set_cpu_inplace_mode(LiteNetwork network) {
    NOT_LOADED(n, network);
    n->settings.is_in_place = true;
    return 0;
}

#define GETTER(name, T, result, value)               \
    int name(const LiteNetwork network, T *result) { \
        NEEDS(result);                               \
        NETWORK(n, network);                         \
        *result = value;                             \
        return 0;                                    \
    }
GETTER(LITE_get_device_type, LiteDeviceType, device_type,
       n->binding ? LITE_CPU : n->settings.device_type)
GETTER(LITE_get_device_id, int, device_id, n->settings.device_id)
GETTER(LITE_get_stream_id, int, stream_id, n->settings.stream_id)
GETTER(LITE_get_cpu_threads_number, size_t, threads,
       n->binding ? n->binding->executor.threads : n->settings.threads)
GETTER(LITE_is_cpu_inplace_mode, int, is_inplace, n->settings.is_in_place)
