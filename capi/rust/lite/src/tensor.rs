//! Tensors, owned and borrowed.
//!
//! Memory is writable through one `Tensor` at a time: every view borrows what it was made from,
//! as a slice would. Nothing about a tensor is cached, so nothing goes stale.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::{fmt, slice};

use crate::access::{Bound, Exclusive, Owned, Resizable, Shared, Writable};
use crate::device::Device;
use crate::element::{DataType, Element};
use crate::error::{Error, Result, invalid};
use crate::handle::Handle;
use crate::layout::Layout;
use crate::slice::Slice;

/// Elements of one type in a shape, on the host or a GPU. `A` is its [access](crate::access).
pub struct Tensor<A = Owned> {
    pub(crate) handle: Handle,
    access: PhantomData<A>,
}

/// A borrowed tensor, or part of one, to read.
pub type TensorView<'a> = Tensor<Shared<'a>>;

/// A borrowed tensor, or part of one, to read and write. Its layout is fixed.
pub type TensorViewMut<'a> = Tensor<Exclusive<'a>>;

/// An input of a network, to read, write and resize.
pub type Input<'a> = Tensor<Bound<'a>>;

impl Tensor {
    /// Zeros on the host.
    pub fn zeros(layout: Layout) -> Result<Self> {
        Self::zeros_on(layout, Device::Cpu)
    }

    /// Zeros in a device's memory.
    pub fn zeros_on(layout: Layout, device: Device) -> Result<Self> {
        Handle::new(layout, device, false).map(Self::wrap)
    }

    /// Zeros in page-locked host memory, which the GPU of this number copies faster.
    pub fn zeros_pinned(layout: Layout, gpu: u32) -> Result<Self> {
        Handle::new(layout, Device::Cuda(gpu), true).map(Self::wrap)
    }

    /// A copy of `values`, in row-major order, on the host.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        let layout = Layout::new(shape, T::DATA_TYPE)?;
        check_len(layout, values.len())?;
        let mut tensor = Self::zeros(layout)?;
        tensor.as_mut_slice()?.copy_from_slice(values);
        Ok(tensor)
    }

    /// A tensor on memory that lite did not allocate, and will not free.
    ///
    /// # Safety
    ///
    /// `data` must point to `layout.byte_len()` initialised, writable bytes on `device`. They must
    /// stay valid, and be used through no other pointer, as long as anything has them: this
    /// tensor, a pool made of it, or a network or tensor that they reach by swapping.
    pub unsafe fn from_raw_parts(
        data: *mut c_void,
        layout: Layout,
        device: Device,
    ) -> Result<Self> {
        let mut handle = Handle::new(Layout::new(&[], layout.data_type())?, device, false)?;
        // SAFETY: the caller vouches for the memory.
        unsafe { handle.reset(layout, data) }?;
        Ok(Self::wrap(handle))
    }

    /// The parts joined along an axis, in a new tensor on `device`.
    pub fn concat(parts: &[TensorView<'_>], axis: usize, device: Device) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.handle).collect();
        Handle::concat(&parts, axis, device).map(Self::wrap)
    }
}

impl<A> Tensor<A> {
    /// The caller answers for `A`: that nothing else uses the memory in a way that `A` excludes.
    pub(crate) fn wrap(handle: Handle) -> Self {
        Self { handle, access: PhantomData }
    }

    /// The present shape and data type.
    pub fn layout(&self) -> Result<Layout> {
        self.handle.layout()
    }

    /// Where the memory is; for pinned host memory, the GPU that it serves.
    pub fn device(&self) -> Result<Device> {
        self.handle.device()
    }

    /// Whether the CPU can read the memory.
    pub fn is_host(&self) -> Result<bool> {
        Ok(self.handle.is_pinned()? || self.device()? == Device::Cpu)
    }

