//! The headers' types and constants. Enums are integers, since the library may return any value.

#![allow(missing_docs)]

use std::ffi::{c_char, c_int, c_uint, c_void};

pub const LAYOUT_MAX_DIM: usize = 7;

pub type LiteTensor = *mut c_void;
pub type LiteNetwork = *mut c_void;

pub type LiteLogLevel = c_uint;
pub const DEBUG: LiteLogLevel = 0;
pub const INFO: LiteLogLevel = 1;
pub const WARN: LiteLogLevel = 2;
pub const ERROR: LiteLogLevel = 3;

pub type ErrorCode = c_uint;
pub const OK: ErrorCode = 0;
pub const LITE_INTERNAL_ERROR: ErrorCode = 1;
pub const LITE_UNKNOWN_ERROR: ErrorCode = 2;

pub type LiteErrorKind = c_uint;
pub const LITE_ERROR_NONE: LiteErrorKind = 0;
pub const LITE_ERROR_OTHER: LiteErrorKind = 1;
pub const LITE_ERROR_INVALID_MODEL: LiteErrorKind = 2;
pub const LITE_ERROR_UNSUPPORTED: LiteErrorKind = 3;
pub const LITE_ERROR_INVALID_INPUT: LiteErrorKind = 4;
pub const LITE_ERROR_DEVICE_UNAVAILABLE: LiteErrorKind = 5;
pub const LITE_ERROR_RUN_FAILED: LiteErrorKind = 6;
pub const LITE_ERROR_OUT_OF_MEMORY: LiteErrorKind = 7;
pub const LITE_ERROR_FILE: LiteErrorKind = 8;
pub const LITE_ERROR_NOT_RUNNING: LiteErrorKind = 9;

pub type LiteBackend = c_uint;
pub const LITE_DEFAULT: LiteBackend = 0;

pub type LiteDeviceType = c_uint;
pub const LITE_CPU: LiteDeviceType = 0;
pub const LITE_CUDA: LiteDeviceType = 1;
pub const LITE_ATLAS: LiteDeviceType = 3;
pub const LITE_NPU: LiteDeviceType = 4;
pub const LITE_CAMBRICON: LiteDeviceType = 5;
pub const LITE_DEVICE_DEFAULT: LiteDeviceType = 7;

pub type LiteDataType = c_uint;
pub const LITE_FLOAT: LiteDataType = 0;
pub const LITE_HALF: LiteDataType = 1;
pub const LITE_INT: LiteDataType = 2;
pub const LITE_INT16: LiteDataType = 3;
pub const LITE_INT8: LiteDataType = 4;
pub const LITE_UINT8: LiteDataType = 5;
pub const LITE_UINT: LiteDataType = 6;
pub const LITE_UINT16: LiteDataType = 7;
pub const LITE_INT64: LiteDataType = 8;
pub const LITE_BOOL: LiteDataType = 9;
pub const LITE_DOUBLE: LiteDataType = 10;
pub const LITE_UINT64: LiteDataType = 11;

pub type LiteTensorPhase = c_uint;
pub const LITE_IO: LiteTensorPhase = 0;
pub const LITE_INPUT: LiteTensorPhase = 1;
pub const LITE_OUTPUT: LiteTensorPhase = 2;

pub type LiteIOType = c_uint;
pub const LITE_IO_VALUE: LiteIOType = 0;
pub const LITE_IO_SHAPE: LiteIOType = 1;

pub type LiteAlgoSelectStrategy = c_uint;
pub const LITE_ALGO_HEURISTIC: LiteAlgoSelectStrategy = 1;
pub const LITE_ALGO_PROFILE: LiteAlgoSelectStrategy = 2;
pub const LITE_ALGO_REPRODUCIBLE: LiteAlgoSelectStrategy = 4;
pub const LITE_ALGO_OPTIMIZED: LiteAlgoSelectStrategy = 8;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct LiteLayout {
    pub shapes: [usize; LAYOUT_MAX_DIM],
    pub ndim: usize,
    pub data_type: LiteDataType,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct LiteTensorDesc {
    pub is_pinned_host: c_int,
    pub layout: LiteLayout,
    pub device_type: LiteDeviceType,
    pub device_id: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LiteOptions {
    pub weight_preprocess: c_int,
    pub fuse_preprocess: c_int,
    pub fake_next_exec: c_int,
    pub var_sanity_check_first_run: c_int,
    pub const_shape: c_int,
    pub force_dynamic_alloc: c_int,
    pub force_output_dynamic_alloc: c_int,
    pub force_output_use_user_specified_memory: c_int,
    pub no_profiling_on_shape_change: c_int,
    pub jit_level: c_int,
    pub comp_node_seq_record_level: c_int,
    pub graph_opt_level: c_int,
    pub async_exec_level: c_int,
    pub enable_nchw44: c_int,
    pub enable_nchw44_dot: c_int,
    pub enable_nchw88: c_int,
    pub enable_nhwcd4: c_int,
    pub enable_nchw4: c_int,
    pub enable_nchw32: c_int,
    pub enable_nchw64: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LiteConfig {
    pub has_compression: c_int,
    pub device_id: c_int,
    pub device_type: LiteDeviceType,
    pub backend: LiteBackend,
    pub bare_model_cryption_name: *const c_char,
    pub options: LiteOptions,
    pub auto_optimize_inference: c_int,
    pub discrete_input_name: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LiteExtraConfig {
    pub disable_configure_by_model_info: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LiteIO {
    pub name: *const c_char,
    pub is_host: c_int,
    pub io_type: LiteIOType,
    pub config_layout: LiteLayout,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LiteNetworkIO {
    pub inputs: *mut LiteIO,
    pub outputs: *mut LiteIO,
    pub input_size: usize,
    pub output_size: usize,
}

pub type LiteAllocate =
    Option<unsafe extern "C" fn(LiteDeviceType, c_int, usize, usize) -> *mut c_void>;
pub type LiteFree = Option<unsafe extern "C" fn(LiteDeviceType, c_int, *mut c_void)>;
pub type LiteThreadAffinityCallback = Option<unsafe extern "C" fn(c_int) -> c_int>;
pub type LiteAsyncCallback = Option<unsafe extern "C" fn() -> c_int>;
pub type LiteAsyncCallbackWithData = Option<unsafe extern "C" fn(*mut c_void) -> c_int>;
pub type LiteStartCallback =
    Option<unsafe extern "C" fn(*const LiteIO, *const LiteTensor, usize) -> c_int>;
pub type LiteStartCallbackWithData =
    Option<unsafe extern "C" fn(*const LiteIO, *const LiteTensor, usize, *mut c_void) -> c_int>;
pub type LiteFinishCallback =
    Option<unsafe extern "C" fn(*const LiteIO, *const LiteTensor, usize) -> c_int>;
pub type LiteFinishCallbackWithData =
    Option<unsafe extern "C" fn(*const LiteIO, *const LiteTensor, usize, *mut c_void) -> c_int>;
pub type LiteDecryptionFunc =
    Option<unsafe extern "C" fn(*const c_void, usize, *const u8, usize, *const c_void) -> usize>;
pub type LiteParseInfoFunc = Option<
    unsafe extern "C" fn(
        *const c_void,
        usize,
        *const c_char,
        *mut LiteConfig,
        *mut LiteNetworkIO,
        *mut c_int,
        *mut usize,
        *mut c_int,
        *mut c_int,
    ) -> c_int,
>;
