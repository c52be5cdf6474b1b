//! The settings of a network, and the three ways to load one.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::ptr;

use lite_sys as sys;

use crate::device::Device;
use crate::error::{Result, invalid};
use crate::layout::Layout;
use crate::library::{api, c_string, call, check};
use crate::network::{Network, RawNetwork};
use crate::options::Options;

/// The settings of a network. It owns all of them, and can build any number of networks.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct NetworkBuilder {
    device: Device,
    threads: Option<usize>,
    tuning: Option<PathBuf>,
    cipher: Option<String>,
    compressed: bool,
    inputs: Listed,
    outputs: Listed,
    profile: Option<PathBuf>,
    text_dump: Option<PathBuf>,
    binary_dump: Option<PathBuf>,
    pub(crate) options: Options,
}

impl NetworkBuilder {
    /// Where to run; by default the CPU. A packed model's own setting comes first.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// How many CPU threads a run uses; by default one. A packed model's own setting comes first.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The file that `lite-run tune` wrote for the model. Its device and threads come first.
    pub fn tuning(mut self, file: impl Into<PathBuf>) -> Self {
        self.tuning = Some(file.into());
        self
    }

    /// The cipher of a model that is encrypted but not packed, such as `AES_default`.
    pub fn decryption(mut self, cipher: &str) -> Self {
        self.cipher = Some(cipher.into());
        self
    }

    /// Whether the model was dumped with compressed weights.
    pub fn compressed(mut self, compressed: bool) -> Self {
        self.compressed = compressed;
        self
    }

    /// The first shape of an input, instead of the dumped one. The type must be the model's.
    pub fn input_layout(mut self, name: &str, layout: Layout) -> Self {
        self.inputs.entry(name).layout = Some(layout);
        self
    }

    /// Keeps an input in the GPU's memory, instead of the host's.
    pub fn input_on_device(mut self, name: &str) -> Self {
        self.inputs.entry(name).on_device = true;
        self
    }

    /// Keeps an output in the GPU's memory, instead of the host's.
    pub fn output_on_device(mut self, name: &str) -> Self {
        self.outputs.entry(name).on_device = true;
        self
    }

    /// Computes the shape of an output, but not its values.
    pub fn output_shape_only(mut self, name: &str) -> Self {
        self.outputs.entry(name).shape_only = true;
        self
    }

    /// Writes each operator's time to a JSON file, after each run.
    pub fn profile(mut self, file: impl Into<PathBuf>) -> Self {
        self.profile = Some(file.into());
        self
    }

    /// Writes every variable of each run to a text file.
    pub fn dump_text(mut self, file: impl Into<PathBuf>) -> Self {
        self.text_dump = Some(file.into());
        self
    }

    /// Writes every variable of each run to a file of its own in a folder.
    pub fn dump_binary(mut self, folder: impl Into<PathBuf>) -> Self {
        self.binary_dump = Some(folder.into());
        self
    }

    /// Loads a model file.
    pub fn build(&self, path: impl AsRef<Path>) -> Result<Network> {
        let (path, new) = (c_string(path.as_ref())?, self.make()?);
        // SAFETY: the path outlives the call.
        unsafe { call!(new.api, LITE_load_model_from_path(new.raw, path.as_ptr())) }?;
        self.finish(new)
    }

    /// Loads a model from the bytes of its file. The network keeps a copy, and borrows nothing.
    pub fn build_from_memory(&self, model: &[u8]) -> Result<Network> {
        let (data, new) = (model.as_ptr().cast_mut().cast(), self.make()?);
        // SAFETY: lite copies the bytes during the call, and writes none of them.
        unsafe { call!(new.api, LITE_load_model_from_mem(new.raw, data, model.len())) }?;
        self.finish(new)
    }

    /// A network with tensors of its own and the weights of `source`, which it may outlive.
    ///
    /// With the device, threads and options of `source`, it shares the compiled sessions too.
    pub fn build_sharing_weights(&self, source: &Network) -> Result<Network> {
        let (source, new) = (source.settled(), self.make()?);
        // SAFETY: the source is idle and only read. The library counts the users of its weights.
        unsafe { call!(new.api, LITE_shared_weight_with_network(new.raw, source.raw)) }?;
        self.finish(new)
    }

