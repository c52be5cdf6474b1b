//! The one error type.

use std::fmt;

use lite_sys as sys;

/// Why a call failed. The text says what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The library is missing, does not start, or is not one that this crate can use.
    Load(String),
    /// The crate refused an argument: a name, shape, range or element type.
    InvalidInput(String),
    /// The library refused or failed: a bad model, a missing device, a failed run.
    /// [`Error::kind`] tells which.
    Failed(String),
}

/// What kind of thing went wrong, whether the crate or the library found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are no model, are damaged, or cannot be decrypted.
    InvalidModel,
    /// The model is sound, but holds something that lite cannot run exactly.
    Unsupported,
    /// An argument, or an input's name, type or shape, does not fit.
    InvalidInput,
    /// The device cannot be used on this machine.
    DeviceUnavailable,
    /// A run stopped before it gave its outputs. The network stays usable.
    RunFailed,
    /// A run needs more memory than its limit or its device allows.
    OutOfMemory,
    /// A file cannot be read or written.
    File,
    /// The library is missing, does not start, or has stopped.
    NotRunning,
    /// None of the others.
    Other,
}

/// Programs match `Failed` with its one field, so the kind travels as the first words of the text.
const KINDS: [(sys::LiteErrorKind, ErrorKind, &str); 8] = [
    (sys::LITE_ERROR_INVALID_MODEL, ErrorKind::InvalidModel, "invalid model: "),
    (sys::LITE_ERROR_UNSUPPORTED, ErrorKind::Unsupported, "unsupported: "),
    (sys::LITE_ERROR_INVALID_INPUT, ErrorKind::InvalidInput, "invalid input: "),
    (sys::LITE_ERROR_DEVICE_UNAVAILABLE, ErrorKind::DeviceUnavailable, "device unavailable: "),
    (sys::LITE_ERROR_RUN_FAILED, ErrorKind::RunFailed, "run failed: "),
    (sys::LITE_ERROR_OUT_OF_MEMORY, ErrorKind::OutOfMemory, "out of memory: "),
    (sys::LITE_ERROR_FILE, ErrorKind::File, "file error: "),
    (sys::LITE_ERROR_NOT_RUNNING, ErrorKind::NotRunning, "not running: "),
];

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Load(_) => ErrorKind::NotRunning,
            Self::InvalidInput(_) => ErrorKind::InvalidInput,
            Self::Failed(text) => KINDS
                .iter()
                .find(|(_, _, label)| text.starts_with(label))
                .map_or(ErrorKind::Other, |&(_, kind, _)| kind),
        }
    }

    pub(crate) fn of_library(kind: sys::LiteErrorKind, text: &str) -> Self {
        let label = KINDS.iter().find(|(raw, ..)| *raw == kind).map_or("", |&(.., label)| label);
        Self::Failed(format!("{label}{text}"))
    }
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
