//! Parses a schema with `serde_avro_fast`, and makes up for what that parser lacks.
//!
//! It drops `connect.name`, and reads decimals of only 28 digits. So it is given schemas whose
//! logical types it does not know, which it keeps as they are: each is a number, for a place in a
//! list. It also sets no limit on its own work, so a schema is measured before that work begins.

use serde_avro_fast::schema::{RegularType, SchemaKey, SchemaMut, SchemaNode};
use serde_json::{Map, Value, json};
use udsink_core::BoxError;

use crate::logical::Logical;

/// How many records, unions, arrays and maps may lie inside each other, in a schema or a value.
pub(crate) const MAX_DEPTH: usize = 256;

/// How many fields the records may have, when each use of a record by another is written out.
const MAX_FIELDS: usize = 1_000_000;

/// The parser copies a namespace into every name in it.
const MAX_NAME_BYTES: usize = 1000;

const PRIMITIVES: [&str; 8] = [
    "null", "boolean", "int", "long", "float", "double", "bytes", "string",
];

/// The logical type of the array in which a type's name is hidden. See [`hide_name`].
const HIDDEN_NAME: &str = "hidden";

pub(crate) struct Parsed {
    pub(crate) graph: SchemaMut,
    /// The logical type of each node of the graph.
    pub(crate) logicals: Vec<Option<Logical>>,
}

/// Parses the first of `texts`, which may use the types that the others define.
pub(crate) fn parse(texts: &[String]) -> Result<Parsed, BoxError> {
    let mut listed = Vec::new();
    let mut simple = Vec::new();
    for text in texts {
        let schema = simplify(&serde_json::from_str(text)?, &mut listed)?;
        simple.push(hide_name(schema).to_string());
    }
    let mut graph = SchemaMut::from_schemata(&simple[0], &simple[1..])?;
    let nodes = graph.nodes_mut();
    reveal_names(nodes);

    check_depth(nodes, SchemaKey::root(), 0, &mut vec![false; nodes.len()])?;
    let mut fields_left = MAX_FIELDS;
    for node in nodes.iter() {
        check_fields(nodes, node, 0, &mut fields_left)?;
    }

    let take_logical = |node: &mut SchemaNode| {
        let place: usize = node.logical_type.take()?.as_str().parse().ok()?;
        listed.get(place).copied()
    };
    let logicals = nodes.iter_mut().map(take_logical).collect();
    Ok(Parsed { graph, logicals })
}

/// Keeps only what decoding needs, so that no odd default or attribute gets a schema refused.
fn simplify(schema: &Value, logicals: &mut Vec<Logical>) -> Result<Value, BoxError> {
    if let Value::Array(branches) = schema {
        return branches.iter().map(|it| simplify(it, logicals)).collect();
    }
    let Value::Object(attributes) = schema else {
        return Ok(schema.clone());
    };
    let kept: &[&str] = match schema["type"].as_str() {
        Some("record" | "error") => &["name", "namespace", "fields"],
        Some("enum") => &["name", "namespace", "symbols"],
        Some("fixed") => &["name", "namespace", "size"],
        Some("array") => &["items"],
        Some("map") => &["values"],
        Some(name) if PRIMITIVES.contains(&name) => &[],
        _ => return simplify(&schema["type"], logicals),
    };

    let mut simple = Map::new();
    for (name, value) in attributes {
        let value = match (name.as_str(), value) {
            // A record that a protocol throws.
            ("type", _) if value == "error" => "record".into(),
            ("type", _) => value.clone(),
            (name, _) if !kept.contains(&name) => continue,
            ("items" | "values", _) => simplify(value, logicals)?,
            ("fields", Value::Array(fields)) => simplify_fields(fields, logicals)?,
            (_, Value::String(text)) if text.len() > MAX_NAME_BYTES => {
                return Err(format!("a {name} is longer than {MAX_NAME_BYTES} bytes").into());
            }
            _ => value.clone(),
        };
        simple.insert(name.clone(), value);
    }
    if let Some(logical) = Logical::of(schema) {
        simple.insert("logicalType".into(), logicals.len().to_string().into());
        logicals.push(logical);
    }
    Ok(simple.into())
}

fn simplify_fields(fields: &[Value], logicals: &mut Vec<Logical>) -> Result<Value, BoxError> {
    let simplify_field = |field: &Value| {
        let schema = hide_name(simplify(&field["type"], logicals)?);
        Ok(json!({"name": field["name"], "type": schema}))
    };
    fields.iter().map(simplify_field).collect()
}

/// The parser follows every path from one record to another, which can take exponential time. It
/// does not look inside arrays, so a name that is put in one stops it.
fn hide_name(schema: Value) -> Value {
    match schema.as_str() {
        Some(name) if !PRIMITIVES.contains(&name) => {
            json!({"type": "array", "items": name, "logicalType": HIDDEN_NAME})
        }
        _ => schema,
    }
}

/// Undoes [`hide_name`], in the fields and at the root.
fn reveal_names(nodes: &mut [SchemaNode]) {
    let hidden_in = |node: &SchemaNode| match (&node.type_, &node.logical_type) {
        (RegularType::Array(array), Some(it)) if it.as_str() == HIDDEN_NAME => Some(array.items),
        _ => None,
    };
    let hidden: Vec<_> = nodes.iter().map(hidden_in).collect();
    for node in nodes.iter_mut() {
        if let RegularType::Record(record) = &mut node.type_ {
            for field in &mut record.fields {
                field.type_ = hidden[field.type_.idx()].unwrap_or(field.type_);
            }
        }
    }
    if let Some(root) = hidden[0] {
        nodes[0] = nodes[root.idx()].clone();
    }
}

/// Walks the graph as the library will, which must not overflow the stack.
fn check_depth(
    nodes: &[SchemaNode],
    key: SchemaKey,
    depth: usize,
    seen: &mut [bool],
) -> Result<(), BoxError> {
    if std::mem::replace(&mut seen[key.idx()], true) {
        return Ok(());
    }
    if depth > MAX_DEPTH {
        return Err(format!("its types are nested more than {MAX_DEPTH} deep").into());
    }
    let mut check = |key| check_depth(nodes, key, depth + 1, seen);
    match &nodes[key.idx()].type_ {
        RegularType::Array(array) => check(array.items),
        RegularType::Map(map) => check(map.values),
        RegularType::Union(union) => union.variants.iter().copied().try_for_each(check),
        RegularType::Record(record) => record.fields.iter().try_for_each(|it| check(it.type_)),
        _ => Ok(()),
    }
}

/// Follows the paths that [`hide_name`] has put off, but gives up in time.
fn check_fields(
    nodes: &[SchemaNode],
    node: &SchemaNode,
    depth: usize,
    fields_left: &mut usize,
) -> Result<(), BoxError> {
    let RegularType::Record(record) = &node.type_ else {
        return Ok(());
    };
    if depth > MAX_DEPTH {
        let name = record.name.fully_qualified_name();
        return Err(
            format!("{name} always holds itself, or is nested over {MAX_DEPTH} deep").into(),
        );
    }
    *fields_left = fields_left
        .checked_sub(record.fields.len())
        .ok_or("its records hold more than a million fields")?;
    for field in &record.fields {
        check_fields(nodes, &nodes[field.type_.idx()], depth + 1, fields_left)?;
    }
    Ok(())
}
