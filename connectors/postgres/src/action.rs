use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use smallvec::SmallVec;
use udsink_core::{Message, Outcome, Poison, convert};

use crate::finite;
use crate::value::unquote;

/// PostgreSQL's limit for all that one statement is sent.
const MAX_LEN: usize = 1 << 30;

/// Where the name of each field is in a row's JSON, with its quotes.
type Names = SmallVec<[Range<u32>; 12]>;

/// What a message does to the table, for [`PostgresTable::actions`](crate::PostgresTable::actions).
///
/// A row is anything that serializes as a JSON object, with a field for each column that it sets.
///
/// ```
/// use serde_json::json;
/// use udsink::sinks::RowAction;
///
/// let write = RowAction::write(&json!({"id": 7, "name": "Ada"}))?;
/// let delete = RowAction::delete(&json!({"id": 7}))?;
/// assert!(RowAction::write(&[7]).is_err());
/// # Ok::<(), udsink::BoxError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RowAction {
    /// Valid JSON. It may share its memory with the message.
    json: Bytes,
    names: Names,
    pub(crate) is_delete: bool,
    confirmation: Option<Box<Message>>,
}

impl RowAction {
    /// Inserts the row or, if it has the key of one that is there, updates that one.
    ///
    /// A float that is infinite or not a number is an error, because JSON would turn it into
    /// `null`. To store one, give it as a string, such as `"NaN"`.
    pub fn write(row: &impl Serialize) -> Result<Self, Poison> {
        let refuse = |error| {
            Poison::new(format!("the row cannot be serialized: {error}")).kind("invalid_value")
        };
        let json = serde_json::to_string(row).map_err(refuse)?;
        if json.contains("null") {
            finite::check(row).map_err(refuse)?;
        }
        Self::shared(json.into())
    }

    /// Like [`write`](Self::write), for a row that is JSON already. Its numbers keep every digit.
    pub fn json(row: &[u8]) -> Result<Self, Poison> {
        Self::shared(Bytes::copy_from_slice(row))
    }

    /// Deletes the row that has this one's key, if there is one.
    ///
    /// It needs the key's fields, and the [version](crate::PostgresTable::version) if the table has
    /// one. Other fields are ignored.
    pub fn delete(row: &impl Serialize) -> Result<Self, Poison> {
        let mut action = Self::write(row)?;
        action.is_delete = true;
        Ok(action)
    }

    /// Sends this message to the on-success sink once the action is committed.
    ///
    /// Older engines would drop it, so call
    /// [`with_minimum_numaflow_version("1.8.1")`](udsink_core::Server::with_minimum_numaflow_version).
    pub fn confirm(mut self, message: Message) -> Self {
        self.confirmation = Some(Box::new(message));
        self
    }

    /// Like [`json`](Self::json), with no copy.
    pub(crate) fn shared(json: Bytes) -> Result<Self, Poison> {
        Ok(Self {
            names: names(&json)?,
            json,
            is_delete: false,
            confirmation: None,
        })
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

    pub(crate) fn outcome(&self) -> Outcome {
        match &self.confirmation {
            Some(message) => Outcome::on_success(Some(Message::clone(message))),
            None => Outcome::success(),
        }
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
