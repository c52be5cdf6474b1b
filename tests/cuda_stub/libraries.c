/* Stands in for cuBLAS and cuDNN. Each call that computes counts as one launch. */
#include "stub.h"

#define COMPUTES(name)         \
    int name(void) {           \
        note("launch " #name); \
        return 0;              \
    }

COMPUTES(cublasSgemm_v2)
COMPUTES(cublasDgemm_v2)
COMPUTES(cublasGemmEx)
COMPUTES(cublasSgemmBatched)
COMPUTES(cublasDgemmBatched)
COMPUTES(cublasGemmBatchedEx)
COMPUTES(cublasSgemmStridedBatched)
COMPUTES(cublasDgemmStridedBatched)
COMPUTES(cublasGemmStridedBatchedEx)
COMPUTES(cublasSgeam)
COMPUTES(cublasDgeam)
COMPUTES(cublasScopy_v2)
COMPUTES(cublasSscal_v2)
COMPUTES(cublasLtMatmul)
COMPUTES(cudnnActivationForward)
COMPUTES(cudnnAddTensor)
COMPUTES(cudnnBackendExecute)
COMPUTES(cudnnBatchNormalizationForwardInference)
COMPUTES(cudnnBatchNormalizationForwardTraining)
COMPUTES(cudnnConvolutionBiasActivationForward)
COMPUTES(cudnnConvolutionForward)
COMPUTES(cudnnLRNCrossChannelForward)
COMPUTES(cudnnPoolingForward)
COMPUTES(cudnnReduceTensor)
COMPUTES(cudnnRNNForward)
COMPUTES(cudnnSoftmaxForward)

MAKES_HANDLE(cublasCreate_v2)
MAKES_HANDLE(cublasLtCreate)
MAKES_HANDLE(cudnnCreate)
MAKES_HANDLE(cudnnCreateActivationDescriptor)
MAKES_HANDLE(cudnnCreateConvolutionDescriptor)
MAKES_HANDLE(cudnnCreateDropoutDescriptor)
MAKES_HANDLE(cudnnCreateFilterDescriptor)
MAKES_HANDLE(cudnnCreateLRNDescriptor)
MAKES_HANDLE(cudnnCreatePoolingDescriptor)
MAKES_HANDLE(cudnnCreateReduceTensorDescriptor)
MAKES_HANDLE(cudnnCreateRNNDataDescriptor)
MAKES_HANDLE(cudnnCreateRNNDescriptor)
MAKES_HANDLE(cudnnCreateTensorDescriptor)

enum { BAD_PARAMETER = 2000, NOT_SUPPORTED = 3000, MOST_AXES = 8, SCRATCH = 256 };

size_t cudnnGetVersion(void) { return 91900; }

int cublasGetMathMode(void *handle, int *mode) { return *mode = 0; }

int cudnnGetStream(void *handle, void **stream) {
    *stream = NULL;
    return 0;
}

typedef struct {
    int type, rank, sizes[MOST_AXES], steps[MOST_AXES];
} Tensor;

int cudnnSetTensorNdDescriptor(Tensor *tensor, int type, int rank, const int *sizes,
                               const int *steps) {
    if (rank > MOST_AXES) {
        note("illegal tensor of %d axes for cuDNN", rank);
        return NOT_SUPPORTED;
    }
    *tensor = (Tensor){.type = type, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] <= 0) {
            note("illegal size %d for cuDNN", sizes[axis]);
            return BAD_PARAMETER;
        }
        tensor->sizes[axis] = sizes[axis];
        tensor->steps[axis] = steps[axis];
    }
    return 0;
}

int cudnnGetTensorNdDescriptor(const Tensor *tensor, int room, int *type, int *rank, int *sizes,
                               int *steps) {
    *type = tensor->type;
    *rank = tensor->rank;
    for (int axis = 0; axis < tensor->rank && axis < room; axis++) {
        sizes[axis] = tensor->sizes[axis];
        steps[axis] = tensor->steps[axis];
    }
    return 0;
}

int cudnnSetActivationDescriptor(void *activation, int mode, int keeps_nan) {
    note("activation that %s NaN", keeps_nan ? "keeps" : "drops");
    return 0;
}

