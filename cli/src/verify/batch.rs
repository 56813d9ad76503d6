//! One stream's batch, and what the engine makes of the sink's answers to it.

use std::ops::Range;

use udsink_proto::sink::v1::{Status, sink_request::Request, sink_response};

use super::{history::History, templates::Templates};

/// An acknowledged message is never sent again, so nothing can make up for its loss.
pub(super) struct Batch {
    /// The index and the retry count of each message that is not settled.
    due: Vec<(u32, u32)>,
    was_sent: bool,
}

impl Batch {
    /// Shares messages out among the streams, some of which may get none.
    pub(super) fn split(messages: Range<u32>, streams: u32) -> Vec<Self> {
        let all: Vec<_> = messages.map(|index| (index, 0)).collect();
        let batch = |due: &[_]| Self {
            due: due.to_vec(),
            was_sent: false,
        };
        (all.chunks(all.len().div_ceil(streams as usize)).map(batch)).collect()
    }

    pub(super) fn unsettled(&self) -> usize {
        self.due.len()
    }

    /// The next try. If no answer to it is applied, the one after it is the same.
    pub(super) fn requests(&mut self, from: &Templates, history: &mut History) -> Vec<Request> {
        match std::mem::replace(&mut self.was_sent, true) {
            true => history.redelivered += self.due.len() as u64,
            false => history.sent += self.due.len() as u32,
        }
        let request = |&(index, retry_count): &_| from.request(index, retry_count);
        self.due.iter().map(request).collect()
    }

    /// Takes the results of a try, in its order, and returns the first reason to try again.
    pub(super) fn apply(
        &mut self,
        results: Vec<sink_response::Result>,
        history: &mut History,
    ) -> Option<String> {
        let mut reason = None;
        for ((index, retry_count), result) in std::mem::take(&mut self.due).into_iter().zip(results)
        {
            // Like the engine, `status` takes one that it does not know for success.
            match result.status() {
                Status::Success | Status::OnSuccess => history.acknowledged.push(index),
                Status::Fallback | Status::Serve => history.diverted.push(index),
                Status::Failure => {
                    self.due.push((index, retry_count.saturating_add(1)));
                    reason.get_or_insert_with(|| {
                        format!("it answered FAILURE: {:.300}", result.err_msg)
                    });
                }
                // To the engine, what a source delivers again is a new message.
                Status::Nack => {
                    self.due.push((index, 0));
                    history.nacks += 1;
                    reason.get_or_insert_with(|| "it answered NACK".to_owned());
                }
            }
        }
        reason
    }
}
