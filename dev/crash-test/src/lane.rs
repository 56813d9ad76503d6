use std::ops::Range;

use anyhow::{Result, bail};
use udsink_proto::engine::{Breach, Stream};
use udsink_proto::sink::v1::Status;

use crate::message;

/// One partition of the engine. Like the engine, it takes no new batch until all of the last has been
/// acknowledged.
#[derive(Debug, Default)]
pub(crate) struct Lane {
    due: Vec<u64>,
    retry_count: u32,
    /// A header for the middle message of the next try alone.
    pub(crate) header: Option<(&'static str, &'static str)>,
    pub(crate) acknowledged: u64,
    pub(crate) sent: u64,
}

impl Lane {
    pub(crate) fn is_idle(&self) -> bool {
        self.due.is_empty()
    }

    pub(crate) fn take(&mut self, numbers: Range<u64>) {
        (self.due, self.retry_count) = (numbers.collect(), 0);
    }

    /// Sends what is due. If the stream breaks, all of it is still due, and the breach is returned.
    pub(crate) async fn exchange(&mut self, stream: &mut Stream) -> Result<Option<Breach>> {
        if self.is_idle() {
            return Ok(None);
        }
        let request = |&number| message::request(number, self.retry_count);
        let mut batch: Vec<_> = self.due.iter().map(request).collect();
        if let Some((name, fault)) = self.header.take() {
            let middle = &mut batch[self.due.len() / 2];
            middle.headers.insert(name.into(), fault.into());
        }
        self.sent += batch.len() as u64;
        let results = match stream.exchange(batch).await {
            Ok(results) => results,
            Err(breach @ (Breach::Closed | Breach::Broken(_))) => return Ok(Some(breach)),
            Err(breach) => return Err(breach.into()),
        };
        let mut failed = Vec::new();
        for (&number, result) in self.due.iter().zip(results) {
            match result.status() {
                Status::Success => self.acknowledged += 1,
                Status::Failure if self.retry_count < 20 => failed.push(number),
                status => bail!("message {number} ended as {status:?}: {}", result.err_msg),
            }
        }
        self.due = failed;
        self.retry_count += 1;
        Ok(None)
    }
}
