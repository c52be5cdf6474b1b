//! The builder's methods for the options of Python's `lite.Network` and `lite.Model`.

use std::ffi::{OsStr, OsString, c_void};
use std::path::Path;

use crate::builder::NetworkBuilder;
use crate::error::{Result, invalid};
use crate::library::{c_string, call};
use crate::network::RawNetwork;

/// The arithmetic of a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As on the CPU.
    #[default]
    Float32,
    /// Products keep 10 bits of each factor.
    Tf32,
    /// Half precision.
    Float16,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    texts: Vec<(String, OsString)>,
    stream: Option<usize>,
}

impl Options {
    pub(crate) fn apply(&self, network: &RawNetwork) -> Result<()> {
        if self.texts.iter().any(|(name, _)| name == "stream") {
            return Err(invalid!("a stream is an address: give it to the unsafe `stream`"));
        }
        let stream = self.stream.map(|address| ("stream".into(), address.to_string().into()));
        for (name, value) in self.texts.iter().chain(&stream) {
            let (name, value) = (c_string(name)?, c_string(value)?);
            // SAFETY: both strings outlive the call. Only `stream` names memory, and whoever gave
            // that vouches for it.
            unsafe {
                call!(network.api, LITE_set_option(network.raw, name.as_ptr(), value.as_ptr()))
            }?;
        }
        Ok(())
    }
}

macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, on: bool) -> Self {
            self.option(stringify!($name), on.to_string())
        }
    )*};
}

macro_rules! lists {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
            let option = stringify!($name);
            let emptied = self.option(option, "");
            names.into_iter().fold(emptied, |builder, name| builder.option(option, name.as_ref()))
        }
    )*};
}

impl NetworkBuilder {
    /// Any option by its name, as `LITE_set_option` takes it. Options come before other settings.
    pub fn option(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.options.texts.push((name.into(), value.as_ref().into()));
        self
    }

    switches! {
        /// Uses only kernels that give the same result each time.
        deterministic,
        /// On CUDA, takes longer to choose the convolution algorithms.
        search_kernels,
        /// Whether a run reuses buffers; by default it does.
        reuse_memory,
        /// Whether a check that the model holds can fail a run; by default it can.
        assertions,
        /// On CUDA, records the kernels once and replays them.
        cuda_graph,
        /// Leaves the weights in the file, which must then stay as it is. Runs are slower.
        low_memory,
        /// Whether a packed model's own settings count; by default they do.
        use_settings,
        /// Checks the graph after each pass of the compiler.
        verify_passes,
    }

    lists! {
        /// Computes only what these outputs need. With none, all are computed.
        outputs,
        /// Switches these optional passes of the compiler off.
        skip_passes,
        /// Prints the graph after these passes of the compiler.
        print_after,
    }

    /// A device by lite's name for it, such as `tensorrt:0` or `openvino`.
    pub fn device_name(self, name: &str) -> Self {
        self.option("device", name)
    }

    /// The arithmetic of a GPU. The CPU refuses all but the default.
    pub fn precision(self, precision: Precision) -> Self {
        let name = match precision {
            Precision::Float32 => "float32",
            Precision::Tf32 => "tf32",
            Precision::Float16 => "float16",
        };
        self.option("precision", name)
    }

    /// Keeps compiled models in this folder.
    pub fn cache_dir(self, folder: impl AsRef<Path>) -> Self {
        self.option("cache_dir", folder.as_ref())
    }

    /// Bounds the working memory of a run.
    pub fn memory_limit(self, bytes: usize) -> Self {
        self.option("memory_limit", bytes.to_string())
    }

    /// The release of MegEngine that wrote the dump, such as `1.4.0`, if the file does not tell.
    pub fn writer(self, release: &str) -> Self {
        self.option("writer", release)
    }

    /// Runs on the caller's CUDA stream.
    ///
    /// # Safety
    ///
    /// It must be a `cudaStream_t` of the device, and outlive every network that is built with it.
    pub unsafe fn stream(mut self, stream: *mut c_void) -> Self {
        self.options.stream = Some(stream.expose_provenance());
        self
    }
}
