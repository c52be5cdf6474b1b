/* This file implements executor.h, and is the host of the kernels and of the other operators. */
#include "executor.h"

#include <stdlib.h>
#include <string.h>

#include "denormals.h"
#include "failure.h"

enum { MAX_SCRATCH = 16 };

const char NO_MEMORY[] = "there is not enough memory, or the option \"memory_limit\" forbids more";

/* A Slot is a value during a run. A reshaped value shares the memory of its operand's `owner`. */
struct Slot {
    Tensor tensor; /* Its type is 0 until the value is made. */
    int64_t shape[MAX_RANK];
    Slot *owner;    /* It is NULL if the memory is not the arena's. */
    int64_t unread; /* An owner counts the reads to come, of all the values that share it. */
};

typedef struct {
    Call call;
    Executor *executor;
    const Operator *operator;
    Slot *result, *first_operand;
    int64_t readers, output;
    Placer *place;
    void *context, *scratch[MAX_SCRATCH];
    int scratch_count;
} StepCall;

static Status describe_result(StepCall *own, ElementType type, int64_t rank, const int64_t *shape) {
    REQUIRE(!own->result->tensor.data, "it makes two results");
    REQUIRE(size_of(type) && rank >= 0 && rank <= MAX_RANK, "its result has too many axes");
    for (int64_t axis = 0; axis < rank; axis++)
        REQUIRE((own->result->shape[axis] = shape[axis]) >= 0, "its result has a negative size");
    REQUIRE(is_shape(rank, shape), NO_MEMORY);
    own->result->tensor = (Tensor){NULL, type, rank, own->result->shape};
    return NULL;
}

Status make_result(Call *call, ElementType type, int64_t rank, const int64_t *shape, void *data) {
    StepCall *own = (StepCall *)call;
    Slot *result = own->result;
    TRY(describe_result(own, type, rank, shape));
    void *made = own->output < 0 ? NULL : own->place(own->context, own->output, &result->tensor);
    if (!made) {
        REQUIRE(made = arena_take(&own->executor->arena, bytes_of(&result->tensor)), NO_MEMORY);
        result->owner = result, result->unread = own->readers;
    }
    result->tensor.data = made;
    memcpy(data, &made, sizeof made);
    return NULL;
}

Status make_output(Call *call, int64_t rank, const int64_t *shape, void **data) {
    return make_result(call, ((StepCall *)call)->operator->output_type, rank, shape, data);
}

Status share_operand(Call *call, int64_t rank, const int64_t *shape) {
    StepCall *own = (StepCall *)call;
    const Tensor *x = call->inputs;
    TRY(describe_result(own, x->type, rank, shape));
    REQUIRE(product_of(shape, rank) == count_of(x), "it cannot give its operand that shape");
    own->result->tensor.data = x->data;
    if ((own->result->owner = own->first_operand->owner))
        own->result->owner->unread += own->readers;
    return NULL;
}

Status take_scratch(Call *call, int64_t bytes, void **data) {
    StepCall *own = (StepCall *)call;
    REQUIRE(own->scratch_count < MAX_SCRATCH, NO_MEMORY);
    REQUIRE(*data = arena_take(&own->executor->arena, bytes), NO_MEMORY);
    own->scratch[own->scratch_count++] = *data;
    return NULL;
}

Status run_workers(Call *call, int64_t count, void (*work)(void *, size_t), void *job) {
    Executor *executor = ((StepCall *)call)->executor;
    if (executor->pool && is_inherited(executor->pool))
        free_pool(executor->pool), executor->pool = NULL;
    if (!executor->pool) REQUIRE(executor->pool = make_pool(executor->threads), NO_MEMORY);
    share_work(executor->pool, count, work, job);
    return NULL;
}

static int64_t first_result(const Model *model, const Program *program) {
    return model->input_count + program->constant_count;
}

static bool make_plan(Plan *plan, const Model *model, const bool *wanted, bool assertions) {
    const Program *p = plan->program;
    const int64_t first = first_result(model, p), values = first + p->step_count;
    plan->readers = calloc(values + 1, sizeof *plan->readers);
    plan->output = calloc(values + 1, sizeof *plan->output);
    plan->applies = calloc(p->check_count + 1, sizeof *plan->applies);
    if (!plan->readers || !plan->output || !plan->applies) return false;
    for (int64_t value = 0; value < values; value++) plan->output[value] = -1;
    for (int64_t i = 0; i < model->output_count; i++)
        if (wanted[i]) plan->readers[p->outputs[i]]++, plan->output[p->outputs[i]] = i;
    for (int64_t i = 0; i < p->check_count; i++) {
        const Check *check = p->checks + i;
        for (int64_t k = 0; k < check->guarded_count; k++)
            plan->applies[i] |= wanted[check->guarded[k]] && (assertions || !check->is_assertion);
        plan->readers[check->value] += plan->applies[i];
    }
    for (int64_t i = p->step_count - 1; i >= 0; i--)
        for (int64_t k = 0; plan->readers[first + i] && k < p->steps[i].operand_count; k++)
            plan->readers[p->steps[i].operands[k]]++;
    return true;
}

