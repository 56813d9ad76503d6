use std::collections::BTreeMap;
use std::fmt;

use sha2::{Digest, Sha256, digest::Output};

use super::fingerprint::Fingerprint;
use super::metadata::UserMetadata;

/// A SHA-256 digest of a message's id, keys, value, event time, headers and user metadata.
///
/// It tells a repeated message from a different one. Some messages differ in nothing but their
/// headers: those that a Pulsar producer sends in one batch share an id and can share an event time.
/// A [`Fingerprint`] takes them for one message, and this does not.
///
/// ```
/// use udsink::{Datum, testing};
///
/// let sale = testing::request("tea").id("in-7-0");
/// let north = Datum::from(sale.clone().header("shop", "north"));
/// let south = Datum::from(sale.header("shop", "south"));
/// assert_eq!(north.fingerprint(), south.fingerprint());
/// assert_ne!(north.identity(), south.identity());
/// ```
///
/// The order of the headers and of the metadata does not matter. It is the same in every process and
/// every release, and is displayed as 64 hexadecimal digits. It stays the same over the engine's
/// retries and on the way to the fallback sink. Like a fingerprint, it changes if the source
/// redelivers the message with another id, and also if the source gives it other headers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity([u8; 32]);

impl Identity {
    pub(super) fn new<'a>(
        fingerprint: Fingerprint,
        headers: impl Iterator<Item = (&'a str, &'a str)>,
        user_metadata: &UserMetadata,
    ) -> Self {
        let headers: BTreeMap<_, _> = headers.collect();
        let mut digest = Sha256::new();
        digest.update(fingerprint.as_bytes());
        // The count marks where the headers end and the metadata begins.
        digest.update((headers.len() as u64).to_be_bytes());
        let mut add = |part: &[u8]| {
            // The length keeps ("ab", "c") apart from ("a", "bc").
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        };
        for (name, value) in headers {
            add(name.as_bytes());
            add(value.as_bytes());
        }
        for (group, entries) in user_metadata.decoded() {
            for (key, value) in entries {
                add(group.as_bytes());
                add(key.as_bytes());
                add(value);
            }
        }
        Self(digest.finalize().into())
    }

    /// The digest.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", Output::<Sha256>::from(self.0))
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({self})")
    }
}
