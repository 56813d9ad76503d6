//! The builder that `batch`, `each`, `layered` and `stage` return.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use tower::{Layer, Service};

use super::input::{Batch, Item};
use super::intake::Intake;
use crate::delivery::{Concurrency, Driver, Options, Order};
use crate::retry::YEAR;
use crate::sinker::OnClose;
use crate::{BoxError, Datum, OnPoison, Retry, convert};

/// A sinker made of a converter to `T`, and a handler `S` that takes requests of type `R`. Its
/// methods change how it delivers messages.
#[must_use]
pub struct Adapter<T, S, R> {
    pub(super) intake: Intake<T>,
    pub(super) driver: Driver<S>,
    pub(super) on_close: OnClose,
    request: PhantomData<fn(R)>,
}

impl<T, S> Adapter<T, S, Batch<T>> {
    /// Splits a batch into calls of at most `count` messages and `bytes` bytes of values. A message
    /// that is larger than `bytes` gets a call to itself, so the handler can store or refuse it.
    pub fn chunks(mut self, count: usize, bytes: usize) -> Self {
        self.driver.options_mut().chunks = (count.max(1), bytes);
        self
    }

    /// Puts at most one message of each key in a call.
    ///
    /// A destination that gives a result for each message may store a key's third message and fail
    /// its second. The sink then writes both again. Use this where that does not restore the order,
    /// as with a broker that ignores a message which it has seen before.
    pub fn one_per_key(mut self) -> Self {
        self.driver.options_mut().is_one_per_key = true;
        self
    }
}

impl<T, S, R> Adapter<T, S, R> {
    pub(super) fn new<E: Into<BoxError>>(
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
        service: S,
        options: Options,
    ) -> Self {
        Self {
            intake: Intake::new(convert::boxed(convert)),
            driver: Driver::new(service, options),
            on_close: OnClose::default(),
            request: PhantomData,
        }
    }

