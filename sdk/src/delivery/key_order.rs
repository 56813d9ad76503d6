use std::collections::HashMap;

use crate::{Datum, Outcome};

/// The outcomes of a batch so far, and the rule that keeps a key's order across retries.
///
/// The engine sends only the failed messages again. If a key's second message were written after
/// its first had failed, the retry would reorder them. So the second is held back, and fails.
#[derive(Debug)]
pub(crate) struct KeyOrder {
    outcomes: Vec<Option<Outcome>>,
    /// The index of each key's first failure.
    failures: HashMap<Vec<u8>, usize>,
}

impl KeyOrder {
    pub(crate) fn new(len: usize) -> Self {
        Self {
            outcomes: vec![None; len],
            failures: HashMap::new(),
        }
    }

    /// Starts a batch by converting it. A message that does not convert is settled, and `keep` gets
    /// the index and the value of each that may be written.
    #[inline]
    pub(crate) fn converting<T>(
        datums: Vec<Datum>,
        convert: impl Fn(&Datum) -> Result<T, Outcome>,
        mut keep: impl FnMut(usize, Datum, T),
    ) -> Self {
        let mut order = Self::new(datums.len());
        for (index, datum) in datums.into_iter().enumerate() {
            if !order.holds_back(index, &datum) {
                match convert(&datum) {
                    Ok(value) => keep(index, datum, value),
                    Err(outcome) => order.settle(index, &datum, outcome),
                }
            }
        }
        order
    }

    #[inline(always)]
    pub(crate) fn settle(&mut self, index: usize, datum: &Datum, outcome: Outcome) {
        if outcome.is_failure() {
            self.note_failure(index, datum);
        }
        self.outcomes[index] = Some(outcome.keeping_keys(datum));
    }

    /// For a message that was sent along with its key's earlier ones. If one of those failed, it
    /// fails too, so that the retry writes it again after that one.
    #[inline]
    pub(crate) fn settle_sent(&mut self, index: usize, datum: &Datum, outcome: Outcome) {
        if outcome.is_failure() || !self.holds_back(index, datum) {
            self.settle(index, datum, outcome);
        }
    }

    fn note_failure(&mut self, index: usize, datum: &Datum) {
        if let Some(key) = datum.key() {
            let first = self.failures.entry(key).or_insert(index);
            *first = index.min(*first);
        }
    }

    #[inline]
    pub(crate) fn holds_back(&self, index: usize, datum: &Datum) -> bool {
        let first = || self.failures.get(&datum.key()?);
        !self.failures.is_empty() && first().is_some_and(|&first| first < index)
    }

    /// Whatever was not settled fails.
    pub(crate) fn finish(self) -> Vec<Outcome> {
        let unsent = Outcome::failure("held back, because an earlier message with its keys failed");
        let or_unsent = |outcome: Option<_>| outcome.unwrap_or_else(|| unsent.clone());
        self.outcomes.into_iter().map(or_unsent).collect()
    }
}
