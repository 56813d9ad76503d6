//! What every sink does with the messages that it does not write: the budget, and `Skip`.

use tempfile::tempdir;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::connector::guarded;
use udsink::sinks::{Csv, Files, Format, Stdout};
use udsink::{BoxError, BoxSinker, Context, Datum, OnPoison, Retry, Skip, convert, testing};

use crate::scratch::{in_child, keyed, pass_in_child, store, texts};

/// Until the result is dropped, time stands still: a blocking task keeps tokio from skipping ahead.
fn stop_time() -> impl Drop {
    tokio::time::pause();
    let (running, mut stopped) = tokio::sync::mpsc::channel::<()>(1);
    tokio::task::spawn_blocking(move || stopped.blocking_recv());
    Box::new(running)
}

fn encoder() -> impl Fn(&Datum) -> Result<String, BoxError> {
    convert::from_fn(|datum| {
        if datum.value().is_empty() {
            return Err(Skip.into());
        }
        Ok(convert::i64(datum)?.to_string())
    })
}

/// In a child, which keeps `Stdout`'s lines out of the test runner's.
#[tokio::test]
async fn the_budget_runs_out_and_only_a_stored_message_fills_it() {
    let Some(dir) = in_child() else {
        return pass_in_child("unset UDSINK_DIVERT_LIMIT", tempdir().unwrap().path());
    };
    let _stopped = stop_time();
    // Only a sink that is stopping does not wait for its budget.
    let (stopping, stop) = Context::stoppable();
    stop.stop();
    for (policy, diverted) in [(OnPoison::Fallback, FallBack), (OnPoison::Drop, Success)] {
        let files = || {
            Files::by_key(&dir, Format::Lines)
                .unwrap()
                .encoder(encoder())
        };
        let sinks: [BoxSinker; 3] = [
            Box::new(files().on_poison(policy)),
            Box::new(files().latest_only().on_poison(policy)),
            Box::new(Stdout::new(encoder()).on_poison(policy)),
        ];
        for sink in sinks {
            for _ in 0..2 {
                let types = testing::send(&sink, ["s3cret"; 1000]).await.types();
                assert_eq!(types, [diverted; 1000]);
                // A skipped message needs no budget, and does not show that the sink works.
                store(&sink, [""]).await;
                let bad = vec![testing::request("s3cret").into()];
                let outcomes = guarded(&sink, &stopping, bad).await;
                let error = outcomes[0].error().unwrap();
                assert!(error.contains("invalid_number") && error.contains("UDSINK_DIVERT_LIMIT"));
                store(&sink, ["7"]).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rows_that_fit_no_header_use_the_budget_that_the_operator_sets() {
    let Some(dir) = in_child() else {
        return pass_in_child("export UDSINK_DIVERT_LIMIT=2", tempdir().unwrap().path());
    };
    let csv = Csv::new().columns(["id"]);
    let sink = Files::by_key(&dir, csv).unwrap().on_poison(OnPoison::Drop);
    // With no wait, no time passes in which the budget could grow.
    let sink = sink.retry(Retry::default().hold_limit(std::time::Duration::ZERO));
    let wrong = r#"{"s3cret":1}"#;
    store(&sink, [wrong; 2]).await;
    let outcomes = testing::send(&sink, [wrong]).await;
    let error = outcomes[0].error().unwrap();
    assert!(error.contains("unknown_column") && !error.contains("s3cret"));

    // A write that fails fills nothing.
    std::fs::create_dir(dir.join("blocked.csv")).unwrap();
    let good = |key| [keyed(&[key], r#"{"id":1}"#)];
    assert_eq!(
        testing::send(&sink, good("blocked")).await.types(),
        [Failure]
    );
    assert_eq!(testing::send(&sink, [wrong]).await.types(), [Failure]);
    store(&sink, good("free")).await;
    store(&sink, [wrong; 2]).await;
}

#[tokio::test]
async fn when_every_second_message_of_5000_is_bad_all_are_diverted_at_once_with_no_alarm() {
    let Some(dir) = in_child() else {
        return pass_in_child("unset UDSINK_DIVERT_LIMIT", tempdir().unwrap().path());
    };
    let log = dir.join("log");
    let file = std::fs::File::create(&log).unwrap();
    tracing_subscriber::fmt().with_writer(file).init();
    // With time standing still, a wait of any length would hang the test.
    let _stopped = stop_time();
    let csv = || Files::single(dir.join("out.csv"), Csv::new().columns(["id"])).unwrap();
    let by_key = Files::by_key(&dir, Format::JsonLines).unwrap();
    let sinks: [(BoxSinker, _); 4] = [
        (Box::new(csv()), "not JSON"),
        // This one converts, and is refused only at its file's header.
        (Box::new(csv()), r#"{"other":1}"#),
        (Box::new(by_key), "not JSON"),
        (
            Box::new(Stdout::new(|datum: &Datum| {
                convert::json::<serde_json::Value>(datum).map(|_| "")
            })),
            "not JSON",
        ),
    ];
    for (sink, bad) in sinks {
        let batch = [bad, r#"{"id":1}"#].repeat(2500);
        let batch = batch.into_iter().map(|value| keyed(&["key"], value));
        let types = testing::send(&sink, batch).await.types();
        assert!(types == [FallBack, Success].repeat(2500), "{bad}");
    }
    let read = |name| std::fs::read_to_string(dir.join(name)).unwrap();
    assert_eq!(read("out.csv").lines().count(), 1 + 2 * 2500);
    assert_eq!(read("key.jsonl").lines().count(), 2500);
    let said = read("log");
    assert!(
        said.contains("invalid_json") && !said.contains("budget"),
        "{said}"
    );
}

#[tokio::test(start_paused = true)]
async fn poison_that_is_retried_lets_no_later_row_of_its_key_ahead() {
    let dir = tempdir().unwrap();
    let sink = Files::single(dir.path().join("out"), Csv::new().columns(["id"])).unwrap();
    let sink = sink.on_poison(OnPoison::Retry);
    let batch = [r#"{"id":1}"#, r#"{"other":2}"#, r#"{"id":3}"#];
    let outcomes = testing::send(&sink, batch.map(|value| keyed(&["a"], value))).await;
    assert_eq!(outcomes.types(), [Success, Failure, Failure]);
    assert_eq!(texts(&dir), ["id\n1\n"]);
}

#[tokio::test]
async fn a_skipped_message_is_not_written_and_replaces_nothing() {
    let dir = tempdir().unwrap();
    let open = |name| {
        Files::single(dir.path().join(name), Format::Lines)
            .unwrap()
            .encoder(encoder())
    };
    store(&open("all"), ["1", "", "2", ""]).await;
    store(&open("latest").latest_only(), ["1", "", "2", ""]).await;
    assert_eq!(texts(&dir), ["1\n2\n", "2\n"]);
}
