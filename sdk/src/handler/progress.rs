use std::collections::HashMap;

use crate::{Datum, Outcome};

/// The outcomes of a batch so far, and the rule that keeps a key's order across retries.
///
/// The engine sends only the failed messages again. If a key's second message were written after
/// its first had failed, the retry would reorder them. So the second is held back, and fails.
#[derive(Debug)]
pub(crate) struct Progress {
    outcomes: Vec<Option<Outcome>>,
    /// The place of each key's first failure.
    failures: HashMap<Vec<u8>, usize>,
}

impl Progress {
    pub(crate) fn new(len: usize) -> Self {
        Self {
            outcomes: vec![None; len],
            failures: HashMap::new(),
        }
    }

    pub(crate) fn settle(&mut self, place: usize, datum: &Datum, outcome: Outcome) {
        if outcome.is_failure()
            && let Some(key) = datum.key()
        {
            let first = self.failures.entry(key).or_insert(place);
            *first = place.min(*first);
        }
        self.outcomes[place] = Some(outcome.keeping_keys(datum));
    }

    pub(crate) fn holds_back(&self, place: usize, datum: &Datum) -> bool {
        let first = || self.failures.get(&datum.key()?);
        !self.failures.is_empty() && first().is_some_and(|&first| first < place)
    }

    /// Whatever was not settled fails.
    pub(crate) fn finish(self) -> Vec<Outcome> {
        let unsent = Outcome::failure("not sent, because an earlier message with its keys failed");
        let or_unsent = |outcome: Option<_>| outcome.unwrap_or_else(|| unsent.clone());
        self.outcomes.into_iter().map(or_unsent).collect()
    }
}