    /// Whether the elements lie in row-major order with no gaps. Only a slice's may not.
    pub fn is_contiguous(&self) -> Result<bool> {
        self.handle.is_contiguous()
    }

    /// All of the tensor, to read.
    pub fn view(&self) -> TensorView<'_> {
        Tensor::wrap(self.handle.alias())
    }

    /// Part of the tensor, to read. Axes that `slices` does not reach stay whole.
    pub fn slice(&self, slices: &[Slice]) -> Result<TensorView<'_>> {
        self.handle.slice(slices).map(Tensor::wrap)
    }

    /// The elements. Fails for another type, for GPU memory and for a strided view.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let (data, len) = self.elements()?;
        // SAFETY: `elements` checked type, alignment and values. While `self` is borrowed, nothing
        // can write or move the memory.
        Ok(unsafe { slice::from_raw_parts(data.as_ptr(), len) })
    }

    /// The bytes of the elements, of any type. Fails for GPU memory and for a strided view.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        let (data, len) = self.bytes(self.layout()?)?;
        // SAFETY: these are the tensor's initialised bytes. While `self` is borrowed, nothing can
        // write or move them.
        Ok(unsafe { slice::from_raw_parts(data.as_ptr(), len) })
    }

    /// The address of the first element, in GPU memory if that is where the tensor is.
    pub fn as_ptr(&self) -> Result<*const c_void> {
        Ok(self.handle.address()?.cast_const())
    }

    /// A copy of the elements in row-major order, from any device and any view.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.is_viewable()? {
            return Ok(self.as_slice()?.to_vec());
        }
        Ok(self.to_device(Device::Cpu)?.as_slice()?.to_vec())
    }

    /// A contiguous copy on a device, which may be the tensor's own.
    pub fn to_device(&self, device: Device) -> Result<Tensor> {
        let mut copy = Tensor::zeros_on(self.layout()?, device)?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    fn is_viewable(&self) -> Result<bool> {
        Ok(self.is_host()? && self.is_contiguous()?)
    }

    /// The start and length of the memory, if it is one run of bytes on the host.
    fn bytes(&self, layout: Layout) -> Result<(NonNull<u8>, usize)> {
        if layout.is_empty() {
            return Ok((NonNull::dangling(), 0));
        }
        if !self.is_host()? {
            return Err(invalid!("GPU memory cannot be viewed; copy it with to_vec or to_device"));
        }
        if !self.is_contiguous()? {
            return Err(invalid!("the view is strided; copy it with to_vec or to_device"));
        }
        let data = NonNull::new(self.handle.address()?.cast());
        Ok((
            data.ok_or_else(|| Error::Failed("the tensor has no memory".into()))?,
            layout.byte_len(),
        ))
    }

    /// The start and number of the elements, if they make a valid `[T]`.
    fn elements<T: Element>(&self) -> Result<(NonNull<T>, usize)> {
        let layout = self.layout()?;
        check_type(layout, T::DATA_TYPE)?;
        if layout.is_empty() {
            return Ok((NonNull::dangling(), 0));
        }
        let data = self.bytes(layout)?.0.cast::<T>();
        if !data.is_aligned() {
            return Err(invalid!("the memory at {data:p} is not aligned for {layout:?}"));
        }
        // A new layout keeps the old bytes, which may be any.
        if T::DATA_TYPE == DataType::Bool && self.as_bytes()?.iter().any(|&byte| byte > 1) {
            return Err(invalid!("the tensor has bytes that are neither false nor true"));
        }
        Ok((data, layout.len()))
    }
}

