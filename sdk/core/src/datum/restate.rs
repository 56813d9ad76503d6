//! Gives a message a new value, as a stage does.

use std::sync::LazyLock;

use super::datum::Datum;
use super::edit::Draft;
use super::metadata::STAGED_IDENTITY;
use super::numbers::VALUE;
use super::wire::next;

/// The metadata that holds the original's identity, but for the digest at its end.
static IDENTITY_PREFIX: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut draft = Draft::default();
    draft.set_system(STAGED_IDENTITY, [0; 32]);
    let datum = draft.finish();
    datum.encoded()[..datum.encoded().len() - 32].to_vec()
});

impl Datum {
    /// This message with another value and the same identity, in memory of its own.
    pub(crate) fn with_value(&self, value: &[u8]) -> Self {
        let others = self.encoded().len() - self.value().len();
        let mut encoded = Vec::with_capacity(others + value.len() + IDENTITY_PREFIX.len() + 48);
        prost::encoding::encode_key(
            VALUE,
            prost::encoding::WireType::LengthDelimited,
            &mut encoded,
        );
        prost::encoding::encode_varint(value.len() as u64, &mut encoded);
        encoded.extend_from_slice(value);
        let mut rest = self.encoded();
        let mut field = rest;
        while let Ok(Some((number, _))) = next(&mut rest) {
            if number != VALUE {
                encoded.extend_from_slice(&field[..field.len() - rest.len()]);
            }
            field = rest;
        }
        // Protobuf merges messages by concatenation.
        encoded.extend_from_slice(&IDENTITY_PREFIX);
        encoded.extend_from_slice(self.identity().as_bytes());
        Self::decode(encoded.into()).expect("every part is valid")
    }
}
