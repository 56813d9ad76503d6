//! The server's answer for one action, and what it means.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use udsink_core::{BoxError, Poison, Skip, Throttled};

use super::action::{BulkAction, Operation};
use super::cause::{Cause, Fault, NO_PERMISSION};
use crate::verdict::Verdict;

/// What became of an action that needs no further try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// It was applied, or it was a repeat.
    Stored,
    /// The server has kept a higher [version](BulkAction::version) of the document.
    Outdated {
        /// That version, if the server names it.
        current: Option<u64>,
    },
}

/// One item of a `_bulk` reply.
#[derive(Deserialize)]
pub(super) struct Answer<'a> {
    #[serde(borrow, rename = "_id")]
    id: Option<Text<'a>>,
    /// Behind an alias, this is the index that was written to.
    #[serde(borrow, rename = "_index", default)]
    index: Cow<'a, str>,
    status: u16,
    #[serde(borrow, default)]
    result: Cow<'a, str>,
    #[serde(borrow, default)]
    failure_store: Cow<'a, str>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// Directly inside an `Option`, a `Cow` would always be copied.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// What an answer means for its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Written(Written),
    /// There was nothing to write.
    Skipped,
    /// Elasticsearch has refused the document, and kept it in the data stream's failure store.
    InFailureStore,
    /// A delete found nothing in the newest index of an alias, and an older one may have it.
    RolledOver,
    Fault(Fault),
    /// An error that says no more than its status.
    Other(Verdict),
}

impl Meaning {
    pub(super) fn is_acknowledged(self) -> bool {
        matches!(self, Self::Written(_) | Self::Skipped)
    }

    /// Whether only a shard gives such an answer, and no ingest pipeline.
    pub(super) fn is_from_shard(self) -> bool {
        matches!(
            self,
            Self::Written(_) | Self::RolledOver | Self::Fault(Fault::Document(_))
        )
    }

    /// Whether the answer's text may become the reason of a dead letter.
    pub(super) fn blames_the_document(self) -> bool {
        matches!(
            self,
            Self::Fault(Fault::Document(_)) | Self::Other(Verdict::Suspected)
        )
    }
}

impl Answer<'_> {
    pub(super) fn id(&self) -> Option<&str> {
        self.id.as_ref().map(|id| &*id.0)
    }

    /// `url_index` is the index of an action that names none.
    pub(super) fn meaning(&self, action: &BulkAction, url_index: &str) -> Meaning {
        let is_delete = action.operation == Operation::Delete;
        let name = action.index.as_deref().unwrap_or(url_index);
        match (self.error, self.status, &*self.result) {
            (None, 200..300, _) if self.failure_store == "used" => Meaning::InFailureStore,
            (None, 200..300, "noop") => Meaning::Skipped,
            (None, 200..300, _) => Meaning::Written(Written::Stored),
            (None, 404, "not_found") if is_delete => {
                if self.index != name && is_from_rollover(&self.index) {
                    Meaning::RolledOver
                } else {
                    Meaning::Written(Written::Stored)
                }
            }
            _ => self.meaning_of_error(action),
        }
    }

    fn meaning_of_error(&self, action: &BulkAction) -> Meaning {
        const CONFLICT: &str = "version_conflict_engine_exception";

        let cause = Cause::of(self.error);
        let has_version = action.version.is_some();
        match (cause.name, action.operation) {
            (CONFLICT, Operation::Create) => Meaning::Written(Written::Stored),
            (CONFLICT, _) if has_version => Meaning::Written(Written::Outdated {
                current: cause.current_version(),
            }),
            // A delete with a version is not done until some index has recorded that version.
            ("index_not_found_exception", Operation::Delete) if !has_version => Meaning::Skipped,
            ("invalid_index_name_exception", _) if action.index.is_some() => {
                Meaning::Fault(Fault::Document("index_name"))
            }
            _ => match (cause.fault(), self.status) {
                (Some(fault), _) => Meaning::Fault(fault),
                (None, 401 | 403) => Meaning::Fault(NO_PERMISSION),
                (None, 408 | 429 | 503 | 504) => Meaning::Other(Verdict::of(self.status)),
                (None, _) => Meaning::Other(Verdict::Suspected),
            },
        }
    }

    /// The error's type may be logged. Its reason may quote the document, and so may not.
    pub(super) fn result(&self, meaning: Meaning) -> Result<Written, BoxError> {
        let status = self.status;
        let details = self.error.map_or("", RawValue::get);
        let summary = || format!("the index answered {status} {}", Cause::of(self.error).name);
        let poison = |kind, text: String| Poison::new(text).kind(kind).into();
        let refusal = |kind| poison(kind, format!("the index answered {status}: {details}"));
        Err(match meaning {
            Meaning::Written(written) => return Ok(written),
            Meaning::Skipped => Skip.into(),
            Meaning::InFailureStore => {
                let text = format!("it is in the failure store {}, with the cause", self.index);
                poison("failure_store", text)
            }
            Meaning::RolledOver => {
                let text = format!(
                    "a delete through an alias reaches only its newest index, {}, which lacks this \
                     id; if an older index has it, delete it there",
                    self.index
                );
                poison("rolled_over", text)
            }
            Meaning::Fault(Fault::Document(kind)) => refusal(kind),
            Meaning::Fault(Fault::Unparsed) => refusal("invalid_json"),
            // Unlike a failure, throttling never counts against a message under `poison_after`.
            Meaning::Fault(Fault::Index(remedy)) => {
                Verdict::Throttled.error(format!("{}: {remedy}", summary()), details)
            }
            Meaning::Fault(Fault::Memory) => out_of_memory(&summary(), details),
            Meaning::Other(verdict) => verdict.error(summary(), details),
        })
    }
}

pub(super) fn out_of_memory(summary: &str, details: &str) -> BoxError {
    let error = Verdict::Failed.error(summary, details);
    Throttled::new(error).smaller_calls().into()
}

/// A rollover numbers its new index, as in `logs-000002`.
fn is_from_rollover(index: &str) -> bool {
    let number = index.rsplit_once('-').map_or("", |(_, number)| number);
    number.len() == 6 && number.parse::<u32>().is_ok_and(|number| number > 1)
}
