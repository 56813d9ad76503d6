use std::error::Error;
use std::sync::Arc;

use parking_lot::Mutex;

use super::budget::Budget;
use super::{describe, panic, suspicion};
use crate::{BoxError, Datum, ErrorClass, OnPoison, Outcome};

/// Applies an [`OnPoison`] policy to bad messages, within the budget for diverting described there.
/// Clones share the budget.
///
/// It is for a sink that uses no adapter. Keep one `Diverter` for the sink's whole life, and call
/// [`stored`](Self::stored) whenever it has stored a message. A `Diverter` knows nothing of
/// batches, so it allows 1,000 messages between two such calls. [`batch`](crate::batch()) does
/// better: it judges a batch's poison after its writes.
///
/// ```
/// use udsink::{OnPoison, connector::Diverter, convert, testing};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let diverter = Diverter::new("prices", OnPoison::Fallback);
/// let bad = testing::request("seven").into();
/// let is_diverted = || !diverter.convert(&convert::i64, &bad).unwrap_err().is_failure();
/// assert_eq!((0..5000).filter(|_| is_diverted()).count(), 1000);
///
/// diverter.stored();
/// assert!(is_diverted());
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Diverter {
    on_poison: OnPoison,
    budget: Arc<Mutex<Budget>>,
}

impl Diverter {
    /// Starts with a full budget. `sink` names the sink in logs and metrics.
    pub fn new(sink: &str, on_poison: OnPoison) -> Self {
        Self {
            on_poison,
            budget: Arc::new(Mutex::new(Budget::new(sink))),
        }
    }

    /// Turns one message's error into its outcome. [`Poison`](crate::Poison) is handled by the
    /// policy, and [`Skip`](crate::Skip) is a success. Any other error is a failure, and so is
    /// suspected poison, which only an adapter can judge.
    ///
    /// ```
    /// use udsink::{OnPoison, Poison, connector::Diverter, testing};
    ///
    /// let diverter = Diverter::new("prices", OnPoison::Fallback);
    /// let datum = testing::request("-1").into();
    /// let outcome = diverter.classify(&datum, &Poison::new("negative"));
    /// assert_eq!(outcome.reason(), Some("negative"));
    /// let outcome = diverter.classify(&datum, &std::io::Error::other("disk full"));
    /// assert_eq!(outcome.error(), Some("disk full"));
    /// ```
    pub fn classify(&self, datum: &Datum, error: &(dyn Error + 'static)) -> Outcome {
        match ErrorClass::of(error) {
            ErrorClass::Poison | ErrorClass::Skip => self.divert(datum, error),
            ErrorClass::Suspected => suspicion(error),
            _ => Outcome::failure(describe(error)),
        }
    }

    /// Converts a message. If the converter refuses it, this returns the message's outcome as the
    /// error. A converter's error is poison, because a retry would bring the same bytes. But if it
    /// is throttled, times out or panics, the outcome is a failure.
    pub fn convert<T, E: Into<BoxError>>(
        &self,
        convert: &impl Fn(&Datum) -> Result<T, E>,
        datum: &Datum,
    ) -> Result<T, Outcome> {
        let converted = panic::catch_fn(|| convert(datum)).map_err(Outcome::failure)?;
        converted.map_err(|error| {
            let error: BoxError = error.into();
            if ErrorClass::of(&*error).will_pass() {
                return Outcome::failure(describe(&*error));
            }
            self.divert(datum, &*error)
        })
    }

    /// Says that a message was stored. That shows that the sink is set up right, so the budget is
    /// full again.
    pub fn stored(&self) {
        self.budget.lock().refill();
    }

    fn divert(&self, datum: &Datum, error: &(dyn Error + 'static)) -> Outcome {
        let mut budget = self.budget.lock();
        self.on_poison.apply(datum, error, [&mut *budget])
    }
}
