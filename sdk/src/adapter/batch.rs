use std::ops::Range;
use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;
use tower::{Layer, Service};

use super::input::Whole;
use super::service::{self, Shared};
use super::{Batch, IntoOutcomes, Item};
use crate::OnPoison;
use crate::convert::{self, Boxed};
use crate::delivery::KeyOrder;
use crate::error::describe;
use crate::{BoxError, Datum, Datums, Outcome, Outcomes, Poison, Response, SinkRequest, Sinker};

/// A sinker that hands over a whole batch at a time, once all of it has arrived.
///
/// ```
/// use udsink::{Batch, convert};
///
/// # async fn insert(_: impl Iterator<Item = &i64>) -> std::io::Result<()> { Ok(()) }
/// let sink = udsink::batch(convert::i64, async |numbers: Batch<i64>| {
///     insert(numbers.values()).await?;
///     Ok(())
/// });
/// ```
///
/// `Ok` holds any [`IntoOutcomes`]. An error or a panic fails the messages of that call, and the
/// engine retries them. On a [`Poison`] error the handler is called again with each half, and so
/// on, until the bad messages stand alone; any other error ends that search. So **the handler must
/// be atomic or idempotent**: a call that fails must write nothing, or writing twice must be
/// harmless.
///
/// The closure is cloned for each call, so what it captures should be cheap to clone.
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
    batch_service(convert, service::from_fn(handler))
}

/// Like [`batch`], from a tower service, whose error may be of any type.
pub fn batch_service<T, E: Into<BoxError>, S: Service<Batch<T>>>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    service: S,
) -> BatchSink<T, S> {
    BatchSink {
        convert: convert::boxed(convert),
        service: Shared::new(service),
        on_poison: OnPoison::default(),
        chunks: (usize::MAX, usize::MAX),
    }
}

/// The sinker that [`batch`] makes.
#[must_use]
pub struct BatchSink<T, S> {
    convert: Boxed<T>,
    service: Shared<S>,
    on_poison: OnPoison,
    chunks: (usize, usize),
}

impl<T, S> BatchSink<T, S> {
    /// Splits a batch into calls of at most `count` messages and `bytes` bytes of values. A message
    /// that is larger by itself goes alone, for the handler to judge.
    ///
    /// The calls are made in order. One that fails costs only its own messages, and the later ones
    /// with the same keys, which fail unsent so that the retry cannot reorder them.
    pub fn chunks(mut self, count: usize, bytes: usize) -> Self {
        self.chunks = (count, bytes);
        self
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.on_poison = policy;
        self
    }

    /// Wraps each call of the handler in a tower layer. A later layer goes around an earlier one.
    pub fn layer<L: Layer<S>>(self, layer: L) -> BatchSink<T, L::Service> {
        BatchSink {
            convert: self.convert,
            service: self.service.layer(layer),
            on_poison: self.on_poison,
            chunks: self.chunks,
        }
    }

    /// The chunk that starts at `start`.
    fn chunk(&self, items: &[Item<T>], start: usize) -> Range<usize> {
        let (count, mut bytes) = self.chunks;
        let fitting = items[start..].iter().take(count).map_while(|item| {
            bytes = bytes.checked_sub(item.datum.value().len())?;
            Some(())
        });
        start..start + fitting.count().max(1)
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
        let mut items = Vec::with_capacity(datums.len());
        let mut indices = Vec::with_capacity(datums.len());
        let convert = |datum: &_| self.on_poison.convert(&self.convert, datum);
        let mut order = KeyOrder::converting(datums, convert, |index, datum, value| {
            items.push(Item::within(context.clone(), value, datum));
            indices.push(index);
        });

        let whole = Arc::new(Whole {
            items,
            indices,
            context,
        });
        let mut start = 0;
        while start < whole.items.len() && !whole.context.is_lost() {
            let chunk = self.chunk(&whole.items, start);
            start = chunk.end;
            self.write(&whole, chunk, &mut order).await;
        }
        order.finish()
    }
}

impl<T, S> BatchSink<T, S>
where
    S: Service<Batch<T>, Response: IntoOutcomes, Error: Into<BoxError>>,
{
    /// Writes one chunk, halving it around poison.
    async fn write(&self, whole: &Arc<Whole<T>>, chunk: Range<usize>, order: &mut KeyOrder) {
        let message =
            |item_index: usize| (whole.indices[item_index], &whole.items[item_index].datum);
        let settle = |order: &mut KeyOrder, item_index, outcome| {
            let (index, datum) = message(item_index);
            order.settle(index, datum, outcome);
        };
        let end = chunk.end;
        let mut due = vec![chunk];
        while let Some(range) = due.pop() {
            let is_free = |&item_index: &usize| {
                let (index, datum) = message(item_index);
                !order.holds_back(index, datum)
            };
            let subset: Arc<[usize]> = range.clone().filter(is_free).collect();
            let (Some(&first), len) = (subset.first(), subset.len()) else {
                continue;
            };
            let batch = Batch {
                whole: whole.clone(),
                subset: subset.clone(),
            };
            match self.service.call(batch).await {
                Ok(reply) => {
                    let outcomes = whole.context.exactly(reply.into_outcomes(len), len);
                    for (&item_index, outcome) in subset.iter().zip(outcomes) {
                        let (index, datum) = message(item_index);
                        order.settle(index, datum, outcome);
                    }
                }
                Err(error) if !Poison::is_in(&*error) => {
                    let failure = Outcome::failure(describe(&*error));
                    return (first..end)
                        .for_each(|item_index| settle(order, item_index, failure.clone()));
                }
                Err(error) if len == 1 => {
                    settle(
                        order,
                        first,
                        self.on_poison.classify(message(first).1, &*error),
                    );
                }
                Err(_) => due.extend([subset[len / 2]..range.end, first..subset[len / 2]]),
            }
        }
    }
}

impl<T, S> fmt::Debug for BatchSink<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchSink")
            .field("on_poison", &self.on_poison)
            .field("chunks", &self.chunks)
            .finish_non_exhaustive()
    }
}
