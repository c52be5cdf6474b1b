/* An executor runs a model's programs, step by step. Each network has one. */
#pragma once

#include "arena.h"
#include "model.h"
#include "pool.h"

/* A Plan is a program, cut down to what one network's outputs and checks need. */
typedef struct {
    const Program *program;
    int32_t *readers; /* A value with no readers is not computed. */
    int32_t *output;  /* This has the place of an output that each value is, or -1. */
    bool *applies;    /* This says for each check whether it is made. */
} Plan;

typedef struct Slot Slot;

/* A Placer gives the memory in which a step is to make an output, or NULL to leave that to the
 * arena. */
typedef void *Placer(void *context, int64_t output, const Tensor *layout);

typedef struct {
    const Model *model;
    Plan *plans; /* There is one for each program. */
    Slot *slots;
    Arena arena;
    Pool *pool;
    int64_t threads;
} Executor;

enum { REASON_SIZE = 1024 };

typedef struct {
    int kind; /* This is a LiteErrorKind. */
    char reason[REASON_SIZE];
} Fault;

/* open_executor plans for the outputs that are `wanted`, and gives false if there is no memory. An
 * executor must be closed even then. */
bool open_executor(Executor *executor, const Model *model, const bool *wanted, bool assertions);
void close_executor(Executor *executor);

/* plan_for gives NULL if no program takes these shapes. A scalar input has the shape {1}. */
const Plan *plan_for(const Executor *executor, const Tensor *inputs);

/* execute runs a plan, and gives false after filling in the fault. Its results last until the arena
 * is cleared. */
bool execute(Executor *executor, const Plan *plan, const Tensor *inputs, Placer *place,
             void *context, Fault *fault);

/* passes_checks tells whether the run passed those checks that it got as far as. */
bool passes_checks(const Executor *executor, const Plan *plan, Fault *fault);

const Tensor *result_of(const Executor *executor, const Plan *plan, int64_t output);

/* note_fault gives false. `origin` says where the run was. */
bool note_fault(Fault *fault, const char *origin, Status status);
