/* A Model is a compiled file whose tables have been checked. docs/internals/runtime.md describes
 * the format, and lite/aot/file.py writes it. */
#pragma once

#include "builds.h"
#include "system.h"

enum { MAX_PORT_RANK = 7, OPEN_SIZE = -1 };

typedef struct {
    int64_t rank; /* It is -1 where the shape is not known. */
    const int64_t *sizes;
} Shape;

typedef struct {
    const char *name;
    ElementType type;
    Shape first_shape;   /* An input's tensor starts with this shape, if it is known. */
    const void *initial; /* If this is not NULL, it also starts with these values. */
} Port;

/* A program numbers its values: the inputs, then the constants, and then each step's result. */
typedef struct {
    const Operator *operator;
    const char *origin; /* This names the model's operator that the step comes from. */
    int64_t operand_count;
    const int64_t *operands;
    Attribute *attributes;
} Step;

/* A run fails unless the float `value` lies between 0 and `limit`. */
typedef struct {
    int64_t value;
    double limit;
    bool is_assertion, shows_value;
    const char *before, *after; /* These are the parts of the message around the value. */
    int64_t guarded_count;
    const int64_t *guarded; /* The check matters to these outputs. */
} Check;

typedef struct {
    /* A size below OPEN_SIZE is open too, but must equal another: see `tied_axis`. */
    Shape *input_shapes, *output_shapes;
    int64_t constant_count, step_count, check_count;
    Tensor *constants;
    Step *steps;
    int64_t *outputs;
    Check *checks;
} Program;

typedef struct {
    _Atomic int references;
    Bytes file;
    void *allocations;
    uint64_t checksum; /* The tables hold a hash of the weights, so this tells models apart. */
    int64_t packed_threads, tuned_threads; /* Each is 0 if the file does not ask for any. */
    const char *extra_info, *preprocessing, *served_shapes;
    const char **labels;
    int64_t version, label_count, input_count, output_count, program_count;
    Port *inputs, *outputs;
    Program *programs; /* These are for one build of the kernels. The first that fits counts. */
} Model;

/* tied_axis reads a size below OPEN_SIZE as an input's place and one of its axes. */
static inline void tied_axis(int64_t size, int64_t *input, int64_t *axis) {
    *input = (OPEN_SIZE - 1 - size) / MAX_RANK, *axis = (OPEN_SIZE - 1 - size) % MAX_RANK;
}

typedef struct {
    const char *label;  /* A message calls the file this. */
    const char *cipher; /* It is for a file that does not name its own, and may be NULL. */
    const char *isa;    /* It is NULL for the best instruction set that runs here. */
} Reading;

/* load_model takes the bytes over. It gives NULL after recording an error. */
Model *load_model(Bytes file, Reading reading);
void release_model(Model *model);

/* read_tables fills a model from its tables. It gives 0, or -1 after recording an error. */
int read_tables(Model *model, const uint8_t *tables, size_t size, const uint8_t *weights,
                size_t weight_size, Reading reading);
