//! The server's errors, and whose fault each one is.

use serde::Deserialize;
use serde_json::value::RawValue;

/// An error of the server, for one action or for a whole request.
#[derive(Default, Deserialize)]
pub(super) struct Cause<'a> {
    #[serde(rename = "type", default)]
    pub(super) name: &'a str,
    /// Stays as JSON text, because it may quote half of a surrogate pair, which no `str` can hold.
    #[serde(borrow)]
    reason: Option<&'a RawValue>,
    caused_by: Option<Box<Cause<'a>>>,
    /// The limit of the memory breaker that has tripped.
    #[serde(default)]
    pub(super) bytes_limit: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    /// The document is bad. This is the kind of its poison.
    Document(&'static str),
    /// An ingest pipeline cannot parse some document, and so refuses every one in the request.
    Unparsed,
    /// The index or the cluster is at fault, with this remedy.
    Index(&'static str),
    /// The server lacks the memory for a request of this size.
    Memory,
}

const MAPPING: Fault = Fault::Document("mapping");
const NO_IDS: Fault = Fault::Index(
    "the index takes no `_id`, because it is a time series, append-only or serverless; \
     call `BulkAction::no_id`",
);
pub(super) const NO_PERMISSION: Fault =
    Fault::Index("give the sink's user the permission to do this");

/// The server uses this type of error for documents and indexes alike, so the reason's start decides.
const ILLEGAL_ARGUMENTS: [(&str, Fault); 14] = [
    ("Document contains at least one immense term", MAPPING),
    ("DocValuesField ", MAPPING),
    ("mapper [", MAPPING),
    ("can't merge a non object mapping", MAPPING),
    ("can't merge a non-nested mapping", MAPPING),
    ("Limit of total fields", MAPPING),
    ("Limit of mapping depth", MAPPING),
    ("Limit of nested fields", MAPPING),
    ("Document ID is not supported", NO_IDS),
    (TIME_SERIES_ID, NO_IDS),
    (
        "only write ops with an op_type of create",
        Fault::Index("a data stream takes only `BulkAction::create`"),
    ),
    (
        "index request targeting data stream",
        Fault::Index("this data stream takes no routing value"),
    ),
    (
        "no write index is defined",
        Fault::Index("give the alias a write index"),
    ),
    (
        "pipeline with id",
        Fault::Index("create the ingest pipeline, or correct its name"),
    ),
];
const TIME_SERIES_ID: &str = "_id must be unset";

impl<'a> Cause<'a> {
    /// An error of another shape has no name and no reason.
    pub(super) fn of(error: Option<&'a RawValue>) -> Self {
        let cause = error.and_then(|error| serde_json::from_str(error.get()).ok());
        cause.unwrap_or_default()
    }

    /// Only the start of a reason is the server's own text. The rest may come from the document.
    pub(super) fn starts_with(&self, words: &str) -> bool {
        self.reason().starts_with(words)
    }

    fn reason(&self) -> &str {
        let json = self.reason.map_or("", RawValue::get);
        json.strip_prefix('"').unwrap_or_default()
    }

    fn is_caused_by(&self, words: &str) -> bool {
        let cause = self.caused_by.as_ref();
        cause.is_some_and(|cause| cause.starts_with(words))
    }

    /// The version that the server has, as a conflict names it after the id.
    pub(super) fn current_version(&self) -> Option<u64> {
        let (_, rest) = self.reason().rsplit_once("current version [")?;
        rest.split_once(']')?.0.parse().ok()
    }

    /// `None` if the error is not known to be about the document, nor about the index.
    pub(super) fn fault(&self) -> Option<Fault> {
        let remedy = match self.name {
            "mapper_parsing_exception" | "document_parsing_exception" => {
                if self.is_caused_by(TIME_SERIES_ID) {
                    return Some(NO_IDS);
                }
                if !self.is_caused_by("analyzer [") {
                    return Some(MAPPING);
                }
                "define the analyzer that the index's mapping names"
            }
            "strict_dynamic_mapping_exception" => return Some(MAPPING),
            "illegal_argument_exception" => {
                let mut known = ILLEGAL_ARGUMENTS.into_iter();
                return known.find_map(|(words, fault)| self.starts_with(words).then_some(fault));
            }
            "parse_exception" if self.starts_with("Failed to parse content to map") => {
                return Some(Fault::Unparsed);
            }
            "circuit_breaking_exception" => return Some(Fault::Memory),
            // A full queue has the same types, and is helped by fewer requests, not by smaller ones.
            name if name.ends_with("rejected_execution_exception") && self.is_about_bytes() => {
                return Some(Fault::Memory);
            }
            "security_exception" => return Some(NO_PERMISSION),
            "validation_exception" => {
                if self.starts_with("Validation Failed: 1: Operation [INDEX] is not allowed") {
                    return Some(NO_IDS);
                }
                if self.starts_with("Validation Failed: 1: Operation [DELETE] is not allowed") {
                    "an append-only index takes no delete"
                } else {
                    "the usual cause is the cluster's limit on shards"
                }
            }
            "invalid_index_name_exception" => "correct the index's name in the URL",
            "index_not_found_exception" => "create the index, or correct its name",
            "index_closed_exception" => "open the index",
            "cluster_block_exception" | "index_create_block_exception" => {
                "lift the block on writes, which a setting or a full disk has put there"
            }
            "routing_missing_exception" => {
                "give the action a routing value, or add `?routing=` to the URL"
            }
            "unavailable_shards_exception" => {
                "a shard is not active; `GET _cluster/allocation/explain` says why"
            }
            "node_closed_exception"
            | "node_disconnected_exception"
            | "node_not_connected_exception"
            | "connect_transport_exception" => "a node has left the cluster",
            _ => return None,
        };
        Some(Fault::Index(remedy))
    }

    /// Whether a rejection comes from the limit on the bytes that a node is indexing.
    fn is_about_bytes(&self) -> bool {
        self.starts_with("rejected execution of coordinating operation")
            || self.starts_with("rejected execution of primary operation")
    }
}
