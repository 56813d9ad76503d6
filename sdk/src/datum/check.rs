//! Checks a whole request once, without allocating, so that reading it later cannot fail.

use std::ops::Range;

use super::wire::{DecodeError, Value, walk};
use super::{EVENT_TIME, HEADERS, ID, KEYS, METADATA, VALUE, WATERMARK};

/// Where the two fields that everyone reads are.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub(super) id: Range<usize>,
    pub(super) value: Range<usize>,
}

pub(super) fn request(request: &[u8]) -> Result<Layout, DecodeError> {
    let place = |part: &[u8]| {
        let start = part.as_ptr().addr() - request.as_ptr().addr();
        start..start + part.len()
    };
    let mut layout = Layout::default();
    walk(request, |number, field| match number {
        KEYS => string(field),
        VALUE => field.bytes().map(|value| layout.value = place(value)),
        EVENT_TIME | WATERMARK => timestamp(field),
        ID => field.string().map(|id| layout.id = place(id)),
        HEADERS => entry(field, string),
        METADATA => metadata(field),
        _ => Ok(()),
    })?;
    Ok(layout)
}

fn string(field: Value<'_>) -> Result<(), DecodeError> {
    field.string().map(drop)
}

fn timestamp(field: Value<'_>) -> Result<(), DecodeError> {
    walk(field.bytes()?, |number, field| match number {
        1 | 2 => field.varint().map(drop),
        _ => Ok(()),
    })
}

fn entry(
    field: Value<'_>,
    value: impl Fn(Value<'_>) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    walk(field.bytes()?, |number, field| match number {
        1 => string(field),
        2 => value(field),
        _ => Ok(()),
    })
}

fn metadata(field: Value<'_>) -> Result<(), DecodeError> {
    walk(field.bytes()?, |number, field| match number {
        1 => string(field),
        2 | 3 => entry(field, group),
        _ => Ok(()),
    })
}

fn group(field: Value<'_>) -> Result<(), DecodeError> {
    walk(field.bytes()?, |number, field| match number {
        1 => entry(field, |value| value.bytes().map(drop)),
        _ => Ok(()),
    })
}
