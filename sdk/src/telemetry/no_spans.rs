//! Stands in for `spans.rs` without the feature `otlp`.

use crate::datum::Datum;

pub(super) fn trace_parent(_: &Datum) -> Option<String> {
    None
}

#[derive(Default)]
pub(crate) struct MessageSpans {}

impl MessageSpans {
    pub(crate) fn start(&mut self, _: &[Datum]) {}

    pub(crate) fn end<'a>(
        &mut self,
        _: impl Iterator<Item = (&'a [u8], &'static str, Option<&'a str>)>,
    ) {
    }
}
