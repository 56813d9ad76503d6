//! Splits a JSON object into its fields, and leaves each value as it was written.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;
use udsink_core::{Poison, convert};

use crate::value::unquote;

/// The most that PostgreSQL takes with one statement.
const MAX_LEN: usize = 1 << 30;

/// Where the name of each field is, with its quotes.
type Names = SmallVec<[Range<u32>; 12]>;

/// A valid JSON object. It may share its memory with the message.
#[derive(Debug, Clone)]
pub(crate) struct JsonRow {
    json: Bytes,
    names: Names,
}

impl JsonRow {
    pub(crate) fn new(json: Bytes) -> Result<Self, Poison> {
        let names = names(&json)?;
        Ok(Self { json, names })
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let json = str::from_utf8(&self.json).expect("the row has been checked");
        self.names.iter().enumerate().map(move |(index, name)| {
            let next = self.names.get(index + 1);
            let end = next.map_or(json.len(), |next| next.start as usize);
            let (quoted_name, rest) = json[name.start as usize..end].split_at(name.len());
            Field { quoted_name, rest }
        })
    }
}

/// One of a row's fields.
pub(crate) struct Field<'a> {
    quoted_name: &'a str,
    /// From the name's end to the next name's start, or to the row's end.
    rest: &'a str,
}

impl<'a> Field<'a> {
    /// A name that no column could have stays as JSON.
    #[inline]
    pub(crate) fn name(&self) -> Cow<'a, str> {
        unquote(self.quoted_name).unwrap_or(self.quoted_name.into())
    }

    /// The value as JSON, which is between the colon and the comma or the brace.
    #[inline]
    pub(crate) fn json(&self) -> &'a str {
        let around = self.rest.trim_ascii();
        around[1..around.len() - 1].trim_ascii()
    }
}

/// Checks the whole row. A value is what lies between two names: asking the parser for it would take
/// twice as long, and no call starts until the whole batch has been through here.
fn names(json: &[u8]) -> Result<Names, Poison> {
    if json.len() > MAX_LEN {
        return Err(Poison::new("the row is over 1 GiB").kind("too_large"));
    }
    let range = |name: &str| {
        let start = name.as_ptr().addr() - json.as_ptr().addr();
        start as u32..(start + name.len()) as u32
    };
    let text = str::from_utf8(json);
    // A name is quickest to read as a `&str`, which works unless it has an escape.
    if let Ok(Ok(Object(names))) = text.map(serde_json::from_str::<Object<&str>>) {
        let with_quotes = |inside: Range<u32>| inside.start - 1..inside.end + 1;
        return Ok(names.iter().map(|name| with_quotes(range(name))).collect());
    }
    let Object(names) = convert::parse_json::<Object<&RawValue>>(json)?;
    if let Err(error) = text {
        return Err(Poison::new(format!("the row is not UTF-8: {error}")).kind("invalid_utf8"));
    }
    Ok(names.iter().map(|name| range(name.get())).collect())
}

/// A JSON object's names.
struct Object<N>(SmallVec<[N; 12]>);

impl<'a, N: Deserialize<'a>> Deserialize<'a> for Object<N> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(SmallVec::new()))
    }
}

impl<'a, N: Deserialize<'a>> Visitor<'a> for Object<N> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a field for each column")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, IgnoredAny)) = map.next_entry()? {
            self.0.push(name);
        }
        Ok(self)
    }
}
