//! Runs MegEngine `.mge` dumps on ONNX Runtime, through lite's C library.
//!
//! ```
//! # std::env::set_current_dir("../../..").unwrap();
//! let mut network = lite::Network::builder().build("models/digits.mge")?;
//! network.input("pixels")?.copy_from_slice(&[0.0f32; 64])?;
//! network.run()?;
//! let probabilities = network.output("probabilities")?;
//! assert_eq!(probabilities.as_slice::<f32>()?.len(), 10);
//! # Ok::<(), lite::Error>(())
//! ```
//!
//! The first call that needs the library loads it: the one that `LITE_LIB_PATH` names, or else
//! that of the lite which `python3` has installed. Without one, the call returns [`Error::Load`].
//!
//! With the feature `runtime`, the program holds lite's C runtime instead, and needs no Python. That
//! loads the files of `lite-run compile`.
//!
//! The feature `ndarray` adds array views of tensors, and `half` makes `half::f16` an [`Element`].

pub mod access;
#[cfg(feature = "ndarray")]
mod arrays;
mod builder;
mod ciphers;
mod device;
mod element;
mod error;
mod handle;
mod layout;
mod library;
mod network;
mod options;
mod pool;
mod slice;
mod tensor;
mod worker;

pub use builder::NetworkBuilder;
pub use ciphers::set_decryption_key;
pub use device::{Device, cpu_count, gpu_count};
pub use element::{DataType, Element};
pub use error::{Error, ErrorKind, Result};
pub use layout::Layout;
pub use library::load;
pub use network::{Network, Run};
pub use options::Precision;
pub use pool::{Block, TensorPool};
pub use slice::Slice;
pub use tensor::{Input, Tensor, TensorView, TensorViewMut};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/rust.md")]
struct Manual;
