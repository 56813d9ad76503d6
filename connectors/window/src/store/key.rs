//! What a redelivery is recognised by.
//!
//! Keys in a random order would put each message of a batch on a page of its own, and writing those
//! pages would cost more than all the rest. So a key starts with what tends to rise from message to
//! message, and ends with the digest that decides.

use sha2::{Digest, Sha256};
use udsink_core::Datum;

use crate::clock::Millis;

const TIME: usize = size_of::<Millis>();
const DIGEST: usize = 16;
/// A source's offset is at the end of an id.
const ID_END: usize = 16;
/// The time in a ULID or a UUID of version 7 is at its start.
const IDENTITY_START: usize = 32;
const LONGEST: usize = TIME + IDENTITY_START + DIGEST;

/// The columns `event_ms` and `key` as one string of bytes, which sorts as they do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    bytes: [u8; LONGEST],
    len: u8,
}

impl Key {
    pub(crate) fn of_datum(datum: &Datum, event: Millis) -> Self {
        let id = datum.id().as_bytes();
        let id_end = &id[id.len().saturating_sub(ID_END)..];
        Self::join(event, id_end, datum.identity().as_bytes())
    }

    pub(crate) fn of_identity(identity: &[u8]) -> Self {
        let start = &identity[..identity.len().min(IDENTITY_START)];
        Self::join(0, start, &Sha256::digest(identity))
    }

    fn join(event: Millis, start: &[u8], digest: &[u8]) -> Self {
        Self::concat(&[&sortable(event), start, &digest[..DIGEST]]).expect("the parts are cut")
    }

    pub(super) fn from_columns(event: Millis, key: &[u8]) -> Option<Self> {
        Self::concat(&[&sortable(event), key])
    }

    pub(super) fn columns(&self) -> (Millis, &[u8]) {
        let time = std::array::from_fn(|index| self.bytes[index]);
        let event = Millis::from_be_bytes(time) ^ Millis::MIN;
        (event, &self.as_bytes()[TIME..])
    }

    fn concat(parts: &[&[u8]]) -> Option<Self> {
        let mut bytes = [0; LONGEST];
        let mut len = 0;
        for part in parts {
            bytes.get_mut(len..len + part.len())?.copy_from_slice(part);
            len += part.len();
        }
        let len = (len >= TIME).then_some(len as u8)?;
        Some(Self { bytes, len })
    }

    fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

fn sortable(time: Millis) -> [u8; TIME] {
    (time ^ Millis::MIN).to_be_bytes()
}

/// Encodes every key but the first: a byte for how many bytes it shares with the key before it, a
/// byte for how many more it has, and then those.
pub(super) fn pack(keys: &[Key]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(keys.len() * LONGEST);
    for pair in keys.windows(2) {
        let before = pair[0].as_bytes();
        let key = pair[1].as_bytes();
        let shared = before.iter().zip(key).take_while(|(a, b)| a == b).count();
        packed.extend([shared as u8, (key.len() - shared) as u8]);
        packed.extend(&key[shared..]);
    }
    packed
}

/// Undoes [`pack`], unless the bytes are damaged.
pub(super) fn unpack(first: Key, mut packed: &[u8]) -> Option<Vec<Key>> {
    let mut keys = vec![first];
    while let [shared, own, rest @ ..] = packed {
        let start = keys.last()?.as_bytes().get(..usize::from(*shared))?;
        let end;
        (end, packed) = rest.split_at_checked(usize::from(*own))?;
        keys.push(Key::concat(&[start, end])?);
    }
    packed.is_empty().then_some(keys)
}
