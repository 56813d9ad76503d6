use std::collections::BTreeMap;
use std::fmt;

use sha2::{Digest, Sha256, digest::Output};

use super::fingerprint::{Fingerprint, add};
use super::metadata::UserMetadata;

/// A SHA-256 digest of a message's id, keys, value, event time, headers and user metadata.
///
/// The engine may reuse an id, so this is what recognises a message that comes again. It is the same
/// in every process and every release, whatever the order of the headers and of the metadata. It is
/// displayed as 64 hexadecimal digits.
///
/// ```
/// use udsink::{Datum, testing};
///
/// let sale = testing::request("tea").id("in-7-0");
/// let identity = |request| Datum::from(request).identity();
/// assert_eq!(identity(sale.clone()), identity(sale.clone().retry_count(1)));
/// assert_ne!(identity(sale.clone()), identity(sale.header("shop", "south")));
/// ```
///
/// # It does not survive every redelivery
///
/// It stays the same over the engine's retries and on the way to the fallback sink. But when a
/// MonoVertex's source delivers a message again, as after a crash, the id or a header may change:
///
/// | Source | A redelivered message has |
/// |---|---|
/// | Kafka | the same identity |
/// | JetStream, Pulsar | another, if it reaches another replica |
/// | SQS | another each time |
/// | HTTP | another, unless the client sets the id and the event time, and sends the same headers |
///
/// So as an idempotency key it lets some repeats through. Where a repeat would do harm, use a key
/// from the payload, such as an order's number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(pub(super) [u8; 32]);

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
        for (name, value) in headers {
            add(&mut digest, name);
            add(&mut digest, value);
        }
        for (group, entries) in user_metadata.decoded() {
            for (key, value) in entries {
                add(&mut digest, group);
                add(&mut digest, key);
                add(&mut digest, value);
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
