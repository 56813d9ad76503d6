//! What to do with one message, and its lines in a `_bulk` request.

use std::fmt::Display;

use serde::Serialize;
use serde_json::value::RawValue;

use udsink_core::{Datum, Poison, convert};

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
    pub(super) id: Option<String>,
    routing: Option<String>,
    pub(super) version: Option<u64>,
    document: Vec<u8>,
    /// Whether the id is the fingerprint, which no other message writes to.
    has_default_id: bool,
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
    #[serde(rename = "_id")]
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
    pub fn delete(id: impl Display) -> Self {
        Self::new(Operation::Delete, Vec::new()).id(id)
    }

    fn new(operation: Operation, document: Vec<u8>) -> Self {
        Self {
            operation,
            index: None,
            id: None,
            routing: None,
            version: None,
            document,
            has_default_id: false,
        }
    }

    /// Names the index, alias or data stream, in place of the one in the sink's URL.
    ///
    /// The name can appear in log lines.
    pub fn in_index(mut self, name: impl Display) -> Self {
        self.index = Some(name.to_string());
        self
    }

    /// Sets the document's id. Actions with the same index and id are applied in order.
    ///
    /// The default is the message's [fingerprint](Datum::fingerprint), so that a retry makes no
    /// second document. That does not cover headers: if the document is made from them, pass
    /// [`Datum::identity`].
    pub fn id(mut self, id: impl Display) -> Self {
        self.id = Some(id.to_string());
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
    pub(super) fn complete(mut self, datum: &Datum) -> Result<Self, Poison> {
        let refuse = |kind, text: &str| Err(Poison::new(text).kind(kind));
        self.has_default_id = self.id.is_none();
        let id = (self.id).get_or_insert_with(|| datum.fingerprint().to_string());
        if id.is_empty() || id.len() > MAX_ID_LEN {
            return refuse("id", "the id is empty, or longer than 512 bytes");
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
            (Operation::Delete, _) => Ok(self),
            _ => {
                self.document = one_line(self.document)?;
                Ok(self)
            }
        }
    }

    /// The id, if other messages may write to it too.
    pub(super) fn shared_id(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| !self.has_default_id)
    }

    /// Enough bytes for its lines, unless its names are long.
    pub(super) fn usual_len(&self) -> usize {
        self.document.len() + 160
    }

    pub(super) fn write(&self, body: &mut Vec<u8>) -> serde_json::Result<()> {
        body.extend_from_slice(match self.operation {
            Operation::Index => br#"{"index":"#,
            Operation::Create => br#"{"create":"#,
            Operation::Delete => br#"{"delete":"#,
        });
        let metadata = Metadata {
            index: self.index.as_deref(),
            id: self.id.as_deref(),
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

/// A line break would let the rest of a document be read as another action.
fn one_line(document: Vec<u8>) -> Result<Vec<u8>, Poison> {
    let json = convert::parse_json::<&RawValue>(&document)?.get();
    if !json.starts_with('{') {
        return Err(Poison::new("the document is not a JSON object").kind("not_an_object"));
    }
    // With no early exit, the compiler can look at many bytes at once.
    let has_break = (json.bytes()).fold(false, |found, byte| found | matches!(byte, b'\n' | b'\r'));
    if json.len() == document.len() && !has_break {
        return Ok(document);
    }
    // In valid JSON, a line break can only be white space.
    Ok(json.replace(['\n', '\r'], "").into_bytes())
}
