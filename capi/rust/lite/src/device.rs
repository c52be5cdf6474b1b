//! Where a network runs or a tensor lives.

use std::ffi::c_int;

use lite_sys as sys;

use crate::error::{Error, Result};
use crate::library::{api, call, to_c_int};

/// A processor and its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host.
    #[default]
    Cpu,
    /// The NVIDIA GPU of this number.
    Cuda(u32),
}

impl Device {
    pub(crate) fn to_raw(self) -> Result<(sys::LiteDeviceType, c_int)> {
        match self {
            Self::Cpu => Ok((sys::LITE_CPU, 0)),
            Self::Cuda(number) => Ok((sys::LITE_CUDA, to_c_int(number, "a GPU's number")?)),
        }
    }

    pub(crate) fn from_raw(kind: sys::LiteDeviceType, id: c_int) -> Result<Self> {
        match (kind, u32::try_from(id)) {
            (sys::LITE_CPU, _) => Ok(Self::Cpu),
            (sys::LITE_CUDA, Ok(number)) => Ok(Self::Cuda(number)),
            _ => Err(Error::Failed(format!("the library names an unknown device, {kind}:{id}"))),
        }
    }
}

/// How many CPUs the process may use.
pub fn cpu_count() -> Result<usize> {
    count(sys::LITE_CPU)
}

/// How many GPUs lite can use.
pub fn gpu_count() -> Result<usize> {
    count(sys::LITE_CUDA)
}

fn count(kind: sys::LiteDeviceType) -> Result<usize> {
    let (api, mut count) = (api()?, 0);
    // SAFETY: `count` is writable.
    unsafe { call!(api, LITE_get_device_count(kind, &mut count)) }?;
    Ok(count)
}
