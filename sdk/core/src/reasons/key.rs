use std::hash::Hasher;

use siphasher::sip::SipHasher24;

use crate::Datum;

/// How much of each end of a value goes into a key.
const END: usize = 128;

/// What a reason is filed under: a hash of the parts that a message keeps on its way to the fallback
/// sink.
///
/// Those are the id, the keys, the event time and the value. Of a value over 256 bytes only the
/// length and the two ends count, so a key is cheap whatever the size.
pub(super) fn key(datum: &Datum) -> u64 {
    let mut hash = SipHasher24::new();
    let time = datum.event_time().unwrap_or_default();
    let value = datum.value();
    hash.write(&time.timestamp().to_le_bytes());
    hash.write(&time.timestamp_subsec_nanos().to_le_bytes());
    hash.write(&(value.len() as u64).to_le_bytes());
    let (head, rest) = value.split_at(value.len().min(END));
    hash.write(head);
    hash.write(&rest[rest.len().saturating_sub(END)..]);
    for text in [datum.id()].into_iter().chain(datum.keys()) {
        hash.write(text.as_bytes());
        // No UTF-8 text holds this byte.
        hash.write(&[0xff]);
    }
    hash.finish()
}
