/* This file registers the operators with ONNX Runtime, and lends them its threads and its arena. */
#include <stdlib.h>

#include "operator.h"

#define EXPORTED __attribute__((visibility("default")))
#define TEXT(name) #name
#define DOMAIN_OF(name) "lite." TEXT(name)

enum { API_VERSION = 24, CUSTOM_OP_VERSION = 16, MAX_OPERATORS = 64, MAX_SCRATCH = 16 };
enum { STACK_BYTES = 16 << 10 }; /* A small layer's scratch costs no visit to the arena. */
enum { ORT_FAIL = 1, ORT_ARENA = 1, ORT_DEFAULT_MEMORY = 0, ORT_SINGLE = 0, ORT_VARIADIC = 2 };

/* ONNX Runtime's wheel has no header. Its C API is a table of functions that only grows, and these
 * are the slots used here, with their types. All its objects are opaque. */
static void (*const *api)(void);
#define SLOT(number, result, ...) ((result (*)(__VA_ARGS__))api[number])
#define CreateStatus SLOT(0, void *, int, const char *)
#define CreateCustomOpDomain SLOT(26, void *, const char *, void **)
#define CustomOpDomain_Add SLOT(27, void *, void *, const void *)
#define AddCustomOpDomain SLOT(28, void *, void *, void *)
#define GetTensorMutableData SLOT(51, void *, void *, void **)
#define CreateCpuMemoryInfo SLOT(69, void *, int, int, void **)
#define AllocatorAlloc SLOT(75, void *, void *, size_t, void **)
#define AllocatorFree SLOT(76, void *, void *, void *)
#define KernelContext_GetInputCount SLOT(88, void *, void *, size_t *)
#define KernelContext_GetInput SLOT(90, void *, void *, size_t, void **)
#define KernelContext_GetOutput SLOT(91, void *, void *, size_t, const int64_t *, size_t, void **)
#define ReleaseStatus SLOT(93, void, void *)
#define ReleaseAllocator SLOT(132, void, void *)
#define KernelInfoGetAttributeArray(type) \
    SLOT((type) == FLOAT32 ? 162 : 163, void *, void *, const char *, void *, size_t *)
#define KernelContext_GetAllocator SLOT(253, void *, void *, void *, void **)
#define KernelContext_ParallelFor \
    SLOT(274, void *, void *, void (*)(void *, size_t), size_t, size_t, void *)
#define GetKeyValue SLOT(297, const char *, void *, const char *)
#define ReleaseKeyValuePairs SLOT(300, void, void *)
#define KernelInfo_GetConfigEntries SLOT(391, void *, void *, void **)
#define GetTensorElementTypeAndShapeDataReference \
    SLOT(414, void *, void *, ElementType *, const int64_t **, size_t *)

typedef struct CustomOp CustomOp;
struct CustomOp {
    uint32_t version;
    void *create_without_status;
    const char *(*name)(const CustomOp *);
    const char *(*provider)(const CustomOp *);
    int (*input_type)(const CustomOp *, size_t);
    size_t (*input_count)(const CustomOp *);
    int (*output_type)(const CustomOp *, size_t);
    size_t (*output_count)(const CustomOp *);
    void *compute_without_status;
    void (*destroy)(void *kernel);
    int (*input_kind)(const CustomOp *, size_t);
    int (*output_kind)(const CustomOp *, size_t);
    int (*input_memory)(const CustomOp *, size_t);
    int (*min_inputs)(const CustomOp *);
    int (*inputs_are_alike)(const CustomOp *);
    int (*min_outputs)(const CustomOp *);
    int (*outputs_are_alike)(const CustomOp *);
    void *(*create)(const CustomOp *, const void *api, void *info, void **kernel);
    void *(*compute)(void *kernel, void *context);
    void *of_later_versions[7];
    const Operator *operator;
};

typedef struct {
    const Operator *operator;
    Attribute attributes[MAX_ATTRIBUTES];
    int64_t threads;
} Kernel;

