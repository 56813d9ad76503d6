use std::ops::Deref;

use super::{Outcome, ResponseType};

/// One [`Outcome`] for each message of a batch, in the batch's order. Make it with `collect`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcomes(Vec<Outcome>);

impl Outcomes {
    /// Each outcome's type, for an assertion.
    pub fn types(&self) -> Vec<ResponseType> {
        self.iter().map(Outcome::response_type).collect()
    }
}

impl Deref for Outcomes {
    type Target = [Outcome];

    fn deref(&self) -> &[Outcome] {
        &self.0
    }
}

impl From<Vec<Outcome>> for Outcomes {
    fn from(outcomes: Vec<Outcome>) -> Self {
        Self(outcomes)
    }
}

impl<T: Into<Outcome>> FromIterator<T> for Outcomes {
    fn from_iter<I: IntoIterator<Item = T>>(outcomes: I) -> Self {
        Self(outcomes.into_iter().map(Into::into).collect())
    }
}

impl IntoIterator for Outcomes {
    type Item = Outcome;
    type IntoIter = std::vec::IntoIter<Outcome>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
