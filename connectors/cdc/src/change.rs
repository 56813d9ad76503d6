//! A change to one row or table, and its columns.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use udsink_core::{Datum, Poison, convert};

use crate::schema::{Encoding, RowSchema};
use crate::text::Text;
use crate::{ColumnType, Position, Value, decode, placeholder};

/// One of Debezium's change events. [`change`](crate::change()) makes it from a message.
#[derive(Debug, Clone)]
pub struct Change {
    pub(crate) operation: Operation,
    pub(crate) schema: String,
    pub(crate) table: String,
    pub(crate) position: Position,
    pub(crate) row: Row,
    pub(crate) row_schema: Option<Arc<RowSchema>>,
    pub(crate) datum: Datum,
}

/// What happened at the source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// A snapshot of any kind read the row.
    Read,
    /// The row was inserted, or it got this key. A changed key is a delete and then an insert.
    Insert,
    /// The row was updated.
    Update,
    /// The row was deleted. Trust only its key's columns: Debezium invents the other values.
    Delete,
    /// The table was emptied. The change has no row.
    Truncate,
}

/// A column of a [`Change`] or a [`Key`], with its value.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    name: &'a str,
    json: &'a str,
    encoding: Option<&'a Encoding>,
    /// A snapshot reads every value, so one that looks like a placeholder is real.
    may_be_unchanged: bool,
}

/// The columns that identify a row, from the message's key.
#[derive(Debug, Clone)]
pub struct Key {
    row: Row,
    row_schema: Option<Arc<RowSchema>>,
}

impl Change {
    /// What happened.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The table's schema at the source, such as `public`.
    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// The table's name at the source.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// Where the change stands in the source's log.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether the message's headers mark it as the delete or the insert of a changed key. The two
    /// have the same [`lsn`](Position::lsn).
    pub fn changes_key(&self) -> bool {
        let is_mark = |name| matches!(name, "__debezium.newkey" | "__debezium.oldkey");
        self.datum.headers().any(|(name, _)| is_mark(name))
    }

    /// The row's columns, after the change. For a delete, they are those before it.
    pub fn row(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        let may_be_unchanged = matches!(self.operation, Operation::Insert | Operation::Update);
        self.row
            .fields(self.row_schema.as_deref(), may_be_unchanged)
    }

    /// The column of the [row](Self::row) with this name.
    pub fn field(&self, name: &str) -> Option<Field<'_>> {
        self.row().find(|field| field.name == name)
    }

    /// The row's key, if the message's key is one of Debezium's in JSON.
    ///
    /// A table with no primary key has none. Nor can an Avro key be read, because Numaflow turns
    /// keys into text, and so damages binary ones.
    pub fn key(&self) -> Option<Key> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Wrapper<'a> {
            #[serde(borrow)]
            schema: &'a RawValue,
            payload: Row,
        }

        let json = self.datum.keys().next()?.as_bytes();
        let key = match convert::parse_json::<Wrapper>(json) {
            Ok(wrapper) => Key {
                row: wrapper.payload,
                row_schema: RowSchema::cached(wrapper.schema.get()).ok(),
            },
            Err(_) => Key {
                row: convert::parse_json(json).ok()?,
                row_schema: None,
            },
        };
        (!key.row.columns.is_empty()).then_some(key)
    }
}

impl Key {
    /// The key's columns, in the key's order.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        self.row.fields(self.row_schema.as_deref(), false)
    }
}

impl<'a> Field<'a> {
    /// The column's name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The value's JSON as it is in the event, such as `"BOI="` for the decimal 12.50.
    pub fn json(&self) -> &'a str {
        self.json
    }

    /// Decodes the value, by the event's schema or else by the destination's type for the column.
    ///
    /// A value that these leave ambiguous is poison of the kind `ambiguous_value`, and its reason
    /// names the setting of Debezium to change.
    pub fn value(&self, column: ColumnType) -> Result<Value<'a>, Poison> {
        if self.may_be_unchanged && placeholder::matches(self.json, self.encoding, column) {
            return Ok(Value::Unchanged);
        }
        decode::value(self.json, self.encoding, column).map_err(|fault| fault.in_column(self.name))
    }
}

/// A JSON object's names and values, in one buffer. Values stay JSON until a sink asks for them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Row {
    text: String,
    columns: Vec<(Range<usize>, Range<usize>)>,
}

impl Row {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields(None, false).map(|field| field.name)
    }

    fn fields<'a>(
        &'a self,
        schema: Option<&'a RowSchema>,
        may_be_unchanged: bool,
    ) -> impl ExactSizeIterator<Item = Field<'a>> {
        self.columns
            .iter()
            .enumerate()
            .map(move |(index, (name, json))| {
                let name = &self.text[name.clone()];
                Field {
                    name,
                    json: &self.text[json.clone()],
                    encoding: schema.and_then(|schema| schema.encoding(index, name)),
                    may_be_unchanged,
                }
            })
    }

    fn push(&mut self, text: &str) -> Range<usize> {
        let start = self.text.len();
        self.text.push_str(text);
        start..self.text.len()
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Row, A::Error> {
        let mut row = Row {
            text: String::with_capacity(256),
            columns: Vec::with_capacity(12),
        };
        while let Some((Text(name), value)) = map.next_entry::<Text, &RawValue>()? {
            let column = (row.push(&name), row.push(value.get()));
            row.columns.push(column);
        }
        Ok(row)
    }
}
