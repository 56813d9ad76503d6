//! Decimals, which Kafka Connect sends as a big-endian integer in base64, and a scale.

use std::borrow::Cow;

use num_bigint::{BigInt, Sign};
use serde::Deserialize;

use crate::Value;
use crate::fault::Fault;
use crate::text::{Text, base64};

/// Enough for PostgreSQL's 131,072 digits before the point and 16,383 after it.
const MAX_BYTES: usize = 64 << 10;
const MAX_SCALE: usize = 16_383;

/// The decimal's digits, with `scale` of them after the point.
pub(crate) fn text(unscaled: &str, scale: i32) -> Result<String, Fault> {
    let bytes = base64(unscaled)?;
    let places = scale.unsigned_abs() as usize;
    if bytes.is_empty() || bytes.len() > MAX_BYTES || places > MAX_SCALE {
        return Err(Fault::Invalid("a decimal that PostgreSQL can hold"));
    }
    let number = BigInt::from_signed_bytes_be(&bytes);
    let mut text = number.magnitude().to_string();
    if scale > 0 {
        let zeros = (places + 1).saturating_sub(text.len());
        text.insert_str(0, &"0".repeat(zeros));
        text.insert(text.len() - places, '.');
    } else if number.sign() != Sign::NoSign {
        text.push_str(&"0".repeat(places));
    }
    if number.sign() == Sign::Minus {
        text.insert(0, '-');
    }
    Ok(text)
}

/// The value of a `numeric` column that declares no scale.
pub(crate) fn with_own_scale(json: &str) -> Result<String, Fault> {
    #[derive(Deserialize)]
    struct Decimal<'a> {
        scale: i32,
        #[serde(borrow)]
        value: Text<'a>,
    }

    let decimal: Decimal = serde_json::from_str(json).map_err(|_| Fault::Invalid("a decimal"))?;
    text(&decimal.value.0, decimal.scale)
}

/// A number that came as a string: one that is not finite, or any under `decimal.handling.mode=string`.
pub(crate) fn from_string(text: Cow<'_, str>, has_schema: bool) -> Result<Value<'_>, Fault> {
    match &*text {
        "NaN" | "NAN" => Ok(Value::Number("NaN".into())),
        "Infinity" | "POSITIVE_INFINITY" => Ok(Value::Number("Infinity".into())),
        "-Infinity" | "NEGATIVE_INFINITY" => Ok(Value::Number("-Infinity".into())),
        // Even `1234` is base64.
        _ if !has_schema && base64(&text).is_ok() => Err(Fault::Ambiguous(
            "may be a decimal in base64, whose scale the event does not give",
            "`value.converter.schemas.enable=true` (or else `decimal.handling.mode=string`, \
             which leaves only some whole numbers ambiguous)",
        )),
        _ if text.parse::<f64>().is_ok() => Ok(Value::Number(text)),
        _ => Err(Fault::Invalid("a number")),
    }
}
