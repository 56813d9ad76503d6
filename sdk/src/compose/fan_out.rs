use std::collections::HashSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::best_effort::BestEffort;
use super::memory::{Memory, Partial};
use super::{scatter, share};
use crate::sinker::DynSinker;
use crate::{Datum, Datums, Outcomes, Response, ResponseType, SinkRequest, Sinker};

/// Sends every message to several sinks, side by side.
///
/// ```
/// # fn build<S: udsink::Sinker + Send + Sync + 'static>(database: S, archive: S, dashboard: S) {
/// let sink = udsink::FanOut::new(database).required(archive).best_effort(dashboard);
/// # }
/// ```
///
/// A message succeeds when every required branch has it. Their outcomes merge in this order of
/// precedence: failure, nack, fallback, serve, on-success, success. Of equals, the first to be given
/// counts. After a failure, the batch's later messages with the same keys fail too.
///
/// A retry goes only to the branches that failed. That memory holds up to 32 MiB, in this process,
/// and needs an engine of 1.8.1 or later to tell it a retry from a new message. What it has
/// forgotten goes to every branch again, so branches must still bear duplicates.
#[must_use]
pub struct FanOut {
    required: Vec<Box<DynSinker<'static>>>,
    best_effort: Vec<BestEffort>,
    memory: Mutex<Memory>,
}

impl FanOut {
    /// Starts with one required branch, because without one nothing would be stored for certain.
    pub fn new(required: impl Sinker + Send + Sync + 'static) -> Self {
        Self {
            required: vec![Box::new(required)],
            best_effort: Vec::new(),
            memory: Mutex::default(),
        }
    }

    /// Adds a branch that must have a message before it succeeds.
    pub fn required(mut self, sinker: impl Sinker + Send + Sync + 'static) -> Self {
        self.required.push(Box::new(sinker));
        self
    }

    /// Adds a branch that nobody waits for, and that **may miss messages**.
    ///
    /// It gets each message in order, from a queue of 16 MiB, and a retry only if that has been
    /// forgotten. It misses what it does not store,
    /// what finds the queue full, and what is still queued when the process ends.
    pub fn best_effort(mut self, sinker: impl Sinker + Send + Sync + 'static) -> Self {
        self.best_effort.push(BestEffort::new(sinker));
        self
    }

    /// How many messages the best-effort branches have missed, added up.
    pub fn missed(&self) -> u64 {
        self.best_effort.iter().map(BestEffort::missed).sum()
    }

    fn remembering<T>(&self, visit: impl FnOnce(&mut Memory) -> T) -> T {
        visit(&mut self.memory.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// How far each retried message got before.
    fn recall(&self, datums: &[Datum]) -> Vec<Option<Partial>> {
        // Once a message goes to every branch again, its key's later ones must follow it.
        let mut forgotten = HashSet::new();
        let recall = |datum: &Datum| {
            let fingerprint = (datum.retry_count()? > 0).then(|| datum.fingerprint())?;
            let key = datum.ordering_key();
            let partial = self.remembering(|memory| memory.take(&fingerprint));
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
        let indices = |is_due: &dyn Fn(&Partial) -> bool| -> Vec<usize> {
            let is_due = |&index: &usize| recalled[index].as_ref().is_none_or(is_due);
            (0..datums.len()).filter(is_due).collect()
        };
        for branch in &self.best_effort {
            branch.offer(&context, share(&datums, &indices(&|_| false)));
        }
        let shares: Vec<_> = (self.required.iter().enumerate())
            .map(|(branch, sinker)| (&**sinker, indices(&|partial| partial.due.contains(&branch))))
            .collect();

        let restart = |recalled: Option<Partial>| Partial {
            due: Vec::new(),
            ..recalled.unwrap_or_default()
        };
        let mut partials: Vec<_> = recalled.into_iter().map(restart).collect();
        let mut outcomes: Vec<_> = partials
            .iter()
            .map(|partial| partial.settled.clone())
            .collect();
        for (branch, answers) in scatter(&context, &datums, shares)
            .await
            .into_iter()
            .enumerate()
        {
            for (index, outcome) in answers {
                match outcome.response_type() {
                    ResponseType::Failure | ResponseType::Nack => partials[index].due.push(branch),
                    _ => partials[index].settled.merge(outcome.clone()),
                }
                outcomes[index].merge(outcome);
            }
        }
        let outcomes = crate::connector::KeyOrder::apply(&datums, outcomes);
        for ((datum, outcome), partial) in datums.iter().zip(outcomes.iter()).zip(partials) {
            if outcome.is_failure() {
                let fingerprint = datum.fingerprint();
                self.remembering(|memory| memory.keep(fingerprint, partial));
            }
        }
        outcomes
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
