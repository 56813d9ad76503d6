use std::convert::Infallible;
use std::time::Duration;
use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::batch::{BatchSink, batch_service};
use super::builder::retry_methods;
use super::worker::Worker;
use super::worker_slot::Factory;
use super::workers::{Grouping, Workers};
use crate::delivery::Options;
use crate::{BoxError, Datums, Outcomes, Response, SinkRequest, Sinker};

/// A sinker of `size` stateful [`Worker`]s, at least one, which run in parallel.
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
/// Pick it over [`each`](crate::each()) when a writer needs `&mut self`, or buffers. A worker's
/// messages are acknowledged after its flush. As with `each`, what fails is tried again, and the
/// messages of one key stay in order. A worker has 60 s to write and flush its share of a batch.
///
/// `factory` gets the worker's number, from 0. It is called when the worker is first needed, and
/// again after the worker has panicked, timed out or failed to flush. The new worker is then given
/// what the old one had not flushed, so a message may be written twice. While the factory keeps
/// failing for one worker, messages that any worker may take go to the others.
pub fn pool<W, F, Fut>(size: usize, grouping: Grouping, factory: F) -> Pool<W>
where
    W: Worker,
    F: FnOnce(usize) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<W, BoxError>> + Send + 'static,
{
    let factory: Factory<W> = Arc::new(move |number| Box::pin(factory.clone()(number)));
    let workers = Workers::new(size.max(1), grouping, factory);
    let to_close = workers.clone();
    // Each worker has a time-out of its own, so that one that hangs does not fail the others.
    let sink = batch_service(|_| Ok::<(), Infallible>(()), workers).no_timeout();
    Pool(sink.on_close(move || async move { to_close.close().await }))
}

/// The sinker that [`pool`] makes.
#[must_use]
pub struct Pool<W>(BatchSink<(), Workers<W>>);

impl<W> Pool<W> {
    fn options_mut(&mut self) -> &mut Options {
        self.0.driver.options_mut()
    }

    retry_methods!();

    /// Sets how long a worker may take to write and flush its share of a batch: 60 s by default.
    /// One that takes longer is replaced, and its messages are tried again in smaller shares.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.driver.service_mut().timeout = Some(timeout);
        self
    }

    /// Lets a worker take any time. One that hangs then holds the stream for ever.
    pub fn no_timeout(mut self) -> Self {
        self.0.driver.service_mut().timeout = None;
        self
    }
}

#[async_trait]
impl<W: Worker> Sinker for Pool<W> {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        self.0.sink(input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        self.0.sink_datums(datums).await
    }

    async fn close_sink(&self) {
        self.0.close_sink().await;
    }
}

impl<W> fmt::Debug for Pool<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.0).finish()
    }
}
