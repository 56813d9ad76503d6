//! What to do with one message, and its lines in a `_bulk` request.

use std::fmt::Display;

use serde::Serialize;
use serde_json::value::RawValue;
use udsink_core::{Batch, BoxError, Datum, Poison, convert};

/// The server refuses a whole request for one id that is longer.
const MAX_ID_LEN: usize = 512;
const MAX_INDEX_LEN: usize = 255;

/// What an [`OpenSearch`](super::OpenSearch) sink does with one message.
///
/// ```
/// use udsink::sinks::BulkAction;
///
/// let event = BulkAction::create(r#"{"@timestamp": "2026-01-05T08:00:00Z"}"#).in_index("logs");
/// let price = BulkAction::index(r#"{"cents": 450}"#).id("tea").version(7);
/// let sold_out = BulkAction::delete("tea").version(8);
/// ```
///
/// A document is the text of a JSON object. It is sent as it is, so its numbers keep every digit.
/// For a type of your own, pass `serde_json::to_vec(&value)?`.
///
/// An action that the server cannot take makes its message poison: for example, a document that is
/// not a JSON object, or an id that is empty or longer than 512 bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct BulkAction {
    pub(super) operation: Operation,
    pub(super) index: Option<String>,
    id: Id,
    routing: Option<String>,
    pub(super) version: Option<u64>,
    document: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Id {
    /// Becomes `Identity` when the action is completed.
    Default,
    /// That of the action's message, which no other message writes to.
    Identity(String),
    Given(String),
    /// The server makes one.
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Index,
    Create,
    Delete,
}

/// The inside of an action's first line.
#[derive(Serialize)]
struct Metadata<'a> {
    #[serde(rename = "_index", skip_serializing_if = "Option::is_none")]
    index: Option<&'a str>,
    #[serde(rename = "_id", skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    routing: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version_type: Option<&'static str>,
}

impl BulkAction {
    /// Stores a document, in place of any that has the same id.
    pub fn index(document: impl Into<Vec<u8>>) -> Self {
        Self::new(Operation::Index, document.into())
    }

    /// Stores a document, unless one has the same id. That counts as stored too.
    ///
    /// This is the only action that a data stream takes.
    pub fn create(document: impl Into<Vec<u8>>) -> Self {
        Self::new(Operation::Create, document.into())
    }

    /// Deletes the document with this id. If there is none, that counts as done.
    ///
    /// Through an alias, a delete reaches only the index that takes the writes. If it finds nothing
    /// there and that index is numbered as by a rollover, such as `logs-000002`, an older index may
    /// have the document. The message is then poison of the kind `rolled_over`.
    pub fn delete(id: impl Display) -> Self {
        Self::new(Operation::Delete, Vec::new()).id(id)
    }

    fn new(operation: Operation, document: Vec<u8>) -> Self {
        Self {
            operation,
            index: None,
            id: Id::Default,
            routing: None,
            version: None,
            document,
        }
    }

    /// Names the index, alias or data stream, in place of the one in the sink's URL.
    ///
    /// The name can appear in log lines. Date math, such as `<logs-{now/d}>`, is poison: make the
    /// name from the message's event time.
    pub fn in_index(mut self, name: impl Display) -> Self {
        self.index = Some(name.to_string());
        self
    }

    /// Sets the document's id. Actions with the same index and id are applied in order.
    ///
    /// The default is the message's [identity](Datum::identity), so that a retry makes no second
    /// document. If the source redelivers a message under another id or with other headers, take
    /// the id from the payload.
    pub fn id(mut self, id: impl Display) -> Self {
        self.id = Id::Given(id.to_string());
        self
    }

    /// Sends no id, so that the server makes one. Use this only where ids are refused: in
    /// Elasticsearch's time series, append-only indexes, and some of Amazon's serverless collections.
    ///
    /// A message that is sent again then becomes a second document, except in a time series, which
    /// makes its ids from the documents. A delete and a [`version`](Self::version) need an id.
    pub fn no_id(mut self) -> Self {
        self.id = Id::None;
        self
    }

    /// Sets the value that picks the document's shard, in place of its id.
    pub fn routing(mut self, routing: impl Display) -> Self {
        self.routing = Some(routing.to_string());
        self
    }

