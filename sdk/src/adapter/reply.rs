use crate::{Outcome, Outcomes};

/// What a [`batch`](crate::batch()) handler can return inside `Ok`.
///
/// `()` is success for every message, an [`Outcome`] is that outcome for every message, and
/// [`Outcomes`], as from [`Batch::reply`](crate::Batch::reply), holds one for each.
#[diagnostic::on_unimplemented(
    message = "a batch handler cannot return `Ok({Self})`",
    note = "return `Ok(())`, `Ok(an Outcome)` or `Ok(batch.reply(..))`"
)]
pub trait IntoOutcomes {
    /// The outcomes of a batch of `len` messages.
    fn into_outcomes(self, len: usize) -> Outcomes;
}

impl IntoOutcomes for () {
    fn into_outcomes(self, len: usize) -> Outcomes {
        std::iter::repeat_n((), len).collect()
    }
}

impl IntoOutcomes for Outcome {
    fn into_outcomes(self, len: usize) -> Outcomes {
        vec![self; len].into()
    }
}

impl IntoOutcomes for Outcomes {
    fn into_outcomes(self, _: usize) -> Outcomes {
        self
    }
}
