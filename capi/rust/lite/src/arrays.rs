//! Tensors as `ndarray` arrays.

use ndarray::{ArrayBase, ArrayViewD, ArrayViewMutD, Data, Dimension, IxDyn};

use crate::access::Writable;
use crate::element::Element;
use crate::error::{Result, invalid};
use crate::tensor::Tensor;

impl Tensor {
    /// A copy of an array of any strides, on the host. An array with no axes gets the shape `[1]`.
    pub fn from_array<T, S, D>(array: &ArrayBase<S, D>) -> Result<Self>
    where
        T: Element,
        S: Data<Elem = T>,
        D: Dimension,
    {
        let shape = if array.ndim() == 0 { &[1] } else { array.shape() };
        match array.as_slice() {
            Some(values) => Self::from_slice(shape, values),
            None => Self::from_slice(shape, &array.iter().copied().collect::<Vec<_>>()),
        }
    }
}

impl<A> Tensor<A> {
    /// [`as_slice`](Self::as_slice) in the tensor's shape.
    pub fn as_array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.axes()?, self.as_slice()?).map_err(|error| invalid!("{error}"))
    }

    /// To `ndarray`, no axes would mean one element.
    fn axes(&self) -> Result<IxDyn> {
        Ok(match self.layout()?.shape() {
            [] => IxDyn(&[0]),
            shape => IxDyn(shape),
        })
    }
}

impl<A: Writable> Tensor<A> {
    /// [`as_mut_slice`](Self::as_mut_slice) in the tensor's shape.
    pub fn as_array_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        ArrayViewMutD::from_shape(self.axes()?, self.as_mut_slice()?)
            .map_err(|error| invalid!("{error}"))
    }
}
