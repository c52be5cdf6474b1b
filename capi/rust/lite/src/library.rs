//! The process's one copy of the C library, and the conventions of calls into it.

use std::ffi::{CStr, CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use lite_sys::{self as sys, Api};

use crate::error::{Error, Result, invalid};

/// Set once and never unloaded, so no handle or function pointer outlives its library.
static API: OnceLock<Api> = OnceLock::new();
static LOADING: Mutex<()> = Mutex::new(());

/// Uses the library at `path` instead of the linked or installed one. Fails if one is in use.
///
/// # Safety
///
/// Loading runs the file's code. It must be a build of lite's `liblite.so`.
pub unsafe fn load(path: impl AsRef<Path>) -> Result<()> {
    let _turn = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
    if API.get().is_some() {
        return Err(Error::Load("the library is loaded already, and cannot be replaced".into()));
    }
    // SAFETY: the caller vouches for the file.
    unsafe { install(path.as_ref()) }.map(drop)
}

/// The library, loaded on first use. A failure is not remembered, so `load` may follow it.
pub(crate) fn api() -> Result<&'static Api> {
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let _turn = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(api) = API.get() {
        return Ok(api);
    }
    default_library()
}

#[cfg(feature = "runtime")]
fn default_library() -> Result<&'static Api> {
    Ok(API.get_or_init(|| Api::LINKED))
}

#[cfg(not(feature = "runtime"))]
fn default_library() -> Result<&'static Api> {
    let path = sys::locate().map_err(|error| Error::Load(error.to_string()))?;
    // SAFETY: the environment names this file as lite's, and is trusted as the dynamic linker
    // trusts it.
    unsafe { install(&path) }
}

/// # Safety
///
/// As for [`load`].
unsafe fn install(path: &Path) -> Result<&'static Api> {
    let refuse = |reason| Error::Load(format!("cannot use {}: {reason}", path.display()));
    // SAFETY: the caller vouches for the file.
    let api = unsafe { Api::open(path) }.map_err(|error| refuse(error.to_string()))?;
    verify(&api).map_err(|error| refuse(error.to_string()))?;
    Ok(API.get_or_init(|| api))
}

/// Structs go by value, so no other version of the ABI will do. Nor will MegEngine's own library:
/// it hands out uninitialised memory, and keeps pointers into a model's buffer.
fn verify(api: &Api) -> Result<()> {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: every version has this signature, and the three pointers are to live integers.
    check(api, unsafe { (api.LITE_get_version)(&mut major, &mut minor, &mut patch) })?;
    if (major, minor) != (1, 13) {
        return Err(Error::Load(format!("its ABI is {major}.{minor}.{patch}, not 1.13")));
    }
    let probe = |data_type| {
        let layout = sys::LiteLayout { shapes: [1; sys::LAYOUT_MAX_DIM], ndim: 1, data_type };
        let desc = sys::LiteTensorDesc { layout, ..Default::default() };
        let mut tensor = ptr::null_mut();
        // SAFETY: the description is plain data in the 1.13 layout, and `tensor` is writable.
        check(api, unsafe { (api.LITE_make_tensor)(desc, &mut tensor) })?;
        // SAFETY: the tensor was just made, and is not used again.
        check(api, unsafe { (api.LITE_destroy_tensor)(tensor) })
    };
    probe(sys::LITE_FLOAT)?; // starts the library
    probe(sys::LITE_BOOL).map_err(|_| Error::Load("it is MegEngine's library, not lite's".into()))
}

/// Turns a status into a result. Must directly follow the call, on its thread.
pub(crate) fn check(api: &Api, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the text is never null, and is this thread's own copy, which no other thread frees.
    let text = unsafe { CStr::from_ptr((api.LITE_get_last_error)()) }.to_string_lossy();
    // SAFETY: it takes nothing, and leaves the text alone.
    let kind = unsafe { (api.LITE_get_last_error_kind)() };
    Err(Error::of_library(kind, text.trim_end_matches(", Error Code: 1")))
}

/// Calls a function of the library and checks its status. Needs an `unsafe` block around it.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::library::check($api, ($api.$function)($($argument),*))
    };
}
pub(crate) use call;

pub(crate) fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_bytes()).map_err(|_| invalid!("{text:?} holds a NUL character"))
}

pub(crate) fn to_c_int<T>(number: T, what: &str) -> Result<c_int>
where
    T: TryInto<c_int> + Copy + std::fmt::Display,
{
    number.try_into().map_err(|_| invalid!("{number} is out of range for {what}"))
}
