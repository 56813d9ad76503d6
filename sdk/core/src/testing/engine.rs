use std::{fmt, pin::pin, time::Duration};

use futures_util::{FutureExt, Stream, StreamExt, future, stream};
use tokio::time::{error::Elapsed, timeout};
use udsink_proto::Role;

use super::delivery::{Delivery, Fate, OnFailure};
use super::forward::forward;
use super::request::Request;
use super::send::exchange;
use crate::sinker::DynSinker;
use crate::{Context, Datum, Outcome, ResponseType, Sinker};

/// A model of Numaflow's engine that batches, retries and routes messages, in process.
///
/// As in Numaflow, a batch goes to the primary sink, and its failed messages are retried. Only then
/// do messages go on to the fallback sink, and after that to the on-success sink. The fallback sink
/// gets each message's [reason](Datum::fallback_reason):
///
/// ```
/// use udsink::testing::{Engine, Fate, OnFailure};
/// use udsink::{Item, convert};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let down = udsink::each(convert::utf8, async |_| Err::<(), _>("no database".into()));
/// let dead_letters = udsink::each(convert::utf8, async |letter: Item<String>| {
///     assert_eq!(letter.datum.fallback_reason(), Some("no database"));
///     Ok(())
/// });
/// let engine = Engine::new(down).fallback(dead_letters).on_failure(OnFailure::Fallback);
/// assert_eq!(engine.run(["hello"]).await[0].fate, Fate::Fallback);
/// # }
/// ```
///
/// # Where a cluster differs
///
/// - The real engine stops when a message is sent to a fallback or on-success sink that the pod
///   does not have. This one only records that in the message's [`Delivery`].
/// - By default the real engine retries 65,535 times, and this one 3 times.
/// - In a cluster a nack becomes a failure, unless the [manifest allows it](crate::Response::nack).
///   Here the message ends with [`Fate::Nack`].
/// - The real engine has a stream for each input partition, so batches can overlap. To test that,
///   make two concurrent calls of [`run`](Self::run).
#[must_use]
pub struct Engine<'a> {
    primary: Box<DynSinker<'a>>,
    fallback: Option<Box<DynSinker<'a>>>,
    on_success: Option<Box<DynSinker<'a>>>,
    batch_size: usize,
    retries: u32,
    backoff: Duration,
    on_failure: OnFailure,
    stop_deadline: Duration,
}

impl<'a> Engine<'a> {
    /// An engine that feeds `primary`.
    pub fn new(primary: impl Sinker + Send + Sync + 'a) -> Self {
        Self {
            primary: Box::new(primary),
            fallback: None,
            on_success: None,
            batch_size: 500,
            retries: 3,
            backoff: Duration::ZERO,
            on_failure: OnFailure::default(),
            stop_deadline: Duration::from_secs(25),
        }
    }

    /// Sets the fallback sink.
    pub fn fallback(mut self, sinker: impl Sinker + Send + Sync + 'a) -> Self {
        self.fallback = Some(Box::new(sinker));
        self
    }

    /// Sets the on-success sink.
    pub fn on_success(mut self, sinker: impl Sinker + Send + Sync + 'a) -> Self {
        self.on_success = Some(Box::new(sinker));
        self
    }

    /// Sets the most messages in a batch: 500 by default, and at least 1.
    pub fn batch_size(mut self, messages: usize) -> Self {
        self.batch_size = messages.max(1);
        self
    }

    /// Sets how many times a failed message is retried, at each sink: 3 by default.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Sets the wait before each retry: none by default.
    pub fn backoff(mut self, interval: Duration) -> Self {
        self.backoff = interval;
        self
    }

    /// Sets what happens when the retries run out: [`OnFailure::Stop`] by default.
    pub fn on_failure(mut self, on_failure: OnFailure) -> Self {
        self.on_failure = on_failure;
        self
    }

    /// Sets how long [`close`](Self::close) waits: 25 s by default, as in a
    /// [`Server`](crate::Server::with_stop_deadline).
    pub fn stop_deadline(mut self, deadline: Duration) -> Self {
        self.stop_deadline = deadline;
        self
    }

    /// Delivers `requests` in batches, and says what happened to each, in order. If a message
    /// ends with [`Fate::Failed`], no later batch is sent.
    ///
    /// Each message starts with a retry count of 0, whatever [`Request::retry_count`] has set.
    pub async fn run(
        &self,
        requests: impl IntoIterator<Item = impl Into<Request>>,
    ) -> Vec<Delivery> {
        self.run_stream(stream::iter(requests)).await
    }

    /// Like [`run`](Self::run), for a stream. Each batch has the messages that the stream has
    /// ready, up to the batch size.
    pub async fn run_stream(
        &self,
        requests: impl Stream<Item = impl Into<Request>>,
    ) -> Vec<Delivery> {
        let datums = requests.map(|request| with_retry_count(request.into().into(), 0));
        let mut datums = pin!(datums.fuse());
        // A stream may be endless, so its hint counts for one batch only.
        let mut deliveries = Vec::with_capacity(datums.size_hint().0.min(self.batch_size));
        while let Some(first) = datums.next().await {
            let start = deliveries.len();
            deliveries.push(Delivery::new(first));
            while deliveries.len() - start < self.batch_size
                && let Some(Some(ready)) = datums.next().now_or_never()
            {
                deliveries.push(Delivery::new(ready));
            }
            let batch = &mut deliveries[start..];
            self.deliver(batch).await;
            if has_failed(batch) {
                break;
            }
        }
        deliveries
    }

