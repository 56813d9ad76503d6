use crate::error::describe;
use crate::error::panic;
use crate::telemetry::{self, shorten, warn_throttled};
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
    /// The outcome of one message's error, of whatever kind.
    pub(crate) fn classify(self, datum: &Datum, error: &BoxError) -> Outcome {
        match Poison::is_in(&**error) {
            true => self.apply(datum, error),
            false => Outcome::failure(describe(&**error)),
        }
    }

    #[inline(always)]
    pub(crate) fn convert<T>(
        self,
        convert: &impl Fn(&Datum) -> Result<T, BoxError>,
        datum: &Datum,
    ) -> Result<T, Outcome> {
        let converted = panic::catch_fn(|| convert(datum)).map_err(Outcome::failure)?;
        converted.map_err(|error| self.apply(datum, &error))
    }

    fn apply(self, datum: &Datum, error: &BoxError) -> Outcome {
        let reason = describe(&**error);
        let (action, outcome) = match self {
            Self::Fallback => ("fallback", Outcome::fallback()),
            Self::Retry => ("retry", Outcome::failure(&reason)),
            Self::Drop => ("drop", Outcome::success()),
        };
        // The engine attaches no reason to a fallback, so this is the only record of it.
        warn_throttled!(
            id = datum.id(),
            action,
            reason = shorten(&reason, 500),
            "poison"
        );
        telemetry::count("udsink_poison_total", &[("action", action)], 1);
        outcome
    }
}
