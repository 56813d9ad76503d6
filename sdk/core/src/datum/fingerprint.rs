use std::fmt;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256, digest::Output};

use super::time::ABSENT;

/// A SHA-256 digest of a message's id, keys, value and event time.
///
/// The engine may reuse an id, so this is what recognises a message that comes again. It is the
/// same in every process and every release, and is displayed as 64 hexadecimal digits.
///
/// Two messages that differ only in their headers or user metadata have the same fingerprint. To
/// tell those apart, use an [`Identity`](crate::Identity).
///
/// ```
/// use udsink::{Datum, testing};
///
/// let first = testing::request("tea").id("in-7-0");
/// let fingerprint = |request| Datum::from(request).fingerprint();
/// assert_eq!(fingerprint(first.clone()), fingerprint(first.clone().retry_count(1)));
/// assert_ne!(fingerprint(first.clone()), fingerprint(first.id("in-7-1")));
/// ```
///
/// # It does not survive every redelivery
///
/// It is stable over the engine's retries and on the way to the fallback sink. But when a
/// MonoVertex's source delivers a message again, after a crash for one, the id may change:
///
/// | Source | A redelivered message has |
/// |---|---|
/// | Kafka | the same fingerprint |
/// | JetStream, Pulsar | another, if it reaches another replica |
/// | SQS | another each time |
/// | HTTP | another, unless the client sets the id and the event time by header |
///
/// So as an idempotency key it lets some repeats through. Where a repeat would do harm, use a key
/// from the payload, such as an order's number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(super) fn new<'a>(
        id: &str,
        keys: impl Iterator<Item = &'a str>,
        value: &[u8],
        event_time: Option<DateTime<Utc>>,
    ) -> Self {
        let event_time = event_time.unwrap_or(ABSENT);
        let mut digest = Sha256::new();
        digest.update(event_time.timestamp().to_be_bytes());
        digest.update(event_time.timestamp_subsec_nanos().to_be_bytes());
        let mut add = |part: &[u8]| {
            // The length keeps ("ab", "c") apart from ("a", "bc").
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        };
        add(id.as_bytes());
        add(value);
        keys.for_each(|key| add(key.as_bytes()));
        Self(digest.finalize().into())
    }

    /// The digest.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", Output::<Sha256>::from(self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}
