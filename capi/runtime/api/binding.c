/* This file gives a network its tensors and its executor when it loads a model. */
#include <stdlib.h>

#include "network.h"

static void free_side(Side *side) {
    for (int64_t i = 0; i < side->count; i++) release(side->arrays[i]);
    free(side->places), free(side->arrays), free(side->handles), free(side->ios);
    *side = (Side){0};
}

static void revoke_side(const Side *side) {
    for (int64_t i = 0; i < side->count; i++) revoke_handle(side->handles[i]);
}

static void destroy_binding(Shared *shared) {
    Binding *b = (Binding *)shared;
    free_side(&b->inputs), free_side(&b->outputs), free_side(&b->items);
    close_executor(&b->executor);
    release_model(b->model);
    free(b->by_place), free(b->fed), free(b);
}

void drop_binding(Binding *b) {
    if (!b) return;
    revoke_side(&b->inputs), revoke_side(&b->outputs), revoke_side(&b->items);
    release(b);
}

static int reserve(Side *side, int64_t count) {
    if (count > INT32_MAX) return no_memory();
    side->places = calloc(count + 1, sizeof *side->places);
    side->arrays = calloc(count + 1, sizeof *side->arrays);
    side->handles = calloc(count + 1, sizeof *side->handles);
    side->ios = calloc(count + 1, sizeof *side->ios);
    return side->places && side->arrays && side->handles && side->ios ? 0 : no_memory();
}

static const Listed *listed_as(Listing listing, const char *name) {
    for (size_t i = listing.count; i; i--)
        if (!strcmp(listing.items[i - 1].name, name)) return listing.items + i - 1;
    return NULL;
}

static int64_t place_of(const Port *ports, int64_t count, const char *name) {
    for (int64_t place = 0; place < count; place++)
        if (!strcmp(ports[place].name, name)) return place;
    return -1;
}

/* add_tensor_to gives a side one more tensor. It gives NULL after recording an error. */
static Array *add_tensor_to(Side *side, Network *network, const Port *port, int64_t place,
                            const Listed *listed, const Layout *layout) {
    const uint64_t limit = network->settings.memory_limit;
    const uint64_t size = product_of(layout->shape, layout->rank) * size_of(port->type);
    Array *array = make_array(port->type);
    if (!array) return NULL;
    const int64_t at = side->count++;
    array->network = retain(network), array->required_type = port->type;
    side->arrays[at] = array, side->places[at] = place;
    side->ios[at] = (LiteIO){port->name, !listed || listed->is_host,
                             listed && listed->is_shape_only ? LITE_IO_SHAPE : LITE_IO_VALUE};
    if ((limit && size > limit) || !resize(array, layout))
        return refuse(LITE_ERROR_OUT_OF_MEMORY, "\"%s\": %s", port->name, NO_MEMORY), NULL;
    return (side->handles[at] = issue_handle(TENSOR_HANDLE, array)) ? array : NULL;
}

static int add_inputs(Binding *b, Network *network, bool *is_reshaped) {
    const Model *model = b->model;
    MUST(reserve(&b->inputs, model->input_count));
    for (int64_t place = 0; place < model->input_count; place++) {
        const Port *port = model->inputs + place;
        const Listed *listed = listed_as(network->settings.inputs, port->name);
        const Layout own = layout_of(port->type, port->first_shape.rank, port->first_shape.sizes);
        Layout layout = listed && listed->layout.rank ? listed->layout : own;
        layout.type = port->type;
        const Array *array = add_tensor_to(&b->inputs, network, port, place, listed, &layout);
        MUST(!array);
        const Tensor view = b->fed[place] = view_of(array);
        if (!has_shape(&view, own.rank, own.shape)) *is_reshaped |= layout.rank > 0;
        else if (port->initial) memcpy(array->data, port->initial, bytes_of(&view));
    }
    return 0;
}

static int choose_outputs(const Settings *s, const Model *model, bool *wanted) {
    for (size_t i = 0; i < s->only_outputs.count; i++) {
        const char *name = s->only_outputs.items[i].name;
        if (place_of(model->outputs, model->output_count, name) < 0)
            return invalid("there is no output \"%s\"", name);
    }
    for (int64_t i = 0; i < model->output_count; i++)
        wanted[i] = !s->only_outputs.count || listed_as(s->only_outputs, model->outputs[i].name);
    return 0;
}

static int add_output(Binding *b, Network *network, const Plan *plan, int64_t place) {
    const Port *port = b->model->outputs + place;
    const Shape shape = plan ? plan->program->output_shapes[place] : (Shape){-1, NULL};
    const Layout layout = layout_of(port->type, shape.rank, shape.sizes);
    const Listed *listed = listed_as(network->settings.outputs, port->name);
    MUST(!(b->by_place[place] = add_tensor_to(&b->outputs, network, port, place, listed, &layout)));
    b->by_place[place]->is_output = true;
    return 0;
}

