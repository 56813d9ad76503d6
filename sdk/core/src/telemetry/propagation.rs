//! Passes a message's trace on to the destination.

use http::{HeaderMap, HeaderValue};

use super::spans::TRACER;
use crate::datum::Datum;

/// The W3C headers `traceparent` and `tracestate`, for a request that is made for this message.
///
/// They make the destination's span a child of the message's span if the sink exports traces, and
/// of the engine's span if not. An unsampled message has them too, which tells the destination not
/// to record it. The map is empty if the engine does not trace.
///
/// ```
/// use udsink::{Datum, connector, testing};
///
/// let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
/// let request = testing::request("7").system_metadata("tracing", "traceparent", parent);
/// let headers = connector::trace_headers(&Datum::from(request));
/// assert_eq!(headers["traceparent"], parent);
/// // With reqwest: client.post(url).headers(headers)
/// ```
///
/// A request has one parent. For one that carries several messages, pick the first that is sampled.
pub fn trace_headers(datum: &Datum) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let own = TRACER.get().and_then(|tracer| tracer.trace_parent(datum));
    let Some(parent) = own.as_deref().or(datum.trace_parent()).and_then(value) else {
        return headers;
    };
    headers.insert("traceparent", parent);
    if let Some(state) = datum.trace_state().and_then(value) {
        headers.insert("tracestate", state);
    }
    headers
}

/// A trace can start at a client of the source. What it sent must not make a destination refuse
/// the message, so anything but a short line of text is left out.
fn value(text: &str) -> Option<HeaderValue> {
    /// The length up to which W3C asks that `tracestate` be passed on.
    const LEN: usize = 512;
    if text.is_empty() || text.len() > LEN || !text.is_ascii() {
        return None;
    }
    HeaderValue::from_str(text).ok()
}
