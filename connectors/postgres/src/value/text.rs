//! Strings, and the types that are written as strings of a special form.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use uuid::fmt::Hyphenated;

use super::encoded::Encoded;
use super::refusal::Refusal;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The text of a JSON string.
#[inline]
pub(crate) fn unquote(json: &str) -> Result<Cow<'_, str>, &'static str> {
    let inside = json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    match inside {
        Some(plain) if !plain.as_bytes().contains(&b'\\') => Ok(plain.into()),
        _ => unescape(json).map(Cow::Owned),
    }
}

fn unescape(json: &str) -> Result<String, &'static str> {
    let text: String = serde_json::from_str(json).map_err(|_| "it is not valid Unicode")?;
    if text.contains('\0') {
        return Err("PostgreSQL's text cannot hold the character U+0000");
    }
    Ok(text)
}

/// Appends `text` as an element of an array or of an `hstore`.
pub(super) fn push_quoted(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        if matches!(character, '"' | '\\') {
            out.push('\\');
        }
        out.push(character);
    }
    out.push('"');
}

pub(super) fn boolean(text: &str) -> Result<Encoded<'static>, Refusal> {
    let is_word = |word: &&str| text.trim_ascii().eq_ignore_ascii_case(word);
    if ["true", "t", "yes", "y", "on", "1"].iter().any(is_word) {
        Ok(Encoded::Boolean(true))
    } else if ["false", "f", "no", "n", "off", "0"].iter().any(is_word) {
        Ok(Encoded::Boolean(false))
    } else {
        Err("it is neither true nor false".into())
    }
}

pub(super) fn uuid(text: &str) -> Result<Encoded<'static>, Refusal> {
    if let Ok(usual) = text.parse::<Hyphenated>() {
        return Ok(Encoded::Uuid(usual.into_uuid().into_bytes()));
    }
    // PostgreSQL also takes braces around it, and hyphens in other places or none.
    let digits = text.trim_matches(['{', '}']).replace('-', "");
    let mut bytes = [0; 16];
    hex::decode_to_slice(digits, &mut bytes).map_err(|_| "it is not a UUID")?;
    Ok(Encoded::Uuid(bytes))
}

pub(super) fn bytes(text: &str) -> Result<Encoded<'static>, Refusal> {
    let bytes = match text.strip_prefix("\\x") {
        Some(digits) => hex::decode(String::from_iter(digits.split_ascii_whitespace()))
            .map_err(|_| "it starts with \\x, but is not pairs of hexadecimal digits")?,
        None => BASE64
            .decode(text)
            .map_err(|_| "it is not base64, and does not start with \\x")?,
    };
    Ok(Encoded::Bytes(bytes.into()))
}

/// serde writes a `Vec<u8>` as an array of numbers.
pub(super) fn byte_array(json: &str) -> Result<Encoded<'static>, Refusal> {
    let bytes = serde_json::from_str(json).map_err(|_| "it is not an array of bytes")?;
    Ok(Encoded::Bytes(bytes))
}

pub(super) fn hstore(json: &str) -> Result<Encoded<'static>, Refusal> {
    let pairs: BTreeMap<String, Option<String>> =
        serde_json::from_str(json).map_err(|_| "its values must be strings or null")?;
    let mut text = String::new();
    for (key, value) in pairs {
        if !text.is_empty() {
            text.push(',');
        }
        push_quoted(&mut text, &key);
        text.push_str("=>");
        match value {
            Some(value) => push_quoted(&mut text, &value),
            None => text.push_str("NULL"),
        }
    }
    Ok(Encoded::Text(text.into()))
}