typedef struct {
    Call call;
    void *context, *allocator, *status, *scratch[MAX_SCRATCH];
    int scratch_count;
    char *stack;
    int64_t stack_left;
} OrtCall;

static const char NO_MEMORY[] = "out of memory";
static void *cpu_memory;

/* kept saves ONNX Runtime's own status, to hand it back when the call ends. */
static Status kept(OrtCall *call, void *status) {
    if (status) call->status = status;
    return status ? "ONNX Runtime failed" : NULL;
}

Status make_output(Call *call, int64_t rank, const int64_t *shape, void **data) {
    OrtCall *own = (OrtCall *)call;
    void *value;
    TRY(kept(own, KernelContext_GetOutput(own->context, 0, shape, rank, &value)));
    return kept(own, GetTensorMutableData(value, data));
}

/* KernelContext_GetScratchBuffer uses the same arena, but aborts the process if that is full. */
Status take_scratch(Call *call, int64_t bytes, void **data) {
    OrtCall *own = (OrtCall *)call;
    if (bytes <= own->stack_left) {
        own->stack_left -= divide_up(bytes, 64) * 64;
        *data = own->stack + own->stack_left;
        return NULL;
    }
    REQUIRE(own->scratch_count < MAX_SCRATCH, NO_MEMORY);
    if (!own->allocator)
        TRY(kept(own, KernelContext_GetAllocator(own->context, cpu_memory, &own->allocator)));
    TRY(kept(own, AllocatorAlloc(own->allocator, max(bytes, 1), data)));
    REQUIRE(*data, NO_MEMORY);
    own->scratch[own->scratch_count++] = *data;
    return NULL;
}

Status run_workers(Call *call, int64_t count, void (*work)(void *, size_t), void *job) {
    OrtCall *own = (OrtCall *)call;
    return kept(own, KernelContext_ParallelFor(own->context, work, count, 0, job));
}

static Status read_inputs(OrtCall *own, Tensor *inputs) {
    size_t count, rank;
    TRY(kept(own, KernelContext_GetInputCount(own->context, &count)));
    REQUIRE(count <= MAX_INPUTS, "it has too many inputs");
    for (size_t i = 0; i < count; i++) {
        Tensor *x = inputs + i;
        void *value, *data;
        TRY(kept(own, KernelContext_GetInput(own->context, i, &value)));
        REQUIRE(value, "an input is missing");
        TRY(kept(own,
                 GetTensorElementTypeAndShapeDataReference(value, &x->type, &x->shape, &rank)));
        TRY(kept(own, GetTensorMutableData(value, &data)));
        x->data = data, x->rank = rank;
    }
    own->call.inputs = inputs, own->call.input_count = count;
    return NULL;
}

static void *compute(void *state, void *context) {
    const Kernel *kernel = state;
    Tensor inputs[MAX_INPUTS];
    _Alignas(64) char stack[STACK_BYTES];
    OrtCall own = {{.attributes = kernel->attributes, .threads = kernel->threads},
                   .context = context,
                   .stack = stack,
                   .stack_left = STACK_BYTES};
    Status failure = read_inputs(&own, inputs);
    if (!failure) failure = kernel->operator->run(&own.call);
    while (own.scratch_count)
        ReleaseStatus(AllocatorFree(own.allocator, own.scratch[--own.scratch_count]));
    if (own.allocator) ReleaseAllocator(own.allocator);
    return failure && !own.status ? CreateStatus(ORT_FAIL, failure) : own.status;
}

static void destroy(void *state) {
    Kernel *kernel = state;
    for (int i = 0; kernel && i < MAX_ATTRIBUTES; i++) free(kernel->attributes[i].data);
    free(kernel);
}

