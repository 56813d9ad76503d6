use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;
use tower::{Layer, Service};

use super::builder::{driver_methods, service_of};
use super::close_signal::CloseSignal;
use super::input::{Batch, Item};
use super::reply::IntoOutcomes;
use crate::convert::{self, Boxed};
use crate::delivery::{Calls, Concurrency, Driver, KeyOrder, Messages, Subset};
use crate::sinker::OnClose;
use crate::{BoxError, Context, Datum, Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};

/// A sinker for a destination that takes many messages in one call.
///
/// The handler gets the batch once all of it has arrived. It says what happened, and the
/// [builder's methods](BatchSink) say what to do about that.
///
/// ```
/// use udsink::ResponseType::{FallBack, Success};
/// use udsink::{Batch, Poison, Retry, convert, testing};
///
/// # async fn insert(_: Vec<i64>) -> std::io::Result<()> { Ok(()) }
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sink = udsink::batch(convert::i64, async |prices: Batch<i64>| {
///     if prices.values().any(|&price| price < 0) {
///         return Err(Poison::new("a price is negative").into());
///     }
///     insert(prices.values().copied().collect()).await?;
///     Ok(())
/// })
/// .chunks(1000, 5 << 20)
/// .retry(Retry::default());
///
/// let outcomes = testing::send(&sink, ["12", "-1", "30"]).await;
/// assert_eq!(outcomes.types(), [Success, FallBack, Success]);
/// # }
/// ```
///
/// `Ok` holds any [`IntoOutcomes`], such as a result for each message. An error concerns the whole
/// call. On [`Poison`](crate::Poison) or a panic, the handler is called again with each half, and so
/// on, until the messages to blame stand alone: one of 500 costs at most 19 calls. Any other error
/// ends that search. So do 16 messages in a row that panic, after which each remaining half is
/// called just once.
///
/// # Traps
///
/// - **The handler must be atomic or idempotent:** a call that fails must write nothing, or writing
///   twice must be harmless.
/// - **The closure is cloned for each call.** What it captures should be cheap to clone, and what it
///   changes in its own copy is lost.
/// - **Poison should be about a message.** An error that any message would get, marked as poison,
///   sends them all to the fallback sink.
/// - **Chunks go one at a time,** for each of the engine's streams, until a concurrency is set.
pub fn batch<T, E, F, Fut, R>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    handler: F,
) -> BatchSink<T, impl Service<Batch<T>, Response = R, Error = BoxError, Future = Fut> + Clone + Send>
where
    E: Into<BoxError>,
    F: FnOnce(Batch<T>) -> Fut + Clone + Send,
    Fut: Future<Output = Result<R, BoxError>> + Send,
    R: IntoOutcomes,
{
    batch_service(convert, service_of(handler))
}

/// Like [`batch`], from a tower service, whose error may be of any type.
pub fn batch_service<T, E: Into<BoxError>, S: Service<Batch<T>>>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    service: S,
) -> BatchSink<T, S> {
    BatchSink {
        convert: convert::boxed(convert),
        driver: Driver::new(service, usize::MAX, Concurrency::PerBatch),
        on_close: OnClose::default(),
        inner_sinker: None,
    }
}

/// The sinker that [`batch`] makes.
#[must_use]
pub struct BatchSink<T, S> {
    convert: Boxed<T>,
    driver: Driver<S>,
    on_close: OnClose,
    /// Reaches the sinker inside a [`layered`](crate::layered()).
    pub(super) inner_sinker: Option<CloseSignal>,
}

impl<T, S> BatchSink<T, S> {
    /// Splits a batch into calls of at most `count` messages and `bytes` bytes of values. A message
    /// that is larger by itself goes alone, for the handler to judge.
    ///
    /// A call that fails costs only its own messages, and holds back the later ones with the same
    /// keys, so that the retry cannot reorder them.
    pub fn chunks(mut self, count: usize, bytes: usize) -> Self {
        self.driver.options_mut().chunks = (count, bytes);
        self
    }

    driver_methods!();

    /// Wraps each call of the handler in a tower layer. A later layer goes around an earlier one,
    /// and retries go around them all.
    pub fn layer<L: Layer<S>>(self, layer: L) -> BatchSink<T, L::Service> {
        BatchSink {
            convert: self.convert,
            driver: self.driver.layer(layer),
            on_close: self.on_close,
            inner_sinker: self.inner_sinker,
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
        let context = datums.context().clone();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let (options, len) = (self.driver.options(), datums.len());
        let (mut items, mut indices) = (Vec::with_capacity(len), Vec::with_capacity(len));
        let convert = |datum: &_| options.on_poison.convert(&self.convert, datum);
        let order = KeyOrder::new(len).ordered(options.is_ordered);
        let mut order = order.convert(datums, convert, |index, datum, value| {
            items.push(Item::within(context.clone(), value, datum));
            indices.push(index);
        });

        let converted = Converted {
            items: Arc::new(items),
            context: &context,
        };
        let outcomes = self.driver.deliver(&converted, &context).await;
        if indices.len() == len {
            return outcomes;
        }
        for ((index, item), outcome) in indices.into_iter().zip(&*converted.items).zip(outcomes) {
            order.settle(index, &item.datum, outcome);
        }
        order.finish()
    }

    async fn close_sink(&self) {
        if let Some(signal) = &self.inner_sinker {
            signal.send(&mut *self.driver.service().await).await;
        }
        self.on_close.run().await;
    }
}

/// The messages of a batch that converted.
struct Converted<'a, T> {
    items: Arc<Vec<Item<T>>>,
    context: &'a Context,
}

impl<T> Messages for Converted<'_, T> {
    fn len(&self) -> usize {
        self.items.len()
    }

    fn datum(&self, index: usize) -> &Datum {
        &self.items[index].datum
    }
}

impl<T, R: IntoOutcomes> Calls<R> for Converted<'_, T> {
    type Request = Batch<T>;
    type Results = Vec<Result<Outcome, BoxError>>;

    fn request(&self, part: &Subset) -> Result<Batch<T>, Outcome> {
        Ok(Batch::part_of(&self.items, part.clone()))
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
