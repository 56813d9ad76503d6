//! The field numbers of a request.

pub(super) const KEYS: u32 = 1;
pub(super) const VALUE: u32 = 2;
pub(super) const EVENT_TIME: u32 = 3;
pub(super) const WATERMARK: u32 = 4;
pub(super) const ID: u32 = 5;
pub(super) const HEADERS: u32 = 6;
pub(super) const METADATA: u32 = 7;
