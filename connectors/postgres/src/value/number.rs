//! Checks that a number keeps its digits. None is ever held in a float on the way.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use super::refusal::Refusal;

const NOT_A_NUMBER: &str = "it is not a decimal number";

/// `digits` times ten to the power of `exponent`. The digits neither start nor end with a zero.
#[derive(Debug, Default, PartialEq, Eq)]
struct Decimal {
    is_negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent: i32 = exponent.parse().ok()?;
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = all.trim_matches('0');
        if digits.is_empty() {
            return Some(Self::default());
        }
        let final_zeros = all.len() - all.trim_end_matches('0').len();
        Some(Self {
            is_negative: text.starts_with('-'),
            digits: digits.into(),
            exponent: i64::from(exponent) + final_zeros as i64 - fraction.len() as i64,
        })
    }

    /// How many digits come before the point.
    fn whole_digits(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }

    fn fits_scale(&self, scale: i32) -> bool {
        self.digits.is_empty() || self.exponent >= -i64::from(scale)
    }
}

/// Gives the plain form of a whole number, which may have come as `7.0`, `7e3` or `"007"`.
pub(super) fn integer(text: Cow<'_, str>) -> Result<Cow<'_, str>, Refusal> {
    let unsigned = text.strip_prefix('-').unwrap_or(&text);
    if unsigned.starts_with(|first| matches!(first, '1'..='9')) && text.parse::<i64>().is_ok() {
        return Ok(text);
    }
    let decimal = Decimal::parse(&text).ok_or(NOT_A_NUMBER)?;
    if decimal.digits.is_empty() {
        return Ok("0".into());
    }
    let zeros = usize::try_from(decimal.exponent).map_err(|_| "it has a fraction")?;
    if decimal.whole_digits() > 19 {
        return Err("it is out of range".into());
    }
    let sign = if decimal.is_negative { "-" } else { "" };
    Ok([sign, &decimal.digits, &"0".repeat(zeros)].concat().into())
}

/// A column that declares digits after the point may round to them. One with none may not round.
pub(super) fn check_numeric(text: &str, scale: Option<i32>) -> Result<(), Refusal> {
    let Some(scale) = scale.filter(|&scale| scale <= 0) else {
        return Ok(());
    };
    match Decimal::parse(text) {
        Some(decimal) if !decimal.fits_scale(scale) => Err("it would be rounded".into()),
        // The server knows the other forms, such as `NaN`.
        _ => Ok(()),
    }
}

/// A float may round a fraction, but must keep the digits before the point. It always keeps the
/// first `safe_digits`.
pub(super) fn check_float<F>(text: &str, safe_digits: u32) -> Result<(), Refusal>
where
    F: FromStr + LowerExp,
{
    let safe_digits = safe_digits as usize;
    if text.len() <= safe_digits && !text.contains(['x', 'X']) {
        return Ok(());
    }
    let float: F = text.trim_ascii().parse().map_err(|_| NOT_A_NUMBER)?;
    let Some(decimal) = Decimal::parse(text) else {
        // It is an infinity, or has an exponent that the server refuses.
        return Ok(());
    };
    if decimal.digits.len() <= safe_digits || decimal.whole_digits() <= safe_digits as i64 {
        return Ok(());
    }
    // No float has more digits than this, and `format!` panics at a much higher precision.
    let precision = (decimal.digits.len() - 1).min(800);
    let spellings = [format!("{float:e}"), format!("{float:.precision$e}")];
    let is_same = |spelling: &String| Decimal::parse(spelling).as_ref() == Some(&decimal);
    if spellings.iter().any(is_same) {
        return Ok(());
    }
    Err("it has more digits than the type keeps".into())
}

pub(super) fn check_version(text: &str, scale: Option<i32>) -> Result<(), Refusal> {
    let decimal = Decimal::parse(text).ok_or("a version must be a finite number")?;
    if scale.is_some_and(|scale| !decimal.fits_scale(scale)) {
        return Err("a version that is rounded could pass for a newer one".into());
    }
    Ok(())
}
