/* This file reads a compiled file's tables, and trusts nothing in them.
 *
 * The first fault stops the reader. After it every count is 0, so the functions here need not test
 * each word. What a step's operands and attributes mean is checked by its operator, in each run. */
#include <stdlib.h>
#include <string.h>

#include "failure.h"
#include "model.h"

typedef struct {
    Model *model;
    Reading reading;
    const int64_t *words;
    int64_t left; /* These many words are unread. */
    const uint8_t *weights;
    int64_t weight_size;
    bool has_failed;
} Reader;

/* STOP records the first error alone. */
#define STOP(r, error) ((void)((r)->has_failed || (error)), (r)->has_failed = true, (r)->left = 0)

static bool holds(Reader *r, bool condition) {
    if (!condition)
        STOP(r,
             refuse(LITE_ERROR_INVALID_MODEL,
                    "cannot load %s: its tables are damaged. Compile it again", r->reading.label));
    return !r->has_failed;
}

/* allocate gives zeros that last as long as the model, or NULL. */
static void *allocate(Reader *r, int64_t count, size_t size) {
    enum { LINK = 16 };
    const int64_t bytes = times(count, size) + LINK;
    void **block = bytes < PTRDIFF_MAX ? calloc(1, bytes) : NULL;
    if (!block) return STOP(r, no_memory()), NULL;
    *block = r->model->allocations, r->model->allocations = block;
    return (char *)block + LINK;
}

static const int64_t *words(Reader *r, int64_t count) {
    if (!holds(r, count <= r->left)) return NULL;
    r->words += count, r->left -= count;
    return r->words - count;
}

/* number reads a word from `least` to `most`. After a fault it gives `least`. */
static int64_t number(Reader *r, int64_t least, int64_t most) {
    const int64_t *word = words(r, 1);
    return word && holds(r, least <= *word && *word <= most) ? *word : least;
}

/* numbers reads `*count` such words. After a fault it makes the count 0. */
static const int64_t *numbers(Reader *r, int64_t *count, int64_t least, int64_t most) {
    const int64_t *first = r->words;
    for (int64_t i = 0; i < *count; i++) number(r, least, most);
    if (r->has_failed) *count = 0;
    return first;
}

/* list reads a count, and allocates that many items. Each item takes a word or more. */
static void *list(Reader *r, int64_t *count, size_t size) {
    void *items = allocate(r, *count = number(r, 0, r->left), size);
    if (!items) *count = 0;
    return items;
}

static const char *text(Reader *r) {
    const int64_t size = number(r, 0, 8 * r->left);
    const char *start = (const char *)words(r, size / 8 + 1);
    return start && holds(r, !start[size]) ? start : "";
}

static ElementType element_type(Reader *r) {
    const ElementType type = number(r, FLOAT32, UINT64);
    return holds(r, size_of(type)) ? type : FLOAT32;
}

static Shape shape(Reader *r, int64_t least_rank, int64_t most_rank, int64_t least_size) {
    Shape read = {.rank = number(r, least_rank, most_rank)};
    read.sizes = numbers(r, &read.rank, least_size, MAX_ELEMENTS);
    if (!holds(r, is_shape(read.rank, read.sizes))) read.rank = 0;
    return read;
}

/* weight reads the place of a tensor's elements. If that is -1, it gives NULL. */
static const void *weight(Reader *r, ElementType type, Shape own, int64_t least) {
    const int64_t place = number(r, least, r->weight_size);
    if (place < 0 || !holds(r, own.rank >= 0)) return NULL;
    const int64_t size = product_of(own.sizes, own.rank) * size_of(type);
    return holds(r, place % 8 == 0 && size <= r->weight_size - place) ? r->weights + place : NULL;
}

static Port *ports(Reader *r, int64_t *count, bool are_inputs) {
    Port *all = list(r, count, sizeof *all);
    for (int64_t i = 0; i < *count; i++) {
        all[i].name = text(r), all[i].type = element_type(r);
        if (!are_inputs) continue;
        all[i].first_shape = shape(r, -1, MAX_PORT_RANK, 0);
        all[i].initial = weight(r, all[i].type, all[i].first_shape, -1);
    }
    return all;
}

static void unknown(Reader *r, const char *what, const char *name) {
    STOP(r, refuse(LITE_ERROR_UNSUPPORTED,
                   "cannot load %s: this runtime has no %s \"%s\". Use the runtime of the lite "
                   "that compiled it",
                   r->reading.label, what, name));
}

static void read_attributes(Reader *r, Step *step) {
    const AttributeSpec *specs = step->operator->attributes;
    int known = 0;
    while (known < MAX_ATTRIBUTES && specs[known].name) known++;
    if (known) step->attributes = allocate(r, known, sizeof *step->attributes);
    for (int64_t left = number(r, 0, MAX_ATTRIBUTES); left && !r->has_failed; left--) {
        const char *name = text(r);
        int at = 0;
        while (at < known && strcmp(specs[at].name, name)) at++;
        if (at == known) return unknown(r, "attribute", name);
        const ElementType type = number(r, specs[at].type, specs[at].type);
        const int64_t count = number(r, 0, 2 * r->left);
        step->attributes[at].ints = words(r, divide_up(count * size_of(type), 8));
        step->attributes[at].count = count;
    }
}

