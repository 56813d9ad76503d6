//! What the server remembers of a batch, in order to give one legal result for each request.

use std::time::Instant;

use foldhash::{HashMap, HashMapExt};
use udsink_proto::Role;

use crate::outcome::{Kind, OriginalKeys, enforce_role};
use crate::sinker::Ids;
use crate::telemetry::{self, MessageSpans, warn_throttled};
use crate::{Context, Datum, Outcome, Outcomes};

pub(super) struct BatchIds {
    start: Instant,
    ids: Ids,
    keys: OriginalKeys,
    retry_counts: Vec<Option<u32>>,
    spans: MessageSpans,
}

impl BatchIds {
    pub(super) fn new() -> Self {
        Self {
            start: Instant::now(),
            ids: Ids::default(),
            keys: OriginalKeys::default(),
            retry_counts: Vec::new(),
            spans: MessageSpans::default(),
        }
    }

    /// Starts on the next batch.
    pub(super) fn restart(&mut self) {
        self.start = Instant::now();
        self.ids.clear();
        self.keys.clear();
        self.retry_counts.clear();
    }

    pub(super) fn note(&mut self, datums: &[Datum]) {
        datums.iter().for_each(|datum| self.ids.push(datum));
        self.keys.note(datums);
        self.spans.start(datums);
        self.retry_counts
            .extend(datums.iter().map(Datum::retry_count));
    }

    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(super) fn get(&self, index: usize) -> Option<&[u8]> {
        self.ids.iter().nth(index)
    }

    /// Whether this batch is a retry whose first message has `id`.
    pub(super) fn is_retry_from(&self, id: &[u8]) -> bool {
        self.get(0) == Some(id) && self.retry_counts.first() != Some(&Some(0))
    }

    /// One result for each request, in order. Requests with one id get their merged outcome, since
    /// the engine cannot tell their results apart.
    pub(super) fn settle(
        &mut self,
        outcomes: Outcomes,
        role: Role,
        context: &Context,
    ) -> Vec<(&[u8], Outcome)> {
        let len = self.ids.len();
        let mut outcomes = context.exactly(outcomes, len);
        // Success is legal in every role, and merging changes nothing.
        if outcomes
            .iter()
            .any(|outcome| !matches!(outcome.0, Kind::Success))
        {
            self.keys.keep_in(&mut outcomes);
            for (outcome, &retries) in outcomes.iter_mut().zip(&self.retry_counts) {
                enforce_role(outcome, role, retries);
            }
            merge_repeats(&self.ids, &mut outcomes);
        }
        let results: Vec<_> = self.ids.iter().zip(outcomes).collect();

        self.spans.end(&results);
        tracing::Span::current().record("messages", len);
        let retries = self.retry_counts.iter().filter(|&&count| count > Some(0));
        telemetry::count("udsink_retries_total", &[], retries.count());
        telemetry::sample("udsink_batch_size", len as f64);
        let seconds = self.start.elapsed().as_secs_f64();
        telemetry::sample("udsink_batch_duration_seconds", seconds);
        results
    }
}

fn merge_repeats(ids: &Ids, outcomes: &mut [Outcome]) {
    let (mut firsts, mut repeats) = (HashMap::with_capacity(ids.len()), Vec::new());
    for (index, id) in ids.iter().enumerate() {
        let first = *firsts.entry(id).or_insert(index);
        if first != index {
            let outcome = std::mem::take(&mut outcomes[index]);
            outcomes[first].merge(outcome);
            repeats.push((index, first));
        }
    }
    for &(index, first) in &repeats {
        outcomes[index] = outcomes[first].clone();
    }
    if !repeats.is_empty() {
        warn_throttled!(
            repeats = repeats.len(),
            "requests of one batch shared an id, and so share an outcome"
        );
    }
}
