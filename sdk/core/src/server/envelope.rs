//! The `SinkRequest` message that each frame holds.

use bytes::Bytes;

use crate::datum::wire::next;
use crate::datum::{Datum, DecodeError};

/// A compression flag and a big-endian length.
pub(super) const PREFIX: usize = 5;

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) eot: bool,
    pub(super) sot: bool,
}

/// Reads `frame`, which is part of `buffer`, and adds its request to `datums`.
#[inline(always)]
pub(super) fn decode(
    buffer: &Bytes,
    mut frame: &[u8],
    datums: &mut Vec<Datum>,
) -> Result<Flags, DecodeError> {
    let mut flags = Flags::default();
    let mut request = None;
    let mut earlier = Vec::new();
    while let Some((number, field)) = next(&mut frame)? {
        match number {
            // Protobuf merges the occurrences of a message, as concatenation does if each is whole.
            1 => {
                if let Some(mut part) = request.replace(field.bytes()?) {
                    earlier.extend_from_slice(part);
                    while next(&mut part)?.is_some() {}
                }
            }
            2 => flag(field.bytes()?, &mut flags.eot)?,
            3 => flag(field.bytes()?, &mut flags.sot)?,
            _ => {}
        }
    }
    match request {
        Some(request) if earlier.is_empty() => datums.push(Datum::within(buffer, request)?),
        Some(request) => datums.push(Datum::decode([&earlier, request].concat().into())?),
        None => {}
    }
    Ok(flags)
}

fn flag(mut message: &[u8], flag: &mut bool) -> Result<(), DecodeError> {
    while let Some((number, field)) = next(&mut message)? {
        if number == 1 {
            *flag = field.varint()? != 0;
        }
    }
    Ok(())
}
