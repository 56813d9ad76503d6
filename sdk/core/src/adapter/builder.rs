//! The builder methods that the adapters have in common.

use tower::Service;

use crate::BoxError;

/// For any adapter. It must have a method `options_mut`.
macro_rules! retry_methods {
    () => {
        /// Chooses what happens to a message that does not convert, or for which the handler
        /// returns [`Poison`](crate::Poison). By default it goes to the fallback sink.
        pub fn on_poison(mut self, policy: $crate::OnPoison) -> Self {
            self.options_mut().on_poison = policy;
            self
        }

        /// Changes how a message that failed is tried again. The default is `Retry::default()`.
        pub fn retry(mut self, retry: $crate::Retry) -> Self {
            let options = self.options_mut();
            (options.retry, options.retries) = (retry, true);
            self
        }

        /// Turns off retries and the circuit breaker, so that a message that fails goes straight
        /// back to the engine. If you use this, set a backoff in the vertex's `retryStrategy`.
        /// Otherwise the engine sends the message again after 1 ms.
        pub fn no_retry(mut self) -> Self {
            self.options_mut().retries = false;
            self
        }

        /// Sets the `sink` label of the metrics and log lines, to tell the sinks of one process
        /// apart. Without it they are `sink-1`, `sink-2` and so on, in the order of their first use.
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.options_mut().name = Some(name.into());
            self
        }
    };
}
pub(super) use retry_methods;

/// For an adapter of items of type `T`, with the fields `intake`, `driver` and `on_close`.
macro_rules! handler_methods {
    () => {
        fn options_mut(&mut self) -> &mut $crate::delivery::Options {
            self.driver.options_mut()
        }

        $crate::adapter::builder::retry_methods!();

        /// Sets how long a call of the handler may take: 60 s by default. A call that takes longer
        /// is cancelled, and its messages are tried again in smaller calls.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options_mut().timeout = Some(timeout);
            self
        }

        /// Lets a call take any time. A connection that stops answering then blocks the stream for
        /// ever, unless the handler has a time-out of its own.
        pub fn no_timeout(mut self) -> Self {
            self.options_mut().timeout = None;
            self
        }

        /// Makes up to `limit` calls at once, counted across all streams. It makes fewer while the
        /// destination answers [`Throttled`](crate::Throttled). The default is one call at a time
        /// for each stream.
        ///
        /// Messages with the same keys are never in two calls at once.
        pub fn concurrency(mut self, limit: usize) -> Self {
            self.options_mut().concurrency = $crate::delivery::Concurrency::Fixed(limit.max(1));
            self
        }

        /// Like [`concurrency`](Self::concurrency), for a destination whose capacity you do not
        /// know. It starts with 4 calls at once, and doubles that up to `max` until a call is
        /// [`Throttled`](crate::Throttled) or times out.
        pub fn adaptive_concurrency(mut self, max: usize) -> Self {
            self.options_mut().concurrency = $crate::delivery::Concurrency::Adaptive(max.max(1));
            self
        }

        /// Gives up the order within a key, for messages that do not depend on each other.
        ///
        /// A failure then holds back no other message, and none that was stored is sent again
        /// for the sake of order.
        pub fn unordered(mut self) -> Self {
            self.options_mut().is_ordered = false;
            self
        }

        /// Keeps messages in order by a key of your choice, such as a row's id, in place of their
        /// Numaflow keys. If the function returns `None`, that message may be written in any order.
        pub fn order_by<K: std::hash::Hash>(
            mut self,
            key: impl Fn(&$crate::Item<T>) -> Option<K> + Send + Sync + 'static,
        ) -> Self {
            self.intake.order_by(key);
            self.options_mut().is_ordered = true;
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
        pub fn partition_by<P: std::fmt::Display>(
            mut self,
            partition: impl Fn(&$crate::Item<T>) -> P + Send + Sync + 'static,
        ) -> Self {
            self.intake.partition_by(partition);
            self.options_mut().is_partitioned = true;
            self
        }

        /// Keeps the stream moving while a [partition](Self::partition_by) is down.
        ///
        /// The engine sends no new batch until this one is settled, so by default a partition that
        /// is down holds up all the others. With this option, once a partition has failed for
        /// `time` without storing anything, its messages are treated as poison until a trial call
        /// succeeds. They do not count against the [budget for diverting](crate::OnPoison).
        ///
        /// That happens only once another partition has stored a message, so an outage of all of
        /// them still holds the stream. If the batch has no messages for other partitions, the sink
        /// tests one of them by writing its last message again.
        pub fn divert_after(mut self, time: std::time::Duration) -> Self {
            self.options_mut().divert_after = Some(time);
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
    };
}
pub(super) use handler_methods;

/// Cloning the closure for each call lets it move what it captured into its future.
pub(super) fn service_of<R, F, Fut, T>(
    handler: F,
) -> impl Service<R, Response = T, Error = BoxError, Future = Fut> + Clone + Send + use<R, F, Fut, T>
where
    F: FnOnce(R) -> Fut + Clone + Send,
    Fut: Future<Output = Result<T, BoxError>>,
{
    tower::service_fn(move |request| handler.clone()(request))
}
