//! Reads protobuf fields in place. prost can only decode into owned values.

/// Bytes that are not the protobuf message that they should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid protobuf: {0}")]
pub struct DecodeError(Fault);

/// One whole word, so that a `Result` with it travels in registers with no packing.
#[repr(u64)]
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
enum Fault {
    #[error("a field is cut short")]
    Truncated,
    #[error("a field has the wrong wire type")]
    WrongType,
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("a field's number is out of range")]
    FieldNumber,
    #[error("a number is over 64 bits")]
    Overflow,
}

const TRUNCATED: DecodeError = DecodeError(Fault::Truncated);
const WRONG_TYPE: DecodeError = DecodeError(Fault::WrongType);

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    Fixed,
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub(crate) fn varint(self) -> Result<u64, DecodeError> {
        match self {
            Self::Varint(number) => Ok(number),
            _ => Err(WRONG_TYPE),
        }
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> Result<&'a [u8], DecodeError> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(WRONG_TYPE),
        }
    }

    /// The bytes of a string field, once they are known to be UTF-8.
    #[inline(always)]
    pub(crate) fn string(self) -> Result<&'a [u8], DecodeError> {
        let bytes = self.bytes()?;
        if is_ascii(bytes) || str::from_utf8(bytes).is_ok() {
            return Ok(bytes);
        }
        Err(DecodeError(Fault::NotUtf8))
    }
}

/// Takes the next field off a message, and gives its number and value.
#[inline(always)]
pub(crate) fn next<'a>(rest: &mut &'a [u8]) -> Result<Option<(u32, Value<'a>)>, DecodeError> {
    if rest.is_empty() {
        Ok(None)
    } else {
        field(rest).map(Some)
    }
}

/// The fields of a message that has been checked.
#[inline]
pub(super) fn fields(message: &[u8]) -> Fields<'_> {
    Fields(message)
}

/// A named type, so that its `next` can be forced inline.
#[derive(Clone)]
pub(super) struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = (u32, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        next(&mut self.0).ok()?
    }
}

/// Every occurrence of a length-delimited field.
#[inline]
pub(super) fn all(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> + Clone {
    fields(message).filter_map(move |field| match field {
        (found, Value::Bytes(bytes)) if found == number => Some(bytes),
        _ => None,
    })
}

/// A string or bytes field, of which the last occurrence counts.
#[inline]
pub(super) fn last(message: &[u8], number: u32) -> &[u8] {
    all(message, number).last().unwrap_or_default()
}

/// The key and value of an entry in a map of strings or bytes.
#[inline]
pub(super) fn pair(entry: &[u8]) -> (&[u8], &[u8]) {
    if let Some(pair) = short_pair(entry) {
        return pair;
    }
    (last(entry, 1), last(entry, 2))
}

/// The same, if the entry is exactly a key and then a value, each under 128 bytes.
#[inline(always)]
pub(super) fn short_pair(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0x0a, len @ ..0x80, ref rest @ ..] = *entry else {
        return None;
    };
    match rest.split_at_checked(len.into())? {
        (key, [0x12, len @ ..0x80, value @ ..]) if value.len() == usize::from(*len) => {
            Some((key, value))
        }
        _ => None,
    }
}

/// A string field that has been checked.
#[inline]
pub(super) fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

/// The standard library's goes byte by byte through strings as short as these.
#[inline(always)]
pub(super) fn is_ascii(bytes: &[u8]) -> bool {
    let Some(&last) = bytes.last_chunk() else {
        return bytes.iter().fold(0, |bits, byte| bits | byte) < 0x80;
    };
    let mut bits = u64::from_ne_bytes(last);
    for &word in bytes.as_chunks().0 {
        bits |= u64::from_ne_bytes(word);
    }
    bits & 0x8080_8080_8080_8080 == 0
}

#[inline(always)]
fn field<'a>(rest: &mut &'a [u8]) -> Result<(u32, Value<'a>), DecodeError> {
    // Nearly every field is a short string or message with a low number.
    if let [key @ 8..0x80, len @ ..0x80, ref body @ ..] = **rest
        && key & 7 == 2
        && let Some((value, after)) = body.split_at_checked(len.into())
    {
        *rest = after;
        return Ok((u32::from(key >> 3), Value::Bytes(value)));
    }
    // And the rest are mostly the request itself and its value.
    if let [
        key @ 8..0x80,
        low @ 0x80..=0xff,
        high @ ..0x80,
        ref body @ ..,
    ] = **rest
        && key & 7 == 2
        && let Some((value, after)) =
            body.split_at_checked(usize::from(low & 0x7f) | usize::from(high) << 7)
    {
        *rest = after;
        return Ok((u32::from(key >> 3), Value::Bytes(value)));
    }
    let key = u32::try_from(varint(rest)?).ok().filter(|key| *key >= 8);
    let key = key.ok_or(DecodeError(Fault::FieldNumber))?;
    let value = match key & 7 {
        2 => {
            let len = usize::try_from(varint(rest)?).map_err(|_| TRUNCATED)?;
            Value::Bytes(rest.split_off(..len).ok_or(TRUNCATED)?)
        }
        0 => Value::Varint(varint(rest)?),
        1 => rest.split_off(..8).map(|_| Value::Fixed).ok_or(TRUNCATED)?,
        5 => rest.split_off(..4).map(|_| Value::Fixed).ok_or(TRUNCATED)?,
        _ => return Err(WRONG_TYPE),
    };
    Ok((key >> 3, value))
}

#[inline(always)]
fn varint(rest: &mut &[u8]) -> Result<u64, DecodeError> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first().ok_or(TRUNCATED)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 && (shift < 63 || byte < 2) {
            return Ok(number);
        }
    }
    Err(DecodeError(Fault::Overflow))
}