    /// Calls every sinker's [`close_sink`](Sinker::close_sink), side by side, as their servers do
    /// when the pod stops. [`run`](Self::run) closes nothing, so you can call it several times.
    ///
    /// # Errors
    ///
    /// A `close_sink` did not finish within the [stop deadline](Self::stop_deadline). A server only
    /// logs a warning then, but here it is an error, so that the test fails.
    pub async fn close(&self) -> Result<(), Elapsed> {
        let others = self.fallback.iter().chain(&self.on_success);
        let hooks = others.chain([&self.primary]).map(Sinker::close_sink);
        let hooks: Vec<_> = hooks.collect();
        timeout(self.stop_deadline, future::join_all(hooks)).await?;
        Ok(())
    }

    async fn deliver(&self, deliveries: &mut [Delivery]) {
        let all = (0..deliveries.len()).collect();
        let mut routed = self
            .write(&*self.primary, Role::Primary, all, deliveries)
            .await;

        for (sinker, role, fate) in [
            (&self.fallback, Role::Fallback, Fate::Fallback),
            (&self.on_success, Role::OnSuccess, Fate::OnSuccess),
        ] {
            if has_failed(deliveries) {
                break;
            }
            let due = routed.extract_if(.., |index| deliveries[*index].fate == fate);
            let due = due.collect();
            if let Some(sinker) = sinker {
                self.write(&**sinker, role, due, deliveries).await;
            }
        }
        if has_failed(deliveries) {
            // The engine stopped before it came to these.
            for index in routed {
                deliveries[index].fate = Fate::Failed;
                deliveries[index].forwarded = None;
            }
        }
    }

    /// Sends to one sink, and then only the failed messages again, in order. It gives the indices of
    /// the messages to forward, in the order in which they were settled.
    async fn write(
        &self,
        sinker: &DynSinker<'a>,
        role: Role,
        mut due: Vec<usize>,
        deliveries: &mut [Delivery],
    ) -> Vec<usize> {
        let context = Context::default();
        let mut routed = Vec::new();
        for retry_count in 0..=self.retries {
            if due.is_empty() {
                break;
            }
            let mut datums =
                Vec::from_iter(due.iter().map(|&index| deliveries[index].next_datum()));
            if retry_count > 0 {
                self.back_off().await;
                let retry = |datum| with_retry_count(datum, retry_count);
                datums = datums.into_iter().map(retry).collect();
            }
            let outcomes = exchange(sinker, role, &context, datums).await;
            for (index, outcome) in std::mem::take(&mut due).into_iter().zip(outcomes) {
                let delivery = &mut deliveries[index];
                if role == Role::Primary {
                    delivery.attempts += 1;
                }
                match outcome.response_type() {
                    ResponseType::Success => continue,
                    ResponseType::Failure => {
                        delivery.error = outcome.error().map(str::to_owned);
                        due.push(index);
                        continue;
                    }
                    ResponseType::Nack => {
                        delivery.fate = Fate::Nack;
                        continue;
                    }
                    ResponseType::FallBack => delivery.fate = Fate::Fallback,
                    ResponseType::OnSuccess => delivery.fate = Fate::OnSuccess,
                    ResponseType::Serve => delivery.fate = Fate::Serve,
                }
                delivery.forwarded = Some(forward(&delivery.datum, &outcome));
                routed.push(index);
            }
        }
        for index in due {
            let delivery = &mut deliveries[index];
            delivery.fate = match self.on_failure {
                OnFailure::Fallback if role == Role::Primary => {
                    let failure = Outcome::failure(delivery.error.as_deref().unwrap_or_default());
                    delivery.forwarded = Some(forward(&delivery.datum, &failure));
                    routed.push(index);
                    Fate::Fallback
                }
                OnFailure::Drop => Fate::Dropped,
                _ => Fate::Failed,
            };
        }
        routed
    }

    async fn back_off(&self) {
        match self.backoff {
            // Lets a time-out around a run with endless retries fire.
            Duration::ZERO => tokio::task::yield_now().await,
            interval => tokio::time::sleep(interval).await,
        }
    }
}

fn with_retry_count(datum: Datum, count: u32) -> Datum {
    if datum.retry_count() == Some(count) {
        return datum;
    }
    Request::from(datum).retry_count(count).into()
}

fn has_failed(batch: &[Delivery]) -> bool {
    batch.iter().any(|delivery| delivery.fate == Fate::Failed)
}

impl fmt::Debug for Engine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("batch_size", &self.batch_size)
            .field("retries", &self.retries)
            .field("backoff", &self.backoff)
            .field("on_failure", &self.on_failure)
            .field("stop_deadline", &self.stop_deadline)
            .finish_non_exhaustive()
    }
}
