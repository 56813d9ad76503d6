//! Strings, and the types that are written as strings of a special form.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::refusal::Refusal;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The text of a JSON string.
pub(crate) fn unquote(json: &str) -> Result<Cow<'_, str>, &'static str> {
    let inside = json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    if let Some(plain) = inside.filter(|inside| !inside.contains('\\')) {
        return Ok(plain.into());
    }
    let text: String = serde_json::from_str(json).map_err(|_| "it is not valid Unicode")?;
    if text.contains('\0') {
        return Err("PostgreSQL's text cannot hold the character U+0000");
    }
    Ok(text.into())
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

/// Gives the 32 digits in lower case.
pub(super) fn uuid(text: Cow<'_, str>) -> Result<Cow<'_, str>, Refusal> {
    let mut digits = String::with_capacity(32);
    for part in text.trim_matches(['{', '}']).split('-') {
        digits.push_str(part);
    }
    digits.make_ascii_lowercase();
    if digits.len() != 32 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err("it is not a UUID".into());
    }
    Ok(digits.into())
}

pub(super) fn bytes(text: &str) -> Result<Cow<'static, str>, Refusal> {
    if text.starts_with("\\x") {
        let mut digits = text.to_ascii_lowercase();
        digits.retain(|character| !character.is_ascii_whitespace());
        return Ok(digits.into());
    }
    let bytes = BASE64.decode(text);
    Ok(hex(&bytes.map_err(
        |_| "it is not base64, and does not start with \\x",
    )?))
}

/// serde writes a `Vec<u8>` as an array of numbers.
pub(super) fn byte_array(json: &str) -> Result<Cow<'static, str>, Refusal> {
    let bytes: Vec<u8> = serde_json::from_str(json).map_err(|_| "it is not an array of bytes")?;
    Ok(hex(&bytes))
}

fn hex(bytes: &[u8]) -> Cow<'static, str> {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut text = String::with_capacity(2 + 2 * bytes.len());
    text.push_str("\\x");
    for byte in bytes {
        text.push(DIGITS[usize::from(byte >> 4)].into());
        text.push(DIGITS[usize::from(byte & 15)].into());
    }
    text.into()
}

pub(super) fn hstore(json: &str) -> Result<Cow<'static, str>, Refusal> {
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
    Ok(text.into())
}
