//! A shape and a data type.

use std::fmt;

use lite_sys::{LAYOUT_MAX_DIM, LiteLayout};

use crate::element::DataType;
use crate::error::{Error, Result, invalid};

/// A shape of up to 7 sizes, and a data type. A tensor with the shape `[]` holds nothing yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Zero from `rank` on, so that equal layouts compare equal.
    sizes: [usize; LAYOUT_MAX_DIM],
    rank: usize,
    data_type: DataType,
}

impl Layout {
    /// Fails with more than 7 sizes, or more bytes than a Rust slice can have.
    pub fn new(shape: &[usize], data_type: DataType) -> Result<Self> {
        let mut sizes = [0; LAYOUT_MAX_DIM];
        sizes
            .get_mut(..shape.len())
            .ok_or_else(|| invalid!("{shape:?} has more than {LAYOUT_MAX_DIM} sizes"))?
            .copy_from_slice(shape);
        shape
            .iter()
            .try_fold(data_type.size(), |bytes, &size| bytes.checked_mul(size.max(1)))
            .filter(|&bytes| isize::try_from(bytes).is_ok())
            .ok_or_else(|| invalid!("{shape:?} is too large for a shape"))?;
        Ok(Self { sizes, rank: shape.len(), data_type })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }

    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        if self.rank == 0 { 0 } else { self.shape().iter().product() }
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of all elements.
    pub fn byte_len(&self) -> usize {
        self.len() * self.data_type.size()
    }

    pub(crate) fn to_raw(self) -> LiteLayout {
        LiteLayout { shapes: self.sizes, ndim: self.rank, data_type: self.data_type.to_raw() }
    }

    pub(crate) fn from_raw(raw: &LiteLayout) -> Result<Self> {
        let shape = raw.shapes.get(..raw.ndim);
        let shape =
            shape.ok_or_else(|| Error::Failed(format!("a tensor has {} axes", raw.ndim)))?;
        Self::new(shape, DataType::from_raw(raw.data_type)?)
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{:?}", self.data_type, self.shape())
    }
}
