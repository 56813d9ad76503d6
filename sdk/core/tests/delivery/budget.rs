use std::time::Duration;

use tokio::time::Instant;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::{request, send};
use udsink::{
    Batch, BoxError, BoxSinker, Datum, Grouping, OnPoison, Outcome, Poison, Worker, convert,
};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

struct Writer(Model);

impl Worker for Writer {
    async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
        self.0.judge(convert::i64(datum)?)
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        self.0.receive(&[]).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_destination_that_calls_everything_poison_holds_the_stream() {
    for adapter in ["each", "atomic", "bulk", "pool"] {
        let model = Model::new(Traits {
            per_call: 5 * MILLI,
            outages: vec![(Duration::ZERO..600 * SECOND, Outage::CallsAllPoison)],
            ..Traits::default()
        });
        let sink: BoxSinker = match adapter {
            "each" => Box::new(udsink::each(convert::i64, move |item| model.each(item))),
            "atomic" => Box::new(udsink::batch(convert::i64, move |all| model.batch(all))),
            "bulk" => Box::new(udsink::batch(convert::i64, move |all| model.bulk(all))),
            _ => Box::new(udsink::pool(4, Grouping::Key, async move |_| {
                Ok(Writer(model))
            })),
        };
        let (stored, diverted) = tally(&Engine::USUAL.run(&sink, numbers(5000)).await);
        println!("{adapter}: {diverted} diverted");
        assert!((1400..=1600).contains(&diverted), "{adapter}: {diverted}");
        assert_eq!(stored + diverted, 5000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_converter_has_the_budget_too_and_a_stored_message_refills_it() {
    for (policy, diverted) in [(OnPoison::Fallback, FallBack), (OnPoison::Drop, Success)] {
        let sink = udsink::batch(convert::i64, async |_| Ok(())).on_poison(policy);
        let (outcomes, start) = (send(&sink, ["x"; 1001]), Instant::now());
        let outcomes = outcomes.await;
        assert_eq!(
            outcomes.types(),
            [&[diverted; 1000][..], &[Failure]].concat()
        );
        assert!(
            outcomes[1000]
                .error()
                .unwrap()
                .contains("UDSINK_DIVERT_LIMIT")
        );
        // So that an engine with no backoff does not use up its retries.
        assert_eq!(start.elapsed(), SECOND);

        assert_eq!(send(&sink, ["1"]).await.types(), [Success]);
        assert_eq!(send(&sink, ["x"; 1000]).await.types(), [diverted; 1000]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_run_of_bad_data_drains_at_one_a_second() {
    let (sink, start) = (udsink::each(convert::i64, async |_| Ok(())), Instant::now());
    let fates = Engine::HASTY
        .run(&sink, (0..1100).map(|_| request("x")))
        .await;
    assert_eq!(tally(&fates), (0, 1100));
    assert!((95..=105).contains(&start.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_handlers_own_outcome_needs_no_budget() {
    let sink = udsink::each(convert::i64, async |_| Ok(Outcome::fallback()));
    assert_eq!(send(&sink, numbers(3000)).await.types(), [FallBack; 3000]);
}

#[tokio::test(start_paused = true)]
async fn many_partitions_do_not_multiply_the_budget() {
    let sink = udsink::each(convert::i64, async |_| {
        Err::<(), _>(Poison::new("401").into())
    });
    let sink = sink.partition_by(|item| item.value % 50).no_retry();
    let types = send(&sink, numbers(12_000)).await.types();
    assert_eq!(
        types.iter().filter(|&&found| found == FallBack).count(),
        1000
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_stores_anything_diverts_all_of_its_poison_at_once() {
    let every_second: fn(i64) -> bool = |number| number % 2 == 0;
    let all_but_the_last: fn(i64) -> bool = |number| number != 4999;
    for (is_bad, diverted) in [(every_second, 2500), (all_but_the_last, 4999)] {
        let judge = move |number: i64| -> Result<(), BoxError> {
            if is_bad(number) {
                return Err(Poison::new("bad").into());
            }
            Ok(())
        };
        let checked = convert::from_fn(move |datum| judge(convert::i64(datum)?));
        let sinks: [BoxSinker; 4] = [
            Box::new(udsink::batch(checked, async |_| Ok(()))),
            Box::new(udsink::each(convert::i64, async move |item| {
                judge(item.value)
            })),
            Box::new(udsink::batch(convert::i64, async move |all: Batch<i64>| {
                all.values().copied().try_for_each(judge)
            })),
            Box::new(udsink::batch(convert::i64, async move |all: Batch<i64>| {
                Ok(Vec::from_iter(all.values().copied().map(judge)))
            })),
        ];
        for sink in sinks {
            for batch in [keyed(&".".repeat(5000)), keyed(&"a".repeat(5000))] {
                let start = Instant::now();
                let types = send(&sink, batch).await.types();
                let count = |wanted| types.iter().filter(|&&found| found == wanted).count();
                assert_eq!(
                    (count(FallBack), count(Success)),
                    (diverted, 5000 - diverted)
                );
                assert_eq!(start.elapsed(), Duration::ZERO);
            }
        }
    }
}