static void *read_attribute(void *info, AttributeSpec spec, Attribute *attribute) {
    size_t count = 0;
    void *absent = KernelInfoGetAttributeArray(spec.type)(info, spec.name, NULL, &count);
    ReleaseStatus(absent);
    if (absent || !count) return NULL;
    if (!(attribute->data = calloc(count, sizeof(int64_t))))
        return CreateStatus(ORT_FAIL, NO_MEMORY);
    attribute->count = count;
    return KernelInfoGetAttributeArray(spec.type)(info, spec.name, attribute->data, &count);
}

/* ONNX Runtime does not tell the size of its pool, so lite notes that in the session's entries. */
static void *read_threads(void *info, int64_t *threads) {
    void *entries, *status = KernelInfo_GetConfigEntries(info, &entries);
    if (status) return status;
    const char *text = GetKeyValue(entries, "lite.threads");
    *threads = text ? max(strtol(text, NULL, 10), 1) : 1;
    ReleaseKeyValuePairs(entries);
    return NULL;
}

static void *create(const CustomOp *op, const void *table, void *info, void **made) {
    Kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return CreateStatus(ORT_FAIL, NO_MEMORY);
    kernel->operator = op->operator;
    const AttributeSpec *specs = op->operator->attributes;
    void *status = read_threads(info, &kernel->threads);
    for (int i = 0; !status && i < MAX_ATTRIBUTES && specs[i].name; i++)
        status = read_attribute(info, specs[i], kernel->attributes + i);
    if (status) destroy(kernel);
    *made = status ? NULL : kernel;
    return status;
}

static const char *name(const CustomOp *op) { return op->operator->name; }
static const char *on_cpu(const CustomOp *op) { return NULL; }
static int any_type(const CustomOp *op, size_t index) { return 0; }
static int output_type(const CustomOp *op, size_t index) { return op->operator->output_type; }
static size_t one_list(const CustomOp *op) { return 1; }
static int variadic(const CustomOp *op, size_t index) { return ORT_VARIADIC; }
static int single(const CustomOp *op, size_t index) { return ORT_SINGLE; }
static int in_default_memory(const CustomOp *op, size_t index) { return ORT_DEFAULT_MEMORY; }
static int one(const CustomOp *op) { return 1; }
static int no(const CustomOp *op) { return 0; }

/* The domain serves every session, and lives as long as the process. */
static void *make_domain(void **made) {
    static CustomOp ops[MAX_OPERATORS];
    void *domain, *status = CreateCpuMemoryInfo(ORT_ARENA, ORT_DEFAULT_MEMORY, &cpu_memory);
    if (!status) status = CreateCustomOpDomain(DOMAIN_OF(INSTRUCTION_SET), &domain);
    for (int i = 0; !status && i < MAX_OPERATORS && OPERATORS[i]; i++) {
        ops[i] = (CustomOp){
            .version = CUSTOM_OP_VERSION,
            .name = name,
            .provider = on_cpu,
            .input_type = any_type,
            .input_count = one_list,
            .input_kind = variadic,
            .output_type = output_type,
            .output_count = one_list,
            .output_kind = single,
            .input_memory = in_default_memory,
            .min_inputs = one,
            .inputs_are_alike = no,
            .min_outputs = one,
            .outputs_are_alike = one,
            .create = create,
            .compute = compute,
            .destroy = destroy,
            .operator = OPERATORS[i],
        };
        status = CustomOpDomain_Add(domain, ops + i);
    }
    if (!status) *made = domain;
    return status;
}

/* lite/kernels/libraries.py calls these two. */
EXPORTED int lite_kernels_can_run(void) { return can_run(); }
EXPORTED int lite_kernels_have_dot_products(void) { return have_dot_products(); }

/* Python's lock keeps two threads from being here at once. */
EXPORTED void *RegisterCustomOps(void *options, const void *(*const *base)(uint32_t)) {
    static void *domain;
    if (!domain) api = base[0](API_VERSION);
    if (!api) return NULL; /* The release is too old, and will not know the operators. */
    void *status = domain ? NULL : make_domain(&domain);
    return status ? status : AddCustomOpDomain(options, domain);
}
