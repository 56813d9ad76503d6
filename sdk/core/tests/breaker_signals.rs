//! What an operator sees of an outage, a quota and a spent budget. The recorder and the subscriber are global, so this has a
//! process to itself.
#![cfg(feature = "metrics")]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder, Snapshotter};
use tokio::time::{Instant, sleep};
use udsink::{Poison, ResponseType::Success, Throttled, convert, testing};

/// The gauges, and the counts since the last reading.
fn read(metrics: &Snapshotter) -> BTreeMap<String, f64> {
    let all = metrics.snapshot().into_vec().into_iter();
    let of_the_sink =
        all.filter(|(key, ..)| key.key().labels().any(|label| label.value() == "orders"));
    let read = of_the_sink.filter_map(|(key, _, _, value)| match value {
        DebugValue::Counter(count) => Some((key.key().name().to_owned(), count as f64)),
        DebugValue::Gauge(level) => Some((key.key().name().to_owned(), level.0)),
        DebugValue::Histogram(_) => None,
    });
    read.collect()
}

#[tokio::test(start_paused = true)]
async fn lasting_faults_are_reported_and_a_quota_is_not() {
    let recorder = DebuggingRecorder::new();
    let metrics = recorder.snapshotter();
    recorder.install().unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_ansi(false);
    subscriber.with_writer(log.reopen().unwrap()).init();

    let (start, refusals) = (Instant::now(), Arc::new(AtomicU32::new(0)));
    let refused = refusals.clone();
    let sink = udsink::each(convert::bytes, async move |_| {
        if start.elapsed().as_secs() < 5 {
            refused.fetch_add(1, SeqCst);
            return Err(Throttled::new("down for repairs").into());
        }
        sleep(Duration::from_millis(2500)).await;
        Ok(())
    });
    let sink = sink.adaptive_concurrency(4).name("orders");
    let watch = async {
        sleep(Duration::from_millis(4999)).await;
        let outage = read(&metrics);
        // The next probe has started by then, and is not over.
        sleep(Duration::from_millis(2100)).await;
        (outage, read(&metrics))
    };
    let (outcomes, (outage, probing)) = tokio::join!(testing::send(&sink, ["a"; 4]), watch);
    assert_eq!(outcomes.types(), [Success; 4]);

    let refusals = f64::from(refusals.load(SeqCst));
    assert_eq!(outage["udsink_throttled_total"], refusals);
    assert_eq!(outage["udsink_delivery_retries_total"], refusals - 4.0);
    let gauges = [
        "udsink_breaker_open",
        "udsink_concurrency_limit",
        "udsink_calls_in_flight",
    ];
    let lowered = outage["udsink_concurrency_limit"];
    assert!((1.0..2.0).contains(&lowered));
    assert_eq!(gauges.map(|name| outage[name]), [1.0, lowered, 0.0]);
    assert_eq!(gauges.map(|name| probing[name]), [1.0, lowered, 1.0]);
    let after = read(&metrics);
    assert_eq!([after[gauges[0]], after[gauges[2]]], [0.0; 2]);
    assert!(after[gauges[1]] > lowered);

    // Ten calls are allowed in each second, and the rest are refused.
    let calls = Arc::new(AtomicU64::new(0));
    let sink = udsink::each(convert::bytes, async move |_| {
        let first_of_second = 10 * start.elapsed().as_secs();
        let number = calls.load(SeqCst).max(first_of_second);
        if number >= first_of_second + 10 {
            return Err(Throttled::new("429").into());
        }
        calls.store(number + 1, SeqCst);
        sleep(Duration::from_millis(5)).await;
        Ok(())
    });
    let outcomes = testing::send(&sink.adaptive_concurrency(64), ["a"; 500]).await;
    assert_eq!(outcomes.types(), [Success; 500]);

    let sink = udsink::each(convert::i64, async |item| match item.value {
        0 => Err(Poison::new("hunter2").kind("mapping").into()),
        _ => Ok(()),
    });
    let sink = sink.name("orders");
    testing::send(&sink, ["0"; 1003]).await;
    assert_eq!(read(&metrics)["udsink_divert_budget_spent"], 1.0);
    testing::send(&sink, ["1"]).await;
    assert_eq!(read(&metrics)["udsink_divert_budget_spent"], 0.0);

    let log = std::fs::read_to_string(log).unwrap();
    assert!(!log.contains("hunter2"));
    let lines = Vec::from_iter(log.lines().filter(|line| !line.contains(": poison ")));
    let [opened, closed, spent] = lines[..] else {
        panic!("{log}")
    };
    assert!(opened.contains("the breaker opened") && opened.contains("down for repairs"));
    assert!(closed.contains("the breaker closed") && closed.contains("orders"));
    assert!(spent.contains("`mapping`") && spent.contains("UDSINK_DIVERT_LIMIT"));
}
