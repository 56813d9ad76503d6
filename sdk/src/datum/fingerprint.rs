use std::fmt;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};

use super::time::ABSENT;

/// A SHA-256 digest of a message's id, keys, value and event time.
///
/// The engine may reuse an id, so this is what recognises a message that comes again. It is the
/// same in every process and every release, which makes it a good idempotency key. It is
/// displayed as 64 hexadecimal digits.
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
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}
