//! The types of a tensor's elements.

use lite_sys as sys;

use crate::error::{Error, Result};

/// What a tensor holds. Each is named after its [`Element`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DataType {
    F32,
    F16,
    I32,
    I16,
    I8,
    U16,
    U8,
    Bool,
    F64,
    I64,
    U64,
    U32,
}

impl DataType {
    /// The bytes of one element.
    pub const fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 | Self::U64 => 8,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::I8 | Self::U8 | Self::Bool => 1,
        }
    }

    pub(crate) fn to_raw(self) -> sys::LiteDataType {
        match self {
            Self::F32 => sys::LITE_FLOAT,
            Self::F16 => sys::LITE_HALF,
            Self::I32 => sys::LITE_INT,
            Self::I16 => sys::LITE_INT16,
            Self::I8 => sys::LITE_INT8,
            Self::U16 => sys::LITE_UINT16,
            Self::U8 => sys::LITE_UINT8,
            Self::Bool => sys::LITE_BOOL,
            Self::F64 => sys::LITE_DOUBLE,
            Self::I64 => sys::LITE_INT64,
            Self::U64 => sys::LITE_UINT64,
            Self::U32 => sys::LITE_UINT,
        }
    }

    pub(crate) fn from_raw(raw: sys::LiteDataType) -> Result<Self> {
        use DataType::*;
        [F32, F16, I32, I16, I8, U16, U8, Bool, F64, I64, U64, U32]
            .into_iter()
            .find(|known| known.to_raw() == raw)
            .ok_or_else(|| Error::Failed(format!("the library names an unknown data type, {raw}")))
    }
}

/// A Rust type that a tensor can hold. Other crates cannot add to them.
pub trait Element: Copy + Send + Sync + 'static + sealed::Sealed {
    /// The data type of a tensor of these.
    const DATA_TYPE: DataType;
}

mod sealed {
    /// Only for types with no padding in which any bits are a value, and for `bool`, whose bytes
    /// are checked before each view.
    pub trait Sealed {}
}

macro_rules! elements {
    ($($element:ty => $data_type:ident),*) => {$(
        impl sealed::Sealed for $element {}
        impl Element for $element {
            const DATA_TYPE: DataType = DataType::$data_type;
        }
        const _: () = assert!(size_of::<$element>() == DataType::$data_type.size());
    )*};
}

elements!(f32 => F32, i32 => I32, i16 => I16, i8 => I8, u16 => U16, u8 => U8, bool => Bool);
elements!(f64 => F64, i64 => I64, u64 => U64, u32 => U32);
#[cfg(feature = "half")]
elements!(half::f16 => F16);
