/* This file connects a network's tensors to its executor for one run.
 *
 * A run reads the inputs and writes the outputs where they lie. It copies only those that are
 * strided or misaligned, or whose memory is also another tensor's. */
#include "network.h"

#ifdef __wasi__ /* WebAssembly has one rounding mode, and no traps. */
typedef int FloatState;
#define use_default_floats(callers) (void)(callers)
#define restore_floats(callers) (void)(callers)
#else
#include "float_state.h"
#endif

static const double WORTH_A_THREAD = 0.0005; /* seconds */

static int gather_items(Binding *b) {
    const Layout *first = &b->items.arrays[0]->layout;
    for (int64_t i = 0; i < b->items.count; i++) {
        const Tensor item = view_of(b->items.arrays[i]);
        if (item.type != first->type || !has_shape(&item, first->rank, first->shape))
            return invalid("the items of the discrete input must be alike");
    }
    return join(b->discrete, b->items.arrays, b->items.count, 0);
}

static int refuse_shapes(const Binding *b) {
    char given[REASON_SIZE] = "";
    for (int64_t i = 0; i < b->inputs.count; i++) {
        append(given, sizeof given, "%s\"%s\" ", i ? ", " : "", b->inputs.ios[i].name);
        append_shape(given, sizeof given, &b->inputs.arrays[i]->layout);
    }
    return invalid("the file was not compiled for the shapes %s. It takes %s. If the model takes "
                   "yours, give them to `lite-run compile --shape`",
                   given, b->model->served_shapes);
}

int prepare_run(Binding *b, const Plan **plan) {
    if (b->discrete) MUST(gather_items(b));
    for (int64_t i = 0; i < b->inputs.count; i++) {
        const Array *x = b->inputs.arrays[i];
        const char *name = b->inputs.ios[i].name;
        if (x->layout.type != x->required_type)
            return invalid("input \"%s\": expected %s, got %s", name, type_name(x->required_type),
                           type_name(x->layout.type));
        if (!x->layout.rank) return invalid("input \"%s\" has no shape", name);
        b->fed[i] = view_of(x);
    }
    return (*plan = plan_for(&b->executor, b->fed)) ? 0 : refuse_shapes(b);
}

/* is_usable tells whether operators can work on an array's own memory. An output's shape may grow
 * during the run, so all of its capacity counts. */
static bool is_usable(const Binding *b, const Array *array) {
    if (!is_contiguous(array) || (uintptr_t)array->data % size_of(array->layout.type)) return false;
    for (int64_t i = 0; i < b->outputs.count; i++) {
        const Array *y = b->outputs.arrays[i];
        const Array room = {.layout = {UINT8, 1, {y->capacity}}, .steps = {1}, .data = y->data};
        if (y != array && may_overlap(array, y->capacity ? &room : y)) return false;
    }
    return true;
}

static void *place_output(void *context, int64_t place, const Tensor *result) {
    const Binding *b = context;
    Array *y = b->by_place[place];
    const uint64_t limit = b->executor.arena.limit;
    if (result->rank > LAYOUT_MAX_DIM || result->type != y->required_type) return NULL;
    if (limit && (uint64_t)bytes_of(result) > limit) return NULL;
    const Layout layout = layout_of(result->type, result->rank, result->shape);
    return resize(y, &layout) && is_usable(b, y) ? y->data : NULL;
}

static Status store_output(Binding *b, const Tensor *result, int64_t index) {
    Array *y = b->outputs.arrays[index];
    REQUIRE(result->rank <= LAYOUT_MAX_DIM, "it has more axes than a tensor can");
    REQUIRE(result->type == y->required_type, "it does not have the type that the file states");
    const Layout layout = layout_of(result->type, result->rank, result->shape);
    const Array made = dense_view(&layout, result->data);
    REQUIRE(resize(y, &layout), NO_MEMORY);
    if (y->data != made.data) copy_values(y, &made);
    return NULL;
}

bool compute_run(Binding *b, const Plan *plan, bool makes_checks, Fault *fault, bool *is_quick) {
    FloatState callers;
    use_default_floats(&callers);
    const double start = seconds_now();
    Executor *executor = &b->executor;
    bool is_sound = true;
    for (int64_t i = 0; is_sound && i < b->inputs.count; i++) {
        const Array *x = b->inputs.arrays[i];
        if (is_usable(b, x)) continue;
        const Array copy =
            dense_view(&x->layout, arena_take(&executor->arena, bytes_of(b->fed + i)));
        if ((b->fed[i].data = copy.data)) copy_values(&copy, x);
        else is_sound = note_fault(fault, b->inputs.ios[i].name, NO_MEMORY);
    }
    if (is_sound) {
        is_sound = execute(executor, plan, b->fed, place_output, b, fault);
        /* A failed check is the likely cause of a failed step, and says more. */
        if (makes_checks) is_sound &= passes_checks(executor, plan, fault);
    }
    for (int64_t i = 0; is_sound && i < b->outputs.count; i++) {
        const Status status = store_output(b, result_of(executor, plan, b->outputs.places[i]), i);
        if (status) is_sound = note_fault(fault, b->outputs.ios[i].name, status);
    }
    for (int64_t i = 0; is_sound && i < b->outputs.count; i++) {
        const Array *y = b->outputs.arrays[i];
        if (b->outputs.ios[i].io_type == LITE_IO_SHAPE)
            copy_values(y, &(Array){.layout = y->layout, .data = (char[8]){0}});
    }
    arena_clear(&executor->arena);
    *is_quick = is_sound && seconds_now() - start < WORTH_A_THREAD;
    restore_floats(&callers);
    return is_sound;
}
