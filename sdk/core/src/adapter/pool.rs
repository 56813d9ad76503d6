use std::time::Duration;
use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::plan::Plan;
use super::worker::Worker;
use super::worker_slot::{Factory, Results};
use super::workers::{Grouping, Job, Runner, Workers};
use crate::delivery::{Calls, DEFAULT_TIMEOUT, Driver, Messages, Options, Subset};
use crate::{BoxError, Context, Datums, OnPoison, Outcome, Outcomes, Retry};
use crate::{Response, SinkRequest, Sinker};

/// A sinker with `size` stateful [`Worker`]s that run in parallel. It has at least one.
///
/// ```
/// use tokio::io::{AsyncWriteExt, BufWriter};
/// use udsink::{BoxError, Datum, Grouping, Worker};
///
/// struct Shard(BufWriter<tokio::fs::File>);
///
/// impl Worker for Shard {
///     async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
///         Ok(self.0.write_all(&[datum.value(), b"\n"].concat()).await?)
///     }
///
///     async fn flush(&mut self) -> Result<(), BoxError> {
///         self.0.flush().await?;
///         Ok(self.0.get_ref().sync_data().await?)
///     }
/// }
///
/// let sink = udsink::pool(4, Grouping::Key, async |number| {
///     let mut options = tokio::fs::File::options();
///     let file = options.append(true).create(true).open(format!("shard-{number}")).await?;
///     Ok(Shard(BufWriter::new(file)))
/// });
/// ```
///
/// Pick it over [`each`](crate::each()) when a writer needs `&mut self`, or buffers its writes. A
/// worker's messages are acknowledged after its flush. As with `each`, what fails is tried again,
/// and the messages of one key stay in order. A worker has 60 s to write and flush its share of a
/// batch.
///
/// `factory` gets the worker's number, from 0. It is called when the worker is first needed, and
/// again after the worker has panicked, timed out or failed to flush. The new worker is then given
/// what the old one had not flushed, so a message may be written twice. While the factory keeps
/// failing for one worker, the others take over its messages, except those that the [`Grouping`]
/// ties to that worker.
pub fn pool<W, F, Fut>(size: usize, grouping: Grouping, factory: F) -> Pool<W>
where
    W: Worker,
    F: FnOnce(usize) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<W, BoxError>> + Send + 'static,
{
    let factory: Factory<W> = Arc::new(move |number| Box::pin(factory.clone()(number)));
    let workers = Arc::new(Workers::new(size.max(1), grouping, factory));
    let runner = Runner {
        workers: workers.clone(),
        timeout: Some(DEFAULT_TIMEOUT),
    };
    // The runner keeps the time, because waiting for a worker that another stream has must not count.
    let options = Options {
        timeout: None,
        ..Options::new(usize::MAX)
    };
    let driver = Driver::new(runner, options);
    Pool { workers, driver }
}

/// The sinker that [`pool`] makes.
#[must_use]
pub struct Pool<W> {
    workers: Arc<Workers<W>>,
    driver: Driver<Runner<W>>,
}

impl<W> Pool<W> {
    /// See [`Adapter::on_poison`](super::Adapter::on_poison).
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.driver.options_mut().on_poison = policy;
        self
    }

    /// See [`Adapter::retry`](super::Adapter::retry).
    pub fn retry(mut self, retry: Retry) -> Self {
        let options = self.driver.options_mut();
        options.retry = retry;
        options.retries = true;
        self
    }

    /// See [`Adapter::no_retry`](super::Adapter::no_retry).
    pub fn no_retry(mut self) -> Self {
        self.driver.options_mut().retries = false;
        self
    }

    /// See [`Adapter::name`](super::Adapter::name).
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.driver.options_mut().name = Some(name.into());
        self
    }

    /// Sets how long a worker may take to write and flush its share of a batch: 60 s by default.
    /// One that takes longer is replaced, and its messages are tried again in smaller shares.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.driver.service_mut().timeout = Some(timeout);
        self
    }

    /// Lets a worker take any time. One that hangs then blocks the stream for ever.
    pub fn no_timeout(mut self) -> Self {
        self.driver.service_mut().timeout = None;
        self
    }
}

#[async_trait]
impl<W: Worker> Sinker for Pool<W> {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        // Each worker's share is delivered by itself, and all go to one destination.
        let mut plan = Plan::new(&datums);
        let mut workers = Vec::with_capacity(datums.len());
        for (number, indices) in self.workers.deal(&datums).into_iter().enumerate() {
            workers.extend(std::iter::repeat_n(number, indices.len()));
            plan.add_partition(None, indices);
        }
        let context = datums.context();
        let jobs = Jobs {
            plan: &plan,
            workers,
            context,
        };
        let delivered = self.driver.deliver(&plan, &jobs, context).await;
        let mut outcomes = vec![Outcome::success(); datums.len()];
        for (index, outcome) in plan.outcomes(delivered) {
            outcomes[index] = outcome;
        }
        outcomes.into()
    }

    async fn close_sink(&self) {
        self.workers.close().await;
    }
}

/// A batch, sorted by worker.
struct Jobs<'a> {
    plan: &'a Plan<'a>,
    /// The number of each message's worker.
    workers: Vec<usize>,
    context: &'a Context,
}

impl Calls<Results> for Jobs<'_> {
    type Request = Job;
    type Results = Vec<Result<Outcome, BoxError>>;

    fn request(&self, part: &Subset) -> Result<Job, BoxError> {
        let datums = part.iter().map(|index| self.plan.datum(index).clone());
        Ok(Job {
            worker: self.workers[part.first()],
            datums: datums.collect(),
            context: self.context.clone(),
        })
    }

    fn results(&self, reply: Results, _: &Subset) -> Self::Results {
        let results = reply.into_iter();
        results.map(|result| result.map(Outcome::from)).collect()
    }
}

impl<W> fmt::Debug for Pool<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.driver.options).finish()
    }
}
