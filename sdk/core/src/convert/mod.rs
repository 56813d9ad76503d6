//! Converters turn a message's bytes into the value that a handler wants.
//!
//! A message that its converter refuses is [`Poison`](crate::Poison). The module `udsink::convert`
//! has the guide, and the converters that need a feature.

mod chain;
mod value;

pub use ::bytes::Bytes;

pub use self::chain::{Boxed, Convert, boxed, from_fn};
pub use self::value::{bytes, f64, i64, json, parse_json, utf8};