    /// Chooses what happens to a message that does not convert, or for which the handler
    /// returns [`Poison`](crate::Poison). By default it goes to the fallback sink.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.driver.options_mut().on_poison = policy;
        self
    }

    /// Changes how a message that failed is tried again. The default is `Retry::default()`.
    pub fn retry(mut self, retry: Retry) -> Self {
        let options = self.driver.options_mut();
        options.retry = retry;
        options.retries = true;
        self
    }

    /// Turns off retries and the circuit breaker, so that a message that fails goes straight
    /// back to the engine. If you use this, set a backoff in the vertex's `retryStrategy`.
    /// Otherwise the engine sends the message again after 1 ms.
    pub fn no_retry(mut self) -> Self {
        self.driver.options_mut().retries = false;
        self
    }

    /// Sets the `sink` label of the metrics and log lines, to tell the sinks of one process
    /// apart. Without it they are `sink-1`, `sink-2` and so on, in the order of their first use.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.driver.options_mut().name = Some(name.into());
        self
    }

    /// Sets how long a call of the handler may take: 60 s by default. A call that takes longer
    /// is cancelled, and its messages are tried again in smaller calls. It may still be applied, so
    /// the later messages of its keys wait for as long again as it ran.
    ///
    /// A handler that blocks its thread cannot be cancelled. Run such work in
    /// `tokio::task::spawn_blocking`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.driver.options_mut().timeout = Some(timeout);
        self
    }

    /// Lets a call take any time. A connection that stops answering then blocks the stream for
    /// ever, unless the handler has a time-out of its own.
    pub fn no_timeout(mut self) -> Self {
        self.driver.options_mut().timeout = None;
        self
    }

    /// Makes up to `limit` calls at once, counted across all streams. It makes fewer while the
    /// destination answers [`Throttled`](crate::Throttled). The default is one call at a time
    /// for each stream.
    ///
    /// Messages with the same keys are never in two calls at once.
    pub fn concurrency(mut self, limit: usize) -> Self {
        self.driver.options_mut().concurrency = Concurrency::Fixed(limit.max(1));
        self
    }

    /// Like [`concurrency`](Self::concurrency), for a destination whose capacity you do not
    /// know. It starts with 4 calls at once, and doubles that up to `max` until a call is
    /// [`Throttled`](crate::Throttled), times out, or queues for a quarter of the time-out.
    pub fn adaptive_concurrency(mut self, max: usize) -> Self {
        self.driver.options_mut().concurrency = Concurrency::Adaptive(max.max(1));
        self
    }

    /// Gives up the order within a key, for messages that do not depend on each other.
    ///
    /// A failure then holds back no other message, and none that was stored is sent again
    /// for the sake of order.
    pub fn unordered(mut self) -> Self {
        self.driver.options_mut().order = Order::None;
        self
    }

    /// Keeps messages in order by a key of your choice, such as a row's id, in place of their
    /// Numaflow keys. If the function returns `None`, that message may be written in any order.
    pub fn order_by<K: Hash>(
        self,
        key: impl Fn(&Item<T>) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        let key = Arc::new(key);
        self.order_each_batch_by(move || {
            let key = key.clone();
            move |item: &Item<T>| key(item)
        })
    }

    /// Like [`order_by`](Self::order_by), where what makes a key can change while the sink runs, as
    /// when it comes from the destination's schema.
    ///
    /// `rule` is called when a batch comes, and gives the function for all of its messages. So two
    /// versions of a row cannot get different keys because the schema changed between them.
    ///
    /// ```
    /// use std::sync::{Arc, RwLock};
    ///
    /// use serde_json::Value;
    /// use udsink::{Item, convert};
    ///
    /// let key_field = Arc::new(RwLock::new("id".to_owned()));
    /// let sink = udsink::batch(convert::json::<Value>, async |_| Ok(()))
    ///     .concurrency(8)
    ///     .order_each_batch_by(move || {
    ///         let field = key_field.read().unwrap().clone();
    ///         move |item: &Item<Value>| item.value.get(&field).map(Value::to_string)
    ///     });
    /// ```
    pub fn order_each_batch_by<F, K>(mut self, rule: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Fn(&Item<T>) -> Option<K> + 'static,
        K: Hash,
    {
        self.intake.order_by(rule);
        self.driver.options_mut().order = Order::ByKey;
        self
    }

    /// Gives each message a partition: the table, index or tenant that it goes to.
    ///
    /// A call holds messages of one partition only. Each partition has its own concurrency
    /// limit, circuit breaker, `retry_after` pause and [budget for diverting](crate::OnPoison).
    /// So one that is overloaded or down does not slow the calls to the others. All share the
    /// sink's concurrency, which is 64 if none is set. A key's order holds within a partition.
    ///
    /// The partition's name may appear in logs. The function must return an owned value, so
    /// clone a name that you borrow from the message.
    ///
    /// ```
    /// use udsink::{Batch, ResponseType::Success, convert, testing};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Event {
    ///     tenant: String,
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let sink = udsink::batch(convert::json, async |events: Batch<Event>| {
    ///     let tenant = &events.first().value.tenant;
    ///     assert!(events.values().all(|event| event.tenant == *tenant));
    ///     Ok(())
    /// })
    /// .partition_by(|event| event.value.tenant.clone());
    ///
    /// let outcomes = testing::send(&sink, [r#"{"tenant":"a"}"#, r#"{"tenant":"b"}"#]).await;
    /// assert_eq!(outcomes.types(), [Success; 2]);
    /// # }
    /// ```
    pub fn partition_by<P: fmt::Display>(
        mut self,
        partition: impl Fn(&Item<T>) -> P + Send + Sync + 'static,
    ) -> Self {
        self.intake.partition_by(partition);
        self.driver.options_mut().is_partitioned = true;
        self
    }

    /// Keeps the stream moving while a [partition](Self::partition_by) is down.
    ///
    /// The engine sends no new batch until this one is settled, so by default a partition that is
    /// down holds up all the others. With this option, once a partition has failed for `time`, its
    /// messages are treated as poison until a probe succeeds.
    ///
    /// That happens at once if the sink has stored anything since the batch first came. If it has
    /// not, all partitions may be down. The batch then waits `time`, and at least a minute, for each
    /// of its partitions, unless it has only one. So **a long outage diverts some good messages**:
    /// the rest of the batch in which it began and, where each batch is of one partition, as many
    /// as the [budget for diverting](crate::OnPoison) allows.
    pub fn divert_after(mut self, time: Duration) -> Self {
        self.driver.options_mut().divert_after = Some(time.min(YEAR));
        self
    }

    /// Adds clean-up work for [`Sinker::close_sink`](crate::Sinker::close_sink), which may run
    /// it more than once.
    pub fn on_close<C, Fut>(mut self, close: C) -> Self
    where
        C: FnOnce() -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.on_close.add(close);
        self
    }

    /// Wraps each call of the handler in a tower layer. A later layer goes around an earlier one,
    /// and the time-out and the retries go around them all.
    pub fn layer<L: Layer<S>>(self, layer: L) -> Adapter<T, L::Service, R> {
        Adapter {
            intake: self.intake,
            driver: self.driver.layer(layer),
            on_close: self.on_close,
            request: PhantomData,
        }
    }
}

impl<T, S, R> fmt::Debug for Adapter<T, S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.driver.options;
        f.debug_tuple("Adapter").field(options).finish()
    }
}

/// Cloning the closure for each call lets it move what it captured into its future.
pub(crate) fn service_of<R, F, Fut, T>(
    handler: F,
) -> impl Service<R, Response = T, Error = BoxError, Future = Fut> + Clone + Send + use<R, F, Fut, T>
where
    F: FnOnce(R) -> Fut + Clone + Send,
    Fut: Future<Output = Result<T, BoxError>>,
{
    tower::service_fn(move |request| handler.clone()(request))
}
