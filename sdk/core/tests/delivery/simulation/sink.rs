//! Builds the sink that a world has drawn.

use udsink::adapter::{self, BatchSink};
use udsink::connector::KeyOrder;
use udsink::{Batch, BoxError, BoxSinker, Datum, Datums, FanOut, Grouping, Item, Outcome};
use udsink::{Outcomes, Poison, Retry, Router, Unmatched, Worker, convert};

use super::{Adapter, Concurrency, World, Wrapper};
use crate::model::*;

impl World {
    pub(super) fn sink(&self, models: &[Model], other: &Model) -> BoxSinker {
        let inner = self.inner(models);
        let world = self.clone();
        let is_first = move |datum: &Datum| world.is_on_first_route(convert::i64(datum).unwrap());
        let other = other.clone();
        let branch = other.clone();
        let branch = udsink::batch(convert::i64, move |batch| branch.batch(batch));
        // Without a time-out, `layered` cancels no call, and so has no cause to send one again.
        match self.wrapper {
            Wrapper::None => inner,
            Wrapper::Router => Box::new(
                Router::new(Unmatched::Retry)
                    .route_if(is_first, inner)
                    .route_if(|_| true, self.inner(models)),
            ),
            Wrapper::FanOut => Box::new(FanOut::new(inner).required(branch)),
            Wrapper::Layered => Box::new(udsink::layered(inner).no_timeout()),
            Wrapper::LayeredFanOut => {
                Box::new(udsink::layered(FanOut::new(inner).required(branch)).no_timeout())
            }
            Wrapper::Stage => {
                let stage = udsink::stage(convert::i64, async move |batch: Batch<i64>| {
                    let values = Vec::from_iter(batch.values().map(i64::to_string));
                    other.batch(batch).await?;
                    Ok(values)
                });
                Box::new(stage.timeout(self.timeout).then(inner))
            }
        }
    }

    fn inner(&self, models: &[Model]) -> BoxSinker {
        let (world, all) = (self.clone(), models.to_vec());
        let model = move |message: i64| all[world.host(message)].clone();
        match self.adapter {
            Adapter::Each => {
                let handler = move |item: Item<i64>| model(item.value).each(item);
                Box::new(self.of_numbers(udsink::each(convert::i64, handler)))
            }
            Adapter::Atomic => {
                let handler = move |batch: Batch<i64>| model(batch.first().value).batch(batch);
                Box::new(self.of_numbers(self.chunked(udsink::batch(convert::i64, handler))))
            }
            Adapter::Bulk => {
                let handler = move |batch: Batch<i64>| model(batch.first().value).bulk(batch);
                Box::new(self.of_numbers(self.chunked(udsink::batch(convert::i64, handler))))
            }
            Adapter::Layered => {
                let model = model(0);
                let bare = udsink::from_fn(move |datums| store_in_order(model, datums));
                Box::new(self.configured(self.chunked(udsink::layered(bare))))
            }
            Adapter::Pool(size) => {
                let model = model(0);
                let factory = async move |_| Ok(Buffered(model, Vec::new()));
                let pool = udsink::pool(size, Grouping::Key, factory);
                Box::new(pool.timeout(self.timeout).retry(self.retry()))
            }
        }
    }

    fn retry(&self) -> Retry {
        let retry = Retry::default().hold_limit(self.hold_limit);
        if self.has_poison_after {
            retry.poison_after(5)
        } else {
            retry
        }
    }

    fn chunked<T, S>(&self, sink: BatchSink<T, S>) -> BatchSink<T, S> {
        let sink = sink.chunks(self.chunk, usize::MAX);
        if self.is_one_per_key {
            sink.one_per_key()
        } else {
            sink
        }
    }

    fn configured<T, S, R>(&self, sink: adapter::Adapter<T, S, R>) -> adapter::Adapter<T, S, R> {
        let sink = sink.timeout(self.timeout).retry(self.retry());
        match self.concurrency {
            Concurrency::Unset => sink,
            Concurrency::Fixed(limit) => sink.concurrency(limit),
            Concurrency::Adaptive(max) => sink.adaptive_concurrency(max),
        }
    }

    fn of_numbers<S, R>(&self, sink: adapter::Adapter<i64, S, R>) -> adapter::Adapter<i64, S, R> {
        let mut sink = self.configured(sink);
        if self.has_order_by {
            let world = self.clone();
            sink = sink.order_by(move |item| world.key(item.value));
        }
        if !self.is_ordered {
            sink = sink.unordered();
        }
        if self.partitions > 1 {
            let world = self.clone();
            sink = sink.partition_by(move |item| world.partition(item.value));
        }
        if let Some(time) = self.divert_after {
            sink = sink.divert_after(time);
        }
        sink
    }
}

/// A sinker with no adapter, which keeps each key's order itself.
async fn store_in_order(model: Model, datums: Datums) -> Result<Outcomes, BoxError> {
    let messages = datums.iter().map(convert::i64);
    let messages = messages.collect::<Result<Vec<_>, _>>()?;
    model.receive(&messages).await?;
    let mut order = KeyOrder::new(datums.len());
    for (index, (datum, &message)) in datums.iter().zip(&messages).enumerate() {
        if order.holds_back(index, datum) {
            continue;
        }
        let outcome = match model.judge(message) {
            Ok(()) => {
                model.write(message);
                Outcome::success()
            }
            Err(error) if Poison::is_in(&*error) => Outcome::fallback(),
            Err(error) => Outcome::failure(error),
        };
        order.settle(index, datum, outcome);
    }
    Ok(order.finish())
}

struct Buffered(Model, Vec<i64>);

impl Worker for Buffered {
    async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
        let message = convert::i64(datum)?;
        self.0.judge(message).map(|()| self.1.push(message))
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        match std::mem::take(&mut self.1)[..] {
            [] => Ok(()),
            ref messages => self.0.atomic(messages).await,
        }
    }
}
