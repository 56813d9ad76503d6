//! Checks that a number keeps its digits. It becomes a float only if its column is one.

use std::fmt::LowerExp;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::encoded::Encoded;
use super::refusal::Refusal;

const NOT_A_NUMBER: &str = "it is not a decimal number";
const OUT_OF_RANGE: &str = "it is out of range";
pub(super) const NOT_FINITE: &str = "a version must be a finite number";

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

pub(super) fn integer(text: &str, range: RangeInclusive<i64>) -> Result<Encoded<'static>, Refusal> {
    let number = text.parse().or_else(|_| whole_decimal(text))?;
    if !range.contains(&number) {
        return Err(OUT_OF_RANGE.into());
    }
    Ok(Encoded::Integer(number))
}

/// Reads a whole number that has come as `7.0` or `7e3`.
fn whole_decimal(text: &str) -> Result<i64, &'static str> {
    let decimal = Decimal::parse(text).ok_or(NOT_A_NUMBER)?;
    let zeros = usize::try_from(decimal.exponent).map_err(|_| "it has a fraction")?;
    if decimal.whole_digits() > 19 {
        return Err(OUT_OF_RANGE);
    }
    let sign = if decimal.is_negative { "-0" } else { "0" };
    let plain = [sign, &decimal.digits, &"0".repeat(zeros)].concat();
    plain.parse().map_err(|_| OUT_OF_RANGE)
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

pub(super) fn real(text: &str) -> Result<Encoded<'static>, Refusal> {
    Ok(Encoded::Real(float::<f32>(text, f32::DIGITS)?.to_bits()))
}

pub(super) fn double(text: &str) -> Result<Encoded<'static>, Refusal> {
    Ok(Encoded::Double(float::<f64>(text, f64::DIGITS)?.to_bits()))
}

/// A float may round a fraction, but must keep the digits before the point. It always keeps the
/// first `safe_digits`.
fn float<F>(text: &str, safe_digits: u32) -> Result<F, Refusal>
where
    F: Copy + FromStr + LowerExp + Into<f64>,
{
    let float: F = text.trim_ascii().parse().map_err(|_| NOT_A_NUMBER)?;
    let size = float.into().abs();
    if size > 0.0 && size < 10_f64.powi(safe_digits as i32) {
        return Ok(float);
    }
    // `NaN` and `Infinity` have no digits, and zero has no others.
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    if !mantissa.contains(|digit| matches!(digit, '1'..='9')) {
        return Ok(float);
    }
    if size == 0.0 || size.is_infinite() {
        return Err(OUT_OF_RANGE.into());
    }
    let decimal = Decimal::parse(text).ok_or(OUT_OF_RANGE)?;
    let safe_digits = safe_digits as usize;
    if decimal.digits.len() <= safe_digits || decimal.whole_digits() <= safe_digits as i64 {
        return Ok(float);
    }
    // No float has more digits than this, and `format!` panics at a much higher precision.
    let precision = (decimal.digits.len() - 1).min(800);
    let spellings = [format!("{float:e}"), format!("{float:.precision$e}")];
    let is_same = |spelling: &String| Decimal::parse(spelling).as_ref() == Some(&decimal);
    if spellings.iter().any(is_same) {
        return Ok(float);
    }
    Err("it has more digits than the type keeps".into())
}

pub(super) fn check_version(text: &str, scale: Option<i32>) -> Result<(), Refusal> {
    let decimal = Decimal::parse(text).ok_or(NOT_FINITE)?;
    if scale.is_some_and(|scale| !decimal.fits_scale(scale)) {
        return Err("a version that is rounded could pass for a newer one".into());
    }
    Ok(())
}
