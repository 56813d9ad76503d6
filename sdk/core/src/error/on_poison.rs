use std::error::Error;

use super::budget::{Budget, REMEDY};
use super::describe;
use super::poison::kind_of;
use crate::telemetry::{self, warn_throttled};
use crate::{Datum, Outcome, Poison, Skip};

/// What becomes of a message that does not convert, or for which the handler returns [`Poison`].
///
/// A wrong URL or schema makes every message poison. So a sink has a *budget for diverting*. A
/// batch that stores anything may divert or drop all of its poison. While nothing is stored, a sink
/// may do that to 1,000 messages, and after that to one a second. The others fail, which holds the
/// stream up. An operator can change the 1,000 with `UDSINK_DIVERT_LIMIT`.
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
    /// The outcome of a message that no retry will store. Unless it is skipped, it is charged to
    /// each of `budgets`, and fails if one of them has run out.
    pub(crate) fn apply<'a>(
        self,
        datum: &Datum,
        error: &(dyn Error + 'static),
        budgets: impl IntoIterator<Item = &'a mut Budget>,
    ) -> Outcome {
        if Skip::is_in(error) {
            telemetry::count("udsink_skipped_total", &[], 1);
            return Outcome::success();
        }
        let id = datum.id();
        let kind = kind_of(error);
        let reason = describe(error);
        tracing::debug!(id, kind, reason, "why a message is poison");
        // The engine logs a failure's text, so that has the kind alone.
        if self != Self::Retry && !budgets.into_iter().all(|budget| budget.take(kind)) {
            return Outcome::failure(format_args!(
                "poison ({kind}), but the budget for diverting is used up. {REMEDY}"
            ));
        }
        let (action, mut outcome) = match self {
            Self::Fallback => ("fallback", Outcome::fallback_because(reason)),
            Self::Retry => ("retry", Outcome::failure(format_args!("poison ({kind})"))),
            Self::Drop => ("drop", Outcome::success()),
        };
        if let Some(kind) = Poison::kind_in(error) {
            outcome = outcome.with_kind(kind);
        }
        warn_throttled!(id, action, kind, "poison");
        let labels = [("action", action), ("kind", kind)];
        telemetry::count("udsink_poison_total", &labels, 1);
        outcome
    }
}
