use std::collections::HashMap;

use crate::{Datum, Outcome, Outcomes};

/// Collects a batch's outcomes, and keeps each key's messages in order across the engine's retries.
///
/// The engine sends only the failed messages again. If a key's second message were acknowledged
/// after its first had failed, the retry would reorder them. So the second is held back, and fails.
/// Messages with no keys hold nothing back. The adapters do this themselves, so it is only for a
/// sink that uses none. [`connector`](crate::connector) has an example.
///
/// An `index` is a message's position in the batch. An index outside the batch panics, as in a
/// slice.
#[derive(Debug)]
pub struct KeyOrder {
    outcomes: Vec<Option<Outcome>>,
    /// The index of each key's first failure.
    failures: HashMap<Vec<u8>, usize>,
}

impl KeyOrder {
    /// Starts a batch of `len` messages, none of which has an outcome yet.
    pub fn new(len: usize) -> Self {
        Self {
            outcomes: vec![None; len],
            failures: HashMap::new(),
        }
    }

    /// Starts a batch by converting it. A message that does not convert gets the outcome that
    /// `convert` returns. `keep` is called for each message that may be written, with its index,
    /// its datum and its converted value.
    #[inline]
    pub fn converting<T>(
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

    /// Corrects the outcomes of messages that have all been sent already: after a key's first
    /// failure, its later messages fail too.
    ///
    /// ```
    /// # use udsink::{Datum, Outcome, ResponseType::Failure, connector::KeyOrder, testing};
    /// let batch = ["1", "2"].map(|value| Datum::from(testing::request(value).keys(["a"])));
    /// let answers = [Outcome::failure("refused"), Outcome::success()];
    /// assert_eq!(KeyOrder::apply(&batch, answers).types(), [Failure, Failure]);
    /// ```
    pub fn apply<'a>(
        datums: impl IntoIterator<Item = &'a Datum, IntoIter: ExactSizeIterator>,
        outcomes: impl IntoIterator<Item = Outcome>,
    ) -> Outcomes {
        let datums = datums.into_iter();
        let mut order = Self::new(datums.len());
        for (index, (datum, outcome)) in datums.zip(outcomes).enumerate() {
            order.settle(index, datum, outcome);
        }
        order.finish()
    }

    /// Gives a message its outcome. Settle a key's messages in their order.
    ///
    /// A message that [is held back](Self::holds_back) fails even if it was written, so that the
    /// retry writes it again after the one that failed.
    #[inline(always)]
    pub fn settle(&mut self, index: usize, datum: &Datum, mut outcome: Outcome) {
        if outcome.is_failure() {
            self.note_failure(index, datum);
        } else if self.holds_back(index, datum) {
            return;
        }
        // Here and not only at the server, because a wrapper may have changed the keys on the way.
        outcome.keep_keys(|| datum.keys());
        self.outcomes[index] = Some(outcome);
    }

    fn note_failure(&mut self, index: usize, datum: &Datum) {
        if let Some(key) = datum.ordering_key() {
            let first = self.failures.entry(key).or_insert(index);
            *first = index.min(*first);
        }
    }

    /// Whether an earlier message with the same keys has failed, so that this one should not be sent.
    #[inline]
    pub fn holds_back(&self, index: usize, datum: &Datum) -> bool {
        let first = || self.failures.get(&datum.ordering_key()?);
        !self.failures.is_empty() && first().is_some_and(|&first| first < index)
    }

    /// The batch's outcomes. Whatever was not settled fails.
    pub fn finish(self) -> Outcomes {
        let unsent = std::cell::LazyCell::new(held_back);
        let or_unsent = |outcome: Option<_>| outcome.unwrap_or_else(|| unsent.clone());
        self.outcomes.into_iter().map(or_unsent).collect()
    }
}

pub(crate) fn held_back() -> Outcome {
    Outcome::failure("held back, because an earlier message failed")
}
