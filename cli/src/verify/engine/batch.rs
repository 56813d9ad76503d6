//! One stream's share of a round, and what the engine makes of the sink's answers to it.

use std::collections::{HashSet, VecDeque};

use udsink_proto::sink::v1::{Status, sink_request::Request, sink_response};

use crate::verify::{history::History, messages::Messages};

/// A message that is not settled.
pub(super) struct Pending {
    index: u32,
    retry_count: u32,
    was_sent: bool,
    was_acknowledged: bool,
}

impl Pending {
    pub(super) fn new(index: u32) -> Self {
        Self {
            index,
            retry_count: 0,
            was_sent: false,
            was_acknowledged: false,
        }
    }

    /// An acknowledged message that the source delivers again.
    pub(super) fn again(index: u32) -> Self {
        Self {
            was_sent: true,
            was_acknowledged: true,
            ..Self::new(index)
        }
    }
}

#[derive(Default)]
pub(super) struct Batch {
    current: Vec<Pending>,
    /// What did not fit. As in the engine, it waits until all of the current batch is settled.
    queued: VecDeque<Pending>,
}

impl Batch {
    /// Shares messages out among the streams. All messages of a key go on one stream, as they
    /// would come from one partition.
    pub(super) fn split(all: Vec<Pending>, streams: u32, messages: &Messages) -> Vec<Self> {
        let mut batches: Vec<_> = (0..streams).map(|_| Self::default()).collect();
        let share = all.len().div_ceil(batches.len());
        for (position, pending) in all.into_iter().enumerate() {
            let key = messages.key_index(pending.index);
            let stream = key.map_or(position / share, |key| (key % streams) as usize);
            batches[stream].queued.push_back(pending);
        }
        batches
    }

    pub(super) fn unsettled(&self) -> usize {
        self.current.len() + self.queued.len()
    }

    /// The next try, of at most `size` messages. If no answer to it is applied, the try after it
    /// is the same.
    pub(super) fn requests(
        &mut self,
        size: u32,
        messages: &Messages,
        history: &mut History,
    ) -> Vec<Request> {
        if self.current.is_empty() {
            // The engine never has an id twice in a batch.
            let mut ids = HashSet::new();
            let fitting = self
                .queued
                .iter()
                .take(size as usize)
                .take_while(|pending| ids.insert(messages.id_index(pending.index)))
                .count();
            self.current.extend(self.queued.drain(..fitting));
            history.largest_batch = history.largest_batch.max(fitting as u32);
        }
        let request = |pending: &mut Pending| {
            if std::mem::replace(&mut pending.was_sent, true) {
                history.redelivered += 1
            } else {
                history.sent += 1
            }
            messages.request(pending.index, pending.retry_count)
        };
        self.current.iter_mut().map(request).collect()
    }

    /// Takes the results of a try, in its order, and returns the first reason to try again.
    pub(super) fn apply(
        &mut self,
        results: Vec<sink_response::Result>,
        history: &mut History,
    ) -> Option<String> {
        let mut reason = None;
        for (mut pending, result) in std::mem::take(&mut self.current).into_iter().zip(results) {
            // Like the engine, `status` takes one that it does not know for success.
            match result.status() {
                Status::Success | Status::OnSuccess if pending.was_acknowledged => {}
                Status::Success | Status::OnSuccess => history.acknowledged.push(pending.index),
                Status::Fallback | Status::Serve => {
                    history
                        .diverted
                        .insert(pending.index, history.acknowledged.len());
                }
                Status::Failure => {
                    pending.retry_count = pending.retry_count.saturating_add(1);
                    self.current.push(pending);
                    reason.get_or_insert_with(|| {
                        format!("it answered FAILURE: {:.300}", result.err_msg)
                    });
                }
                // To the engine, what a source delivers again is a new message.
                Status::Nack => {
                    pending.retry_count = 0;
                    self.current.push(pending);
                    history.nacks += 1;
                    reason.get_or_insert_with(|| "it answered NACK".to_owned());
                }
            }
        }
        reason
    }
}
