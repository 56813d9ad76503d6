use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;

use super::{Boxed, boxed};
use crate::{BoxError, Datum, Poison};

/// Converters by name, so that an operator can choose one without a rebuild.
///
/// | Name | Gives |
/// |---|---|
/// | `bytes` | [`Bytes`](super::Bytes) |
/// | `utf8` | `String` |
/// | `csv`, with the feature of that name | `String` |
/// | `json` | `serde_json::Value` |
/// | `i64`, `f64` | that number |
///
/// ```
/// use udsink::convert::{self, Convert, Converters};
///
/// let convert = Converters::new()
///     .with("shout", convert::utf8.map(|text| text.to_uppercase()))
///     .configured::<String>("CONVERTER", "utf8")?;
/// let sink = udsink::each(convert, async |line| Ok(println!("{}", line.value)));
/// # Ok::<(), udsink::BoxError>(())
/// ```
///
/// A handler takes one type, so only the converters that give that type can be chosen. Any other
/// name is an error at the start, which lists them.
#[must_use]
pub struct Converters(BTreeMap<String, Box<dyn Any + Send + Sync>>);

/// A name that is not that of a converter to the type that the sink takes.
#[derive(thiserror::Error)]
#[error("{problem}; choose one of: {}", .valid.join(", "))]
pub struct UnknownConverter {
    problem: String,
    valid: Vec<String>,
}

impl Converters {
    /// The built-in converters.
    pub fn new() -> Self {
        let all = Self(BTreeMap::new());
        #[cfg(feature = "csv")]
        let all = all.with("csv", super::csv);
        all.with("bytes", super::bytes)
            .with("utf8", super::utf8)
            .with("json", super::json::<serde_json::Value>)
            .with("i64", super::i64)
            .with("f64", super::f64)
    }

    /// Adds a converter, or replaces the one of that name.
    pub fn with<T: 'static, E: Into<BoxError>>(
        mut self,
        name: &str,
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name.to_owned(), Box::new(boxed(convert)));
        self
    }

    /// The converter of this name, which must give a `T`.
    pub fn named<T: 'static>(
        mut self,
        name: &str,
    ) -> Result<impl Fn(&Datum) -> Result<T, Poison> + Send + Sync + use<T>, UnknownConverter> {
        let problem = match self
            .0
            .remove(name)
            .map(|found| found.downcast::<Boxed<T>>())
        {
            Some(Ok(convert)) => {
                return Ok(move |datum: &Datum| convert(datum).map_err(Poison::new));
            }
            Some(Err(_)) => {
                format!("the converter {name:?} gives a type that this sink does not take")
            }
            None => format!("there is no converter {name:?}"),
        };
        self.0.retain(|_, convert| convert.is::<Boxed<T>>());
        let valid = self.0.into_keys().collect();
        Err(UnknownConverter { problem, valid })
    }

    /// The converter that the environment variable names, or `default` if that is unset or empty.
    pub fn configured<T: 'static>(
        self,
        variable: &str,
        default: &str,
    ) -> Result<impl Fn(&Datum) -> Result<T, Poison> + Send + Sync + use<T>, UnknownConverter> {
        let chosen = std::env::var_os(variable).unwrap_or_default();
        match chosen.to_string_lossy().trim() {
            "" => self.named(default),
            name => self.named(name).map_err(|mut error| {
                error.problem = format!("{variable}: {}", error.problem);
                error
            }),
        }
    }
}

impl Default for Converters {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Converters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for UnknownConverter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
