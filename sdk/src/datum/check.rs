//! Checks a whole request once, without allocating, so that reading it later cannot fail.

use std::ops::Range;

use super::metadata::{RETRY_COUNT, SYSTEM, USER, parse_count};
use super::wire::{DecodeError, Value, walk};
use super::{EVENT_TIME, HEADERS, ID, KEYS, METADATA, VALUE, WATERMARK};

/// What is read of every message, noted on the way so that it needs no second pass.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub(super) id: Range<usize>,
    pub(super) value: Range<usize>,
    pub(super) retry_count: Option<u32>,
}

#[inline]
pub(super) fn request(request: &[u8]) -> Result<Layout, DecodeError> {
    let place = |part: &[u8]| {
        let start = part.as_ptr().addr() - request.as_ptr().addr();
        start..start + part.len()
    };
    let mut layout = Layout::default();
    walk(request, |number, field| match number {
        KEYS => field.string().map(drop),
        VALUE => field.bytes().map(|value| layout.value = place(value)),
        EVENT_TIME | WATERMARK => timestamp(field),
        ID => field.string().map(|id| layout.id = place(id)),
        HEADERS => entry(field, |value| value.string().map(drop)).map(drop),
        METADATA => metadata(field, &mut layout.retry_count),
        _ => Ok(()),
    })?;
    Ok(layout)
}

#[inline(always)]
fn timestamp(field: Value<'_>) -> Result<(), DecodeError> {
    walk(field.bytes()?, |number, field| match number {
        1 | 2 => field.varint().map(drop),
        _ => Ok(()),
    })
}

/// Checks an entry of a map, and gives its key.
#[inline(always)]
fn entry<'a>(
    field: Value<'a>,
    mut value: impl FnMut(Value<'a>) -> Result<(), DecodeError>,
) -> Result<&'a [u8], DecodeError> {
    let mut key = &[][..];
    walk(field.bytes()?, |number, field| match number {
        1 => field.string().map(|found| key = found),
        2 => value(field),
        _ => Ok(()),
    })?;
    Ok(key)
}

#[inline(always)]
fn metadata(field: Value<'_>, retry_count: &mut Option<u32>) -> Result<(), DecodeError> {
    walk(field.bytes()?, |number, field| match number {
        1 => field.string().map(drop),
        SYSTEM | USER => {
            let mut count = &[][..];
            let name = entry(field, |values| group(values, &mut count))?;
            if number == SYSTEM && name == RETRY_COUNT.0.as_bytes() {
                *retry_count = parse_count(count);
            }
            Ok(())
        }
        _ => Ok(()),
    })
}

#[inline(always)]
fn group<'a>(field: Value<'a>, retry_count: &mut &'a [u8]) -> Result<(), DecodeError> {
    walk(field.bytes()?, |number, field| {
        let mut value = &[][..];
        if number == 1
            && entry(field, |found| found.bytes().map(|found| value = found))? == RETRY_COUNT.1.as_bytes()
        {
            *retry_count = value;
        }
        Ok(())
    })
}