bool open_executor(Executor *executor, const Model *model, const bool *wanted, bool assertions) {
    executor->model = model;
    if (!(executor->plans = calloc(model->program_count + 1, sizeof(Plan)))) return false;
    int64_t values = 1;
    for (int64_t i = 0; i < model->program_count; i++) {
        const Program *program = executor->plans[i].program = model->programs + i;
        if (!make_plan(executor->plans + i, model, wanted, assertions)) return false;
        values = max(values, first_result(model, program) + program->step_count);
    }
    return (executor->slots = calloc(values, sizeof(Slot)));
}

void close_executor(Executor *executor) {
    for (Plan *plan = executor->plans; plan && plan->program; plan++)
        free(plan->readers), free(plan->output), free(plan->applies);
    free(executor->plans);
    free(executor->slots);
    free_pool(executor->pool);
    arena_free(&executor->arena);
}

/* An open axis takes no size of 0, since the compiler must see that an input is empty. */
static bool takes(const Shape *shapes, const Tensor *inputs, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const Tensor *x = inputs + i;
        if (!shapes[i].rank && x->rank == 1 && x->shape[0] == 1) continue;
        if (x->rank != shapes[i].rank) return false;
        for (int64_t axis = 0, input, other; axis < x->rank; axis++) {
            int64_t size = shapes[i].sizes[axis];
            if (size < OPEN_SIZE)
                tied_axis(size, &input, &other), size = inputs[input].shape[other];
            if (size == OPEN_SIZE ? !x->shape[axis] : x->shape[axis] != size) return false;
        }
    }
    return true;
}

const Plan *plan_for(const Executor *executor, const Tensor *inputs) {
    for (const Plan *plan = executor->plans; plan->program; plan++)
        if (takes(plan->program->input_shapes, inputs, executor->model->input_count)) return plan;
    return NULL;
}

bool note_fault(Fault *fault, const char *origin, Status status) {
    fault->kind = status == NO_MEMORY ? LITE_ERROR_OUT_OF_MEMORY : LITE_ERROR_RUN_FAILED;
    snprintf(fault->reason, sizeof fault->reason, "%s: %s", origin, status);
    return false;
}

bool passes_checks(const Executor *executor, const Plan *plan, Fault *fault) {
    for (int64_t i = 0; i < plan->program->check_count; i++) {
        const Check *check = plan->program->checks + i;
        const Tensor *x = &executor->slots[check->value].tensor;
        if (!plan->applies[i] || !x->data) continue;
        if (x->type != FLOAT32 || count_of(x) != 1)
            return note_fault(fault, check->before, "its check is not of one float");
        const float value = *(const float *)x->data;
        if (value >= 0 && value <= check->limit) continue;
        char number[32] = "";
        if (check->shows_value) snprintf(number, sizeof number, "%g", value);
        fault->kind = LITE_ERROR_RUN_FAILED;
        snprintf(fault->reason, sizeof fault->reason, "%s%s%s", check->before, number,
                 check->after);
        return false;
    }
    return true;
}

static Status run_step(StepCall *own, const Step *step) {
    Executor *executor = own->executor;
    Tensor operands[MAX_INPUTS];
    for (int64_t k = 0; k < step->operand_count; k++)
        operands[k] = executor->slots[step->operands[k]].tensor;
    own->call = (Call){operands, step->operand_count, step->attributes, executor->threads};
    own->operator = step->operator, own->first_operand = executor->slots + step->operands[0];
    const Status status = step->operator->run(&own->call);
    while (own->scratch_count)
        arena_give_back(&executor->arena, own->scratch[--own->scratch_count]);
    if (status) own->result->tensor.data = NULL;
    TRY(status);
    REQUIRE(own->result->tensor.data, "it makes no result");
    for (int64_t k = 0; k < step->operand_count; k++) {
        Slot *owner = executor->slots[step->operands[k]].owner;
        if (owner && !--owner->unread) arena_give_back(&executor->arena, owner->tensor.data);
    }
    return NULL;
}

bool execute(Executor *executor, const Plan *plan, const Tensor *inputs, Placer *place,
             void *context, Fault *fault) {
    const Program *p = plan->program;
    const int64_t input_count = executor->model->input_count;
    const int64_t first = first_result(executor->model, p);
    Slot *slots = executor->slots;
    for (int64_t i = 0; i < first + p->step_count; i++) {
        slots[i].tensor = i < input_count ? inputs[i]
                          : i < first     ? p->constants[i - input_count]
                                          : (Tensor){0};
        if (i < input_count) slots[i].tensor.rank = p->input_shapes[i].rank;
        slots[i].owner = NULL;
    }
    const uint64_t flags = get_flags();
    set_flags(flags | FLUSH);
    StepCall own = {.executor = executor, .place = place, .context = context};
    Status status = NULL;
    for (int64_t i = 0; i < p->step_count && !status; i++) {
        if (!(own.readers = plan->readers[first + i])) continue;
        own.result = slots + first + i, own.output = plan->output[first + i];
        if ((status = run_step(&own, p->steps + i))) note_fault(fault, p->steps[i].origin, status);
    }
    set_flags(flags);
    if (executor->pool) let_sleep(executor->pool);
    return !status;
}

const Tensor *result_of(const Executor *executor, const Plan *plan, int64_t output) {
    return &executor->slots[plan->program->outputs[output]].tensor;
}