static void read_step(Reader *r, const Build *build, int64_t earlier_values, Step *step) {
    const char *name = text(r);
    step->operator = operator_named(build, name);
    if (!step->operator) return unknown(r, "operator", name);
    step->origin = text(r);
    step->operand_count = number(r, 1, MAX_INPUTS);
    step->operands = numbers(r, &step->operand_count, 0, earlier_values - 1);
    read_attributes(r, step);
}

static void read_check(Reader *r, int64_t values, Check *check) {
    check->value = number(r, 0, values - 1);
    const int64_t limit = number(r, INT64_MIN, INT64_MAX);
    memcpy(&check->limit, &limit, sizeof limit);
    check->is_assertion = number(r, 0, 1), check->shows_value = number(r, 0, 1);
    check->before = text(r), check->after = text(r);
    check->guarded_count = number(r, 0, r->left);
    check->guarded = numbers(r, &check->guarded_count, 0, r->model->output_count - 1);
}

static void read_input_shapes(Reader *r, Shape *shapes, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        shapes[i] = shape(r, 0, MAX_PORT_RANK, OPEN_SIZE - count * MAX_RANK);
        for (int64_t axis = 0, input, other; axis < shapes[i].rank; axis++) {
            if (shapes[i].sizes[axis] >= OPEN_SIZE) continue;
            tied_axis(shapes[i].sizes[axis], &input, &other);
            holds(r, input <= i && other < shapes[input].rank);
        }
    }
}

static void read_program(Reader *r, const Build *build, Program *p) {
    const int64_t inputs = r->model->input_count, outputs = r->model->output_count;
    if (!holds(r, inputs + outputs <= r->left)) return;
    p->input_shapes = allocate(r, inputs, sizeof(Shape));
    p->output_shapes = allocate(r, outputs, sizeof(Shape));
    p->outputs = allocate(r, outputs, sizeof(int64_t));
    if (r->has_failed) return;
    read_input_shapes(r, p->input_shapes, inputs);
    p->constants = list(r, &p->constant_count, sizeof(Tensor));
    for (int64_t i = 0; i < p->constant_count; i++) {
        const ElementType type = element_type(r);
        const Shape own = shape(r, 0, MAX_RANK, 0);
        p->constants[i] = (Tensor){weight(r, type, own, 0), type, own.rank, own.sizes};
    }
    int64_t values = inputs + p->constant_count;
    p->steps = list(r, &p->step_count, sizeof(Step));
    for (int64_t i = 0; i < p->step_count; i++) read_step(r, build, values++, p->steps + i);
    for (int64_t i = 0; i < outputs; i++) {
        p->outputs[i] = number(r, 0, values - 1);
        p->output_shapes[i] = shape(r, -1, MAX_PORT_RANK, 0);
    }
    p->checks = list(r, &p->check_count, sizeof(Check));
    for (int64_t i = 0; i < p->check_count; i++) read_check(r, values, p->checks + i);
}

/* choose_programs moves the reader to the programs for the best build that runs here. */
static const Build *choose_programs(Reader *r) {
    char offered[256] = "";
    const Build *const *best = NULL;
    Reader chosen = *r;
    for (int64_t left = number(r, 0, r->left); left && !r->has_failed; left--) {
        const char *isa = text(r);
        const int64_t lanes = number(r, 1, 64), needs_dot_products = number(r, 0, 1);
        const int64_t size = number(r, 0, r->left);
        const Build *const *build = best_build(lanes, needs_dot_products);
        const bool is_wanted = !r->reading.isa || !strcmp(isa, r->reading.isa);
        if (build && is_wanted && (!best || build < best))
            best = build, chosen.words = r->words, chosen.left = size;
        append(offered, sizeof offered, "%s%s", *offered ? ", " : "", isa);
        words(r, size);
    }
    if (!best)
        STOP(r,
             refuse(LITE_ERROR_DEVICE_UNAVAILABLE,
                    "cannot load %s: it is compiled for %s, which %s. Compile it with `--isa %s`",
                    r->reading.label, offered,
                    r->reading.isa ? "the option \"isa\" or this processor rules out"
                                   : "this processor cannot run",
                    r->reading.isa ? r->reading.isa : (*best_build(0, false))->isa));
    if (r->has_failed) return NULL;
    *r = chosen;
    return *best;
}

int read_tables(Model *model, const uint8_t *tables, size_t size, const uint8_t *weights,
                size_t weight_size, Reading reading) {
    Reader reader = {model, reading, NULL, size / 8, weights, weight_size, false}, *r = &reader;
    /* The tables are copied, since a mapped file can change after it has been checked. */
    void *copy = allocate(r, size, 1);
    if (!copy) return -1;
    r->words = memcpy(copy, tables, size);
    text(r); /* This is the hash of the weights. */
    model->packed_threads = number(r, 0, INT32_MAX), model->tuned_threads = number(r, 0, INT32_MAX);
    model->extra_info = text(r);
    model->preprocessing = model->version > 1 ? text(r) : "";
    if (model->version > 1) model->labels = list(r, &model->label_count, sizeof *model->labels);
    for (int64_t i = 0; i < model->label_count; i++) model->labels[i] = text(r);
    model->inputs = ports(r, &model->input_count, true);
    model->outputs = ports(r, &model->output_count, false);
    const Build *build = choose_programs(r);
    model->served_shapes = text(r);
    model->programs = list(r, &model->program_count, sizeof(Program));
    for (int64_t i = 0; i < model->program_count; i++) read_program(r, build, model->programs + i);
    return holds(r, model->program_count && !r->left) ? 0 : -1;
}
