//! What the engine passes on to the fallback sink, the on-success sink and the serving store.

use crate::datum::Draft;
use crate::outcome::{Kind, wire_groups};
use crate::reasons::{self, Class};
use crate::{Datum, Message, Outcome};

/// The message that goes on after the primary sink's `outcome`. A failure goes to the fallback sink.
pub(super) fn forward(original: &Datum, outcome: &Outcome) -> Datum {
    let mut draft = Draft::of(original);
    // The primary sink's span is no parent for the next sink's.
    draft.metadata().sys_metadata.remove("tracing_udf");
    match &outcome.0 {
        Kind::Failure(text) => with_reason(draft, Class::Failure, text, ""),
        Kind::Fallback(_) => {
            let text = outcome.reason().unwrap_or_default();
            let kind = outcome.reason_kind().unwrap_or_default();
            with_reason(draft, Class::Fallback, text, kind)
        }
        Kind::OnSuccess(Some(new)) => replaced(draft, *new.clone()),
        Kind::Serve(Some(reply)) => {
            draft.fields.value = reply.to_vec();
            draft.finish()
        }
        _ => draft.finish(),
    }
}

/// Adds the reason as the two sinks' servers would pass it on.
fn with_reason(draft: Draft, class: Class, text: &str, kind: &str) -> Datum {
    let reason = reasons::as_received(class, text, kind);
    draft
        .finish()
        .with_reason(reason.reason(), reason.reason_kind())
}

/// A new message replaces the value and the keys, and the user metadata only if it has any.
fn replaced(mut draft: Draft, new: Message) -> Datum {
    draft.fields.value = new.value;
    draft.fields.keys = new.keys.unwrap_or_default();
    if let Some(groups) = new.user_metadata {
        draft.metadata().user_metadata = wire_groups(groups);
    }
    draft.finish()
}
