//! JSON as the rows of a table.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use udsink_core::Poison;
use udsink_core::convert::parse_json;

/// A JSON object, which is one row, or an array of objects. Needs the feature `csv`.
///
/// It keeps only the JSON's own bytes, and reads them again for each use, so that it takes no
/// memory for a row or a cell. [`CsvHeader`](super::CsvHeader) writes it, and has an example.
#[derive(Clone)]
pub struct Table {
    json: Bytes,
    rows: usize,
}

/// What a walk through a table meets.
pub(super) enum Part<'name, 'json> {
    Field(&'name str, &'json RawValue),
    RowEnd,
}

impl Table {
    /// Checks `json`, which may start with a byte-order mark. Any other JSON is poison.
    pub fn from_json(json: impl Into<Bytes>) -> Result<Self, Poison> {
        let json = json.into();
        let json = json.slice_ref(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json));
        let table = Self { json, rows: 0 };
        let mut rows = 0;
        table.walk(|part| {
            rows += usize::from(matches!(part, Part::RowEnd));
            Ok::<_, Poison>(())
        })?;
        Ok(Self { rows, ..table })
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Stops at `visit`'s first error.
    pub(super) fn walk<'json, E: From<Poison>>(
        &'json self,
        mut visit: impl FnMut(Part<'_, 'json>) -> Result<(), E>,
    ) -> Result<(), E> {
        // An error of serde's holds only text, so the real one goes around the parser.
        let mut stopped_by = None;
        let mut visit = |part: Part<'_, 'json>| {
            stopped_by = visit(part).err();
            stopped_by.is_none()
        };
        let mut parser = serde_json::Deserializer::from_slice(&self.json);
        let parsed = match self.json.trim_ascii_start().first() {
            Some(b'[') => parser.deserialize_seq(Rows(&mut visit)),
            _ => parser.deserialize_map(Row(&mut visit)),
        };
        parsed
            .and_then(|()| parser.end())
            .map_err(|error| stopped_by.unwrap_or_else(|| not_a_table(&self.json, error).into()))
    }
}

/// Leaves the payload out, so that a log line cannot leak it.
impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table")
            .field("rows", &self.rows)
            .finish_non_exhaustive()
    }
}

/// A JSON string, which is copied only if it has escapes. A bare `Cow` would always copy.
#[derive(Deserialize)]
struct Text<'json>(#[serde(borrow)] Cow<'json, str>);

/// The kinds are those of `convert::json`.
fn not_a_table(json: &[u8], error: serde_json::Error) -> Poison {
    let problem = "the value is not a JSON object or an array of objects";
    if error.is_data() {
        Poison::new(format!("{problem}: {error}")).kind("unexpected_json")
    } else if let [0, a, b, c, d, ..] = *json {
        let id = u32::from_be_bytes([a, b, c, d]);
        let text = format!(
            "{problem}: it looks like a schema registry's format, with the schema id {id}. Decode \
             it first, with the stage `udsink::stages::Avro`"
        );
        Poison::new(text).kind("schema_registry")
    } else if error.is_syntax() && str::from_utf8(json).is_err() {
        Poison::new(format!("{problem}: it is not UTF-8 ({error})")).kind("invalid_utf8")
    } else {
        Poison::new(format!("{problem}: {error}")).kind("invalid_json")
    }
}

/// The text of a value that is a string.
pub(super) fn string(value: &RawValue) -> Result<Option<Cow<'_, str>>, Poison> {
    let json = value.get();
    let text = json.starts_with('"').then(|| parse_json(json.as_bytes()));
    Ok(text.transpose()?.map(|Text(text)| text))
}

struct Rows<'a, F>(&'a mut F);

impl<'json, F: FnMut(Part<'_, 'json>) -> bool> Visitor<'json> for Rows<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'json>>(self, mut rows: A) -> Result<(), A::Error> {
        while rows.next_element_seed(Row(&mut *self.0))?.is_some() {}
        Ok(())
    }
}

struct Row<'a, F>(&'a mut F);

impl<'json, F: FnMut(Part<'_, 'json>) -> bool> DeserializeSeed<'json> for Row<'_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'json>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'json, F: FnMut(Part<'_, 'json>) -> bool> Visitor<'json> for Row<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'json>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut visit = |part: Part<'_, 'json>| {
            if self.0(part) {
                Ok(())
            } else {
                Err(de::Error::custom("stopped"))
            }
        };
        while let Some(Text(name)) = fields.next_key()? {
            visit(Part::Field(&name, fields.next_value()?))?;
        }
        visit(Part::RowEnd)
    }
}