    fn make(&self) -> Result<RawNetwork> {
        if self.threads == Some(0) {
            return Err(invalid!("a network needs at least one thread"));
        }
        let api = api()?;
        let cipher = self.cipher.as_ref().map(c_string).transpose()?;
        // SAFETY: the default is a struct that lives as long as the library, and nothing writes it.
        let mut config = unsafe { *(api.default_config)() };
        (config.device_type, config.device_id) = self.device.to_raw()?;
        config.has_compression = self.compressed.into();
        config.bare_model_cryption_name = cipher.as_ref().map_or(ptr::null(), |name| name.as_ptr());

        let (mut inputs, _input_names) = self.inputs.to_raw()?;
        let (mut outputs, _output_names) = self.outputs.to_raw()?;
        let io = sys::LiteNetworkIO {
            inputs: inputs.as_mut_ptr(),
            outputs: outputs.as_mut_ptr(),
            input_size: inputs.len(),
            output_size: outputs.len(),
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the lists and strings outlive the call, which copies them; `raw` is writable.
        unsafe { call!(api, LITE_make_network(&mut raw, config, io)) }?;
        let new = RawNetwork { api, raw };
        if let Some(threads) = self.threads {
            // SAFETY: the network is new, and the argument is a number.
            unsafe { call!(api, LITE_set_cpu_threads_number(raw, threads)) }?;
        }
        if let Some(path) = self.tuning.as_ref().map(c_string).transpose()? {
            // SAFETY: the path outlives the call, which reads the file.
            unsafe { call!(api, LITE_set_tuning(raw, path.as_ptr())) }?;
        }
        self.options.apply(&new)?;
        Ok(new)
    }

    fn finish(&self, new: RawNetwork) -> Result<Network> {
        for (path, enable) in [
            (&self.profile, new.api.LITE_enable_profile_performance),
            (&self.text_dump, new.api.LITE_enable_io_txt_dump),
            (&self.binary_dump, new.api.LITE_enable_io_bin_dump),
        ] {
            if let Some(path) = path.as_ref().map(c_string).transpose()? {
                // SAFETY: the path outlives the call, which copies it.
                check(new.api, unsafe { enable(new.raw, path.as_ptr()) })?;
            }
        }
        // The library only warns of a setting that does not fit the model.
        let mut network = Network::new(new)?;
        for Io { name, layout, .. } in &self.inputs.0 {
            let wanted = network.input(name)?.layout()?.data_type();
            if let Some(layout) = layout.filter(|layout| layout.data_type() != wanted) {
                return Err(invalid!(
                    "input {name:?} holds {wanted:?}, so it cannot be {layout:?}"
                ));
            }
        }
        for output in &self.outputs.0 {
            network.output(&output.name)?;
        }
        Ok(network)
    }
}

/// What the builder was told about one input or output.
#[derive(Clone, Debug, Default)]
struct Io {
    name: String,
    layout: Option<Layout>,
    on_device: bool,
    shape_only: bool,
}

#[derive(Clone, Debug, Default)]
struct Listed(Vec<Io>);

impl Listed {
    fn entry(&mut self, name: &str) -> &mut Io {
        let index = self.0.iter().position(|io| io.name == name).unwrap_or_else(|| {
            self.0.push(Io { name: name.into(), ..Io::default() });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// The records, and the names that they point to.
    fn to_raw(&self) -> Result<(Vec<sys::LiteIO>, Vec<CString>)> {
        let names = self.0.iter().map(|io| c_string(&io.name)).collect::<Result<Vec<_>>>()?;
        let records = self.0.iter().zip(&names).map(|(io, name)| sys::LiteIO {
            name: name.as_ptr(),
            is_host: (!io.on_device).into(),
            io_type: if io.shape_only { sys::LITE_IO_SHAPE } else { sys::LITE_IO_VALUE },
            config_layout: io.layout.map(Layout::to_raw).unwrap_or_default(),
        });
        Ok((records.collect(), names))
    }
}
