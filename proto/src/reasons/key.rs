use std::hash::Hasher;

use crate::Timestamp;
use crate::sink::v1::sink_request::Request;

/// How much of each end of a value goes into a key.
const END: usize = 128;

/// What a reason is filed under: a hash of the parts that a message keeps on its way to the fallback
/// sink.
///
/// Those are the parts of its fingerprint: the id, the keys, the event time and the value. Of a value
/// over 256 bytes only the length and the two ends count, so a key is cheap whatever the size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub(super) u64);

impl Key {
    /// The key of a request.
    pub fn of(request: &Request) -> Self {
        let keys = request.keys.iter().map(String::as_str);
        Self::new(&request.id, keys, &request.value, request.event_time)
    }

    /// The key of a message with these parts.
    pub fn new<'a>(
        id: &str,
        keys: impl IntoIterator<Item = &'a str>,
        value: &[u8],
        event_time: Option<Timestamp>,
    ) -> Self {
        #[expect(deprecated, reason = "its successor may change with the compiler")]
        let mut hash = std::hash::SipHasher::new();
        let time = event_time.unwrap_or_default();
        hash.write(&time.seconds.to_le_bytes());
        hash.write(&time.nanos.to_le_bytes());
        hash.write(&(value.len() as u64).to_le_bytes());
        let (head, rest) = value.split_at(value.len().min(END));
        hash.write(head);
        hash.write(&rest[rest.len().saturating_sub(END)..]);
        let mut add = |text: &str| {
            hash.write(text.as_bytes());
            // No UTF-8 text holds this byte.
            hash.write(&[0xff]);
        };
        add(id);
        keys.into_iter().for_each(add);
        Self(hash.finish())
    }
}
