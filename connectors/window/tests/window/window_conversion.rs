//! Messages that do not convert: when they arrive, or later, after the program has changed.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::window::Cause::Count;
use udsink::window::{Closed, Window, Windowed};
use udsink::{BoxError, Datum, OnPoison, Skip, convert, testing};

use crate::window_rig::{Rig, secs, within};

const NEVER: u64 = 1_000_000;

fn number(datum: &Datum) -> Result<i64, BoxError> {
    match datum.value() {
        b"" => Err(Skip.into()),
        b"bug" => panic!("a bug"),
        text => Ok(str::from_utf8(text)?.trim().parse()?),
    }
}

/// Runs a program with this converter on the store. It gives the windows that were delivered, and
/// how many messages are left.
async fn deliver(
    dir: &Path,
    convert: impl Fn(&Datum) -> Result<i64, BoxError> + Send + Sync + 'static,
) -> (Vec<Vec<i64>>, u64) {
    let (windows, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move |window: Closed<i64>| {
        let mut items = window.items();
        let mut values = Vec::new();
        // It ignores errors, which must lose nothing.
        while let Ok(Some(item)) = items.next().await {
            values.push(item.value);
        }
        Ok(windows.send((window.len() == values.len() as u64).then_some(values))?)
    };
    let options = Windowed::options().backoff(secs(0), secs(0));
    let sink = options.open(dir, Window::count(NEVER), convert, handler);
    let sink = sink.await.unwrap();
    within("the flush", sink.flush()).await.unwrap();
    let left = sink.status().await.unwrap().messages;
    sink.stop().await;
    let windows = std::iter::from_fn(|| seen.try_recv().ok()).flatten();
    (windows.collect(), left)
}

#[tokio::test]
async fn a_message_that_does_not_convert_is_never_stored() {
    for (policy, answer) in [(OnPoison::Fallback, FallBack), (OnPoison::Retry, Failure)] {
        let options = Windowed::options().on_poison(policy);
        let rig = Rig::with(Window::count(2), options, tempfile::tempdir().unwrap()).await;
        let outcomes = testing::send(&rig.sink, [&b"a"[..], b"\xff", b"b"]).await;
        assert_eq!(outcomes.types(), [Success, answer, Success]);
        rig.expect(&[(1000, 1000, Count, "a b")]).await;
    }
}

#[tokio::test]
async fn a_skipped_message_is_acknowledged_and_never_stored() {
    let dir = tempfile::tempdir().unwrap();
    let sink = Windowed::open(&dir, Window::count(NEVER), number, async |_| Ok(()));
    let sink = sink.await.unwrap();
    let outcomes = testing::send(&sink, ["", "1", ""]).await;
    assert_eq!(outcomes.types(), [Success; 3]);
    assert_eq!(sink.status().await.unwrap().messages, 1);
}

#[tokio::test]
async fn poison_is_diverted_or_dropped_within_the_budget_which_a_stored_message_refills() {
    for policy in [OnPoison::Fallback, OnPoison::Drop] {
        let options = Windowed::options().on_poison(policy);
        let rig = Rig::with(Window::count(9), options, tempfile::tempdir().unwrap()).await;
        let given_up = async |len| {
            let outcomes = testing::send(&rig.sink, vec![&b"\xff"[..]; len]).await;
            outcomes
                .iter()
                .filter(|outcome| !outcome.is_failure())
                .count()
        };
        // It also grows by one each second.
        assert!((1000..1200).contains(&given_up(3000).await));
        rig.send(["a"]).await;
        assert_eq!(given_up(1000).await, 1000);
    }
}

#[tokio::test]
async fn messages_that_no_longer_convert_are_kept_and_the_others_are_delivered() {
    let rig = Rig::new(Window::count(NEVER)).await;
    // These fill several records and pages.
    let value = |n: i64| match n % 100 {
        0 => format!("#{n}"),
        _ => format!("{n:1000}"),
    };
    rig.send((0..1000).map(value)).await;
    rig.send(["", "bug"]).await;
    rig.sink.stop().await;

    let good: Vec<_> = (0..1000).filter(|n| n % 100 != 0).collect();
    assert_eq!(deliver(rig.dir.path(), number).await, (vec![good], 11));
    assert_eq!(deliver(rig.dir.path(), number).await, (vec![], 11));
    let with_hash = |datum: &Datum| Ok(convert::utf8(datum)?.trim_matches('#').parse()?);
    let rest: Vec<_> = (0..1000).step_by(100).collect();
    assert_eq!(deliver(rig.dir.path(), with_hash).await, (vec![rest], 1));
    assert_eq!(
        deliver(rig.dir.path(), |_| Err(Skip.into())).await,
        (vec![], 0)
    );
}

#[tokio::test]
async fn a_message_that_stops_converting_during_a_try_is_not_deleted_with_its_window() {
    let rig = Rig::new(Window::count(NEVER)).await;
    rig.send(["1", "2", "3"]).await;
    rig.sink.stop().await;
    let readings = AtomicU32::new(0);
    let only_once = move |datum: &Datum| match number(datum)? {
        2 if readings.fetch_add(1, SeqCst) > 0 => Err("it has expired".into()),
        number => Ok(number),
    };
    assert_eq!(
        deliver(rig.dir.path(), only_once).await,
        (vec![vec![1, 3]], 1)
    );
}

#[tokio::test]
async fn when_every_second_message_of_5000_is_bad_all_are_diverted_at_once_with_no_alarm() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let rig = Rig::new(Window::count(NEVER)).await;
    let batch = [&b"\xff"[..], b"good"].repeat(2500);
    let batch = batch
        .into_iter()
        .map(|value| testing::request(value).keys(["key"]));
    let types = testing::send(&rig.sink, batch).await.types();
    assert!(types == [FallBack, Success].repeat(2500));
    assert_eq!(rig.counts().await, [1, 0, 0, 2500]);

    let metrics = recorder.snapshotter().snapshot().into_vec();
    let is_alarm = |key: &metrics::Key| key.name() == "udsink_divert_budget_spent";
    let (.., alarm) = metrics
        .iter()
        .find(|(key, ..)| is_alarm(key.key()))
        .unwrap();
    assert_eq!(*alarm, DebugValue::Gauge(0.0.into()));
}
