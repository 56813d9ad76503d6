//! A handler in front of another sinker.

use tokio::time::Instant;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::{self, request, send};
use udsink::{Batch, BoxError, Datum, Item, Poison, SinkRequest, Sinker, Skip, Throttled, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

/// A stage that adds 1,000 to each number, in calls of 64, and logs those calls.
fn adding(next: impl Sinker + Send + Sync + 'static) -> (impl Sinker + Send + Sync, Log<usize>) {
    let log = Log::new();
    let calls = log.clone();
    let stage = udsink::stage(convert::i64, async move |batch: Batch<i64>| {
        calls.push(batch.len());
        Ok(Vec::from_iter(
            batch.values().map(|number| (number + 1000).to_string()),
        ))
    });
    (stage.chunks(64, usize::MAX).then(next), log)
}

#[tokio::test(start_paused = true)]
async fn the_handler_sees_each_message_once_whatever_the_next_sinker_does() {
    let model = Model::new(Traits {
        per_call: 10 * MILLI,
        poison: 0.01,
        stray_failures: 0.05,
        outages: vec![(100 * MILLI..45 * SECOND, Outage::Fails)],
        ..Traits::default()
    });
    let store = model.clone();
    let (sink, calls) = adding(udsink::batch(convert::i64, move |batch| store.batch(batch)));
    let fates = Engine::USUAL.run(&sink, keyed(&"abcd".repeat(500))).await;
    assert_eq!((calls.get().len(), calls.get().iter().sum()), (32, 2000));
    assert!(fates.iter().any(|fate| fate.tries > 1));
    let good = (1000..3000).filter(|&number| !model.traits.is_poison(number));
    assert_eq!(model.log().stored, good.collect());
    assert_eq!(tally(&fates).0, model.log().stored.len());
}

#[tokio::test(start_paused = true)]
async fn a_message_keeps_all_but_its_value_through_nested_stages() {
    let seen = Log::new();
    let datums = seen.clone();
    let last = udsink::each(convert::i64, async move |item: Item<i64>| {
        datums.push(item.datum);
        Ok(())
    });
    let (sink, _) = adding(adding(last).0);
    let original = request("7")
        .keys(["a", "b"])
        .header("shop", "north")
        .retry_count(2);
    send(&sink, [original.clone()]).await;
    let (original, staged) = (Datum::from(original), seen.get().remove(0));
    assert_eq!(staged.value(), b"2007");
    assert_eq!(staged.id(), original.id());
    assert_eq!(staged.key_path(), "a/b");
    assert_eq!(staged.header("shop"), Some("north"));
    assert_eq!(staged.event_time(), original.event_time());
    assert_eq!(staged.retry_count(), Some(2));
    assert_eq!(staged.identity(), original.identity());
    assert_eq!(SinkRequest::from(staged).identity(), original.identity());
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_has_the_original_value() {
    let refusing = udsink::each(convert::i64, async |_| {
        Err::<(), _>(Poison::new("no").into())
    });
    let deliveries = testing::Engine::new(adding(refusing).0).run(["7"]).await;
    let letter = deliveries[0].forwarded.as_ref().unwrap();
    assert_eq!(
        (letter.value(), letter.fallback_reason()),
        (&b"7"[..], Some("no"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_handler_fails_holds_back_the_later_ones() {
    let (seen, start) = (Log::new(), Instant::now());
    let handled = seen.clone();
    let stage = udsink::stage(convert::i64, async move |batch: Batch<i64>| {
        let value = |&number: &i64| -> Result<String, BoxError> {
            match number {
                1 => Err(Poison::new("bad").into()),
                2 => Err(Skip.into()),
                3 if start.elapsed() < 15 * SECOND => Err(Throttled::new("429").into()),
                _ => Ok(number.to_string()).inspect(|_| handled.push(number)),
            }
        };
        Ok(Vec::from_iter(batch.values().map(value)))
    });
    let (next, rows) = accepting();
    let sink = stage.then(next);
    let requests = keyed("aaaaab");
    let types = send(&sink, requests.clone()).await.types();
    assert_eq!(
        types,
        [Success, FallBack, Success, Failure, Failure, Failure]
    );
    assert_eq!(
        send(&sink, requests[3..].to_vec()).await.types(),
        [Success; 3]
    );
    assert_eq!(rows.get(), [0, 3, 4, 5]);
    assert_eq!(seen.get(), [0, 4, 5, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_number_of_values_passes_nothing_on() {
    let stage = udsink::stage(convert::i64, async |_| Ok(vec![String::from("1")]));
    let (next, rows) = accepting();
    let batch = Vec::from_iter(numbers(2).map(Datum::from));
    let outcomes = stage.no_retry().then(next).sink_datums(batch.into()).await;
    assert_eq!((outcomes.types(), rows.get()), (vec![Failure; 2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn stages_close_in_order() {
    let closed = Log::new();
    let note = |name: &'static str| {
        let closed = closed.clone();
        async move || closed.push(name)
    };
    let stage = || udsink::stage(convert::bytes, async |_| Ok(Vec::<String>::new()));
    let last = udsink::batch(convert::bytes, async |_| Ok(())).on_close(note("sink"));
    let second = stage().on_close(note("second")).then(last);
    stage()
        .on_close(note("first"))
        .then(second)
        .close_sink()
        .await;
    assert_eq!(closed.get(), ["first", "second", "sink"]);
}
