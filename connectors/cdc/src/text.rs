//! JSON strings, and the bytes that some of them hold.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::fault::Fault;

/// A string that is copied only if it has escapes. A bare `Cow` is always copied.
#[derive(serde::Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

pub(crate) fn base64(text: &str) -> Result<Vec<u8>, Fault> {
    BASE64_STANDARD
        .decode(text)
        .map_err(|_| Fault::Invalid("base64"))
}