int cudnnSetLRNDescriptor(void *norm, unsigned window, double alpha, double beta, double bias) {
    if (window >= 1 && window <= 16 && bias >= 1e-5 && beta >= 0.01) return 0;
    note("illegal response norm of window %u, bias %g and beta %g", window, bias, beta);
    return BAD_PARAMETER;
}

static int scratch(size_t *size) {
    if (size) *size = SCRATCH;
    return 0;
}

int cudnnDropoutGetStatesSize(void *handle, size_t *size) { return scratch(size); }

int cudnnGetReductionIndicesSize(void *handle, void *how, void *x, void *y, size_t *size) {
    return scratch(size);
}

int cudnnGetReductionWorkspaceSize(void *handle, void *how, void *x, void *y, size_t *size) {
    return scratch(size);
}

int cudnnGetConvolutionForwardWorkspaceSize(void *handle, void *x, void *filter, void *how, void *y,
                                            int algorithm, size_t *size) {
    return scratch(size);
}

int cudnnGetRNNTempSpaceSizes(void *handle, void *rnn, int mode, void *x, size_t *work,
                              size_t *reserve) {
    return scratch(work) | scratch(reserve);
}

/* Each matrix and each bias of a recurrent layer is one number, at the start of the weights. */
int cudnnGetRNNWeightParams(void *handle, void *rnn, int layer, size_t size, void *weights,
                            int gate, Tensor *matrix, void **matrix_at, Tensor *bias,
                            void **bias_at) {
    *matrix = *bias = (Tensor){.rank = 3, .sizes = {1, 1, 1}, .steps = {1, 1, 1}};
    *matrix_at = *bias_at = weights;
    return 0;
}

/* The older interface for convolutions chooses an algorithm by a heuristic, or by timing them. */

typedef struct {
    int algorithm, status;
    float time;
    size_t memory;
    int is_deterministic, math, rest[3];
} Algorithm;

int cudnnGetConvolutionForwardAlgorithm_v7(void *handle, void *x, void *filter, void *how, void *y,
                                           int room, int *count, Algorithm *best) {
    *count = 1;
    *best = (Algorithm){.memory = SCRATCH};
    return 0;
}

int cudnnFindConvolutionForwardAlgorithmEx(void *handle, void *x, void *x_at, void *filter,
                                           void *filter_at, void *how, void *y, void *y_at,
                                           int room, int *count, Algorithm *best) {
    note("search");
    return cudnnGetConvolutionForwardAlgorithm_v7(handle, x, filter, how, y, room, count, best);
}

/* The newer interface asks descriptors for their attributes. There is always one engine. */

enum {
    HEURISTIC_MODE = 200,
    HEURISTIC_RESULTS = 202,
    CONFIGURATION_ENGINE = 300,
    CONFIGURATION_WORKSPACE = 303,
    CONFIGURATION_SHARED_MEMORY = 304,
    PLAN_WORKSPACE = 402,
    GRAPH_ENGINE_COUNT = 802,
    ENGINE_NUMBER = 1301,
};

int cudnnBackendCreateDescriptor(int type, void **descriptor) { return new_handle(descriptor); }

int cudnnBackendSetAttribute(void *descriptor, int name, int type, int64_t count,
                             const void *value) {
    if (name == HEURISTIC_MODE) note("heuristic %d", *(const int *)value);
    return 0;
}

int cudnnBackendGetAttribute(void *descriptor, int name, int type, int64_t room, int64_t *count,
                             void *value) {
    bool is_number = name == CONFIGURATION_WORKSPACE || name == PLAN_WORKSPACE ||
                     name == GRAPH_ENGINE_COUNT || name == ENGINE_NUMBER;
    if (count) *count = is_number || name == HEURISTIC_RESULTS || name == CONFIGURATION_ENGINE;
    if (value && room && is_number) *(int64_t *)value = name == GRAPH_ENGINE_COUNT;
    if (value && room && name == CONFIGURATION_SHARED_MEMORY) *(int32_t *)value = 0;
    return 0;
}
