//! The files' names and contents.

use std::fs;
use std::path::{Path, PathBuf};

use prost::Message;

use super::key::Key;

/// Where a reason is cut, in bytes.
pub const MAX_REASON_LEN: usize = 1024;
/// The most memory that the files of one [`Class`] take, in bytes.
pub const MAX_BYTES: usize = 8 << 20;

pub(super) const FOLDER: &str = "udsink-reasons";

/// What a message's result was. Each class has its own room, so neither evicts the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Class {
    /// The sink diverted it.
    Fallback,
    /// It failed, and the engine may divert it when its retries run out.
    Failure,
}

impl Class {
    fn extension(self) -> &'static str {
        match self {
            Self::Fallback => "fallback",
            Self::Failure => "failure",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub(super) number: u64,
    pub(super) class: Class,
}

impl Name {
    pub(super) fn path(self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.{}", self.number, self.class.extension()))
    }

    fn parse(name: &str) -> Option<Self> {
        let (number, extension) = name.split_once('.')?;
        let mut classes = [Class::Fallback, Class::Failure].into_iter();
        Some(Self {
            number: number.parse().ok()?,
            class: classes.find(|class| class.extension() == extension)?,
        })
    }
}

/// The reason files in `folder`, oldest first.
pub(super) fn list(folder: &Path) -> Vec<Name> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<Name> = entries
        .map_while(Result::ok)
        // Opening a pipe could block.
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .filter_map(|entry| Name::parse(entry.file_name().to_str()?))
        .collect();
    names.sort_unstable();
    names
}

#[derive(Message)]
struct Entry {
    #[prost(fixed64, tag = "1")]
    key: u64,
    #[prost(string, tag = "2")]
    reason: String,
}

/// The start of `reason` that an entry holds.
pub fn truncate(reason: &str) -> &str {
    let mut ends = (0..=MAX_REASON_LEN.min(reason.len())).rev();
    ends.find_map(|end| reason.get(..end)).unwrap_or_default()
}

/// As many of `reasons` as fit in [`MAX_BYTES`].
pub(super) fn encode<'a>(reasons: impl IntoIterator<Item = (Key, &'a str)>) -> Vec<u8> {
    let (mut bytes, mut entry) = (Vec::new(), Entry::default());
    for (key, reason) in reasons {
        let whole = bytes.len();
        entry.key = key.0;
        truncate(reason).clone_into(&mut entry.reason);
        if entry.encode_length_delimited(&mut bytes).is_err() || bytes.len() > MAX_BYTES {
            bytes.truncate(whole);
            break;
        }
    }
    bytes
}

/// The entries up to the first that is damaged or cut short.
pub(super) fn decode(mut bytes: &[u8]) -> impl Iterator<Item = (Key, String)> {
    std::iter::from_fn(move || {
        let mut entry = Entry::decode_length_delimited(&mut bytes).ok()?;
        entry.reason.truncate(truncate(&entry.reason).len());
        Some((Key(entry.key), entry.reason))
    })
}
