//! Ready-made stages, which give each message a new value and pass it on to another sinker.

#[doc(inline)]
pub use udsink_avro::*;
