//! The server's answer for one action, and what it means.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::action::{BulkAction, Operation};
use crate::sinks::Verdict;
use udsink_core::{BoxError, Poison, Skip};

/// One item of a `_bulk` reply.
#[derive(Deserialize)]
pub(super) struct Answer<'a> {
    #[serde(borrow, rename = "_id")]
    id: Option<Text<'a>>,
    status: u16,
    #[serde(borrow, default)]
    result: Cow<'a, str>,
    /// Stays as JSON text, because it may quote half of a surrogate pair, which no `str` can hold.
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// Directly inside an `Option`, a `Cow` would always be copied.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An error of the server, for one action or for a whole request.
#[derive(Default, Deserialize)]
pub(super) struct Cause<'a> {
    #[serde(rename = "type", default)]
    pub(super) name: &'a str,
    #[serde(borrow)]
    reason: Option<&'a RawValue>,
    caused_by: Option<Box<Cause<'a>>>,
}

/// What an answer means for its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    /// The server has this change, or a later one.
    Stored,
    /// There was nothing to write.
    Skipped,
    /// The document is bad, in this way.
    Poison(&'static str),
    /// An ingest pipeline cannot parse some document, and so refuses every one in the request.
    Unparsed,
    /// The index or the cluster is at fault, with this remedy.
    Outage(&'static str),
    /// The index wants a routing value. Either this message lacks one, or all of them do.
    Unrouted,
    /// Not known to be about the document, nor about the index.
    Other(Verdict),
}

impl Answer<'_> {
    pub(super) fn id(&self) -> Option<&str> {
        self.id.as_ref().map(|id| &*id.0)
    }

    /// Whether it may come from an ingest pipeline, and not from a shard.
    pub(super) fn may_be_from_pipeline(&self) -> bool {
        self.result == "noop" || (self.error.is_some() && !self.cause().is_conflict())
    }

    pub(super) fn meaning(&self, action: &BulkAction) -> Meaning {
        let is_delete = action.operation == Operation::Delete;
        match (self.error, self.status, &*self.result) {
            (None, 200..300, "noop") => Meaning::Skipped,
            (None, 200..300, _) => Meaning::Stored,
            (None, 404, "not_found") if is_delete => Meaning::Stored,
            _ => (self.cause().meaning(action)).unwrap_or(Meaning::Other(match self.status {
                429 | 503 => Verdict::Throttled,
                _ => Verdict::Failed,
            })),
        }
    }

    /// The error's type may be logged. Its reason may quote the document, and so may not.
    pub(super) fn result(&self, meaning: Meaning) -> Result<(), BoxError> {
        let details = self.error.map_or("", RawValue::get);
        let summary = || format!("the index answered {} {}", self.status, self.cause().name);
        let poison = |kind| {
            let text = format!("the index answered {}: {details}", self.status);
            Err(Poison::new(text).kind(kind).into())
        };
        let explain = |verdict: Verdict, remedy| {
            verdict.explain(format_args!("{}: {remedy}", summary()), details)
        };
        match meaning {
            Meaning::Stored => Ok(()),
            Meaning::Skipped => Err(Skip.into()),
            Meaning::Poison(kind) => poison(kind),
            Meaning::Unparsed => poison("invalid_json"),
            // Unlike a failure, throttling never counts against the message for `poison_after`.
            Meaning::Outage(remedy) => explain(Verdict::Throttled, remedy),
            Meaning::Unrouted => explain(
                Verdict::Failed,
                "give the action a routing value, or add `?routing=` to the URL",
            ),
            Meaning::Other(verdict) => verdict.explain(summary(), details),
        }
    }

    fn cause(&self) -> Cause<'_> {
        Cause::of(self.error)
    }
}

impl<'a> Cause<'a> {
    /// An error of another shape has no name and no reason.
    pub(super) fn of(error: Option<&'a RawValue>) -> Self {
        let cause = error.and_then(|error| serde_json::from_str(error.get()).ok());
        cause.unwrap_or_default()
    }

    /// Only the start of a reason is the server's own text. The rest may come from the document.
    pub(super) fn starts_with(&self, words: &str) -> bool {
        let reason = self.reason.and_then(|json| json.get().strip_prefix('"'));
        reason.is_some_and(|reason| reason.starts_with(words))
    }

    fn is_conflict(&self) -> bool {
        self.name == "version_conflict_engine_exception"
    }

    fn meaning(&self, action: &BulkAction) -> Option<Meaning> {
        use Meaning::{Outage, Poison, Skipped, Stored, Unparsed, Unrouted};

        let (operation, has_version) = (action.operation, action.version.is_some());
        let is_caused_by = |words| (self.caused_by.as_ref()).is_some_and(|c| c.starts_with(words));
        Some(match self.name {
            _ if self.is_conflict() && (has_version || operation == Operation::Create) => Stored,
            // A delete with a version is not done until some index has recorded that version.
            "index_not_found_exception" if operation == Operation::Delete && !has_version => {
                Skipped
            }

            "mapper_parsing_exception" | "document_parsing_exception" => {
                match is_caused_by("analyzer [") {
                    true => Outage("define the analyzer that the index's mapping names"),
                    false => Poison("mapping"),
                }
            }
            "strict_dynamic_mapping_exception" => Poison("mapping"),
            "invalid_index_name_exception" if action.index.is_some() => Poison("index_name"),
            "parse_exception" if self.starts_with("Failed to parse content to map") => Unparsed,
            "illegal_argument_exception" => {
                let known = ILLEGAL_ARGUMENTS.iter();
                return (known.copied())
                    .find_map(|(words, it)| self.starts_with(words).then_some(it));
            }

            "invalid_index_name_exception" => Outage("correct the index's name in the URL"),
            "index_not_found_exception" => Outage("create the index, or correct its name"),
            "index_closed_exception" => Outage("open the index"),
            "cluster_block_exception" => {
                Outage("lift the block on writes, which a setting or a full disk has put there")
            }
            "validation_exception" => Outage("the usual cause is the cluster's limit on shards"),
            "routing_missing_exception" => Unrouted,
            "security_exception" => Outage("give the sink's user the permission to do this"),
            "node_closed_exception"
            | "node_disconnected_exception"
            | "node_not_connected_exception"
            | "connect_transport_exception" => Outage("a node has left the cluster"),
            _ => return None,
        })
    }
}

/// The server uses this type of error for documents and indexes alike, so the reason decides.
const ILLEGAL_ARGUMENTS: [(&str, Meaning); 5] = [
    (
        "Document contains at least one immense term",
        Meaning::Poison("mapping"),
    ),
    (
        "only write ops with an op_type of create",
        Meaning::Outage("a data stream takes only `BulkAction::create`"),
    ),
    (
        "index request targeting data stream",
        Meaning::Outage("this data stream takes no routing value"),
    ),
    (
        "no write index is defined",
        Meaning::Outage("give the alias a write index"),
    ),
    (
        "pipeline with id",
        Meaning::Outage("create the ingest pipeline, or correct its name"),
    ),
];