/* The outputs that the config lists come first. */
static int add_outputs(Binding *b, Network *network, const bool *wanted) {
    const Model *model = b->model;
    const Listing listing = network->settings.outputs;
    const Plan *plan = plan_for(&b->executor, b->fed);
    MUST(reserve(&b->outputs, model->output_count));
    for (int64_t i = 0; i < (int64_t)listing.count + model->output_count; i++) {
        int64_t place = i - listing.count;
        if (place < 0) place = place_of(model->outputs, model->output_count, listing.items[i].name);
        if (place < 0) remark("the model has no output \"%s\"", listing.items[i].name);
        else if (wanted[place] && !b->by_place[place]) MUST(add_output(b, network, plan, place));
    }
    return 0;
}

/* Programs read the outputs' shapes before the first run. Where the config has given the inputs
 * sizes that the file leaves open, only a run on zeros can tell those shapes. */
static int learn_output_shapes(Binding *b) {
    bool is_known = true;
    for (int64_t i = 0; i < b->outputs.count; i++)
        is_known &= b->outputs.arrays[i]->layout.rank > 0;
    for (int64_t i = 0; i < b->inputs.count; i++)
        if (!b->inputs.arrays[i]->layout.rank) return 0;
    const Plan *plan;
    MUST(prepare_run(b, &plan));
    if (is_known) return 0;
    compute_run(b, plan, false, &(Fault){0}, &(bool){0}); /* A real run will report a fault. */
    for (int64_t i = 0; i < b->outputs.count; i++) {
        const Tensor view = view_of(b->outputs.arrays[i]);
        if (view.data) memset(b->outputs.arrays[i]->data, 0, bytes_of(&view));
    }
    return 0;
}

static int64_t threads_for(const Settings *s, const Model *model) {
    if (s->threads_option) return s->threads_option;
    if (model->tuned_threads) return min(model->tuned_threads, usable_processors());
    return model->packed_threads && !s->ignores_model_settings ? model->packed_threads : s->threads;
}

static int fill_binding(Binding *b, Network *network, bool *wanted) {
    const Settings *s = &network->settings;
    const Model *model = b->model;
    b->by_place = calloc(model->output_count + 1, sizeof *b->by_place);
    b->fed = calloc(model->input_count + 1, sizeof *b->fed);
    if (!wanted || !b->by_place || !b->fed) return no_memory();
    b->extra_info = s->ignores_model_settings ? "" : model->extra_info;
    b->executor.threads = threads_for(s, model), b->executor.arena.limit = s->memory_limit;
    if (b->executor.threads > 1024) return invalid("threads must be a number from 1 to 1024");
    MUST((!s->is_on_cpu && require_cpu(s->device_type)) || choose_outputs(s, model, wanted));
    if (!open_executor(&b->executor, model, wanted, !s->skips_assertions)) return no_memory();
    for (size_t i = 0; i < s->inputs.count; i++)
        if (place_of(model->inputs, model->input_count, s->inputs.items[i].name) < 0)
            remark("the model has no input \"%s\"", s->inputs.items[i].name);
    bool is_reshaped = false;
    MUST(add_inputs(b, network, &is_reshaped) || add_outputs(b, network, wanted));
    return is_reshaped ? learn_output_shapes(b) : 0;
}

Binding *make_binding(Network *network, Model *model) {
    Binding *b = malloc(sizeof *b);
    if (!b) return no_memory(), NULL;
    model->references++;
    *b = (Binding){{1, destroy_binding}, model};
    bool *wanted = calloc(model->output_count + 1, sizeof *wanted);
    const int status = fill_binding(b, network, wanted);
    free(wanted);
    if (!status) return b;
    drop_binding(b);
    return NULL;
}

int split_discrete(Network *network, Array *whole) {
    Binding *b = network->binding;
    if (b->discrete || !whole->layout.rank || !whole->layout.shape[0]) return 0;
    const Port port = {network->settings.discrete_input, whole->required_type};
    Layout layout = whole->layout;
    layout.shape[0] = 1;
    int status = reserve(&b->items, whole->layout.shape[0]);
    for (int64_t i = 0; !status && i < whole->layout.shape[0]; i++)
        status = add_tensor_to(&b->items, network, &port, i, NULL, &layout) ? 0 : -1;
    if (status) revoke_side(&b->items), free_side(&b->items);
    else b->discrete = whole;
    return status;
}
