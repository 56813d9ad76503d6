use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use udsink_core::{Message, Outcome, Poison, convert};

use crate::finite;
use crate::value::unquote;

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
    json: String,
    /// Where each field's name and value are in `json`.
    fields: Vec<[Range<usize>; 2]>,
    pub(crate) is_delete: bool,
    /// Whether it came while the table was known to need no order between rows.
    pub(crate) may_overtake: bool,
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
        Ok(Self::new(fields(json.as_bytes())?, json))
    }

    /// Like [`write`](Self::write), for a row that is JSON already. Its numbers keep every digit.
    pub fn json(row: &[u8]) -> Result<Self, Poison> {
        let fields = fields(row)?;
        let json = str::from_utf8(row).map_err(|error| Poison::new(error).kind("invalid_utf8"))?;
        Ok(Self::new(fields, json.to_owned()))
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

    fn new(fields: Vec<[Range<usize>; 2]>, json: String) -> Self {
        Self {
            json,
            fields,
            is_delete: false,
            may_overtake: false,
            confirmation: None,
        }
    }

    /// Each field's name, and its value as JSON. A name that no column could have stays as JSON.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
        self.fields.iter().map(|[name, value]| {
            let name = &self.json[name.clone()];
            let name = unquote(name).unwrap_or(name.into());
            (name, &self.json[value.clone()])
        })
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match &self.confirmation {
            Some(message) => Outcome::on_success(Some(Message::clone(message))),
            None => Outcome::success(),
        }
    }
}

fn fields(json: &[u8]) -> Result<Vec<[Range<usize>; 2]>, Poison> {
    let Object(fields) = convert::parse_json(json)?;
    let range = |part: &RawValue| {
        let start = part.get().as_ptr().addr() - json.as_ptr().addr();
        start..start + part.get().len()
    };
    Ok(fields.into_iter().map(|field| field.map(range)).collect())
}

/// A JSON object's names and values, as they were written.
struct Object<'a>(Vec<[&'a RawValue; 2]>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(12)))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a field for each column")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = map.next_entry()? {
            self.0.push([name, value]);
        }
        Ok(self)
    }
}
