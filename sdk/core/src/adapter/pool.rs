use std::hash::BuildHasher;
use std::time::Duration;
use std::{fmt, sync::Arc};

use async_trait::async_trait;
use foldhash::quality::FixedState;
use tokio::sync::mpsc;

use super::builder::retry_methods;
use super::worker::Worker;
use super::worker_slot::{Factory, Results};
use super::workers::{Grouping, Job, Runner, Workers};
use crate::delivery::{Calls, DEFAULT_TIMEOUT, Driver, Messages, Options, Partition, Subset};
use crate::{BoxError, Context, Datum, Datums, Outcome, Outcomes};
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
    fn options_mut(&mut self) -> &mut Options {
        self.driver.options_mut()
    }

    retry_methods!();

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
        let (mut order, mut shares) = (Vec::new(), Vec::new());
        for (number, indices) in self.workers.deal(&datums).into_iter().enumerate() {
            let (name, range) = (None, order.len()..order.len() + indices.len());
            shares.extend((!range.is_empty()).then_some(Partition { name, range }));
            order.extend(indices.into_iter().map(|index| (index, number)));
        }
        let dealt = Dealt {
            datums: &datums,
            order: &order,
            context: datums.context(),
        };
        let delivered = self.driver.deliver(&dealt, &shares, datums.context()).await;
        let mut outcomes = vec![Outcome::success(); datums.len()];
        for (&(index, _), outcome) in order.iter().zip(delivered) {
            outcomes[index] = outcome;
        }
        outcomes.into()
    }

    async fn close_sink(&self) {
        self.workers.close().await;
    }
}

/// A batch, sorted by worker.
struct Dealt<'a> {
    datums: &'a [Datum],
    /// Each message's index in the batch, and its worker's number.
    order: &'a [(usize, usize)],
    context: &'a Context,
}

impl Messages for Dealt<'_> {
    fn datum(&self, index: usize) -> &Datum {
        &self.datums[self.order[index].0]
    }

    fn order_key(&self, index: usize) -> Option<u64> {
        Some(FixedState::default().hash_one(self.datum(index).ordering_key()?))
    }
}

impl Calls<Results> for Dealt<'_> {
    type Request = Job;
    type Results = Vec<Result<Outcome, BoxError>>;

    fn request(&self, part: &Subset) -> Result<Job, BoxError> {
        Ok(Job {
            worker: Some(self.order[part.first()].1),
            datums: part.iter().map(|index| self.datum(index).clone()).collect(),
            context: self.context.clone(),
        })
    }

    fn request_of(&self, datum: &Datum) -> Result<Job, BoxError> {
        Ok(Job {
            worker: None,
            datums: [datum.clone()].into(),
            context: self.context.clone(),
        })
    }

    fn results(&self, reply: Results, _: usize) -> Self::Results {
        let results = reply.into_iter();
        results.map(|result| result.map(Outcome::from)).collect()
    }
}

impl<W> fmt::Debug for Pool<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(self.driver.options()).finish()
    }
}
