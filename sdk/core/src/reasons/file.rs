//! The files' names and contents.

use std::path::{Path, PathBuf};
use std::{fs, io};

use prost::Message;

use super::key::key;
use crate::text::truncate;
use crate::{Datum, Outcome};

/// Where a reason's text is cut, in bytes.
const TEXT_LEN: usize = 1024;
/// Where its kind is cut.
const KIND_LEN: usize = 128;
/// The kind of a failure's text. The engine diverts a message that failed only when its retries
/// have run out.
const RETRIES_EXHAUSTED: &str = "retries_exhausted";
/// The most memory that the files of one [`Class`] take, in bytes.
pub(super) const MAX_BYTES: usize = 8 << 20;

pub(super) const FOLDER: &str = "udsink-reasons";

/// What a message's result was. Each class has its own room, so neither evicts the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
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
pub(super) fn list(folder: &Path) -> io::Result<Vec<Name>> {
    let mut names: Vec<Name> = fs::read_dir(folder)?
        .map_while(Result::ok)
        // Opening a pipe could block.
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .filter_map(|entry| Name::parse(entry.file_name().to_str()?))
        .collect();
    names.sort_unstable();
    Ok(names)
}

#[derive(Message)]
struct Entry {
    #[prost(fixed64, tag = "1")]
    key: u64,
    #[prost(string, tag = "2")]
    text: String,
    #[prost(string, tag = "3")]
    kind: String,
}

/// A reason as the fallback sink gets it.
pub(crate) fn as_received(class: Class, text: &str, kind: &str) -> Outcome {
    let kind = match class {
        Class::Fallback => truncate(kind, KIND_LEN),
        Class::Failure => RETRIES_EXHAUSTED,
    };
    Outcome::fallback_from(truncate(text, TEXT_LEN), kind)
}

/// As many of the outcomes' reasons as fit in [`MAX_BYTES`], and how many that is.
pub(super) fn encode(outcomes: &[(&Datum, &Outcome)]) -> (Vec<u8>, usize) {
    let mut bytes = Vec::new();
    let mut entry = Entry::default();
    for (count, (datum, outcome)) in outcomes.iter().enumerate() {
        let whole = bytes.len();
        let text = outcome.error().or(outcome.reason()).unwrap_or_default();
        let kind = outcome.reason_kind().unwrap_or_default();
        entry.key = key(datum);
        truncate(text, TEXT_LEN).clone_into(&mut entry.text);
        truncate(kind, KIND_LEN).clone_into(&mut entry.kind);
        if entry.encode_length_delimited(&mut bytes).is_err() || bytes.len() > MAX_BYTES {
            bytes.truncate(whole);
            return (bytes, count);
        }
    }
    (bytes, outcomes.len())
}

/// The entries by key, up to the first that is damaged or cut short.
pub(super) fn decode(class: Class, mut bytes: &[u8]) -> impl Iterator<Item = (u64, Outcome)> {
    std::iter::from_fn(move || {
        let entry = Entry::decode_length_delimited(&mut bytes).ok()?;
        Some((entry.key, as_received(class, &entry.text, &entry.kind)))
    })
}
