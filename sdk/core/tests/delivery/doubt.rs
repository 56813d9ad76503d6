//! Refusals and failures that may be the message's fault, or the destination's.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use udsink::ResponseType::{FallBack, Success};
use udsink::testing::send;
use udsink::{BoxError, BoxSinker, Item, Poison, Retry, Sinker, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

/// Suspects the messages that `is_refused` picks, and logs every call.
fn suspecting(is_refused: fn(i64) -> bool) -> (impl Sinker + Send + Sync, Log<i64>) {
    let log = Log::new();
    let calls = log.clone();
    let sink = udsink::each(convert::i64, async move |item: Item<i64>| {
        calls.push(item.value);
        if is_refused(item.value) {
            return Err(Poison::new("409 for ann")
                .suspected()
                .kind("conflict")
                .into());
        }
        Ok(())
    });
    (sink, log)
}

#[tokio::test(start_paused = true)]
async fn a_suspect_is_diverted_after_three_refusals_if_its_batch_stored_another() {
    let (sink, calls) = suspecting(|number| number == 0);
    let start = Instant::now();
    let outcomes = send(&sink, numbers(2)).await;
    assert_eq!(outcomes.types(), [FallBack, Success]);
    assert_eq!(outcomes[0].reason(), Some("409 for ann"));
    assert_eq!(outcomes[0].reason_kind(), Some("conflict"));
    assert_eq!(calls.get(), [0, 1, 0, 0]);
    assert!(start.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn with_nothing_stored_suspects_are_diverted_after_30_s_and_within_the_budget() {
    for engine in Engine::all_sizes() {
        let (sink, _) = suspecting(|_| true);
        let start = Instant::now();
        let fates = engine.run(&sink, numbers(1100)).await;
        let first = fates.iter().map(|fate| fate.last_try.1).min().unwrap();
        assert!((30..=45).contains(&(first - start).as_secs()), "{engine:?}");
        assert!(
            (125..=165).contains(&start.elapsed().as_secs()),
            "{engine:?}: {:?}",
            start.elapsed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_everything_for_under_30_s_diverts_nothing() {
    for engine in Engine::all_sizes() {
        let start = Instant::now();
        let sink = udsink::each(convert::i64, async move |_| -> Result<(), BoxError> {
            if start.elapsed() < 25 * SECOND {
                return Err(Poison::new("404").suspected().into());
            }
            Ok(())
        });
        assert_eq!(tally(&engine.run(&sink, numbers(600)).await), (600, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspect_that_is_alone_in_its_batch_is_diverted_while_other_streams_store() {
    let (sink, _) = suspecting(|number| number == 0);
    let busy = async {
        loop {
            send(&sink, ["1"]).await;
            sleep(SECOND).await;
        }
    };
    tokio::select! {
        fates = Engine::USUAL.run(&sink, numbers(1)) => assert_eq!(tally(&fates), (0, 1)),
        () = busy => {}
    }
}

#[tokio::test(start_paused = true)]
async fn the_engine_is_not_told_a_suspects_text() {
    let sink = udsink::each(convert::i64, async |_| {
        Err::<(), _>(Poison::new("ann").suspected().into())
    });
    let outcomes = send(&sink.no_retry(), ["1"]).await;
    assert_eq!(
        outcomes[0].error(),
        Some("refused, and suspected to be poison (other)")
    );
}

/// A sink under `poison_after`, and one under `divert_after`.
fn giving_up(model: &Model) -> [BoxSinker; 2] {
    let sink = || {
        let model = model.clone();
        udsink::each(convert::i64, move |item| model.each(item))
    };
    [
        Box::new(sink().retry(Retry::default().poison_after(5))),
        Box::new(
            sink()
                .partition_by(|item| item.value % 2)
                .divert_after(30 * SECOND),
        ),
    ]
}

#[tokio::test(start_paused = true)]
async fn no_stored_message_is_sent_again_in_an_outage() {
    for (engine, option) in Engine::all_sizes()
        .into_iter()
        .flat_map(|engine| [(engine, 0), (engine, 1)])
    {
        let model = Model::new(Traits {
            per_call: 10 * MILLI,
            outages: vec![(SECOND..300 * SECOND, Outage::Fails)],
            ..Traits::default()
        });
        let fates = engine.run(&giving_up(&model)[option], numbers(600)).await;
        let log = model.log();
        assert_eq!([log.writes.len(), log.stored.len()], [tally(&fates).0; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_always_fails_is_diverted_where_repeats_are_refused() {
    for engine in Engine::all_sizes() {
        for (bad, keys) in [(0, "."), (0, "a"), (7, "."), (7, "a")] {
            for option in 0..2 {
                let traits = |seed| Traits {
                    seed,
                    per_call: 10 * MILLI,
                    always_fail: 0.02,
                    repeats: Repeats::Refuses,
                    ..Traits::default()
                };
                let is_only_bad =
                    |traits: &Traits| (0..40).all(|one| traits.always_fails(one) == (one == bad));
                let model = Model::new((0..).map(traits).find(is_only_bad).unwrap());
                let fates = engine
                    .run(&giving_up(&model)[option], keyed(&keys.repeat(40)))
                    .await;
                assert_eq!(fates[bad as usize].outcome.response_type(), FallBack);
                assert!(model.elapsed() < 100 * SECOND, "{:?}", model.elapsed());
                let (stored, diverted) = tally(&fates);
                // `divert_after` blames the partition, and with it the later messages of the key.
                let most = if option == 1 && keys == "a" && engine.batch_len > 1 {
                    20
                } else {
                    1
                };
                assert!(
                    diverted <= most,
                    "{engine:?} {bad} {keys} {option}: {diverted}"
                );
                assert_eq!(model.log().writes.len(), stored);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn under_poison_after_a_long_outage_costs_about_one_message_a_minute() {
    for engine in Engine::all_sizes() {
        for keys in [".", "a", "abcd"] {
            let model = Model::new(Traits {
                outages: vec![(Duration::ZERO..3600 * SECOND, Outage::Fails)],
                ..Traits::default()
            });
            let requests = keyed(&keys.repeat(600 / keys.len()));
            let (_, diverted) = tally(&engine.run(&giving_up(&model)[0], requests).await);
            assert!(diverted <= 60, "{engine:?}, {keys}: {diverted}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn with_neither_option_an_outage_diverts_nothing() {
    for engine in Engine::all_sizes() {
        let model = Model::new(Traits {
            per_call: MILLI,
            outages: vec![(50 * MILLI..3600 * SECOND, Outage::Fails)],
            ..Traits::default()
        });
        let sink = udsink::each(convert::i64, move |item| model.each(item));
        let fates = engine
            .run(&sink.partition_by(|item| item.value % 3), numbers(600))
            .await;
        assert_eq!(tally(&fates), (600, 0));
    }
}
