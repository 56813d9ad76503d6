use super::outcome::Outcome;
use crate::datum::{self, Datum};

/// A batch's keys, which outlive its datums so that an on-success message without any gets them.
#[derive(Debug, Default)]
pub(crate) struct OriginalKeys {
    encoded: Vec<u8>,
    ends: Vec<usize>,
}

impl OriginalKeys {
    #[inline]
    pub(crate) fn note(&mut self, datums: &[Datum]) {
        self.ends.extend(datums.iter().map(|datum| {
            self.encoded.extend_from_slice(datum.encoded_keys());
            self.encoded.len()
        }));
    }

    /// Keeps the memory, for the next batch.
    pub(crate) fn clear(&mut self) {
        self.encoded.clear();
        self.ends.clear();
    }

    pub(crate) fn keep_in(&self, outcomes: &mut [Outcome]) {
        let mut start = 0;
        for (outcome, &end) in outcomes.iter_mut().zip(&self.ends) {
            outcome.keep_keys(|| datum::keys(&self.encoded[start..end]));
            start = end;
        }
    }
}
