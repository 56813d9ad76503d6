use std::fmt;

use bytes::Bytes;
use chrono::{DateTime, Utc};

use super::check;
use super::fingerprint::Fingerprint;
use super::identity::Identity;
use super::metadata::{self, SystemMetadata, UserMetadata};
use super::numbers::{EVENT_TIME, HEADERS, KEYS, METADATA, WATERMARK};
use super::time::{Time, is_known};
use super::wire::{DecodeError, all, pair, text};

/// One message, as a view of the bytes that the engine sent.
///
/// Converters, routers and [`from_fn`](crate::from_fn()) get messages in this form. It is cheap to
/// clone, and a field that nobody reads is never allocated. [`SinkRequest`](crate::SinkRequest) is
/// the same message with owned fields, and each converts to the other.
///
/// ```
/// use udsink::{Datum, Poison, testing};
///
/// fn row(datum: &Datum) -> Result<String, Poison> {
///     let shop = datum.header("shop").ok_or_else(|| Poison::new("there is no shop"))?;
///     Ok(format!("{shop} {} {}", datum.key_path(), datum.value().len()))
/// }
///
/// let datum = testing::request("tea").keys(["eu", "food"]).header("shop", "7").into();
/// assert_eq!(row(&datum).unwrap(), "7 eu/food 3");
/// ```
///
/// # Traps
///
/// - **One datum keeps other messages in memory,** because messages that arrive together share a
///   buffer. To keep a message after its batch has ended, convert it to a `SinkRequest`.
/// - **Most accessors parse the bytes on each call.** Only the id, the value and the retry count
///   are found in advance. If you need another field twice, keep it in a variable.
/// - **The id is not unique over time.** To recognise a message that comes again, use its
///   [`identity`](Self::identity).
#[derive(Clone)]
pub struct Datum {
    encoded: Bytes,
    layout: check::Layout,
}

impl Datum {
    /// Reads the protobuf message `sink.v1.SinkRequest.Request`, without copying it.
    pub fn decode(encoded: Bytes) -> Result<Self, DecodeError> {
        Self::within(&encoded, &encoded)
    }

    /// The whole message, as [`decode`](Self::decode) reads it.
    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    /// The id. It is stable over the engine's retries, but another message may reuse it later, and
    /// some sources change it when they redeliver: see [`Identity`].
    pub fn id(&self) -> &str {
        text(self.id_bytes())
    }

