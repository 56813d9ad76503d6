use std::error::Error;

use super::budget::REMEDY;
use super::poison::kind_of;
use super::{describe, panic};
use crate::telemetry::{self, warn_throttled};
use crate::{BoxError, Datum, Outcome, Poison, Skip};

/// What becomes of a message that does not convert, or for which the handler returns [`Poison`].
///
/// A wrong URL or schema makes every message poison. So a sink has a *budget for diverting*: it may
/// divert or drop 1,000 messages in a row without storing one, and after that one a second. The
/// others fail, which holds the stream up. An operator can change the 1,000 with
/// `UDSINK_DIVERT_LIMIT`.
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
    /// Turns one message's error into its outcome. [`Poison`] is handled by this policy, [`Skip`]
    /// is a success, and any other error is a failure.
    ///
    /// Poison is logged by its kind, and counted in `udsink_poison_total`. This method ignores the
    /// budget for diverting, so a sink should call it through a
    /// [`Diverter`](crate::connector::Diverter).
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
        match is_refusal(error) {
            true => self.apply(datum, error, |_| true),
            false => Outcome::failure(describe(error)),
        }
    }

    /// Converts a message. If the converter refuses it, this returns the message's outcome as the
    /// error. Every converter error except [`Skip`] counts as poison, because a retry would bring
    /// the same bytes. If the converter panics, the outcome is a failure.
    ///
    /// Like [`classify`](Self::classify), this ignores the budget.
    ///
    /// ```
    /// use udsink::{OnPoison, ResponseType, convert, testing};
    ///
    /// let number = |text| OnPoison::Fallback.convert(&convert::i64, &testing::request(text).into());
    /// assert_eq!(number("7"), Ok(7));
    /// assert_eq!(number("seven").unwrap_err().response_type(), ResponseType::FallBack);
    /// ```
    #[inline(always)]
    pub fn convert<T, E: Into<BoxError>>(
        self,
        convert: &impl Fn(&Datum) -> Result<T, E>,
        datum: &Datum,
    ) -> Result<T, Outcome> {
        let converted = panic::catch_fn(|| convert(datum)).map_err(Outcome::failure)?;
        converted.map_err(|error| self.apply(datum, &*error.into(), |_| true))
    }

    /// The outcome of a message that no retry will store. `may_divert` gets the poison's kind.
    pub(crate) fn apply(
        self,
        datum: &Datum,
        error: &(dyn Error + 'static),
        may_divert: impl FnOnce(&'static str) -> bool,
    ) -> Outcome {
        if Skip::is_in(error) {
            telemetry::count("udsink_skipped_total", &[], 1);
            return Outcome::success();
        }
        let (id, kind, reason) = (datum.id(), kind_of(error), describe(error));
        tracing::debug!(id, kind, reason, "why a message is poison");
        // The engine logs a failure's text, so that has the kind alone.
        let (action, outcome) = match self {
            Self::Retry => ("retry", Outcome::failure(format_args!("poison ({kind})"))),
            _ if !may_divert(kind) => {
                return Outcome::failure(format_args!(
                    "poison ({kind}), but the budget for diverting is used up. {REMEDY}"
                ));
            }
            Self::Fallback => {
                let outcome = Outcome::fallback_because(reason);
                match Poison::kind_in(error) {
                    Some(kind) => ("fallback", outcome.with_kind(kind)),
                    None => ("fallback", outcome),
                }
            }
            Self::Drop => ("drop", Outcome::success()),
        };
        warn_throttled!(id, action, kind, "poison");
        let labels = [("action", action), ("kind", kind)];
        telemetry::count("udsink_poison_total", &labels, 1);
        outcome
    }
}

/// Whether the error says that no retry will store the message.
pub(crate) fn is_refusal(error: &(dyn Error + 'static)) -> bool {
    crate::ErrorClass::of(error).is_refusal()
}
