use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use udsink_proto::sink::v1::{Status, sink_response};

pub(crate) type Answer = sink_response::Result;

const SHOWN_STEPS: usize = 6;
const SHOWN_BYTES: usize = 100;

/// What a case has sent, and what it is waiting for. Its streams share it.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    sent: VecDeque<String>,
    earlier: usize,
    awaiting: String,
    polling_for: Option<&'static str>,
    blocks_engine: bool,
    statuses: StatusCounts,
    signalled: bool,
}

/// The statuses that a sink gave.
#[derive(Debug, Default)]
pub(crate) struct StatusCounts {
    pub(crate) counts: BTreeMap<i32, usize>,
    pub(crate) first_error: Option<String>,
}

impl StatusCounts {
    pub(crate) fn add(&mut self, other: Self) {
        for (status, count) in other.counts {
            *self.counts.entry(status).or_default() += count;
        }
        self.first_error = self.first_error.take().or(other.first_error);
    }
}

impl Log {
    pub(crate) fn sent(&self, step: impl Into<String>) {
        let mut entries = self.0.lock();
        if entries.sent.len() == SHOWN_STEPS {
            entries.sent.pop_front();
            entries.earlier += 1;
        }
        entries.sent.push_back(step.into());
    }

    pub(crate) fn awaiting(&self, what: impl Into<String>) {
        let mut entries = self.0.lock();
        (entries.awaiting, entries.blocks_engine) = (what.into(), false);
    }

    /// Names what the rest of the case polls for, since its time may run out inside any one poll.
    pub(crate) fn polling_for(&self, what: &'static str) {
        self.0.lock().polling_for = Some(what);
    }

    /// Like [`awaiting`](Self::awaiting), for something that the engine would wait for too.
    pub(super) fn blocked_on(&self, what: impl Into<String>) {
        self.awaiting(what);
        self.0.lock().blocks_engine = true;
    }

    pub(crate) fn blocks_engine(&self) -> bool {
        let entries = self.0.lock();
        entries.blocks_engine && entries.polling_for.is_none()
    }

    pub(super) fn signalled(&self) {
        self.0.lock().signalled = true;
    }

    pub(super) fn count(&self, answers: &[Answer]) {
        let mut entries = self.0.lock();
        // A sink that is told to stop may fail what it has not begun, whatever its destination does.
        let excused = entries.signalled.then_some(i32::from(Status::Failure));
        let statuses = &mut entries.statuses;
        for answer in answers.iter().filter(|one| Some(one.status) != excused) {
            *statuses.counts.entry(answer.status).or_default() += 1;
            if statuses.first_error.is_none() && !answer.err_msg.is_empty() {
                statuses.first_error = Some(quote(&answer.err_msg));
            }
        }
    }

    /// The last things that were sent, oldest first.
    pub(crate) fn steps(&self) -> Vec<String> {
        let entries = self.0.lock();
        let earlier =
            (entries.earlier > 0).then(|| format!("(earlier steps: {})", entries.earlier));
        earlier.into_iter().chain(entries.sent.clone()).collect()
    }

    pub(crate) fn awaited(&self) -> String {
        let entries = self.0.lock();
        (entries.polling_for).map_or_else(|| entries.awaiting.clone(), String::from)
    }

    pub(crate) fn take_statuses(&self) -> StatusCounts {
        std::mem::take(&mut self.0.lock().statuses)
    }
}

/// The start of a value, on one line.
pub(crate) fn quote(value: impl AsRef<[u8]>) -> String {
    let value = value.as_ref();
    let start = &value[..value.len().min(SHOWN_BYTES)];
    let text: String = (start.utf8_chunks())
        .map(|chunk| {
            chunk.valid().replace('\n', "\\n") + &chunk.invalid().escape_ascii().to_string()
        })
        .collect();
    match value.len() {
        ..=SHOWN_BYTES => format!("`{text}`"),
        all => format!("`{text}…` ({all} bytes)"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_after_a_signal_draws_no_advice() {
        let answers = [Status::Failure, Status::Fallback].map(|status| Answer {
            status: status.into(),
            ..Answer::default()
        });
        let log = Log::default();
        log.count(&answers);
        log.signalled();
        log.count(&answers);
        let counts = [(Status::Failure.into(), 1), (Status::Fallback.into(), 2)];
        assert_eq!(log.take_statuses().counts, BTreeMap::from(counts));
    }
}
