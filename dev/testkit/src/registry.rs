//! A schema registry, and values in its wire format.

use std::collections::HashMap;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::{Mock, Received};

/// The schemas of the events that were recorded from Debezium, by id.
const RECORDED: &str = include_str!("../../../connectors/cdc/tests/data/registry.json");

/// What a registry holds: its reply for each path.
#[derive(Debug, Clone, Default)]
pub struct Registry(HashMap<String, Value>);

impl Registry {
    /// Has the schemas of the events that were recorded from Debezium.
    pub fn of_debezium() -> Self {
        let schemas: HashMap<u32, String> = serde_json::from_str(RECORDED).expect("the schemas");
        let add = |registry: Self, (id, schema)| registry.with_schema(id, schema);
        schemas.into_iter().fold(Self::default(), add)
    }

    /// Adds an Avro schema that has no references.
    #[must_use]
    pub fn with_schema(self, id: u32, schema: impl ToString) -> Self {
        let reply = json!({"schema": schema.to_string()});
        self.with(&format!("/schemas/ids/{id}"), reply)
    }

    /// Adds any reply.
    #[must_use]
    pub fn with(mut self, path: &str, reply: Value) -> Self {
        self.0.insert(path.to_owned(), reply);
        self
    }

    /// Answers one request.
    pub fn answer(&self, request: &Received) -> (StatusCode, String) {
        match self.0.get(request.uri.path()) {
            Some(reply) => (StatusCode::OK, reply.to_string()),
            None => {
                let reply = json!({"error_code": 40403, "message": "Schema not found"});
                (StatusCode::NOT_FOUND, reply.to_string())
            }
        }
    }

    /// Listens on a free port.
    pub fn start(self) -> Mock {
        let registry = std::sync::Arc::new(self);
        Mock::start(async move |request| registry.answer(&request))
    }
}

/// A value in the wire format: a zero byte, the schema's id, and the parts.
pub fn framed(id: u32, parts: &[&[u8]]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), &parts.concat()].concat()
}

/// Avro's encoding of an `int`, a `long`, a count or a union's branch.
pub fn long(number: i64) -> Vec<u8> {
    let mut rest = ((number << 1) ^ (number >> 63)).cast_unsigned();
    let mut encoded = Vec::new();
    while rest > 0x7F {
        encoded.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    encoded.push(rest as u8);
    encoded
}

/// Avro's encoding of `bytes` or a `string`.
pub fn bytes(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    [&long(bytes.len() as i64), bytes].concat()
}
