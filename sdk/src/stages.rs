//! Ready-made stages, which give each message a new value and pass it on to another sinker.
#![allow(unused_imports, unreachable_pub)]

#[cfg(feature = "avro")]
#[doc(inline)]
pub use udsink_avro::*;
#[cfg(feature = "http")]
#[doc(inline)]
pub use udsink_http::stages::*;
