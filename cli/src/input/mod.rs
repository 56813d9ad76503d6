//! The messages that `--input` names, in each `--format`.

mod entry;
mod error;
mod file;
mod format;
mod json;
mod kcat;
mod reader;
mod record;
mod source;
#[cfg(test)]
mod tests;
mod time;
mod values;
mod warning;

pub(crate) use self::file::{is_at, open};
pub(crate) use self::{entry::Entry, error::Error, format::Format, reader::Reader};
