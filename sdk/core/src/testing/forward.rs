//! What the engine passes on to the fallback sink, the on-success sink and the serving store.

use crate::datum::Draft;
use crate::reasons::{self, Class};
use crate::{Datum, Message};

/// The original, with the reason that the two sinks' servers would pass on.
pub(super) fn to_fallback(
    original: &Datum,
    class: Class,
    text: Option<&str>,
    kind: Option<&str>,
) -> Datum {
    let reason = reasons::as_received(class, text.unwrap_or_default(), kind.unwrap_or_default());
    let original = leaving_the_primary(original).finish();
    original.with_reason(reason.reason(), reason.reason_kind())
}

/// A new message replaces the value and the keys, and the user metadata only if it has any.
pub(super) fn to_on_success(original: &Datum, new: Option<Message>) -> Datum {
    let mut draft = leaving_the_primary(original);
    if let Some(new) = new {
        draft.set_value(new.value);
        draft.set_keys(new.keys.unwrap_or_default());
        if let Some(groups) = new.user_metadata {
            draft.clear_user_metadata();
            for (name, group) in groups {
                *draft.user_group(name) = group.key_value;
            }
        }
    }
    draft.finish()
}

pub(super) fn to_serving_store(original: &Datum, reply: Option<Vec<u8>>) -> Datum {
    let mut draft = leaving_the_primary(original);
    if let Some(reply) = reply {
        draft.set_value(reply);
    }
    draft.finish()
}

/// The primary sink's span is no parent for the next sink's.
fn leaving_the_primary(original: &Datum) -> Draft {
    let mut draft = Draft::of(original);
    draft.remove_system_group("tracing_udf");
    draft
}
