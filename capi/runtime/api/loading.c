/* This file makes networks, loads their models, and destroys them. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "network.h"

static void destroy_network(Shared *shared) {
    Network *n = (Network *)shared;
    free_settings(&n->settings);
    pthread_cond_destroy(&n->changed);
    pthread_mutex_destroy(&n->lock);
    free(n);
}

int core_make_network(LiteNetwork *network, const LiteConfig config, const LiteNetworkIO io) {
    begin_call("LITE_make_network");
    if (!network) return invalid("network is NULL");
    HELD Network *n = malloc(sizeof *n);
    if (!n) return no_memory();
    *n = (Network){{1, destroy_network}, .forks = fork_count()};
    pthread_mutex_init(&n->lock, NULL);
    pthread_cond_init(&n->changed, NULL);
    MUST(read_config(&n->settings, &config, &io));
    void *handle = issue_handle(NETWORK_HANDLE, n);
    if (handle) *network = handle;
    return handle ? 0 : -1;
}

int LITE_destroy_network(LiteNetwork network) {
    if (was_revoked(NETWORK_HANDLE, network)) return 0;
    NETWORK(n, network);
    end_runs(n); /* This comes first, as a last callback may still use the handle. */
    stop_worker(n);
    replace_binding(n, NULL);
    revoke_handle(network);
    return 0;
}

static Model *model_at(const char *path, Reading reading) {
    char label[MESSAGE_SIZE / 2] = "";
    append(label, sizeof label, "\"%s\"", path);
    reading.label = label;
    Bytes file;
    const int error = read_file(path, &file);
    if (!error) return load_model(file, reading);
    refuse(error == ENOMEM ? LITE_ERROR_OUT_OF_MEMORY : LITE_ERROR_FILE, "cannot load %s: %s",
           label, error == ENODEV ? "it is a device" : strerror(error));
    return NULL;
}

static Model *model_in(const void *data, size_t size, Reading reading) {
    reading.label = "the model";
    Bytes copy;
    if (!allocate_bytes(size, &copy)) return no_memory(), NULL;
    memcpy(copy.data, data, size);
    return load_model(copy, reading);
}

static Reading reading_for(const Settings *s) {
    return (Reading){.cipher = s->decryption ? s->decryption : s->cipher, .isa = s->isa};
}

static int bind_model(Network *n, Model *model) {
    Binding *binding = make_binding(n, model);
    if (binding) replace_binding(n, binding);
    return binding ? 0 : -1;
}

/* load takes the model over. Loading the same one again changes nothing. */
static int load(Network *n, Model *model) {
    MUST(!model);
    const bool is_same = n->binding && n->binding->model->checksum == model->checksum;
    const int status = is_same ? 0 : bind_model(n, model);
    release_model(model);
    return status;
}

int LITE_load_model_from_path(LiteNetwork network, const char *path) {
    NEEDS(path);
    NETWORK(n, network);
    return load(n, model_at(path, reading_for(&n->settings)));
}

int LITE_load_model_from_mem(LiteNetwork network, void *model, size_t size) {
    NEEDS(model);
    NETWORK(n, network);
    return load(n, model_in(model, size, reading_for(&n->settings)));
}

int LITE_shared_weight_with_network(LiteNetwork target, const LiteNetwork source) {
    NOT_LOADED(n, target);
    LOADED(owner, source);
    return bind_model(n, owner->binding->model);
}

/* A Description has no owner, and lasts as long as the process. Each model gets only one. */
typedef struct Description {
    struct Description *next;
    uint64_t checksum;
    LiteIO ios[]; /* The names follow these. */
} Description;

static Description *make_description(const Model *model) {
    const int64_t inputs = model->input_count, count = inputs + model->output_count;
    size_t size = sizeof(Description) + count * sizeof(LiteIO);
    for (int64_t i = 0; i < count; i++)
        size += strlen((i < inputs ? model->inputs + i : model->outputs + (i - inputs))->name) + 1;
    Description *made = malloc(size);
    if (!made) return NULL;
    made->checksum = model->checksum;
    char *name = (char *)(made->ios + count);
    for (int64_t i = 0; i < count; i++, name += strlen(name) + 1) {
        const Port *port = i < inputs ? model->inputs + i : model->outputs + (i - inputs);
        const Shape shape =
            i < inputs ? port->first_shape : model->programs->output_shapes[i - inputs];
        const Layout layout = layout_of(port->type, shape.rank, shape.sizes);
        made->ios[i] =
            (LiteIO){strcpy(name, port->name), 1, LITE_IO_VALUE, as_lite_layout(&layout)};
    }
    return made;
}

/* describe takes the model over. */
static int describe(Model *model, LiteNetworkIO *ios) {
    static Description *_Atomic first;
    MUST(!model);
    Description *own = first;
    while (own && own->checksum != model->checksum) own = own->next;
    if (!own && (own = make_description(model)))
        for (own->next = first; !atomic_compare_exchange_weak(&first, &own->next, own);) continue;
    const int64_t inputs = model->input_count;
    if (own) *ios = (LiteNetworkIO){own->ios, own->ios + inputs, inputs, model->output_count};
    release_model(model);
    return own ? 0 : no_memory();
}

static Reading reading_with(const LiteConfig *config) {
    const char *cipher = config->bare_model_cryption_name;
    return (Reading){.cipher = cipher && *cipher ? cipher : NULL};
}

int LITE_get_model_io_info_by_path(const char *path, const LiteConfig config, LiteNetworkIO *ios) {
    NEEDS(path);
    NEEDS(ios);
    return describe(model_at(path, reading_with(&config)), ios);
}

int LITE_get_model_io_info_by_memory(const void *model, size_t size, const LiteConfig config,
                                     LiteNetworkIO *ios) {
    NEEDS(model);
    NEEDS(ios);
    return describe(model_in(model, size, reading_with(&config)), ios);
}
