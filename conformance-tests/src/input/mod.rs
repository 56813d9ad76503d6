//! The input formats of the `udsink` command.
//!
//! ```
//! use udsink_conformance::input::{Format, Reader};
//!
//! let file = r#"{"keys": ["eu"], "value": {"order": 1}}"#;
//! for entry in Reader::new(file.as_bytes(), Format::Records) {
//!     let entry = entry?;
//!     assert_eq!(entry.line, 1);
//!     assert_eq!(entry.request.value, br#"{"order":1}"#);
//! }
//! # Ok::<(), udsink_conformance::input::Error>(())
//! ```

mod doubt;
mod entry;
mod error;
mod format;
mod json;
mod kcat;
mod reader;
mod record;
mod source;
mod time;
mod values;

pub use self::format::{Format, UnknownFormat};
pub use self::{entry::Entry, error::Error, reader::Reader};
