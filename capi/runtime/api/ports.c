/* This file gives out the names, the tensors and the labels of a loaded network. */
#include "network.h"

static int64_t index_in(const Side *side, const char *name) {
    for (int64_t i = 0; i < side->count; i++)
        if (!strcmp(side->ios[i].name, name)) return i;
    return -1;
}

static int require_index(size_t index, int64_t count, const char *what) {
    if (index < (uint64_t)count) return 0;
    return invalid("there is no index %zu among %zu %s", index, (size_t)count, what);
}

int LITE_get_io_tensor(LiteNetwork network, const char *name, LiteTensorPhase phase,
                       LiteTensor *tensor) {
    NEEDS(name);
    NEEDS(tensor);
    LOADED(n, network);
    if ((unsigned)phase > LITE_OUTPUT) return invalid("%d is not a valid LiteTensorPhase", phase);
    const Side *sides[] = {&n->binding->inputs, &n->binding->outputs};
    const int first = phase == LITE_OUTPUT, last = phase != LITE_INPUT;
    for (int s = first; s <= last; s++) {
        const int64_t index = index_in(sides[s], name);
        if (index >= 0) return *tensor = sides[s]->handles[index], 0;
    }
    char known[REASON_SIZE] = "";
    for (int s = first; s <= last; s++)
        for (int64_t i = 0; i < sides[s]->count; i++)
            append(known, sizeof known, "%s'%s'", *known ? ", " : "", sides[s]->ios[i].name);
    return invalid("there is no tensor '%s'; there are [%s]", name, known);
}

int LITE_get_discrete_tensor(LiteNetwork network, const char *name, size_t index,
                             LiteTensorPhase phase, LiteTensor *tensor) {
    NEEDS(name);
    NEEDS(tensor);
    LOADED(n, network);
    const Binding *b = n->binding;
    const char *discrete = n->settings.discrete_input;
    const int64_t input = index_in(&b->inputs, name);
    if (!discrete || strcmp(name, discrete) || input < 0 || (unsigned)phase > LITE_INPUT)
        return invalid("'%s' is not the input that config.discrete_input_name names", name);
    MUST(await_run(n, false) || split_discrete(n, b->inputs.arrays[input]) ||
         require_index(index, b->items.count, "items"));
    *tensor = b->items.handles[index];
    return 0;
}

int LITE_get_input_name(const LiteNetwork network, size_t index, const char **name) {
    NEEDS(name);
    LOADED(n, network);
    MUST(require_index(index, n->binding->model->input_count, "inputs"));
    *name = n->binding->model->inputs[index].name;
    return 0;
}

int LITE_get_output_name(const LiteNetwork network, size_t index, const char **name) {
    NEEDS(name);
    LOADED(n, network);
    MUST(require_index(index, n->binding->model->output_count, "outputs"));
    *name = n->binding->model->outputs[index].name;
    return 0;
}

static int list_names(const Side *side, size_t *size, const char **names) {
    if (size) *size = side->count;
    for (int64_t i = 0; names && i < side->count; i++) names[i] = side->ios[i].name;
    return 0;
}

int LITE_get_all_input_name(const LiteNetwork network, size_t *size, const char **names) {
    LOADED(n, network);
    return list_names(&n->binding->inputs, size, names);
}

int LITE_get_all_output_name(const LiteNetwork network, size_t *size, const char **names) {
    LOADED(n, network);
    return list_names(&n->binding->outputs, size, names);
}

int LITE_get_model_extra_info(const LiteNetwork network, const char **info, int *size) {
    NEEDS(info);
    NEEDS(size);
    LOADED(n, network);
    *size = strlen(*info = n->binding->extra_info);
    return 0;
}

int LITE_get_model_labels(const LiteNetwork network, size_t *size, const char **labels) {
    LOADED(n, network);
    const Model *model = n->binding->model;
    if (size) *size = model->label_count;
    for (int64_t i = 0; labels && i < model->label_count; i++) labels[i] = model->labels[i];
    return 0;
}

int LITE_get_model_preprocessing(const LiteNetwork network, const char **options) {
    NEEDS(options);
    LOADED(n, network);
    *options = n->binding->model->preprocessing;
    return 0;
}
