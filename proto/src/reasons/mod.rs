//! Why a message went to the fallback sink.
//!
//! The engine hands the fallback sink a message and no reason. So a udsink primary sink leaves each
//! reason in the socket directory, with a [`Writer`], before it answers the batch. The fallback
//! sink's server, or a tool that plays the engine, looks it up with a [`Reader`]:
//!
//! ```
//! use udsink_proto::reasons::{Class, Key, Reader, Writer};
//! use udsink_proto::sink::v1::sink_request::Request;
//!
//! # let dir = tempfile::tempdir()?;
//! # let socket_dir = dir.path();
//! let request = Request { id: "in-7-0".into(), value: b"seven".into(), ..Request::default() };
//! // The primary sink's part.
//! Writer::new(socket_dir).write(Class::Fallback, [(Key::of(&request), "not a number")])?;
//!
//! // Once the primary sink has answered, and before its stream's next new batch:
//! let mut reasons = Reader::open(socket_dir);
//! assert_eq!(reasons.get(Key::of(&request)), Some("not a number"));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A reader sees the files that were there when it was opened, so open one for each batch. A reason
//! is only a hint: a sink on another SDK leaves none, and neither does one whose directory is full.
//!
//! # Format
//!
//! The folder `udsink-reasons` has files named `N.fallback` and `N.failure`, where `N` is a decimal
//! number that rises. Each is a series of length-delimited protobuf messages, with the fields
//! 1 `fixed64 key` and 2 `string reason`. A key's entry in the file with the highest number counts,
//! and an empty reason means that there is none.

mod file;
mod key;
mod reader;
mod writer;

pub use file::{Class, MAX_BYTES, MAX_REASON_LEN, truncate};
pub use key::Key;
pub use reader::Reader;
pub use writer::{Held, Writer};
