//! A loaded model, and its runs.

use std::ffi::{CStr, c_char, c_int};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, ptr};

use lite_sys::{self as sys, Api};

use crate::builder::NetworkBuilder;
use crate::device::Device;
use crate::error::{Result, invalid};
use crate::handle::Handle;
use crate::library::{call, check};
use crate::tensor::{Input, Tensor, TensorView};
use crate::worker::Worker;

/// A network of the library, loaded or not.
pub(crate) struct RawNetwork {
    pub api: &'static Api,
    pub raw: sys::LiteNetwork,
}

// SAFETY: the library ties no network to a thread.
unsafe impl Send for RawNetwork {}
// SAFETY: a loaded network is changed only by `compute`, and `Network` runs nothing beside it.
unsafe impl Sync for RawNetwork {}

type ListNames = unsafe extern "C" fn(sys::LiteNetwork, *mut usize, *mut *const c_char) -> c_int;

impl RawNetwork {
    /// # Safety
    ///
    /// Nothing else may use the network or its tensors' memory until this returns.
    unsafe fn compute(&self) -> Result<()> {
        // SAFETY: the caller keeps everything else away.
        let started = unsafe { call!(self.api, LITE_forward(self.raw)) };
        // SAFETY: the same. It waits even after a failure, which may have left a run under way.
        let ended = unsafe { call!(self.api, LITE_wait(self.raw)) };
        started.and(ended)
    }

    /// Lists C strings that live as long as the network.
    fn names(&self, list: ListNames) -> Result<Vec<*const c_char>> {
        let mut count = 0;
        // SAFETY: with no array, only `count` is written.
        check(self.api, unsafe { list(self.raw, &mut count, ptr::null_mut()) })?;
        let mut names = vec![ptr::null(); count];
        // SAFETY: the array has room for all names.
        check(self.api, unsafe { list(self.raw, &mut count, names.as_mut_ptr()) })?;
        Ok(names)
    }

    fn ports(&self, list: ListNames, phase: sys::LiteTensorPhase) -> Result<Ports> {
        let port = |name: *const c_char| {
            let mut tensor = ptr::null_mut();
            // SAFETY: the name is the network's own, and `tensor` is writable.
            unsafe { call!(self.api, LITE_get_io_tensor(self.raw, name, phase, &mut tensor)) }?;
            // SAFETY: the name is a C string that lives as long as the network.
            let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
            Ok((name, Handle::unowned(self.api, tensor)))
        };
        self.names(list)?.into_iter().map(port).collect::<Result<_>>().map(Ports)
    }

    fn device(&self) -> Result<Device> {
        let (mut kind, mut id) = (0, 0);
        // SAFETY: `kind` is writable.
        unsafe { call!(self.api, LITE_get_device_type(self.raw, &mut kind)) }?;
        // SAFETY: `id` is writable.
        unsafe { call!(self.api, LITE_get_device_id(self.raw, &mut id)) }?;
        Device::from_raw(kind, id)
    }
}

impl Drop for RawNetwork {
    fn drop(&mut self) {
        // SAFETY: no run is under way, since each holds the network, and no tensor of it is
        // borrowed. A failure can only leak.
        unsafe { (self.api.LITE_destroy_network)(self.raw) };
    }
}

/// A network's inputs, or its outputs.
struct Ports(Vec<(String, Handle)>);

impl Ports {
    fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    fn find(&self, role: &str, name: &str) -> Result<Handle> {
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, handle)| handle.alias()).ok_or_else(|| {
            invalid!("there is no {role} {name:?}; there are {:?}", Vec::from_iter(self.names()))
        })
    }
}

/// A model on a device, with one tensor for each input and output.
///
/// Its tensors borrow it, so none is alive during a run.
pub struct Network {
    // Dropped first, which waits for the run. The rest is reached only after `worker.settle()`,
    // because a forgotten `Run` ends its borrow with the run still under way.
    worker: Worker,
    inputs: Ports,
    outputs: Ports,
    device: Device,
    raw: Arc<RawNetwork>,
}

