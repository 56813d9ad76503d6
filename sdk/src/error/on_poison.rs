use std::error::Error;

use crate::error::describe;
use crate::error::panic;
use crate::telemetry::{self, warn_throttled};
use crate::text::truncate;
use crate::{BoxError, Datum, Outcome, Poison};

/// What becomes of a message that does not convert, or that the handler calls [`Poison`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnPoison {
    /// It goes to the fallback sink, which the vertex must have.
    #[default]
    Fallback,
    /// It fails, and the vertex's retry strategy decides.
    Retry,
    /// It is acknowledged, and **lost**.
    Drop,
}

impl OnPoison {
    /// The outcome of one message's error: this policy's if it is [`Poison`], and else a failure.
    ///
    /// Poison is logged, and counted in `udsink_poison_total`.
    ///
    /// ```
    /// use udsink::{OnPoison, Poison, testing};
    ///
    /// let datum = testing::request("-1").into();
    /// let outcome = OnPoison::Fallback.classify(&datum, &Poison::new("negative"));
    /// assert_eq!(outcome.reason(), Some("negative"));
    /// let outcome = OnPoison::Fallback.classify(&datum, &std::io::Error::other("disk full"));
    /// assert_eq!(outcome.error(), Some("disk full"));
    /// ```
    pub fn classify(self, datum: &Datum, error: &(dyn Error + 'static)) -> Outcome {
        match Poison::is_in(error) {
            true => self.apply(datum, error),
            false => Outcome::failure(describe(error)),
        }
    }

    /// Converts a message, or gives its outcome. Any error of a converter is poison, because a
    /// retry would bring the same bytes. Its panic is a failure.
    ///
    /// ```
    /// use udsink::{OnPoison, Outcome, convert, testing};
    ///
    /// let number = |text| OnPoison::Fallback.convert(&convert::i64, &testing::request(text).into());
    /// assert_eq!(number("7"), Ok(7));
    /// assert_eq!(number("seven"), Err(Outcome::fallback()));
    /// ```
    #[inline(always)]
    pub fn convert<T, E: Into<BoxError>>(
        self,
        convert: &impl Fn(&Datum) -> Result<T, E>,
        datum: &Datum,
    ) -> Result<T, Outcome> {
        let converted = panic::catch_fn(|| convert(datum)).map_err(Outcome::failure)?;
        converted.map_err(|error| self.apply(datum, &*error.into()))
    }

    fn apply(self, datum: &Datum, error: &(dyn Error + 'static)) -> Outcome {
        let reason = describe(error);
        let (action, outcome) = match self {
            Self::Fallback => ("fallback", Outcome::fallback_because(&reason)),
            Self::Retry => ("retry", Outcome::failure(&reason)),
            Self::Drop => ("drop", Outcome::success()),
        };
        warn_throttled!(
            id = datum.id(),
            action,
            reason = truncate(&reason, 500),
            "poison"
        );
        telemetry::count("udsink_poison_total", &[("action", action)], 1);
        outcome
    }
}
