use std::collections::HashMap;
use std::fmt;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::best_effort::BestEffort;
use super::branch;
use super::retry_memory::{Memory, Weight};
use crate::{BoxSinker, Context, Datum, Datums, Outcome, Outcomes, ResponseType};
use crate::{Response, SinkRequest, Sinker};

const MEMORY_BYTES: usize = 32 << 20;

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
/// they are [merged](crate::Outcome::merge), and a failure wins over all others. Each branch keeps
/// its own order.
///
/// When a message that failed comes again, the fan-out skips the branches that already stored it.
/// It remembers those by the message's [identity](Datum::identity), in up to 32 MiB of memory. Any
/// other repeat goes to every branch, so branches must still tolerate duplicates.
#[must_use]
pub struct FanOut {
    required: Vec<BoxSinker>,
    best_effort: Vec<BestEffort>,
    memory: Mutex<Memory<Partial>>,
}

impl FanOut {
    /// Starts with one required branch, because without one nothing would be stored for certain.
    pub fn new(required: impl Sinker + Send + Sync + 'static) -> Self {
        Self {
            required: vec![Box::new(required)],
            best_effort: Vec::new(),
            memory: Mutex::new(Memory::new(MEMORY_BYTES)),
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
    /// deadline. It is not sent the retries of a message that the fan-out remembers.
    pub fn best_effort(mut self, sinker: impl Sinker + Send + Sync + 'static) -> Self {
        self.best_effort.push(BestEffort::new(Box::new(sinker)));
        self
    }

    /// How many messages the best-effort branches have missed, added up.
    pub fn missed(&self) -> u64 {
        self.best_effort.iter().map(BestEffort::missed).sum()
    }

    /// How far the messages at the front of the batch got before.
    fn recall(&self, datums: &[Datum]) -> Vec<Partial> {
        let mut recalled = self.memory.lock().take_all(datums);
        // Once a message goes to every branch again, the later ones must follow it. After the
        // engine has gone away, it also sends again the messages that every branch had stored.
        let is_valid = |partial: &Option<Partial>| {
            partial
                .as_ref()
                .is_some_and(|partial| !partial.context.is_lost())
        };
        recalled.truncate(
            recalled
                .iter()
                .take_while(|partial| is_valid(partial))
                .count(),
        );
        recalled.into_iter().flatten().collect()
    }
}

#[async_trait]
impl Sinker for FanOut {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context();
        let mut partials = self.recall(&datums);
        for branch in &self.best_effort {
            branch.offer(&datums[partials.len()..]);
        }
        partials.resize_with(datums.len(), || Partial {
            due: (0..self.required.len()).collect(),
            settled: Outcome::success(),
            context: context.clone(),
        });
        let mut outcomes: Vec<_> = partials
            .iter()
            .map(|partial| partial.settled.clone())
            .collect();

        let mut calls = FuturesUnordered::new();
        for (number, sinker) in self.required.iter().enumerate() {
            let due = (0..datums.len()).filter(|&index| partials[index].due.contains(&number));
            let call = branch::call(sinker, context, &datums, due.collect());
            calls.push(async move { (number, call.await) });
        }
        let partials = partials.into_iter().map(Some).collect();
        let mut unfinished = Memory::keep_on_drop(&self.memory, &datums, partials);
        let mut answers = vec![Vec::new(); self.required.len()];
        while let Some((number, answer)) = calls.next().await {
            for (index, outcome) in &answer {
                let is_due = matches!(
                    outcome.response_type(),
                    ResponseType::Failure | ResponseType::Nack
                );
                if !is_due && let Some(partial) = &mut unfinished.entries[*index] {
                    partial.due.retain(|&due| due != number);
                    partial.settled.merge(outcome.clone());
                }
            }
            answers[number] = answer;
        }
        // Of equal outcomes, the earlier branch's counts, however fast the other was.
        for (index, outcome) in answers.into_iter().flatten() {
            outcomes[index].merge(outcome);
        }
        unfinished.forget_settled(&outcomes);
        outcomes.into()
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

/// How far a message got through the required branches.
struct Partial {
    /// The branches that do not have it.
    due: Vec<usize>,
    /// The merged outcomes of the others.
    settled: Outcome,
    /// The stream that it came on.
    context: Context,
}

impl Weight for Partial {
    fn weight(&self) -> usize {
        /// What an allocation, or an entry of a map, costs besides its bytes.
        const PART: usize = 64;
        let reply = self.settled.serve_response().map_or(0, <[u8]>::len);
        let reason = self.settled.reason().map_or(0, str::len);
        let message = self.settled.message().map_or(0, |message| {
            let keys = message.keys.iter().flatten().map(String::len);
            let groups = message.user_metadata.iter().flat_map(HashMap::values);
            let entries = groups.flat_map(|group| &group.key_value);
            let parts = keys.chain(entries.map(|(key, value)| key.len() + value.len()));
            size_of_val(message) + message.value.len() + parts.map(|len| len + PART).sum::<usize>()
        });
        reply + reason + message + size_of::<usize>() * self.due.capacity()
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