    /// Sets an external version, such as a position in a database's log or a time in milliseconds.
    ///
    /// If the server already has a higher version of the document, it keeps that one, and the
    /// message counts as stored. Of two equal versions, the later one wins. A
    /// [`create`](Self::create) takes no version.
    ///
    /// The server remembers the version of a deleted document only for `index.gc_deletes`, which is
    /// a minute by default, and not over a restart. If an older message can come later than that,
    /// mark the document as deleted instead: `BulkAction::index(r#"{"__deleted": true}"#)`.
    pub fn version(mut self, version: u64) -> Self {
        self.version = Some(version);
        self
    }

    /// Fills in the id, and refuses what would break the request for its other messages.
    pub(super) fn complete(&mut self, datum: &Datum) -> Result<(), Poison> {
        let refuse = |kind, text: &str| Err(Poison::new(text).kind(kind));
        match &self.id {
            Id::Default => self.id = Id::Identity(datum.identity().to_string()),
            Id::Given(id) if id.is_empty() || id.len() > MAX_ID_LEN => {
                return refuse("id", "the id is empty, or longer than 512 bytes");
            }
            Id::None if self.operation == Operation::Delete || self.version.is_some() => {
                return refuse("id", "a delete, or an action with a version, needs an id");
            }
            _ => {}
        }
        // The server would evaluate a name such as `<logs-{now/d}>`.
        let is_bad = |name: &String| name.starts_with('<') || name.len() > MAX_INDEX_LEN;
        if self.index.as_ref().is_some_and(is_bad) {
            let text = "the index's name starts with `<`, or is longer than 255 bytes";
            return refuse("index_name", text);
        }
        match (self.operation, self.version) {
            (Operation::Create, Some(_)) => {
                refuse("version", "`create` takes no version: use `index`")
            }
            (_, Some(version)) if i64::try_from(version).is_err() => {
                refuse("version", "the version is 2^63 or more")
            }
            (Operation::Delete, _) => Ok(()),
            _ => put_on_one_line(&mut self.document),
        }
    }

    pub(super) fn sent_id(&self) -> Option<&str> {
        match &self.id {
            Id::Identity(id) | Id::Given(id) => Some(id),
            Id::Default | Id::None => None,
        }
    }

    /// The id, if other messages may write to it too.
    pub(super) fn shared_id(&self) -> Option<&str> {
        match &self.id {
            Id::Given(id) => Some(id),
            _ => None,
        }
    }

    /// Enough bytes for its lines, unless its names are long.
    pub(super) fn usual_len(&self) -> usize {
        self.document.len() + 160
    }

    fn write(&self, body: &mut Vec<u8>) -> serde_json::Result<()> {
        body.extend_from_slice(match self.operation {
            Operation::Index => br#"{"index":"#,
            Operation::Create => br#"{"create":"#,
            Operation::Delete => br#"{"delete":"#,
        });
        let metadata = Metadata {
            index: self.index.as_deref(),
            id: self.sent_id(),
            routing: self.routing.as_deref(),
            version: self.version,
            // Plain `external` would drop the second of two changes in the same millisecond.
            version_type: self.version.and(Some("external_gte")),
        };
        serde_json::to_writer(&mut *body, &metadata)?;
        body.extend_from_slice(b"}\n");
        if self.operation != Operation::Delete {
            body.extend_from_slice(&self.document);
            body.push(b'\n');
        }
        Ok(())
    }
}

/// The body of a request of completed actions.
pub(super) fn body(actions: &Batch<BulkAction>) -> Result<Vec<u8>, BoxError> {
    let mut body = Vec::with_capacity(actions.values().map(BulkAction::usual_len).sum());
    for action in actions.values() {
        action.write(&mut body)?;
    }
    Ok(body)
}

/// A line break would let the rest of a document be read as another action.
fn put_on_one_line(document: &mut Vec<u8>) -> Result<(), Poison> {
    let json = convert::parse_json::<&RawValue>(document)?.get();
    if !json.starts_with('{') {
        return Err(Poison::new("the document is not a JSON object").kind("not_an_object"));
    }
    // With no early exit, the compiler can look at many bytes at once.
    let is_break = |byte| matches!(byte, b'\n' | b'\r');
    let has_break = json
        .bytes()
        .fold(false, |found, byte| found | is_break(byte));
    if has_break || json.len() != document.len() {
        // In valid JSON, a line break can only be white space.
        *document = json.replace(['\n', '\r'], "").into_bytes();
    }
    Ok(())
}
