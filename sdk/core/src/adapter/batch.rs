use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;
use tower::{Layer, Service};

use super::builder::{handler_methods, service_of};
use super::input::{Batch, Item};
use super::intake::{Intake, Plan};
use super::reply::IntoOutcomes;
use crate::delivery::{Calls, Driver, Messages, Options, Subset};
use crate::sinker::OnClose;
use crate::{BoxError, Context, Datum, Datums, Outcome, Outcomes, convert};
use crate::{Response, SinkRequest, Sinker};

/// A sinker for a destination that takes many messages in one call.
///
/// The handler writes the messages and says what happened. The sink does the rest: it gives each
/// call 60 s, tries again what failed, and keeps the messages of one key in order. The methods of
/// [`BatchSink`] change these defaults.
///
/// ```
/// use udsink::ResponseType::{FallBack, Success};
/// use udsink::{Batch, Poison, convert, testing};
///
/// # async fn insert(_: Vec<i64>) -> std::io::Result<()> { Ok(()) }
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sink = udsink::batch(convert::i64, async |prices: Batch<i64>| {
///     if prices.values().any(|&price| price < 0) {
///         return Err(Poison::new("a price is negative").into());
///     }
///     insert(prices.values().copied().collect()).await?;
///     Ok(())
/// });
///
/// let outcomes = testing::send(&sink, ["12", "-1", "30"]).await;
/// assert_eq!(outcomes.types(), [Success, FallBack, Success]);
/// # }
/// ```
///
/// An error concerns the whole call. After [`Poison`](crate::Poison) or a panic, the handler is
/// called again with each half of the messages, and so on, until the one to blame is alone. Finding
/// one bad message among 500 takes about 19 calls. If the destination accepts or rejects each
/// message separately, return [a result for each](IntoOutcomes) instead.
///
/// A call that failed is made again, although the destination may have stored its messages. So the
/// handler should be atomic, or writing a message twice should be harmless.
///
/// The closure is cloned for each call. Write `async move` to capture a client. If the client is
/// not cheap to clone, put it in an `Arc`.
pub fn batch<T, E, F, Fut, R>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    handler: F,
) -> BatchSink<T, impl Service<Batch<T>, Response = R, Error = BoxError, Future = Fut> + Clone + Send>
where
    E: Into<BoxError>, // If the converter is a closure, wrap it in `convert::from_fn(..)`.
    F: FnOnce(Batch<T>) -> Fut + Clone + Send,
    Fut: Future<Output = Result<R, BoxError>> + Send,
    R: IntoOutcomes,
{
    batch_service(convert, service_of(handler))
}

/// Like [`batch`], but the handler is a tower service. Its error may be any type that converts to
/// [`BoxError`].
pub fn batch_service<T, E, S>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    service: S,
) -> BatchSink<T, S>
where
    E: Into<BoxError>, // If the converter is a closure, wrap it in `convert::from_fn(..)`.
    S: Service<Batch<T>>,
{
    BatchSink {
        intake: Intake::new(convert::boxed(convert)),
        driver: Driver::new(service, Options::new(usize::MAX)),
        on_close: OnClose::default(),
    }
}

/// The sinker that [`batch`] makes.
#[must_use]
pub struct BatchSink<T, S> {
    intake: Intake<T>,
    driver: Driver<S>,
    on_close: OnClose,
}

impl<T, S> BatchSink<T, S> {
    /// Splits a batch into calls of at most `count` messages and `bytes` bytes of values. A message
    /// that is larger than `bytes` gets a call to itself, so the handler can store or refuse it.
    pub fn chunks(mut self, count: usize, bytes: usize) -> Self {
        self.options_mut().chunks = (count, bytes);
        self
    }

    handler_methods!();

    /// Wraps each call of the handler in a tower layer. A later layer goes around an earlier one,
    /// and the time-out and the retries go around them all.
    pub fn layer<L: Layer<S>>(self, layer: L) -> BatchSink<T, L::Service> {
        BatchSink {
            intake: self.intake,
            driver: self.driver.layer(layer),
            on_close: self.on_close,
        }
    }
}

#[async_trait]
impl<T, S> Sinker for BatchSink<T, S>
where
    T: Send + Sync,
    S: Service<Batch<T>, Response: IntoOutcomes, Error: Into<BoxError>, Future: Send> + Send,
{
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context();
        let (items, plan) = self.intake.prepare(&datums, context, &self.driver);
        let converted = Converted {
            items: Arc::new(items),
            plan: &plan,
            intake: &self.intake,
            context,
        };
        let delivery = self.driver.deliver(&converted, &plan.partitions, context);
        let outcomes = delivery.await;
        drop(converted);
        plan.finish(outcomes, &self.driver, context).await
    }

    async fn close_sink(&self) {
        self.on_close.run().await;
    }
}

/// The messages of a batch that converted.
struct Converted<'a, T> {
    items: Arc<Vec<Item<T>>>,
    plan: &'a Plan,
    intake: &'a Intake<T>,
    context: &'a Context,
}

impl<T> Messages for Converted<'_, T> {
    fn datum(&self, index: usize) -> &Datum {
        &self.items[index].datum
    }

    fn order_key(&self, index: usize) -> Option<u64> {
        self.plan.order_key(index, self.datum(index))
    }
}

impl<T, R: IntoOutcomes> Calls<R> for Converted<'_, T> {
    type Request = Batch<T>;
    type Results = Vec<Result<Outcome, BoxError>>;

    fn request(&self, part: &Subset) -> Result<Batch<T>, BoxError> {
        Ok(Batch::part_of(&self.items, part.clone()))
    }

    fn request_of(&self, datum: &Datum) -> Result<Batch<T>, BoxError> {
        let item = self.intake.convert_again(datum, self.context)?;
        Ok(Batch::part_of(&Arc::new(vec![item]), Subset::range(0..1)))
    }

    fn results(&self, reply: R, len: usize) -> Self::Results {
        let results = reply.into_results(len);
        if results.len() == len {
            return results;
        }
        let failure = self.context.miscount(results.len(), len);
        std::iter::repeat_n(failure, len).map(Ok).collect()
    }
}

impl<T, S> fmt::Debug for BatchSink<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BatchSink")
            .field(self.driver.options())
            .finish()
    }
}
