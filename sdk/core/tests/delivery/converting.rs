//! Converters that fail for a while, or panic.

use tokio::time::Instant;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::convert::{self, Convert};
use udsink::testing::send;
use udsink::{BoxError, Datum, Item, Retry, Throttled, TimedOut};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_converter_that_is_throttled_or_times_out_is_retried_and_keeps_the_order() {
    let errors: [fn() -> BoxError; 2] = [
        || Throttled::new("429").into(),
        || TimedOut::new("504").into(),
    ];
    for (error, has_order_by) in errors.into_iter().zip([false, true]) {
        let start = Instant::now();
        let busy = convert::i64.and_then(move |number| {
            if number == 1 && start.elapsed() < 100 * SECOND {
                return Err(error());
            }
            Ok(number)
        });
        let rows = Log::new();
        let written = rows.clone();
        let mut sink = udsink::each(busy, async move |item: Item<i64>| {
            written.push(item.value);
            Ok(())
        });
        if has_order_by {
            sink = sink.order_by(|item| Some(item.value % 2));
        }
        let sink = sink.retry(Retry::default().poison_after(2));
        assert_eq!(
            tally(&Engine::USUAL.run(&sink, keyed("aaab")).await),
            (4, 0)
        );
        let expected = if has_order_by {
            [0, 1, 2, 3]
        } else {
            [0, 3, 1, 2]
        };
        assert_eq!(rows.get(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_converters_panic_gets_the_backoff_and_is_poison_under_poison_after() {
    let tries = Log::new();
    let sink = || {
        let tries = tries.clone();
        let convert = convert::from_fn(move |datum: &Datum| {
            if datum.value() == b"0" {
                tries.push(());
                explode();
            }
            Ok(())
        });
        udsink::batch(convert, async |_| Ok(()))
    };
    let start = Instant::now();
    assert_eq!(send(&sink(), numbers(2)).await.types(), [Failure, Success]);
    assert_eq!(start.elapsed(), 10 * SECOND);
    assert!((8..=12).contains(&tries.get().len()));

    let outcomes = send(&sink().retry(Retry::default().poison_after(5)), numbers(2)).await;
    assert_eq!(outcomes.types(), [FallBack, Success]);
    assert_eq!(outcomes[0].reason_kind(), Some("converter_panicked"));
}
