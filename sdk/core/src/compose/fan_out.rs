use std::collections::HashSet;
use std::fmt;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::best_effort::BestEffort;
use super::branch;
use super::retry_memory::{Memory, Partial};
use crate::connector::KeyOrder;
use crate::{BoxSinker, Datum, Datums, Outcomes, Response, ResponseType, SinkRequest, Sinker};

/// Sends every message to several sinks, called branches, concurrently.
///
/// ```
/// use udsink::ResponseType::{FallBack, Success};
/// use udsink::{FanOut, convert, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let database = udsink::each(convert::i64, async |_| Ok(()));
/// # let sink = || udsink::each(convert::bytes, async |_| Ok(()));
/// # let (archive, dashboard) = (sink(), sink());
/// let sink = FanOut::new(database).required(archive).best_effort(dashboard);
/// assert_eq!(testing::send(&sink, ["7", "seven"]).await.types(), [Success, FallBack]);
/// # }
/// ```
///
/// A message succeeds when every required branch has stored it. If the branches' outcomes differ,
/// they are [merged](crate::Outcome::merge), and a failure wins over all others. If a message
/// fails, the batch's later messages with the same keys fail too, which keeps their order.
///
/// When the engine retries a message, the fan-out skips the branches that already stored it. It
/// remembers those in up to 32 MiB of memory. Recognising a retry needs Numaflow 1.8.1 or later.
/// Any other repeat goes to every branch, so branches must still tolerate duplicates. That includes
/// retries by a [`layered`](crate::layered()) around the whole fan-out, so put layers on the
/// branches instead.
#[must_use]
pub struct FanOut {
    required: Vec<BoxSinker>,
    best_effort: Vec<BestEffort>,
    memory: Mutex<Memory>,
}

impl FanOut {
    /// Starts with one required branch, because without one nothing would be stored for certain.
    pub fn new(required: impl Sinker + Send + Sync + 'static) -> Self {
        Self {
            required: vec![Box::new(required)],
            best_effort: Vec::new(),
            memory: Mutex::new(Memory::new()),
        }
    }

    /// Adds a branch that must have a message before it succeeds.
    pub fn required(mut self, sinker: impl Sinker + Send + Sync + 'static) -> Self {
        self.required.push(Box::new(sinker));
        self
    }

    /// Adds a branch that nobody waits for, and that **may miss messages**.
    ///
    /// It gets the messages in order, from a queue of 16 MiB. It misses a message if the queue is
    /// full, if it fails to store the message, or if the message is still queued at the server's stop
    /// deadline. It is not sent the engine's retries of a message that the fan-out remembers.
    pub fn best_effort(mut self, sinker: impl Sinker + Send + Sync + 'static) -> Self {
        self.best_effort.push(BestEffort::new(Box::new(sinker)));
        self
    }

    /// How many messages the best-effort branches have missed, added up.
    pub fn missed(&self) -> u64 {
        self.best_effort.iter().map(BestEffort::missed).sum()
    }

    /// How far each retried message got before.
    fn recall(&self, datums: &[Datum]) -> Vec<Option<Partial>> {
        // Once a message goes to every branch again, its key's later ones must follow it.
        let mut forgotten = HashSet::new();
        let recall = |datum: &Datum| {
            let identity = (datum.retry_count()? > 0).then(|| datum.identity())?;
            let key = datum.ordering_key();
            let partial = self.memory.lock().take(&identity);
            let partial = partial.filter(|_| key.is_none() || !forgotten.contains(&key));
            if partial.is_none() {
                forgotten.insert(key);
            }
            partial
        };
        datums.iter().map(recall).collect()
    }
}

#[async_trait]
impl Sinker for FanOut {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context().clone();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let recalled = self.recall(&datums);
        let new = datums
            .iter()
            .zip(&recalled)
            .filter(|(_, recalled)| recalled.is_none());
        let new: Vec<_> = new.map(|(datum, _)| datum).collect();
        self.best_effort
            .iter()
            .for_each(|branch| branch.offer(&new));

        let untried = || Partial {
            due: (0..self.required.len()).collect(),
            ..Partial::default()
        };
        let partials = recalled
            .into_iter()
            .map(|recalled| Some(recalled.unwrap_or_else(untried)));
        let mut unfinished = Unfinished {
            fan_out: self,
            datums: &datums,
            partials: partials.collect(),
        };
        let partials = &mut unfinished.partials;
        let mut outcomes: Vec<_> = partials
            .iter()
            .flatten()
            .map(|partial| partial.settled.clone())
            .collect();
        let mut calls = FuturesUnordered::new();
        for (number, sinker) in self.required.iter().enumerate() {
            let is_due = |&index: &usize| {
                partials[index]
                    .iter()
                    .any(|partial| partial.due.contains(&number))
            };
            let call = branch::call(
                sinker,
                &context,
                &datums,
                (0..datums.len()).filter(is_due).collect(),
            );
            calls.push(async move { (number, call.await.collect::<Vec<_>>()) });
        }
        let mut answers = Vec::new();
        while let Some((number, answer)) = calls.next().await {
            for (index, outcome) in &answer {
                let is_due = matches!(
                    outcome.response_type(),
                    ResponseType::Failure | ResponseType::Nack
                );
                if let Some(partial) = partials[*index].as_mut().filter(|_| !is_due) {
                    partial.due.retain(|&due| due != number);
                    partial.settled.merge(outcome.clone());
                }
            }
            answers.push((number, answer));
        }
        // Of equal outcomes, the earlier branch's counts, however fast the other was.
        answers.sort_by_key(|answer| answer.0);
        for (index, outcome) in answers.into_iter().flat_map(|answer| answer.1) {
            outcomes[index].merge(outcome);
        }
        let outcomes = KeyOrder::apply(&datums, outcomes);
        for (partial, outcome) in partials.iter_mut().zip(outcomes.iter()) {
            partial.take_if(|_| !outcome.is_failure());
        }
        outcomes
    }

    async fn close_sink(&self) {
        let required = join_all(self.required.iter().map(branch::close));
        join(
            required,
            join_all(self.best_effort.iter().map(BestEffort::close)),
        )
        .await;
    }
}

/// Remembers how far the messages got that will come again: those that failed or, if the call is
/// cancelled, all of them.
struct Unfinished<'a> {
    fan_out: &'a FanOut,
    datums: &'a [Datum],
    partials: Vec<Option<Partial>>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        for (datum, partial) in self.datums.iter().zip(self.partials.drain(..)) {
            if let Some(partial) = partial {
                let identity = datum.identity();
                self.fan_out.memory.lock().keep(identity, partial);
            }
        }
    }
}

impl fmt::Debug for FanOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FanOut")
            .field("required", &self.required.len())
            .field("best_effort", &self.best_effort.len())
            .field("missed", &self.missed())
            .finish()
    }
}
