use crate::{BoxError, Datum, Poison};

/// Chains a converter with another step. Every converter has these methods.
///
/// ```
/// use udsink::convert::{self, Convert};
/// use udsink::testing;
///
/// let percent = convert::i64.and_then(u8::try_from).map(|n| format!("{n}%"));
/// assert_eq!(percent(&testing::request("42").into()).unwrap(), "42%");
/// assert!(percent(&testing::request("-1").into()).is_err());
/// ```
pub trait Convert<T, E: Into<BoxError>>: Fn(&Datum) -> Result<T, E> + Sized {
    /// Adds a step that can fail, such as a check. Its error is poison too.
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

/// Makes a converter of a closure, in which `?` then works on any error.
///
/// A converter may have any error type, so the compiler cannot work out that of a bare closure,
/// and says "type annotations needed". This function settles it as [`BoxError`].
///
/// ```
/// use udsink::{Skip, convert};
///
/// let cents = convert::from_fn(|datum| {
///     if datum.value().is_empty() {
///         return Err(Skip.into());
///     }
///     Ok(convert::utf8(datum)?.parse::<u32>()?)
/// });
/// let sink = udsink::each(cents, async |cents| Ok(println!("{}", cents.value)));
/// ```
pub fn from_fn<T, C: Fn(&Datum) -> Result<T, BoxError>>(convert: C) -> C {
    convert
}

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
