//! Stands in for `spans.rs` without the feature `otlp`.

use crate::datum::Datum;
use crate::outcome::Outcome;

pub(super) fn trace_parent(_: &Datum) -> Option<String> {
    None
}

#[derive(Default)]
pub(crate) struct MessageSpans {}

impl MessageSpans {
    pub(crate) fn start(&mut self, _: &[Datum]) {}

    pub(crate) fn end(&mut self, _: &[(&[u8], Outcome)]) {}
}
