//! The library's tensor calls, with no notion of who may use the memory. `Tensor` adds that.

use std::ffi::{c_int, c_void};
use std::ptr;

use lite_sys::{self as sys, Api};

use crate::device::Device;
use crate::error::{Result, invalid};
use crate::layout::Layout;
use crate::library::{api, call, check, to_c_int};
use crate::slice::Slice;

/// A tensor of the library. It looks handles up in a table, so a stale one is an error; and it
/// keeps memory alive while any tensor uses it. No method here makes a reference to that memory.
pub(crate) struct Handle {
    api: &'static Api,
    raw: sys::LiteTensor,
    destroy: bool,
}

// SAFETY: the library ties no tensor to a thread.
unsafe impl Send for Handle {}
// SAFETY: the calls behind `&self` change no tensor, and any number of threads may make them.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn new(layout: Layout, device: Device, pinned: bool) -> Result<Self> {
        let (api, (device_type, device_id)) = (api()?, device.to_raw()?);
        let (layout, is_pinned_host) = (layout.to_raw(), pinned.into());
        let desc = sys::LiteTensorDesc { is_pinned_host, layout, device_type, device_id };
        let mut raw = ptr::null_mut();
        // SAFETY: the description is plain data, and `raw` is writable.
        unsafe { call!(api, LITE_make_tensor(desc, &mut raw)) }?;
        Ok(Self { api, raw, destroy: true })
    }

    /// A tensor that something else destroys.
    pub fn unowned(api: &'static Api, raw: sys::LiteTensor) -> Self {
        Self { api, raw, destroy: false }
    }

    pub fn alias(&self) -> Self {
        Self::unowned(self.api, self.raw)
    }

    pub fn concat(parts: &[&Self], axis: usize, device: Device) -> Result<Self> {
        if parts.is_empty() {
            return Err(invalid!("cannot join no tensors: the result would have no shape or type"));
        }
        let (api, (kind, id)) = (api()?, device.to_raw()?);
        let (count, axis) = (to_c_int(parts.len(), "a count")?, to_c_int(axis, "an axis")?);
        let mut parts: Vec<_> = parts.iter().map(|part| part.raw).collect();
        let mut raw = ptr::null_mut();
        // SAFETY: `parts` has `count` handles, which are only read, and `raw` is writable.
        unsafe {
            call!(api, LITE_tensor_concat(parts.as_mut_ptr(), count, axis, kind, id, &mut raw))
        }?;
        Ok(Self { api, raw, destroy: true })
    }

    fn get<T: Default>(
        &self,
        getter: unsafe extern "C" fn(sys::LiteTensor, *mut T) -> c_int,
    ) -> Result<T> {
        let mut value = T::default();
        // SAFETY: each getter writes one `T`, and `value` is writable.
        check(self.api, unsafe { getter(self.raw, &mut value) })?;
        Ok(value)
    }

    pub fn layout(&self) -> Result<Layout> {
        Layout::from_raw(&self.get(self.api.LITE_get_tensor_layout)?)
    }

    pub fn device(&self) -> Result<Device> {
        let kind = self.get(self.api.LITE_get_tensor_device_type)?;
        Device::from_raw(kind, self.get(self.api.LITE_get_tensor_device_id)?)
    }

    pub fn is_pinned(&self) -> Result<bool> {
        Ok(self.get(self.api.LITE_is_pinned_host)? != 0)
    }

    pub fn is_contiguous(&self) -> Result<bool> {
        Ok(self.get(self.api.LITE_is_memory_continue)? != 0)
    }

    pub fn address(&self) -> Result<*mut c_void> {
        let mut data = ptr::null_mut();
        // SAFETY: `data` is writable.
        unsafe { call!(self.api, LITE_get_tensor_memory(self.raw, &mut data)) }?;
        Ok(data)
    }

    pub fn slice(&self, slices: &[Slice]) -> Result<Self> {
        let layout = self.layout()?;
        let rank = layout.shape().len();
        if slices.len() > rank {
            return Err(invalid!("{layout:?} has no {} axes to slice", slices.len()));
        }
        let [mut start, mut end, mut step] = [[0; sys::LAYOUT_MAX_DIM]; 3];
        for (axis, &size) in layout.shape().iter().enumerate() {
            let slice = slices.get(axis).copied().unwrap_or(Slice::from(..));
            [start[axis], end[axis], step[axis]] = slice.within(size)?;
        }
        let (start, end, step) = (start.as_ptr(), end.as_ptr(), step.as_ptr());
        let mut raw = ptr::null_mut();
        // SAFETY: each array has at least `rank` items, and `raw` is writable.
        unsafe { call!(self.api, LITE_tensor_slice(self.raw, start, end, step, rank, &mut raw)) }?;
        Ok(Self { api: self.api, raw, destroy: true })
    }

    pub fn set_layout(&mut self, layout: Layout) -> Result<()> {
        // SAFETY: the layout is plain data. New memory is zeroed.
        unsafe { call!(self.api, LITE_set_tensor_layout(self.raw, layout.to_raw())) }
    }

    pub fn reshape(&mut self, shape: &[isize]) -> Result<()> {
        let sizes = shape.iter().map(|&size| to_c_int(size, "a size"));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let rank = to_c_int(sizes.len(), "a rank")?;
        // SAFETY: `sizes` has `rank` items.
        unsafe { call!(self.api, LITE_tensor_reshape(self.raw, sizes.as_ptr(), rank)) }
    }

    pub fn fill_zero(&mut self) -> Result<()> {
        // SAFETY: the library writes this tensor's own elements.
        unsafe { call!(self.api, LITE_tensor_fill_zero(self.raw)) }
    }

    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        // SAFETY: the library writes this tensor's own elements, or gives it new ones.
        unsafe { call!(self.api, LITE_tensor_copy(self.raw, source.raw)) }
    }

    /// Exchanges memory and layout with `other`, or on failure changes neither.
    pub fn swap(&mut self, other: &mut Self) -> Result<()> {
        let layout = self.layout()?;
        let (device, pinned) = (self.device()?, self.is_pinned()?);
        let mut former = Self::new(Layout::new(&[], layout.data_type())?, device, pinned)?;
        if layout.is_empty() {
            former.set_layout(layout)?;
        } else {
            former.share(self)?;
        }
        self.share(other)?;
        *other = former;
        Ok(())
    }

    fn share(&mut self, source: &Self) -> Result<()> {
        // SAFETY: the memory lives as long as either tensor does.
        unsafe { call!(self.api, LITE_tensor_share_memory_with(self.raw, source.raw)) }
    }

    /// # Safety
    ///
    /// As for `Tensor::from_raw_parts`.
    pub unsafe fn reset(&mut self, layout: Layout, data: *mut c_void) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { call!(self.api, LITE_reset_tensor(self.raw, layout.to_raw(), data)) }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.destroy {
            // SAFETY: aliases borrow the tensor that holds this handle, so none is left.
            // A failure can only leak.
            unsafe { (self.api.LITE_destroy_tensor)(self.raw) };
        }
    }
}