    /// The payload.
    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.encoded[self.layout.value.clone()]
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        all(self.encoded_keys(), KEYS).map(text)
    }

    /// All the keys joined into one value, or `None` if there are no keys. Different lists of keys
    /// always give different values. Messages with the same value here are kept in order.
    ///
    /// ```
    /// # use udsink::{Datum, testing::request};
    /// let key = |keys: &[&str]| Datum::from(request("").keys(keys.to_vec())).ordering_key();
    /// assert_ne!(key(&["a", "b"]), key(&["a/b"]));
    /// assert_eq!(key(&[]), None);
    /// ```
    pub fn ordering_key(&self) -> Option<Vec<u8>> {
        let encoded = self.encoded_keys();
        let mut joined = Vec::with_capacity(encoded.len());
        for key in all(encoded, KEYS) {
            joined.extend_from_slice(key);
            // No UTF-8 text holds this byte.
            joined.push(0xff);
        }
        (!joined.is_empty()).then_some(joined)
    }

    /// The keys joined with `/`, which is what a [`Router`](crate::Router)'s globs match.
    pub fn key_path(&self) -> String {
        self.keys().collect::<Vec<_>>().join("/")
    }

    /// The headers' names and values.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        let entries = all(&self.encoded, HEADERS).map(pair);
        entries.map(|(name, value)| (text(name), text(value)))
    }

    /// The header with exactly this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers().filter(|header| header.0 == name);
        found.last().map(|header| header.1)
    }

    /// When the event happened, according to the source. The engine always sends it.
    pub fn event_time(&self) -> Option<DateTime<Utc>> {
        self.time(EVENT_TIME)
    }

    /// The watermark, if the engine knows one.
    ///
    /// A MonoVertex sends none, unless its source is SQS. That source copies each message's own
    /// event time here, so older messages may still follow.
    pub fn watermark(&self) -> Option<DateTime<Utc>> {
        self.time(WATERMARK).filter(is_known)
    }

    /// The metadata that earlier vertices attached.
    pub fn user_metadata(&self) -> UserMetadata {
        UserMetadata(self.metadata())
    }

    /// The metadata that the engine attached.
    pub fn system_metadata(&self) -> SystemMetadata {
        SystemMetadata(self.metadata())
    }

    /// How often the engine has sent this message before: 0 on the first try, and `None` from an
    /// engine before 1.8.1.
    pub fn retry_count(&self) -> Option<u32> {
        self.layout.retry_count
    }

    /// In a fallback sink, why the message was diverted. This is the reason that the primary sink
    /// gave or, if the retries ran out, the text of the last failure. It is cut at 1 KiB.
    ///
    /// The text may quote the payload, so store it only where the payload goes. For a log line or a
    /// metric, use [`fallback_kind`](Self::fallback_kind).
    ///
    /// Do not count on there being a reason. It is `None` if the primary sink gave none, or is not
    /// built on udsink. Reasons travel in files in the socket directory, so it is also `None` if
    /// that directory is full or read-only.
    pub fn fallback_reason(&self) -> Option<&str> {
        metadata::fallback_reason(all(&self.encoded, METADATA))
    }

    /// In a fallback sink, the kind of the [reason](Self::fallback_reason): a short name that the
    /// primary sink's program chose. It never quotes a payload, so it is safe to log and to count.
    ///
    /// It is `retries_exhausted` for a message that the engine diverted because it kept failing.
    /// There is none if the primary sink gave none, or if the reason did not arrive.
    pub fn fallback_kind(&self) -> Option<&str> {
        metadata::fallback_kind(all(&self.encoded, METADATA))
    }

    /// The W3C `traceparent` for the sink's own spans, if the engine traces. A message that is not
    /// sampled has one too, so ask [`is_sampled`](Self::is_sampled) before you make a span.
    pub fn trace_parent(&self) -> Option<&str> {
        metadata::trace_parent(all(&self.encoded, METADATA))
    }

    /// The W3C `tracestate` that goes with [`trace_parent`](Self::trace_parent), unless it is empty.
    pub fn trace_state(&self) -> Option<&str> {
        metadata::trace_state(all(&self.encoded, METADATA))
    }

    /// Whether there is a [`trace_parent`](Self::trace_parent) whose sampled flag is set.
    pub fn is_sampled(&self) -> bool {
        self.trace_parent().is_some_and(metadata::is_sampled)
    }

    /// An older digest, for matching what was stored by it. New code uses [`identity`](Self::identity).
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new(self.id(), self.keys(), self.value(), self.event_time())
    }

    /// A digest that recognises this message when it comes again. It stays the same when the engine
    /// retries the message, but some sources change it when they redeliver: see [`Identity`].
    pub fn identity(&self) -> Identity {
        if let Some(original) = metadata::staged_identity(all(&self.encoded, METADATA)) {
            return Identity(original);
        }
        Identity::new(self.fingerprint(), self.headers(), &self.user_metadata())
    }

    pub(super) fn metadata(&self) -> metadata::Encoded {
        metadata::copy(all(&self.encoded, METADATA))
    }

    fn time(&self, field: u32) -> Option<DateTime<Utc>> {
        all(&self.encoded, field)
            .fold(Time::default(), Time::merge)
            .get()
    }

    /// Like [`decode`](Self::decode), for a part of `buffer`.
    #[inline(always)]
    pub(crate) fn within(buffer: &Bytes, request: &[u8]) -> Result<Self, DecodeError> {
        let encoded = buffer.slice_ref(request);
        check::request(request).map(|layout| Self { encoded, layout })
    }

    #[inline]
    pub(crate) fn id_bytes(&self) -> &[u8] {
        &self.encoded[self.layout.id.clone()]
    }

    /// The end of the message, from its id on.
    #[inline]
    pub(super) fn encoded_from_id(&self) -> &[u8] {
        &self.encoded[self.layout.id.start..]
    }

    #[inline]
    pub(crate) fn shared_value(&self) -> Bytes {
        self.encoded.slice(self.layout.value.clone())
    }

    /// The start of the message, as far as it has keys.
    #[inline]
    pub(crate) fn encoded_keys(&self) -> &[u8] {
        &self.encoded[..self.layout.keys_end]
    }
}

/// Leaves the payload out, so that a log line cannot leak it.
impl fmt::Debug for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Datum")
            .field("id", &self.id())
            .field("keys", &self.keys().collect::<Vec<_>>())
            .field("value_len", &self.value().len())
            .finish_non_exhaustive()
    }
}