impl Network {
    /// The settings for a new network.
    pub fn builder() -> NetworkBuilder {
        NetworkBuilder::default()
    }

    pub(crate) fn new(raw: RawNetwork) -> Result<Self> {
        let inputs = raw.ports(raw.api.LITE_get_all_input_name, sys::LITE_INPUT)?;
        let outputs = raw.ports(raw.api.LITE_get_all_output_name, sys::LITE_OUTPUT)?;
        let (device, raw) = (raw.device()?, Arc::new(raw));
        // Weak, so that the network is destroyed when it is dropped, and not when the thread ends.
        let weak = Arc::downgrade(&raw);
        // SAFETY: a run starts only from `&mut self`, when no tensor is borrowed, and every way
        // to the network or a tensor waits for its end.
        let worker =
            Worker::new(move || weak.upgrade().map_or(Ok(()), |raw| unsafe { raw.compute() }));
        Ok(Self { worker, inputs, outputs, device, raw })
    }

    /// The library's network, with no run under way.
    pub(crate) fn settled(&self) -> &RawNetwork {
        let _ = self.worker.settle();
        &self.raw
    }

    /// Where the network runs.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The names of the inputs.
    pub fn input_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.inputs.names()
    }

    /// The names of the outputs.
    pub fn output_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.outputs.names()
    }

    /// The names of the classes that the model stores. The list is empty if it has none.
    pub fn labels(&self) -> Result<Vec<String>> {
        let raw = self.settled();
        // SAFETY: each label is a C string that lives as long as the network.
        let owned = |label| unsafe { CStr::from_ptr(label) }.to_string_lossy().into_owned();
        Ok(raw.names(raw.api.LITE_get_model_labels)?.into_iter().map(owned).collect())
    }

    /// The options for pictures that the model stores, as JSON.
    ///
    /// If they have a `picture_input`, the model takes decoded pictures of any size, as bytes of
    /// the shape `[n, height, width, channels]`, and applies the other options itself.
    pub fn preprocessing(&self) -> Result<Option<String>> {
        let (raw, mut text) = (self.settled(), ptr::null());
        // SAFETY: `text` is writable.
        unsafe { call!(raw.api, LITE_get_model_preprocessing(raw.raw, &mut text)) }?;
        // SAFETY: it is a C string that lives as long as the network.
        let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
        Ok((!text.is_empty()).then(|| text.into_owned()))
    }

    /// The tensor that a run reads. It starts in the dumped shape, and keeps its values.
    pub fn input(&mut self, name: &str) -> Result<Input<'_>> {
        self.settled();
        self.inputs.find("input", name).map(Tensor::wrap)
    }

    /// The tensor that the last run wrote, or that run's error.
    pub fn output(&self, name: &str) -> Result<TensorView<'_>> {
        self.worker.settle()?;
        self.outputs.find("output", name).map(Tensor::wrap)
    }

    /// Takes an output with no copy. The next run writes to the memory that `tensor` had, if
    /// that is large enough.
    pub fn swap_output(&mut self, name: &str, tensor: &mut Tensor) -> Result<()> {
        self.worker.settle()?;
        Input::wrap(self.outputs.find("output", name)?).swap(tensor)
    }

    /// Computes the outputs from the inputs.
    pub fn run(&mut self) -> Result<()> {
        self.worker.run()
    }

    /// Starts a run on a thread of the network's, at once. The future works on any executor.
    ///
    /// Dropping or forgetting the future does not stop the run: the next use of the network's
    /// tensors waits for it, as does dropping the network.
    pub fn run_async(&mut self) -> Run<'_> {
        self.worker.start();
        Run { network: self }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("device", &self.device)
            .field("inputs", &Vec::from_iter(self.input_names()))
            .field("outputs", &Vec::from_iter(self.output_names()))
            .finish()
    }
}

/// The end of a run that [`Network::run_async`] started.
#[derive(Debug)]
#[must_use = "the run takes place anyway, but the next use of the network will block on it"]
pub struct Run<'a> {
    network: &'a mut Network,
}

impl Future for Run<'_> {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.network.worker.poll(context)
    }
}
