//! Converters turn a message into the value that a handler wants.
//!
//! A converter is any function from `&Datum` to a `Result`. A message that does not convert is
//! poison, and so goes to the fallback sink. Converters [chain](Convert), and an operator can
//! choose one [by name](Converters).
//!
//! ```
//! use udsink::convert::{self, Convert};
//! use udsink::{Datum, testing};
//!
//! let percent = convert::i64.and_then(u8::try_from).map(|n| format!("{n}%"));
//! assert_eq!(percent(&Datum::from(testing::request("42"))).unwrap(), "42%");
//! assert!(percent(&Datum::from(testing::request("-1"))).is_err());
//! ```

mod named;
#[cfg(feature = "csv")]
pub(crate) mod table;

use std::str::FromStr;

pub use ::bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::{BoxError, Datum, Poison};
pub use named::{Converters, UnknownConverter};
#[cfg(feature = "csv")]
pub use table::csv;

/// The value as it is, without a copy. It never fails.
#[inline]
pub fn bytes(datum: &Datum) -> Result<Bytes, Poison> {
    Ok(datum.shared_value())
}

/// The value as UTF-8 text.
pub fn utf8(datum: &Datum) -> Result<String, Poison> {
    text(datum).map(str::to_owned)
}

/// The value as JSON of any serde type, such as `serde_json::Value`.
pub fn json<T: DeserializeOwned>(datum: &Datum) -> Result<T, Poison> {
    serde_json::from_slice(datum.value()).map_err(|error| not("the expected JSON", error))
}

/// The value as a decimal integer, with any white space around it.
pub fn i64(datum: &Datum) -> Result<i64, Poison> {
    parse(datum, "a 64-bit integer")
}

/// The value as a finite decimal number, with any white space around it.
pub fn f64(datum: &Datum) -> Result<f64, Poison> {
    let number: f64 = parse(datum, "a number")?;
    match number.is_finite() {
        true => Ok(number),
        false => Err(not("a finite number", number)),
    }
}

fn text(datum: &Datum) -> Result<&str, Poison> {
    str::from_utf8(datum.value()).map_err(|error| not("UTF-8", error))
}

fn parse<T: FromStr<Err: std::fmt::Display>>(datum: &Datum, what: &str) -> Result<T, Poison> {
    text(datum)?
        .trim()
        .parse()
        .map_err(|error| not(what, error))
}

fn not(what: &str, cause: impl std::fmt::Display) -> Poison {
    Poison::new(format!("the value is not {what}: {cause}"))
}

/// Chains a converter with another step. Every converter has these methods.
pub trait Convert<T, E: Into<BoxError>>: Fn(&Datum) -> Result<T, E> + Sized {
    /// Adds a step that can fail, such as a check.
    fn and_then<U, F: Into<BoxError>>(
        self,
        next: impl Fn(T) -> Result<U, F>,
    ) -> impl Fn(&Datum) -> Result<U, Poison> {
        move |datum| next(self(datum).map_err(Poison::new)?).map_err(Poison::new)
    }

    /// Adds a step that cannot fail.
    fn map<U>(self, next: impl Fn(T) -> U) -> impl Fn(&Datum) -> Result<U, E> {
        move |datum| self(datum).map(&next)
    }
}

impl<C: Fn(&Datum) -> Result<T, E>, T, E: Into<BoxError>> Convert<T, E> for C {}

/// A converter of any type, for a sink to keep in a field.
pub type Boxed<T> = Box<dyn Fn(&Datum) -> Result<T, BoxError> + Send + Sync>;

/// Boxes a converter.
///
/// ```
/// use udsink::convert;
///
/// let convert: convert::Boxed<i64> = convert::boxed(convert::i64);
/// assert_eq!(convert(&udsink::testing::request("7").into()).unwrap(), 7);
/// ```
pub fn boxed<T, E: Into<BoxError>>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
) -> Boxed<T> {
    Box::new(move |datum| convert(datum).map_err(Into::into))
}
