//! Checks a whole request once, without allocating, so that reading it later cannot fail.
//!
//! This is the largest cost of a small message, so it is all inlined into one function.

use std::ops::Range;

use super::metadata::{RETRY_COUNT, SYSTEM, USER, parse_count};
use super::numbers::{EVENT_TIME, HEADERS, ID, KEYS, METADATA, VALUE, WATERMARK};
use super::wire::{DecodeError, Value, is_ascii, next, short_pair};

const UNKNOWN: u32 = METADATA + 1;
/// The system metadata's entry on every first try: the group `sink`, with `retry_count` 0.
const FIRST_TRY: &[u8] = b"\x0a\x04sink\x12\x12\x0a\x10\x0a\x0bretry_count\x12\x010";

/// What is read of every message, noted on the way so that it needs no second pass.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub(super) id: Range<usize>,
    pub(super) value: Range<usize>,
    /// Where the last key ends. Senders write the keys first.
    pub(super) keys_end: usize,
    pub(super) retry_count: Option<u32>,
}

#[inline(always)]
pub(super) fn request(request: &[u8]) -> Result<Layout, DecodeError> {
    let range = |part: &[u8]| {
        let start = part.as_ptr().addr() - request.as_ptr().addr();
        start..start + part.len()
    };
    let mut rest = request;
    let mut layout = Layout::default();
    let mut ahead = next(&mut rest)?;
    // Senders write fields in order. Expecting that spares the indirect jump of a `match`.
    macro_rules! each {
        ($number:pat, $field:pat => $check:expr) => {
            while let Some(($number, $field)) = ahead {
                $check;
                ahead = next(&mut rest)?;
            }
        };
    }
    while ahead.is_some() {
        each!(KEYS, field => layout.keys_end = range(field.string()?).end);
        each!(VALUE, field => layout.value = range(field.bytes()?));
        each!(EVENT_TIME | WATERMARK, field => timestamp(field.bytes()?)?);
        each!(ID, field => layout.id = range(field.string()?));
        each!(HEADERS, field => header(field.bytes()?)?);
        each!(METADATA, field => metadata(field.bytes()?, &mut layout.retry_count)?);
        each!(0 | UNKNOWN.., _ => {});
    }
    Ok(layout)
}

#[inline(always)]
fn timestamp(mut rest: &[u8]) -> Result<(), DecodeError> {
    // Seconds or nanoseconds, in too few bytes to overflow.
    while let [0x08 | 0x10, number @ ..] = rest
        && let Some(last) = number.iter().take(9).position(|&byte| byte < 0x80)
    {
        rest = &number[last + 1..];
    }
    while let Some((number, field)) = next(&mut rest)? {
        if let 1 | 2 = number {
            field.varint()?;
        }
    }
    Ok(())
}

#[inline(always)]
fn header(header: &[u8]) -> Result<(), DecodeError> {
    // In the usual one, the tags and the lengths are ASCII too.
    let is_usual = short_pair(header).is_some() && is_ascii(header);
    if !is_usual {
        entry(header, Value::string)?;
    }
    Ok(())
}

/// Checks an entry of a map, and gives its key and value.
#[inline(always)]
fn entry<'a>(
    mut rest: &'a [u8],
    mut check: impl FnMut(Value<'a>) -> Result<&'a [u8], DecodeError>,
) -> Result<(&'a [u8], &'a [u8]), DecodeError> {
    let mut key: &[u8] = &[];
    let mut value: &[u8] = &[];
    while let Some((number, field)) = next(&mut rest)? {
        match number {
            1 => key = field.string()?,
            2 => value = check(field)?,
            _ => {}
        }
    }
    Ok((key, value))
}

#[inline(always)]
fn metadata(mut rest: &[u8], retry_count: &mut Option<u32>) -> Result<(), DecodeError> {
    while let Some((number, field)) = next(&mut rest)? {
        match number {
            1 => _ = field.string()?,
            SYSTEM if field.bytes()? == FIRST_TRY => *retry_count = Some(0),
            SYSTEM | USER => {
                let mut count = &[][..];
                let (name, _) = entry(field.bytes()?, |values| group(values.bytes()?, &mut count))?;
                if number == SYSTEM && name == RETRY_COUNT.0.as_bytes() {
                    *retry_count = parse_count(count);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

#[inline(always)]
fn group<'a>(group: &'a [u8], retry_count: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let mut rest = group;
    while let Some((number, field)) = next(&mut rest)? {
        if number == 1
            && let (key, value) = entry(field.bytes()?, Value::bytes)?
            && key == RETRY_COUNT.1.as_bytes()
        {
            *retry_count = value;
        }
    }
    Ok(group)
}
