//! Raw declarations of lite's C library. The headers in `lite-c/` document each name.
//!
//! By default nothing is linked: [`locate`] finds the library and [`Api::open`] loads it, at run
//! time. The feature `runtime` builds the C runtime and links it, as `Api::LINKED`.

mod functions;
mod locate;
mod types;

pub use functions::Api;
pub use locate::locate;
pub use types::*;
