//! A schema, in the form in which it decodes values.

use serde_avro_fast::schema::{RecordField, RegularType, SchemaKey, SchemaNode};
use udsink_core::BoxError;

use crate::logical::Logical;
use crate::parse::{Parsed, parse};

pub(crate) struct Schema {
    /// Tells the library how to read the bytes.
    pub(crate) binary: serde_avro_fast::Schema,
    /// Tells how to write what it has read. The root is first.
    pub(crate) nodes: Vec<Node>,
    /// An estimate of the bytes of memory that all of this holds.
    pub(crate) memory: usize,
}

/// A type. It names the types inside it by their places in [`Schema::nodes`].
pub(crate) enum Node {
    Scalar(Option<Logical>),
    Array(usize),
    Map(usize),
    Record(Vec<Field>),
    /// The branches, sorted by the names under which the library reports them.
    Union(Vec<(String, usize)>),
    VariableScaleDecimal,
}

pub(crate) struct Field {
    /// The name as a JSON string.
    pub(crate) name: String,
    pub(crate) node: usize,
}

impl Schema {
    /// Parses the first of `texts`, which may use the types that the others define.
    pub(crate) fn parse(texts: &[String]) -> Result<Self, BoxError> {
        let Parsed { graph, logicals } = parse(texts)?;
        let all = graph.nodes();
        let nodes = all
            .iter()
            .zip(logicals)
            .map(|(node, logical)| Node::new(&node.type_, logical, all))
            .collect::<Result<_, _>>()?;
        let memory = all.iter().map(|node| memory_of(&node.type_, all)).sum();
        Ok(Self {
            binary: graph.freeze()?,
            nodes,
            memory,
        })
    }

    /// Whether a value is nothing but bytes, which Confluent's serializers write with no length.
    pub(crate) fn is_bytes(&self) -> bool {
        self.binary.json() == r#""bytes""#
    }
}

impl Node {
    fn new(
        node: &RegularType,
        logical: Option<Logical>,
        all: &[SchemaNode],
    ) -> Result<Self, BoxError> {
        Ok(match node {
            RegularType::Array(array) => Self::Array(array.items.idx()),
            RegularType::Map(map) => Self::Map(map.values.idx()),
            RegularType::Union(union) => Self::union(&union.variants, all)?,
            RegularType::Record(_) if logical.is_some() => Self::VariableScaleDecimal,
            RegularType::Record(record) => {
                let fields = record.fields.iter().map(|field| Field {
                    name: serde_json::Value::from(field.name.as_str()).to_string(),
                    node: field.type_.idx(),
                });
                Self::Record(fields.collect())
            }
            _ => Self::Scalar(logical),
        })
    }

    fn union(variants: &[SchemaKey], all: &[SchemaNode]) -> Result<Self, BoxError> {
        let mut branches: Vec<_> = variants
            .iter()
            .map(|key| (name_of(&all[key.idx()].type_).to_owned(), key.idx()))
            .collect();
        branches.sort();
        match branches.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(format!("a union has {} twice", pair[0].0).into()),
            None => Ok(Self::Union(branches)),
        }
    }
}

fn name_of(node: &RegularType) -> &str {
    match node {
        RegularType::Null => "Null",
        RegularType::Boolean => "Boolean",
        RegularType::Int => "Int",
        RegularType::Long => "Long",
        RegularType::Float => "Float",
        RegularType::Double => "Double",
        RegularType::Bytes => "Bytes",
        RegularType::String => "String",
        RegularType::Array(_) => "Array",
        RegularType::Map(_) => "Map",
        RegularType::Union(_) => "Union",
        RegularType::Record(record) => record.name.fully_qualified_name(),
        RegularType::Enum(symbols) => symbols.name.fully_qualified_name(),
        RegularType::Fixed(fixed) => fixed.name.fully_qualified_name(),
    }
}

/// A type, and each field, symbol or branch, is held in several lists and tables, with its name.
/// The numbers are rounded up from what an allocator counted.
fn memory_of(node: &RegularType, all: &[SchemaNode]) -> usize {
    let entry = |name: &str| 256 + 5 * name.len();
    let type_name = |key: &SchemaKey| name_of(&all[key.idx()].type_);
    let inside: usize = match node {
        RegularType::Record(record) => {
            let field = |it: &RecordField| entry(&it.name) + type_name(&it.type_).len();
            record.fields.iter().map(field).sum()
        }
        RegularType::Enum(symbols) => symbols.symbols.iter().map(|it| entry(it)).sum(),
        RegularType::Union(union) => union.variants.iter().map(type_name).map(entry).sum(),
        _ => 0,
    };
    512 + entry(name_of(node)) + inside
}
