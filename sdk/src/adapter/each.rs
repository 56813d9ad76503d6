use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt;

use async_trait::async_trait;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{Semaphore, mpsc};
use tower::{Layer, Service};

use super::Item;
use super::service::{self, Shared};
use crate::OnPoison;
use crate::convert::{self, Boxed};
use crate::delivery::KeyOrder;
use crate::{BoxError, Datum, Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};

/// A sinker that hands over a message at a time.
///
/// ```
/// use udsink::{Item, convert};
///
/// # async fn post(_: &str) -> std::io::Result<()> { Ok(()) }
/// let sink = udsink::each(convert::utf8, async |line: Item<String>| {
///     post(&line.value).await?;
///     Ok(())
/// })
/// .concurrency(32);
/// ```
///
/// `Ok(())` is success, `Ok` of a [`Message`](crate::Message) is on-success, and an [`Outcome`]
/// covers the rest. A [`Poison`](crate::Poison) error sends the message to the fallback sink. Any
/// other error, or a panic, fails it. The batch's later messages with the same keys then fail
/// unsent, so that the retry cannot reorder them.
///
/// The closure is cloned for each call, so what it captures should be cheap to clone.
pub fn each<T, E, F, Fut, R>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    handler: F,
) -> EachSink<T, impl Service<Item<T>, Response = R, Error = BoxError, Future = Fut> + Clone + Send>
where
    E: Into<BoxError>,
    F: FnOnce(Item<T>) -> Fut + Clone + Send,
    Fut: Future<Output = Result<R, BoxError>> + Send,
    R: Into<Outcome>,
{
    each_service(convert, service::from_fn(handler))
}

/// Like [`each`], from a tower service, whose error may be of any type.
pub fn each_service<T, E: Into<BoxError>, S: Service<Item<T>>>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    service: S,
) -> EachSink<T, S> {
    EachSink {
        convert: convert::boxed(convert),
        service: Shared::new(service),
        on_poison: OnPoison::default(),
        concurrency: 1,
        slots: Semaphore::new(1),
    }
}

/// The sinker that [`each`] makes.
#[must_use]
pub struct EachSink<T, S> {
    convert: Boxed<T>,
    service: Shared<S>,
    on_poison: OnPoison,
    concurrency: usize,
    /// Holds the concurrency over all streams.
    slots: Semaphore,
}

impl<T, S> EachSink<T, S> {
    /// Handles up to `limit` messages at once, over all streams: 1 by default, and at least 1.
    /// Messages with the same keys still go one by one, in order. Those with no keys run freely.
    pub fn concurrency(mut self, limit: usize) -> Self {
        self.concurrency = limit.clamp(1, Semaphore::MAX_PERMITS);
        self.slots = Semaphore::new(self.concurrency);
        self
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.on_poison = policy;
        self
    }

    /// Wraps each call of the handler in a tower layer. A later layer goes around an earlier one.
    pub fn layer<L: Layer<S>>(self, layer: L) -> EachSink<T, L::Service> {
        EachSink {
            convert: self.convert,
            service: self.service.layer(layer),
            on_poison: self.on_poison,
            concurrency: self.concurrency,
            slots: self.slots,
        }
    }

    async fn write(&self, context: &crate::Context, datum: &Datum) -> Outcome
    where
        S: Service<Item<T>, Response: Into<Outcome>, Error: Into<BoxError>>,
    {
        let _slot = self.slots.acquire().await;
        let item = match self.on_poison.convert(&self.convert, datum) {
            Ok(value) => Item::within(context.clone(), value, datum.clone()),
            Err(outcome) => return outcome,
        };
        match self.service.call(item).await {
            Ok(reply) => reply.into(),
            Err(error) => self.on_poison.classify(datum, &*error),
        }
    }
}

#[async_trait]
impl<T, S> Sinker for EachSink<T, S>
where
    T: Send,
    S: Service<Item<T>, Response: Into<Outcome>, Error: Into<BoxError>, Future: Send> + Send,
{
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = &datums.context().clone();
        let Ok(datums) = &datums.collect().await else {
            return Outcomes::default();
        };
        let mut turns = Turns::new(datums);
        let mut order = KeyOrder::new(datums.len());
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < self.concurrency
                && !context.is_lost()
                && let Some(index) = turns.next()
            {
                running.push(async move { (index, self.write(context, &datums[index]).await) });
            }
            let Some((index, outcome)) = running.next().await else {
                return order.finish();
            };
            if !outcome.is_failure() {
                turns.pass_on(index);
            }
            order.settle(index, &datums[index], outcome);
        }
    }
}

/// Which messages may start, earliest first: each key's next, and all that have no key.
struct Turns {
    ready: BinaryHeap<Reverse<usize>>,
    /// For each index, that of the next message with the same keys.
    successors: Vec<Option<usize>>,
}

impl Turns {
    fn new(datums: &[Datum]) -> Self {
        let mut ready = BinaryHeap::new();
        let mut successors = vec![None; datums.len()];
        let mut latest = HashMap::new();
        for (index, datum) in datums.iter().enumerate() {
            match datum
                .ordering_key()
                .and_then(|key| latest.insert(key, index))
            {
                Some(earlier) => successors[earlier] = Some(index),
                None => ready.push(Reverse(index)),
            }
        }
        Self { ready, successors }
    }

    fn next(&mut self) -> Option<usize> {
        self.ready.pop().map(|Reverse(index)| index)
    }

    fn pass_on(&mut self, index: usize) {
        self.ready.extend(self.successors[index].map(Reverse));
    }
}

impl<T, S> fmt::Debug for EachSink<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EachSink")
            .field("on_poison", &self.on_poison)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
