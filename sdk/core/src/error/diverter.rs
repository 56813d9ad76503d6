use std::error::Error;
use std::sync::Arc;

use parking_lot::Mutex;

use super::budget::Budget;
use super::on_poison::is_refusal;
use super::{describe, panic};
use crate::telemetry::gauge;
use crate::{BoxError, Datum, OnPoison, Outcome};

/// Applies an [`OnPoison`] policy to bad messages, within the budget for diverting described there.
/// Clones share the budget.
///
/// The adapters have this built in. A sink that uses no adapter should keep one `Diverter` for its
/// whole life, and call [`stored`](Self::stored) whenever it has stored a message.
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
    sink: Arc<str>,
    on_poison: OnPoison,
    budget: Arc<Mutex<Budget>>,
}

impl Diverter {
    /// Starts with a full budget. `sink` names the sink in logs and metrics.
    pub fn new(sink: &str, on_poison: OnPoison) -> Self {
        Self {
            sink: sink.into(),
            on_poison,
            budget: Arc::default(),
        }
    }

    /// Like [`OnPoison::classify`], but a poison message gets a failure while the budget is used
    /// up.
    pub fn classify(&self, datum: &Datum, error: &(dyn Error + 'static)) -> Outcome {
        match is_refusal(error) {
            true => self.apply(datum, error),
            false => Outcome::failure(describe(error)),
        }
    }

    /// Like [`OnPoison::convert`], but a message that does not convert fails while the budget is
    /// used up.
    #[inline(always)]
    pub fn convert<T, E: Into<BoxError>>(
        &self,
        convert: &impl Fn(&Datum) -> Result<T, E>,
        datum: &Datum,
    ) -> Result<T, Outcome> {
        let converted = panic::catch_fn(|| convert(datum)).map_err(Outcome::failure)?;
        converted.map_err(|error| self.apply(datum, &*error.into()))
    }

    /// Says that a message was stored. That shows that the sink is set up right, so the budget is
    /// full again.
    pub fn stored(&self) {
        let mut budget = self.budget.lock();
        if budget.is_spent() {
            self.publish(false);
        }
        budget.refill();
    }

    fn apply(&self, datum: &Datum, error: &(dyn Error + 'static)) -> Outcome {
        self.on_poison.apply(datum, error, |kind| {
            let mut budget = self.budget.lock();
            let (was_spent, is_allowed) = (budget.is_spent(), budget.take(&self.sink, None, kind));
            if budget.is_spent() != was_spent {
                self.publish(!was_spent);
            }
            is_allowed
        })
    }

    fn publish(&self, is_spent: bool) {
        let labels = [("sink", &*self.sink)];
        gauge("udsink_divert_budget_spent", &labels, f64::from(is_spent));
    }
}
