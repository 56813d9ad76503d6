//! The files that carry a reason from the primary sink to the fallback sink.
//!
//! The engine hands the fallback sink a message and no reason. The two containers share the socket
//! directory, so the primary's server leaves each reason there with a [`Writer`] before it answers
//! the batch, and the fallback's server looks it up with [`Reasons`].
//!
//! # Format
//!
//! The two sinks of a pod may be built on different releases, so this only ever gains fields.
//!
//! The folder `udsink-reasons` has files named `N.fallback` and `N.failure`, where `N` is a decimal
//! number that rises. Each is a series of length-delimited protobuf messages, with the fields
//! 1 `fixed64 key`, 2 `string text` and 3 `string kind`. If several files have an entry for a key,
//! the one with the highest number counts. An empty text or kind means that there is none.

mod file;
mod key;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use file::{Class, as_received};
pub use reader::Reasons;
pub(crate) use writer::{Held, Writer};