impl<A: Writable> Tensor<A> {
    /// All of the tensor, to write.
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        Tensor::wrap(self.handle.alias())
    }

    /// Part of the tensor, to write. Axes that `slices` does not reach stay whole.
    pub fn slice_mut(&mut self, slices: &[Slice]) -> Result<TensorViewMut<'_>> {
        self.handle.slice(slices).map(Tensor::wrap)
    }

    /// The elements. Fails for another type, for GPU memory and for a strided view.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        let (data, len) = self.elements()?;
        // SAFETY: `elements` checked type, alignment and values. A writable tensor is the only way
        // to its memory, and is borrowed exclusively.
        Ok(unsafe { slice::from_raw_parts_mut(data.as_ptr(), len) })
    }

    /// The bytes of the elements, of any type. Fails for GPU memory and for a strided view.
    pub fn as_mut_bytes(&mut self) -> Result<&mut [u8]> {
        let (data, len) = self.bytes(self.layout()?)?;
        // SAFETY: these are the tensor's initialised bytes. A writable tensor is the only way to
        // them, and is borrowed exclusively.
        Ok(unsafe { slice::from_raw_parts_mut(data.as_ptr(), len) })
    }

    /// The address of the first element, in GPU memory if that is where the tensor is.
    pub fn as_mut_ptr(&mut self) -> Result<*mut c_void> {
        self.handle.address()
    }

    /// Sets every element to zero.
    pub fn fill_zero(&mut self) -> Result<()> {
        if self.layout()?.is_empty() { Ok(()) } else { self.handle.fill_zero() }
    }

    /// Copies a tensor of this data type, from any device. A view must have its shape already;
    /// an owned tensor or an input takes it.
    pub fn copy_from<B>(&mut self, source: &Tensor<B>) -> Result<()> {
        let (own, given) = (self.layout()?, source.layout()?);
        check_type(own, given.data_type())?;
        if own != given {
            if !A::RESIZABLE {
                return Err(invalid!("a view of {own:?} cannot take {given:?}"));
            }
            self.handle.set_layout(given)?;
        }
        if given.is_empty() { Ok(()) } else { self.handle.copy_from(&source.handle) }
    }

    /// Overwrites the elements in row-major order, on any device and in any view.
    pub fn copy_from_slice<T: Element>(&mut self, values: &[T]) -> Result<()> {
        let layout = self.layout()?;
        check_type(layout, T::DATA_TYPE)?;
        check_len(layout, values.len())?;
        // Bools that are about to be overwritten need not be valid, so they are not viewed.
        if T::DATA_TYPE == DataType::Bool || !self.is_viewable()? {
            return self.copy_from(&Tensor::from_slice(layout.shape(), values)?);
        }
        self.as_mut_slice()?.copy_from_slice(values);
        Ok(())
    }
}

impl<A: Resizable> Tensor<A> {
    /// Takes a new shape and type. The bytes stay if they suffice; else zeros replace them.
    pub fn set_layout(&mut self, layout: Layout) -> Result<()> {
        self.handle.set_layout(layout)
    }

    /// Takes a shape of as many elements, in place. One size may be -1.
    pub fn reshape(&mut self, shape: &[isize]) -> Result<()> {
        self.handle.reshape(shape)
    }
}

impl Input<'_> {
    /// Feeds a tensor with no copy: the input takes its memory and shape, and gives it its own.
    pub fn swap(&mut self, tensor: &mut Tensor) -> Result<()> {
        check_type(self.layout()?, tensor.layout()?.data_type())?;
        self.handle.swap(&mut tensor.handle)
    }
}

impl<A> fmt::Debug for Tensor<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.layout(), self.device()) {
            (Ok(layout), Ok(device)) => write!(f, "Tensor({layout:?} on {device:?})"),
            _ => f.write_str("Tensor(..)"),
        }
    }
}

fn check_type(layout: Layout, given: DataType) -> Result<()> {
    if layout.data_type() != given {
        return Err(invalid!("the tensor holds {:?}, not {given:?}", layout.data_type()));
    }
    Ok(())
}

fn check_len(layout: Layout, given: usize) -> Result<()> {
    if layout.len() != given {
        return Err(invalid!("{layout:?} has {} elements, not {given}", layout.len()));
    }
    Ok(())
}
