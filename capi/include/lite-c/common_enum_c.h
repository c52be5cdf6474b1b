/* The enumerations. Each takes four bytes. */
#ifndef LITE_COMMON_ENUM_C_H_
#define LITE_COMMON_ENUM_C_H_

/* Why a call failed. MegEngine Lite has no such type, and later releases may add kinds. */
typedef enum {
    LITE_ERROR_NONE = 0,
    LITE_ERROR_OTHER = 1,
    LITE_ERROR_INVALID_MODEL = 2,      /* no model, damaged, or it cannot be decrypted */
    LITE_ERROR_UNSUPPORTED = 3,        /* a sound model or call that lite cannot serve exactly */
    LITE_ERROR_INVALID_INPUT = 4,      /* an argument, name, type or shape, or the calls' order */
    LITE_ERROR_DEVICE_UNAVAILABLE = 5,
    LITE_ERROR_RUN_FAILED = 6,         /* the network stays usable */
    LITE_ERROR_OUT_OF_MEMORY = 7,      /* likewise */
    LITE_ERROR_FILE = 8,               /* it cannot be read or written */
    LITE_ERROR_NOT_RUNNING = 9,        /* the library cannot start, or has stopped */
} LiteErrorKind;

typedef enum {
    LITE_DEFAULT = 0,
} LiteBackend;

/* lite runs on the CPU and on CUDA, and refuses the others. The default device is the CPU. */
typedef enum {
    LITE_CPU = 0,
    LITE_CUDA = 1,
    LITE_ATLAS = 3,
    LITE_NPU = 4,
    LITE_CAMBRICON = 5,
    LITE_DEVICE_DEFAULT = 7,
} LiteDeviceType;

typedef enum {
    LITE_FLOAT = 0, /* 32 bits */
    LITE_HALF = 1,
    LITE_INT = 2, /* 32 bits */
    LITE_INT16 = 3,
    LITE_INT8 = 4,
    LITE_UINT8 = 5,
    LITE_UINT = 6, /* 32 bits */
    LITE_UINT16 = 7,
    LITE_INT64 = 8,
    /* MegEngine Lite has none of these. */
    LITE_BOOL = 9, /* one byte, 0 or 1 */
    LITE_DOUBLE = 10,
    LITE_UINT64 = 11,
} LiteDataType;

/* Where to look for a name. LITE_IO tries the inputs first. */
typedef enum {
    LITE_IO = 0,
    LITE_INPUT = 1,
    LITE_OUTPUT = 2,
} LiteTensorPhase;

/* An output listed as LITE_IO_SHAPE gets its shape, and zeros for values. */
typedef enum {
    LITE_IO_VALUE = 0,
    LITE_IO_SHAPE = 1,
} LiteIOType;

/* Bits, for LITE_set_network_algo_policy. */
typedef enum {
    LITE_ALGO_HEURISTIC = 1,
    LITE_ALGO_PROFILE = 2,
    LITE_ALGO_REPRODUCIBLE = 4,
    LITE_ALGO_OPTIMIZED = 8,
} LiteAlgoSelectStrategy;

#endif

/* MegBrain's headers leave these names to the program, so ours can be included without them. */
#if !defined(LITE_SHORT_NAMES_H_) && !defined(LITE_WITHOUT_SHORT_NAMES)
#define LITE_SHORT_NAMES_H_

/* It starts at ERROR, where only a warning of wrong results goes to stderr. */
typedef enum {
    DEBUG = 0,
    INFO = 1,
    WARN = 2,
    ERROR = 3,
} LiteLogLevel;

/* Every failure is a LITE_INTERNAL_ERROR; LiteErrorKind tells them apart. */
typedef enum {
    OK = 0,
    LITE_INTERNAL_ERROR = 1,
    LITE_UNKNOWN_ERROR = 2,
} ErrorCode;

#endif
