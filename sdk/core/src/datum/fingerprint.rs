use std::fmt;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256, digest::Output};

use super::time::ABSENT;

/// A SHA-256 digest of a message's id, keys, value and event time.
///
/// **New code uses an [`Identity`](crate::Identity),** which also tells apart messages that differ only
/// in their headers or user metadata. This digest is for matching what has already been stored by
/// it, such as the default ids of OpenSearch documents. It is the same in every process and every
/// release, and is displayed as 64 hexadecimal digits.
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
        add(&mut digest, id);
        add(&mut digest, value);
        for key in keys {
            add(&mut digest, key);
        }
        Self(digest.finalize().into())
    }

    /// The digest.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

/// The length keeps ("ab", "c") apart from ("a", "bc").
pub(super) fn add(digest: &mut Sha256, part: impl AsRef<[u8]>) {
    digest.update((part.as_ref().len() as u64).to_be_bytes());
    digest.update(part);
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
