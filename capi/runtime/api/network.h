/* A Network is what a LiteNetwork stands for. It is made empty, collects settings, and gets a
 * Binding when it loads a model. lite/compat/network.py is its twin in the other library. */
#pragma once

#include "array.h"
#include "executor.h"

/* A Listed is what a LiteNetworkIO says of one input or output. */
typedef struct {
    char *name;
    Layout layout;
    bool is_host, is_shape_only;
} Listed;

typedef struct {
    Listed *items;
    size_t count;
} Listing;

typedef struct {
    Listing inputs, outputs, only_outputs; /* The last is the option "outputs". */
    char *cipher, *discrete_input;
    /* These are options, which come before the other settings. NULL and 0 stand for none. */
    char *decryption, *isa;
    int64_t threads_option, memory_limit;
    bool skips_assertions, ignores_model_settings, is_on_cpu;
    int device_type, device_id, stream_id;
    int64_t threads;
    bool is_in_place;
} Settings;

/* A Side is a network's inputs, or those outputs that it computes, in the order that it lists them.
 * The arrays `ios` and `handles` are what a callback gets. */
typedef struct {
    int64_t count, *places; /* A place is an index among the model's inputs or outputs. */
    Array **arrays;
    LiteTensor *handles;
    LiteIO *ios;
} Side;

typedef struct {
    Shared shared;
    Model *model;
    Executor executor;
    Side inputs, outputs;
    Side items; /* These feed the discrete input, if they have been asked for. */
    Array *discrete;
    Array **by_place; /* This has the array of each of the model's outputs, or NULL. */
    Tensor *fed;      /* This has the inputs as a run reads them. */
    const char *extra_info;
} Binding;

typedef struct {
    void (*function)(void);
    void *data;
    bool takes_data;
} Callback;

typedef enum { RUN_ENDED, RUN_QUEUED, RUN_COMPUTING } RunState;

struct Network {
    Shared shared;
    Settings settings;
    Binding *binding;

    /* The lock guards all that follows. runs.c explains it. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int forks;
    Callback on_start, on_finish, on_done;
    RunState state;
    const Plan *plan;
    Fault fault;
    bool has_failed, is_unreported, owes_finish;
    int64_t
        quick_size; /* A run with this many elements of input has been too short for a thread. */
    int64_t callbacks_due, callbacks_made, successes_due;
    pthread_t worker;
    bool has_worker, is_closed;
};

#define NETWORK(name, handle) HOLD(Network, name, object_of(NETWORK_HANDLE, handle))

#define LOADED(name, handle) \
    NETWORK(name, handle);   \
    if (!name->binding) return invalid("the network has no model yet: call load first")

#define NOT_LOADED(name, handle) \
    NETWORK(name, handle);       \
    if (name->binding) return invalid("it needs a network that has not loaded a model yet")

/* The functions that give an int give 0, or -1 after recording an error. */

/* settings.c */
int read_config(Settings *settings, const LiteConfig *config, const LiteNetworkIO *io);
void free_settings(Settings *settings);

/* binding.c. make_binding retains the model, and gives NULL after recording an error. */
Binding *make_binding(Network *network, Model *model);

/* drop_binding revokes the handles of the network's tensors, and releases the binding. */
void drop_binding(Binding *binding);

/* split_discrete makes the items of an input, unless they exist. */
int split_discrete(Network *network, Array *whole);

/* feeding.c. prepare_run picks the plan for the inputs as they are now. */
int prepare_run(Binding *binding, const Plan **plan);

/* compute_run fills the outputs, or else gives false and the fault. It also tells whether the run
 * was too quick to be worth a thread. */
bool compute_run(Binding *binding, const Plan *plan, bool makes_checks, Fault *fault,
                 bool *is_quick);

/* runs.c. await_run lets the current run end. With `reports`, it fails if that run did. */
int await_run(Network *network, bool reports);

/* end_runs also waits for the callbacks, and forgets the last run. */
void end_runs(Network *network);
void replace_binding(Network *network, Binding *binding);
void stop_worker(Network *network);
