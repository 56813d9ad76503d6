//! Builds the sink that a world has drawn.

use udsink::{Batch, BoxError, BoxSinker, Datum, Grouping, Item, Retry, Worker, convert};

use super::{Adapter, Concurrency, World};
use crate::model::*;

impl World {
    pub(super) fn sink(&self, models: &[Model]) -> BoxSinker {
        let mut retry = Retry::default().hold_limit(self.hold_limit);
        if self.has_poison_after {
            retry = retry.poison_after(5);
        }
        let (world, all) = (self.clone(), models.to_vec());
        let model = move |message: i64| all[world.partition(message)].clone();
        let of_call = model.clone();
        let of_call = move |batch: &Batch<i64>| of_call(batch.first().value);
        macro_rules! configured {
            ($sink:expr) => {{
                let sink = $sink.timeout(self.timeout).retry(retry);
                let sink = match self.concurrency {
                    Concurrency::Unset => sink,
                    Concurrency::Fixed(limit) => sink.concurrency(limit),
                    Concurrency::Adaptive(max) => sink.adaptive_concurrency(max),
                };
                if self.is_ordered {
                    sink
                } else {
                    sink.unordered()
                }
            }};
        }
        macro_rules! partitioned {
            ($sink:expr) => {{
                let (mut sink, world) = (configured!($sink), self.clone());
                if models.len() > 1 {
                    sink = sink.partition_by(move |item| world.partition(item.value));
                }
                Box::new(match self.divert_after {
                    Some(time) => sink.divert_after(time),
                    None => sink,
                })
            }};
        }
        let each = model.clone();
        let bulk = of_call.clone();
        let atomic = udsink::batch(convert::i64, move |batch| of_call(&batch).batch(batch));
        let chunk = self.chunk;
        match self.adapter {
            Adapter::Each => {
                let handler = move |item: Item<i64>| each(item.value).each(item);
                partitioned!(udsink::each(convert::i64, handler))
            }
            Adapter::Atomic => partitioned!(atomic.chunks(chunk, usize::MAX)),
            Adapter::Bulk => partitioned!(
                udsink::batch(convert::i64, move |batch| bulk(&batch).bulk(batch))
                    .chunks(chunk, usize::MAX)
            ),
            Adapter::Layered => {
                let model = model(0);
                let inner = udsink::from_fn(async move |datums: udsink::Datums| {
                    let messages = datums.iter().map(convert::i64);
                    let messages = messages.collect::<Result<Vec<_>, _>>()?;
                    model.receive(messages.len()).await?;
                    let store = |&message: &i64| match model.judge(message) {
                        Ok(()) => {
                            model.write(message);
                            udsink::Outcome::success()
                        }
                        Err(error) if udsink::Poison::is_in(&*error) => udsink::Outcome::fallback(),
                        Err(error) => udsink::Outcome::failure(error),
                    };
                    Ok(messages.iter().map(store).collect())
                });
                Box::new(configured!(
                    udsink::layered(inner).chunks(chunk, usize::MAX)
                ))
            }
            Adapter::Pool(size) => {
                let model = model(0);
                let factory = async move |_| Ok(Buffered(model, Vec::new()));
                let pool = udsink::pool(size, Grouping::Key, factory);
                Box::new(pool.timeout(self.timeout).retry(retry))
            }
        }
    }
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
