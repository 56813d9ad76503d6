//! Where the crate `udsink-telemetry` plugs in a span for each message.

use std::sync::OnceLock;

use crate::datum::Datum;
use crate::outcome::Outcome;

/// Until this is set, no message has a span.
pub static TRACER: OnceLock<Box<dyn Tracer>> = OnceLock::new();

/// Makes the spans of messages.
pub trait Tracer: Send + Sync {
    /// Called within the batch's span, before a handler sees the messages.
    fn start(&self, batch: &[Datum]) -> Box<dyn MessageSpans>;

    /// The `traceparent` of this message's span, while that is open.
    fn trace_parent(&self, datum: &Datum) -> Option<String>;
}

/// The spans of one batch's messages.
pub trait MessageSpans: Send {
    /// Ends the spans, given each id's result.
    fn end(&mut self, results: &[(&[u8], Outcome)]);
}
