use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::datum::Datum;
use super::fingerprint::Fingerprint;
use super::identity::Identity;
use super::metadata::{self, SystemMetadata, UserMetadata};
use super::numbers::{EVENT_TIME, HEADERS, KEYS, METADATA, WATERMARK};
use super::time::{ABSENT, Time, is_known};
use super::wire::{fields, pair, text};

/// One message, with owned fields, as [`Sinker::sink`](crate::Sinker::sink) gets it.
///
/// It is the official crate's type. Making one takes about ten allocations, which a [`Datum`] saves,
/// but it shares no buffer, and so is the form to keep.
///
/// ```
/// use udsink::{SinkRequest, testing};
///
/// let request = SinkRequest::from(testing::request("tea").keys(["eu"]));
/// assert_eq!((&*request.keys[0], &*request.value), ("eu", &b"tea"[..]));
/// // The field has a stand-in for an absent time, and the method says so.
/// assert!(request.watermark.timestamp() < 0);
/// assert_eq!(request.watermark(), None);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SinkRequest {
    /// The keys, in order.
    pub keys: Vec<String>,
    /// The payload.
    pub value: Vec<u8>,
    /// The watermark, or a moment just before the epoch if there is none. The method
    /// [`watermark`](Self::watermark()) gives it as an `Option`.
    pub watermark: DateTime<Utc>,
    /// When the event happened, or 1 ns before the epoch if that is absent.
    pub event_time: DateTime<Utc>,
    /// The id, which the [`Response`](crate::Response) must carry.
    pub id: String,
    /// The headers.
    pub headers: HashMap<String, String>,
    /// The metadata that earlier vertices attached.
    pub user_metadata: UserMetadata,
    /// The metadata that the engine attached.
    pub system_metadata: SystemMetadata,
}

impl SinkRequest {
    /// See [`Datum::watermark`], also for the SQS source, whose watermark promises nothing.
    pub fn watermark(&self) -> Option<DateTime<Utc>> {
        Some(self.watermark).filter(is_known)
    }

    /// See [`Datum::retry_count`].
    pub fn retry_count(&self) -> Option<u32> {
        metadata::retry_count(self.system_metadata.parts())
    }

    /// See [`Datum::trace_parent`]. A message that is not sampled has one too.
    pub fn trace_parent(&self) -> Option<&str> {
        metadata::trace_parent(self.system_metadata.parts())
    }

    /// See [`Datum::trace_state`].
    pub fn trace_state(&self) -> Option<&str> {
        metadata::trace_state(self.system_metadata.parts())
    }

    /// See [`Datum::is_sampled`].
    pub fn is_sampled(&self) -> bool {
        self.trace_parent().is_some_and(metadata::is_sampled)
    }

    /// See [`Datum::fallback_reason`].
    pub fn fallback_reason(&self) -> Option<&str> {
        metadata::fallback_reason(self.system_metadata.parts())
    }

    /// See [`Datum::fallback_kind`].
    pub fn fallback_kind(&self) -> Option<&str> {
        metadata::fallback_kind(self.system_metadata.parts())
    }

    /// See [`Datum::fingerprint`].
    pub fn fingerprint(&self) -> Fingerprint {
        let keys = self.keys.iter().map(String::as_str);
        Fingerprint::new(&self.id, keys, &self.value, Some(self.event_time))
    }

    /// See [`Datum::identity`].
    pub fn identity(&self) -> Identity {
        let system = self.system_metadata.0.as_deref();
        if let Some(original) = super::metadata::staged_identity(system.into_iter()) {
            return Identity(original);
        }
        let headers = self.headers.iter().map(|(name, value)| (&**name, &**value));
        Identity::new(self.fingerprint(), headers, &self.user_metadata)
    }

    pub(crate) fn copy_of(datum: &Datum) -> Self {
        let mut keys = Vec::new();
        let mut headers = HashMap::new();
        let mut event_time = Time::default();
        let mut watermark = Time::default();
        let mut metadata = None;
        let mut is_metadata_split = false;
        let strings = Strings(text(datum.encoded_from_id()));
        for (number, field) in fields(datum.encoded()) {
            match (number, field.bytes()) {
                (KEYS, Ok(key)) => keys.push(text(key).to_owned()),
                (EVENT_TIME, Ok(time)) => event_time = event_time.merge(time),
                (WATERMARK, Ok(time)) => watermark = watermark.merge(time),
                (HEADERS, Ok(entry)) => {
                    let (name, value) = pair(entry);
                    headers.insert(strings.copy(name), strings.copy(value));
                }
                (METADATA, Ok(part)) => is_metadata_split = metadata.replace(part).is_some(),
                _ => {}
            }
        }
        let metadata = if is_metadata_split {
            datum.metadata()
        } else {
            metadata.map(Into::into)
        };
        Self {
            keys,
            value: datum.value().to_vec(),
            watermark: watermark.get().unwrap_or(ABSENT),
            event_time: event_time.get().unwrap_or(ABSENT),
            id: strings.copy(datum.id_bytes()),
            headers,
            user_metadata: UserMetadata(metadata.clone()),
            system_metadata: SystemMetadata(metadata),
        }
    }
}

impl From<Datum> for SinkRequest {
    fn from(datum: Datum) -> Self {
        Self::copy_of(&datum)
    }
}

/// The id and the headers that follow it as one text, or nothing if their framing is not UTF-8.
/// Checking all of that costs about as much as checking one short string.
struct Strings<'a>(&'a str);

impl Strings<'_> {
    #[inline(always)]
    fn copy(&self, part: &[u8]) -> String {
        let start = part.as_ptr().addr().wrapping_sub(self.0.as_ptr().addr());
        let within = self.0.get(start..start.wrapping_add(part.len()));
        within.unwrap_or_else(|| text(part)).to_owned()
    }
}
