//! Kafka Connect's schemas, which say how each column is encoded.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use udsink_core::Poison;

use crate::time::Unit;

/// The cache keeps the text of this many schemas, each of at most `MAX_CACHED_LEN` bytes.
const CACHED_SCHEMAS: usize = 256;
const MAX_CACHED_LEN: usize = 128 << 10;

/// The latest schemas that were used, from the newest. Every event repeats its table's.
static CACHE: Mutex<VecDeque<(Box<str>, Arc<RowSchema>)>> = Mutex::new(VecDeque::new());

/// How an event holds a value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Encoding {
    /// The JSON means what it says.
    Plain,
    Float,
    Bytes,
    Bits {
        length: usize,
    },
    Decimal {
        scale: i32,
    },
    VariableDecimal,
    Date,
    Time(Unit),
    Timestamp(Unit),
    Microseconds,
    Json,
    Array(Box<Encoding>),
    /// `time.precision.mode=structured`.
    StructuredTime,
}

/// The columns of a row or a key.
#[derive(Debug)]
pub(crate) struct RowSchema(Vec<(String, Encoding)>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    #[serde(rename = "type")]
    physical: String,
    name: Option<String>,
    field: String,
    parameters: Parameters,
    items: Option<Box<Schema>>,
    fields: Vec<Schema>,
}

#[derive(Default, Deserialize)]
struct Parameters {
    scale: Option<String>,
    length: Option<String>,
}

impl RowSchema {
    /// Reads the schema of an event or a key.
    pub(crate) fn cached(json: &str) -> Result<Arc<Self>, Poison> {
        if let Some((schema, _)) = Self::at_start_of(json.as_bytes()) {
            return Ok(schema);
        }
        let schema = Arc::new(Self::parse(json)?);
        if json.len() <= MAX_CACHED_LEN {
            let mut cache = CACHE.lock();
            cache.push_front((json.into(), schema.clone()));
            cache.truncate(CACHED_SCHEMAS);
        }
        Ok(schema)
    }

    /// The cached schema that `json` starts with, and what follows it.
    pub(crate) fn at_start_of(json: &[u8]) -> Option<(Arc<Self>, &[u8])> {
        let mut cache = CACHE.lock();
        let place = cache
            .iter()
            .position(|(text, _)| json.starts_with(text.as_bytes()))?;
        let (text, schema) = cache.remove(place)?;
        let rest = &json[text.len()..];
        cache.push_front((text, schema.clone()));
        Some((schema, rest))
    }

    fn parse(json: &str) -> Result<Self, Poison> {
        let schema: Schema = serde_json::from_str(json)
            .map_err(|error| invalid(format!("the event's schema is not valid: {error}")))?;
        // An event describes its row twice, in the same way. A key is a row by itself.
        let is_row = |field: &&Schema| {
            field.physical == "struct" && matches!(&*field.field, "before" | "after")
        };
        let row = schema.fields.iter().find(is_row).unwrap_or(&schema);
        let mut columns = Vec::new();
        for column in &row.fields {
            columns.push((column.field.clone(), column.encoding()?));
        }
        Ok(Self(columns))
    }

    /// The encoding of the column `name`, which is usually at `index`.
    pub(crate) fn encoding(&self, index: usize, name: &str) -> Option<&Encoding> {
        let mut candidates = self.0.get(index).into_iter().chain(&self.0);
        let (_, encoding) = candidates.find(|(column, _)| column == name)?;
        Some(encoding)
    }
}

impl Schema {
    fn encoding(&self) -> Result<Encoding, Poison> {
        let name = self.name.as_deref().unwrap_or_default();
        let short_name = name
            .strip_prefix("io.debezium.")
            .or_else(|| name.strip_prefix("org.apache.kafka.connect."));
        Ok(match short_name.unwrap_or_default() {
            "data.Decimal" => Encoding::Decimal {
                scale: self.parameter(&self.parameters.scale, "scale")?,
            },
            "data.Bits" => Encoding::Bits {
                length: self.parameter(&self.parameters.length, "length")?,
            },
            "data.VariableScaleDecimal" => Encoding::VariableDecimal,
            "data.Json" => Encoding::Json,
            "time.Date" | "data.Date" | "time.IsoDate" => Encoding::Date,
            "time.Time" | "data.Time" => Encoding::Time(Unit::Milli),
            "time.MicroTime" | "time.IsoTime" | "time.ZonedTime" => Encoding::Time(Unit::Micro),
            "time.NanoTime" => Encoding::Time(Unit::Nano),
            "time.Timestamp" | "data.Timestamp" => Encoding::Timestamp(Unit::Milli),
            "time.MicroTimestamp" | "time.IsoTimestamp" | "time.ZonedTimestamp" => {
                Encoding::Timestamp(Unit::Micro)
            }
            "time.NanoTimestamp" => Encoding::Timestamp(Unit::Nano),
            "time.MicroDuration" => Encoding::Microseconds,
            other if other.starts_with("time.Structured") => Encoding::StructuredTime,
            _ => match (&*self.physical, &self.items) {
                ("array", Some(items)) => Encoding::Array(Box::new(items.encoding()?)),
                ("bytes", _) => Encoding::Bytes,
                ("float" | "double", _) => Encoding::Float,
                _ => Encoding::Plain,
            },
        })
    }

    fn parameter<T: std::str::FromStr>(
        &self,
        text: &Option<String>,
        name: &str,
    ) -> Result<T, Poison> {
        let number = text.as_ref().and_then(|text| text.parse().ok());
        number.ok_or_else(|| invalid(format!("the schema of `{}` has no {name}", self.field)))
    }
}

fn invalid(text: String) -> Poison {
    Poison::new(text).kind("invalid_schema")
}
