//! Writes JSON while `serde_avro_fast` reads a value, with no tree in between.

use std::fmt;
use std::io::BufRead;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use udsink_core::BoxError;

use crate::logical::{self, Logical};
use crate::parse::MAX_DEPTH;
use crate::schema::{Field, Node, Schema};

/// Avro has no field names, so its JSON is longer: by up to this factor, and these bytes.
const MAX_GROWTH: usize = 100;
const SPARE_BYTES: usize = 64 << 10;
const MAX_JSON_BYTES: usize = 256 << 20;

/// Each item of an array takes a byte, unless it is empty, as `null` is. This many may be empty.
const EMPTY_ITEMS: usize = 10_000;

/// Replaces `json` by the JSON of one Avro value.
pub(crate) fn decode(schema: &Schema, avro: &[u8], json: &mut Vec<u8>) -> Result<(), BoxError> {
    json.clear();
    if let Node::Scalar(logical) = schema.nodes[0]
        && schema.is_bytes()
    {
        return Ok(logical::write_bytes(json, logical, avro)?);
    }

    let mut config = DeserializerConfig::new(&schema.binary);
    config.allowed_depth = MAX_DEPTH;
    config.max_seq_size = usize::MAX; // `items_left` counts the items of all arrays together.
    let mut reader = DeserializerState::with_config(SliceRead::new(avro), config);
    let justified = avro.len().saturating_mul(MAX_GROWTH) + SPARE_BYTES;
    let mut output = Output {
        nodes: &schema.nodes,
        json,
        max_len: justified.min(MAX_JSON_BYTES),
        items_left: avro.len() + EMPTY_ITEMS,
        failed_field: None,
    };
    if let Err(error) = output.next(0).deserialize(reader.deserializer()) {
        return Err(match output.failed_field {
            Some(name) => format!("in the field {name}: {error}").into(),
            None => error.into(),
        });
    }
    // A value that was written with another schema may well begin as one of this schema does.
    match reader.into_reader().fill_buf()?.len() {
        0 => Ok(()),
        left => Err(format!("the last {left} of its {} bytes are left over", avro.len()).into()),
    }
}

struct Output<'a> {
    nodes: &'a [Node],
    json: &'a mut Vec<u8>,
    max_len: usize,
    items_left: usize,
    /// The innermost field that could not be read.
    failed_field: Option<&'a str>,
}

impl<'a> Output<'a> {
    fn next(&mut self, node: usize) -> Writer<'_, 'a> {
        Writer {
            node: &self.nodes[node],
            output: self,
        }
    }

    /// Ends an array or an object, in which a comma was written after each item.
    fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    fn record<'de, A: MapAccess<'de>>(
        &mut self,
        fields: &'a [Field],
        mut record: A,
    ) -> Result<(), A::Error> {
        for field in fields {
            record.next_key::<IgnoredAny>()?;
            self.json.extend_from_slice(field.name.as_bytes());
            self.json.push(b':');
            if let Err(error) = record.next_value_seed(self.next(field.node)) {
                self.failed_field.get_or_insert(&field.name);
                return Err(error);
            }
            self.json.push(b',');
        }
        Ok(())
    }

    fn map<'de, A: MapAccess<'de>>(&mut self, values: usize, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<&str>()? {
            serde_json::to_writer(&mut *self.json, key).map_err(A::Error::custom)?;
            self.json.push(b':');
            map.next_value_seed(self.next(values))?;
            self.json.push(b',');
        }
        Ok(())
    }
}

/// Writes the next value, which is of the type `node`.
struct Writer<'o, 'a> {
    output: &'o mut Output<'a>,
    node: &'a Node,
}

impl Writer<'_, '_> {
    fn write<E: Error>(self, value: impl serde::Serialize) -> Result<(), E> {
        serde_json::to_writer(&mut *self.output.json, &value).map_err(E::custom)
    }

    fn logical(&self) -> Option<Logical> {
        match self.node {
            Node::Scalar(logical) => *logical,
            _ => None,
        }
    }
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct VariableScaleDecimal<'a> {
    scale: i32,
    value: &'a [u8],
}

impl<'de> DeserializeSeed<'de> for Writer<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, avro: D) -> Result<(), D::Error> {
        if self.output.json.len() > self.output.max_len {
            let text = "its JSON would be over 100 times as long, or over 256 MiB";
            return Err(D::Error::custom(text));
        }
        match self.node {
            Node::Union(_) => avro.deserialize_enum("", &[], self),
            Node::VariableScaleDecimal => {
                let decimal = VariableScaleDecimal::deserialize(avro)?;
                logical::write_decimal(self.output.json, decimal.value, decimal.scale)
                    .map_err(D::Error::custom)
            }
            _ => avro.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Writer<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value of the schema's type")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.write(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        let logical = self.logical();
        logical::write_integer(self.output.json, logical, number);
        Ok(())
    }

    /// As an `f64`, 0.1 would be written 0.10000000149011612.
    fn visit_f32<E: Error>(self, number: f32) -> Result<(), E> {
        if number.is_finite() {
            self.write(number)
        } else {
            self.visit_f64(number.into())
        }
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        match number {
            f64::INFINITY => self.write("Infinity"),
            f64::NEG_INFINITY => self.write("-Infinity"),
            _ if number.is_nan() => self.write("NaN"),
            _ => self.write(number),
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        // A loop with no early exit is vectorized, and most texts need no escape.
        let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
        if text.bytes().fold(false, |any, byte| any | is_special(byte)) {
            return self.write(text);
        }
        self.output.json.push(b'"');
        self.output.json.extend_from_slice(text.as_bytes());
        self.output.json.push(b'"');
        Ok(())
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<(), E> {
        let logical = self.logical();
        logical::write_bytes(self.output.json, logical, bytes).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let Node::Array(items) = *self.node else {
            return Err(A::Error::custom("the schema has no array here"));
        };
        self.output.json.push(b'[');
        while array.next_element_seed(self.output.next(items))?.is_some() {
            if self.output.items_left == 0 {
                return Err(A::Error::custom(
                    "it has more items than its bytes can hold",
                ));
            }
            self.output.items_left -= 1;
            self.output.json.push(b',');
        }
        self.output.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<(), A::Error> {
        self.output.json.push(b'{');
        match self.node {
            Node::Record(fields) => self.output.record(fields, entries)?,
            Node::Map(values) => self.output.map(*values, entries)?,
            _ => return Err(A::Error::custom("the schema has no record or map here")),
        }
        self.output.close(b'}');
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, union: A) -> Result<(), A::Error> {
        let Node::Union(branches) = self.node else {
            return Err(A::Error::custom("the schema has no union here"));
        };
        let (node, value) = union.variant_seed(Branch(branches))?;
        value.newtype_variant_seed(self.output.next(node))
    }
}

/// Finds the node of the branch that a union's value has taken.
struct Branch<'a>(&'a [(String, usize)]);

impl<'de> DeserializeSeed<'de> for Branch<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, name: D) -> Result<usize, D::Error> {
        name.deserialize_identifier(self)
    }
}

impl Visitor<'_> for Branch<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a union's branch")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<usize, E> {
        match self.0.binary_search_by_key(&name, |(name, _)| name) {
            Ok(place) => Ok(self.0[place].1),
            Err(_) => Err(E::custom(format_args!("the union has no {name}"))),
        }
    }
}
