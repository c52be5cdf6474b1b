//! The one error type.

use std::fmt;

/// Why a call failed. The text says what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The library is missing, does not start, or is not one that this crate can use.
    Load(String),
    /// The crate refused an argument: a name, shape, range or element type.
    InvalidInput(String),
    /// The library refused or failed: a bad model, a missing device, a failed pass.
    Failed(String),
}

/// A value, or an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Load(text) | Self::InvalidInput(text) | Self::Failed(text)) = self;
        f.write_str(text)
    }
}

impl std::error::Error for Error {}

macro_rules! invalid {
    ($($text:tt)*) => { $crate::Error::InvalidInput(format!($($text)*)) };
}
pub(crate) use invalid;
