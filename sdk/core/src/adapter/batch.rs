use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tower::Service;

use super::builder::{Adapter, service_of};
use super::input::{Batch, Item};
use super::reply::IntoOutcomes;
use crate::delivery::{Calls, Options, Subset};
use crate::{BoxError, Context, Datum, Datums, Outcome, Outcomes};
use crate::{Response, SinkRequest, Sinker};

/// A sinker for a destination that takes many messages in one call.
///
/// The handler writes the messages and says what happened. The sink does the rest: it gives each
/// call 60 s, tries again what failed, and keeps the messages of one key in order. The methods of
/// [`Adapter`] change these defaults.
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
    Adapter::new(convert, service, Options::new(usize::MAX))
}

/// The sinker that [`batch`] makes.
pub type BatchSink<T, S> = Adapter<T, S, Batch<T>>;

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
        let calls = |items, _: &[usize]| Chunks {
            items: Arc::new(items),
            context,
        };
        self.intake.run(&datums, context, &self.driver, calls).await
    }

    async fn close_sink(&self) {
        self.on_close.run().await;
    }
}

struct Chunks<'a, T> {
    items: Arc<Vec<Item<T>>>,
    context: &'a Context,
}

impl<T, R: IntoOutcomes> Calls<R> for Chunks<'_, T> {
    type Request = Batch<T>;
    type Results = Vec<Result<Outcome, BoxError>>;

    fn request(&self, part: &Subset) -> Result<Batch<T>, BoxError> {
        Ok(Batch::part_of(&self.items, part.clone()))
    }

    fn results(&self, reply: R, part: &Subset) -> Self::Results {
        let results = reply.into_results(part.len());
        if results.len() != part.len() {
            let failure = self.context.miscount(results.len(), part.len());
            return failure.into_results(part.len());
        }
        results
    }
}
