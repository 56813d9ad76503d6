//! Reads a message as one of Debezium's events.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use udsink_core::convert::parse_json;
use udsink_core::{Datum, Poison, Skip};

use crate::change::Row;
use crate::position::Kind;
use crate::schema::RowSchema;
use crate::text::Text;
use crate::{Change, Operation, Position};

/// An event, or else Kafka Connect's wrapper around one. One type for both needs one pass.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    payload: Option<Box<Event<'a>>>,
    op: Option<Text<'a>>,
    source: Option<Source<'a>>,
    before: Option<Row>,
    after: Option<Row>,
}

#[derive(Deserialize)]
struct Source<'a> {
    #[serde(borrow)]
    connector: Option<Text<'a>>,
    schema: Option<String>,
    table: Option<String>,
    lsn: Option<u64>,
    sequence: Option<Text<'a>>,
    ts_ms: Option<i64>,
}

/// A [converter](udsink_core::convert::Convert) for the events of Debezium's PostgreSQL connector.
///
/// It [skips](Skip) what changes no row: tombstones, heartbeats, the starts and ends of
/// transactions, and logical decoding messages. Anything else that is not a change is poison:
///
/// | Kind | Cause |
/// |---|---|
/// | `connector` | The event is from another connector, such as MySQL's |
/// | `not_a_change` | The JSON is no event, as when a transformation has flattened it to a row |
/// | `operation` | `op` is unknown, or its row is missing |
/// | `position` | The event does not say where it stands in the source's log |
pub fn change(datum: &Datum) -> Result<Change, Poison> {
    let message = datum.value();
    let (known, mut event) = match with_known_schema(message) {
        Some((schema, event)) => (Some(schema), event),
        None => (None, parse_json(message).map_err(|_| explain(message))?),
    };
    let schema = event.schema;
    if let Some(payload) = event.payload {
        event = *payload;
    }
    let (Some(Text(op)), Some(source)) = (event.op, event.source) else {
        return Err(explain(message));
    };
    check_connector(source.connector.as_ref())?;
    let (operation, row) = match (&*op, event.before, event.after) {
        ("r", _, Some(after)) => (Operation::Read, after),
        ("c", _, Some(after)) => (Operation::Insert, after),
        ("u", _, Some(after)) => (Operation::Update, after),
        ("d", Some(before), _) => (Operation::Delete, before),
        ("t", ..) => (Operation::Truncate, Row::default()),
        ("m", ..) => return Err(Skip.into()),
        _ => return Err(Poison::new("`op` is unknown, or its row is missing").kind("operation")),
    };
    let position = source.position(operation)?;
    let Some(table) = source.table.filter(|table| !table.is_empty()) else {
        return Err(Poison::new("the event has no `source.table`").kind("not_a_change"));
    };
    let row_schema = match (known, schema) {
        (Some(known), _) => Some(known),
        (None, Some(schema)) => Some(RowSchema::cached(schema.get())?),
        (None, None) => None,
    };
    Ok(Change {
        operation,
        schema: source.schema.unwrap_or_else(|| "public".into()),
        table,
        position,
        row,
        row_schema,
        datum: datum.clone(),
    })
}

/// A schema is most of its event, and comparing it with a known one is far quicker than parsing it.
fn with_known_schema(message: &[u8]) -> Option<(Arc<RowSchema>, Event<'_>)> {
    let (schema, rest) = RowSchema::at_start_of(message.strip_prefix(br#"{"schema":"#)?)?;
    let payload = rest.strip_prefix(br#","payload":"#)?.strip_suffix(b"}")?;
    Some((schema, serde_json::from_slice(payload).ok()?))
}

impl Source<'_> {
    fn position(&self, operation: Operation) -> Result<Position, Poison> {
        let refuse = |text| Poison::new(text).kind("position");
        let kind = match operation {
            Operation::Read => Kind::Snapshot,
            Operation::Delete | Operation::Truncate => Kind::Removal,
            Operation::Insert | Operation::Update => Kind::Write,
        };
        let [previous_commit, own] = match &self.sequence {
            Some(Text(text)) => sequence(text)
                .ok_or_else(|| refuse("`source.sequence` is not a pair of positions"))?,
            None if kind == Kind::Snapshot => [None, None],
            // Nothing says that this is a stream's first transaction, as `None` would.
            None => [Some(0), None],
        };
        let lsn = match self.lsn.or(own) {
            Some(lsn) => lsn,
            None if kind == Kind::Snapshot => 0,
            None => return Err(refuse("the event has no `source.lsn`")),
        };
        let position = Position::new(kind, previous_commit, lsn, self.ts_ms);
        // Destinations store it as a signed number.
        if position.reached() >= i64::MAX as u64 {
            return Err(refuse("the event's position is too large"));
        }
        Ok(position)
    }
}

/// Reads a text such as `[null,"26414504"]`.
fn sequence(text: &str) -> Option<[Option<u64>; 2]> {
    let parse = |part: Option<&str>| part.map(str::parse).transpose().ok();
    let [previous_commit, own] = serde_json::from_str(text).ok()?;
    Some([parse(previous_commit)?, parse(own)?])
}

fn check_connector(name: Option<&Text>) -> Result<(), Poison> {
    match name {
        Some(Text(name)) if name != "postgresql" => {
            let text = format!(
                "the event is from Debezium's connector `{name}`, but only `postgresql` is supported"
            );
            Err(Poison::new(text).kind("connector"))
        }
        _ => Ok(()),
    }
}

/// Says what a message is, once it has turned out to be no change. That may be a [`Skip`].
fn explain(message: &[u8]) -> Poison {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wrapper<'a> {
        #[serde(rename = "schema")]
        _schema: IgnoredAny,
        #[serde(borrow)]
        payload: &'a RawValue,
    }
    #[derive(Deserialize)]
    struct Origin<'a> {
        #[serde(borrow)]
        source: Connector<'a>,
    }
    #[derive(Deserialize)]
    struct Connector<'a> {
        #[serde(borrow)]
        connector: Option<Text<'a>>,
    }

    let json = match parse_json::<Wrapper>(message) {
        Ok(wrapper) => wrapper.payload.get().as_bytes(),
        Err(_) => message,
    };
    // A tombstone follows each delete, and only tells Kafka to compact its log.
    if matches!(json.trim_ascii(), b"" | b"null") {
        return Skip.into();
    }
    if let Ok(Origin { source }) = parse_json(json) {
        if let Err(poison) = check_connector(source.connector.as_ref()) {
            return poison;
        }
        if let Err(poison) = parse_json::<Event>(json) {
            return poison;
        }
    }
    let row: Row = match parse_json(json) {
        Ok(row) => row,
        Err(poison) => return poison,
    };
    let names: BTreeSet<&str> = row.names().collect();
    let is_heartbeat = names == BTreeSet::from(["ts_ms"]);
    let is_transaction = ["status", "id", "event_count", "data_collections"]
        .iter()
        .all(|name| names.contains(name));
    if is_heartbeat || is_transaction {
        return Skip.into();
    }
    let text = "the JSON lacks the `op` or the `source` of a change event: \
                if Debezium has the transformation `ExtractNewRecordState`, remove it";
    Poison::new(text).kind("not_a_change")
}
