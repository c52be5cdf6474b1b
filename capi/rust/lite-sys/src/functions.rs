//! The headers' functions.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;

use libloading::Library;

use crate::types::*;

macro_rules! functions {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// Every function of one library. It is never unloaded, so the pointers stay valid.
        #[derive(Debug)]
        #[non_exhaustive]
        #[allow(missing_docs, non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        #[cfg(feature = "runtime")]
        unsafe extern "C" {
            $(fn $name($(_: $parameter),*) $(-> $result)?;)*
        }

        impl Api {
            /// The functions of the C runtime that this program holds.
            #[cfg(feature = "runtime")]
            pub const LINKED: Self = Self { $($name,)* };

            /// Loads a library and finds all its functions, but calls none. The declarations are
            /// those of ABI 1.13: check `LITE_get_version` before passing a struct.
            ///
            /// # Safety
            ///
            /// Loading runs the file's initialisers, which must be sound.
            pub unsafe fn open(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the caller vouches for the file.
                let library: &Library = Box::leak(Box::new(unsafe { Library::new(path) }?));
                Ok(Self {
                    // SAFETY: the field has the header's type, and the library is never closed.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }?,)*
                })
            }
        }
    };
}

functions! {
    fn LITE_make_tensor(LiteTensorDesc, *mut LiteTensor) -> c_int;
    fn LITE_destroy_tensor(LiteTensor) -> c_int;
    fn LITE_set_tensor_layout(LiteTensor, LiteLayout) -> c_int;
    fn LITE_reset_tensor_memory(LiteTensor, *mut c_void, usize) -> c_int;
    fn LITE_reset_tensor(LiteTensor, LiteLayout, *mut c_void) -> c_int;
    fn LITE_tensor_reshape(LiteTensor, *const c_int, c_int) -> c_int;
    fn LITE_tensor_slice(
        LiteTensor, *const usize, *const usize, *const usize, usize, *mut LiteTensor
    ) -> c_int;
    fn LITE_tensor_fill_zero(LiteTensor) -> c_int;
    fn LITE_tensor_copy(LiteTensor, LiteTensor) -> c_int;
    fn LITE_tensor_share_memory_with(LiteTensor, LiteTensor) -> c_int;
    fn LITE_get_tensor_memory(LiteTensor, *mut *mut c_void) -> c_int;
    fn LITE_get_tensor_memory_with_index(
        LiteTensor, *const usize, usize, *mut *mut c_void
    ) -> c_int;
    fn LITE_get_tensor_total_size_in_byte(LiteTensor, *mut usize) -> c_int;
    fn LITE_get_tensor_layout(LiteTensor, *mut LiteLayout) -> c_int;
    fn LITE_get_tensor_device_type(LiteTensor, *mut LiteDeviceType) -> c_int;
    fn LITE_get_tensor_device_id(LiteTensor, *mut c_int) -> c_int;
    fn LITE_is_pinned_host(LiteTensor, *mut c_int) -> c_int;
    fn LITE_is_memory_continue(LiteTensor, *mut c_int) -> c_int;
    fn LITE_tensor_concat(
        *mut LiteTensor, c_int, c_int, LiteDeviceType, c_int, *mut LiteTensor
    ) -> c_int;
    fn default_config() -> *mut LiteConfig;
    fn default_network_io() -> *mut LiteNetworkIO;
    fn LITE_make_default_network(*mut LiteNetwork) -> c_int;
    fn LITE_make_network_config(*mut LiteNetwork, LiteConfig) -> c_int;
    fn LITE_make_network(*mut LiteNetwork, LiteConfig, LiteNetworkIO) -> c_int;
    fn LITE_load_model_from_mem(LiteNetwork, *mut c_void, usize) -> c_int;
    fn LITE_load_model_from_path(LiteNetwork, *const c_char) -> c_int;
    fn LITE_shared_weight_with_network(LiteNetwork, LiteNetwork) -> c_int;
    fn LITE_destroy_network(LiteNetwork) -> c_int;
    fn LITE_get_model_io_info_by_path(*const c_char, LiteConfig, *mut LiteNetworkIO) -> c_int;
    fn LITE_get_model_io_info_by_memory(
        *const c_void, usize, LiteConfig, *mut LiteNetworkIO
    ) -> c_int;
    fn LITE_set_option(LiteNetwork, *const c_char, *const c_char) -> c_int;
    fn LITE_extra_configure(LiteNetwork, LiteExtraConfig) -> c_int;
    fn LITE_set_device_id(LiteNetwork, c_int) -> c_int;
    fn LITE_set_cpu_threads_number(LiteNetwork, usize) -> c_int;
    fn LITE_set_cpu_inplace_mode(LiteNetwork) -> c_int;
    fn LITE_forward(LiteNetwork) -> c_int;
    fn LITE_wait(LiteNetwork) -> c_int;
    fn LITE_set_async_callback(LiteNetwork, LiteAsyncCallback) -> c_int;
    fn LITE_set_async_callback_with_userdata(
        LiteNetwork, LiteAsyncCallbackWithData, *mut c_void
    ) -> c_int;
    fn LITE_set_start_callback(LiteNetwork, LiteStartCallback) -> c_int;
    fn LITE_set_start_callback_with_userdata(
        LiteNetwork, LiteStartCallbackWithData, *mut c_void
    ) -> c_int;
    fn LITE_set_finish_callback(LiteNetwork, LiteFinishCallback) -> c_int;
    fn LITE_set_finish_callback_with_userdata(
        LiteNetwork, LiteFinishCallbackWithData, *mut c_void
    ) -> c_int;
    fn LITE_get_io_tensor(LiteNetwork, *const c_char, LiteTensorPhase, *mut LiteTensor) -> c_int;
    fn LITE_get_discrete_tensor(
        LiteNetwork, *const c_char, usize, LiteTensorPhase, *mut LiteTensor
    ) -> c_int;
    fn LITE_get_input_name(LiteNetwork, usize, *mut *const c_char) -> c_int;
    fn LITE_get_output_name(LiteNetwork, usize, *mut *const c_char) -> c_int;
    fn LITE_get_all_input_name(LiteNetwork, *mut usize, *mut *const c_char) -> c_int;
    fn LITE_get_all_output_name(LiteNetwork, *mut usize, *mut *const c_char) -> c_int;
    fn LITE_get_model_extra_info(LiteNetwork, *mut *const c_char, *mut c_int) -> c_int;
    fn LITE_get_model_labels(LiteNetwork, *mut usize, *mut *const c_char) -> c_int;
    fn LITE_get_model_preprocessing(LiteNetwork, *mut *const c_char) -> c_int;
    fn LITE_get_device_type(LiteNetwork, *mut LiteDeviceType) -> c_int;
    fn LITE_get_device_id(LiteNetwork, *mut c_int) -> c_int;
    fn LITE_get_stream_id(LiteNetwork, *mut c_int) -> c_int;
    fn LITE_get_cpu_threads_number(LiteNetwork, *mut usize) -> c_int;
    fn LITE_is_cpu_inplace_mode(LiteNetwork, *mut c_int) -> c_int;
    fn LITE_enable_profile_performance(LiteNetwork, *const c_char) -> c_int;
    fn LITE_enable_io_txt_dump(LiteNetwork, *const c_char) -> c_int;
    fn LITE_enable_io_bin_dump(LiteNetwork, *const c_char) -> c_int;
    fn LITE_set_stream_id(LiteNetwork, c_int) -> c_int;
    fn LITE_set_tuning(LiteNetwork, *const c_char) -> c_int;
    fn LITE_use_tensorrt(LiteNetwork) -> c_int;
    fn LITE_set_network_algo_policy(LiteNetwork, LiteAlgoSelectStrategy) -> c_int;
    fn LITE_set_network_algo_fastrun_config(LiteNetwork, c_uint, c_int) -> c_int;
    fn LITE_set_network_algo_workspace_limit(LiteNetwork, usize) -> c_int;
    fn LITE_share_runtime_memroy(LiteNetwork, LiteNetwork) -> c_int;
    fn LITE_enable_global_layout_transform(LiteNetwork) -> c_int;
    fn LITE_dump_layout_transform_model(LiteNetwork, *const c_char) -> c_int;
    fn LITE_set_runtime_thread_affinity(LiteNetwork, LiteThreadAffinityCallback) -> c_int;
    fn LITE_set_memory_allocator(LiteNetwork, LiteAllocate, LiteFree) -> c_int;
    fn LITE_get_static_memory_alloc_info(LiteNetwork, *const c_char) -> c_int;
    fn LITE_get_version(*mut c_int, *mut c_int, *mut c_int) -> c_int;
    fn LITE_get_last_error() -> *const c_char;
    fn LITE_get_last_error_kind() -> LiteErrorKind;
    fn LITE_get_last_error_code() -> ErrorCode;
    fn LITE_clear_last_error();
    fn LITE_get_device_count(LiteDeviceType, *mut usize) -> c_int;
    fn LITE_set_log_level(LiteLogLevel) -> c_int;
    fn LITE_get_log_level(*mut LiteLogLevel) -> c_int;
    fn LITE_register_decryption_and_key(
        *const c_char, LiteDecryptionFunc, *const u8, usize
    ) -> c_int;
    fn LITE_update_decryption_or_key(*const c_char, LiteDecryptionFunc, *const u8, usize) -> c_int;
    fn LITE_set_persistent_cache(*const c_char, c_int) -> c_int;
    fn LITE_dump_persistent_cache(*const c_char) -> c_int;
    fn LITE_set_tensor_rt_cache(*const c_char) -> c_int;
    fn LITE_dump_tensor_rt_cache() -> c_int;
    fn LITE_try_coalesce_all_free_memory() -> c_int;
    fn LITE_set_loader_lib_path(*const c_char) -> c_int;
    fn LITE_register_parse_info_func(*const c_char, LiteParseInfoFunc) -> c_int;
    fn LITE_register_memory_pair(
        *mut c_void, *mut c_void, usize, LiteDeviceType, LiteBackend
    ) -> c_int;
    fn LITE_clear_memory_pair(*mut c_void, *mut c_void, LiteDeviceType, LiteBackend) -> c_int;
    fn LITE_lookup_physic_ptr(*mut c_void, *mut *mut c_void, LiteDeviceType, LiteBackend) -> c_int;
}
