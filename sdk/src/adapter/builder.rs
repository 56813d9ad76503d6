//! What [`BatchSink`](crate::BatchSink) and [`EachSink`](crate::EachSink) have in common.

use tower::Service;

use crate::BoxError;

/// The methods that set the driver's options, for a type with the fields `driver` and `on_close`.
macro_rules! driver_methods {
    () => {
        /// Chooses what becomes of poison.
        pub fn on_poison(mut self, policy: $crate::OnPoison) -> Self {
            self.driver.options_mut().on_poison = policy;
            self
        }

        /// Tries again in this process, with a backoff and a breaker: see [`Retry`](crate::Retry).
        pub fn retry(mut self, retry: $crate::Retry) -> Self {
            self.driver.options_mut().retry = Some(retry);
            self
        }

        /// Makes up to `limit` calls at once, over all streams, and at least one.
        ///
        /// Calls that run side by side share no key. Messages with no keys run freely.
        pub fn concurrency(mut self, limit: usize) -> Self {
            let limit = $crate::delivery::Concurrency::Fixed(limit.max(1));
            self.driver.options_mut().concurrency = limit;
            self
        }

        /// Like [`concurrency`](Self::concurrency), but finds out how many calls the destination
        /// takes, up to `max`.
        ///
        /// The limit starts at 4 and doubles until a call is [`Throttled`](crate::Throttled) or
        /// times out. From then on it shrinks by a factor at such a sign, and otherwise grows by
        /// one for each round trip. Finding the limit costs a few refusals, so use it with
        /// [`retry`](Self::retry).
        pub fn adaptive_concurrency(mut self, max: usize) -> Self {
            let limit = $crate::delivery::Concurrency::Adaptive(max.max(1));
            self.driver.options_mut().concurrency = limit;
            self
        }

        /// Gives up the order within a key, for messages that do not depend on each other.
        ///
        /// A failure then holds back no other message, and none that was stored is sent again
        /// for the sake of order.
        pub fn unordered(mut self) -> Self {
            self.driver.options_mut().is_ordered = false;
            self
        }

        /// Sets the `sink` label of the driver's metrics and log lines, to tell the sinks of one
        /// process apart. Without it they are `sink-1`, `sink-2` and so on, in the order of use.
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.driver.options_mut().name = Some(name.into());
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
pub(super) use driver_methods;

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
