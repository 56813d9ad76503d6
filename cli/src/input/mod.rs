//! The messages that `--input` names, in each `--format`.

mod binary;
mod entry;
mod error;
mod file;
mod format;
mod json;
mod kcat;
mod mismatch;
mod reader;
mod record;
mod source;
#[cfg(test)]
mod tests;
mod time;
mod values;

pub(crate) use self::file::{is_at, open};
pub(crate) use self::{entry::Entry, error::Error, format::Format, reader::Reader};
