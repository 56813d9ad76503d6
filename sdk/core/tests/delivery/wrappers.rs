//! A wrapper never makes an inner sink write an older message after a newer one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use tokio::time::Instant;
use udsink::testing::request;
use udsink::{BoxSinker, FanOut, Item, Router, Unmatched, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

fn wrapped(inner: impl Fn() -> BoxSinker) -> [BoxSinker; 5] {
    let other = || udsink::batch(convert::bytes, async |_| Ok(()));
    [
        inner(),
        Box::new(Router::new(Unmatched::Retry).route_if(|_| true, inner())),
        Box::new(FanOut::new(inner()).required(other())),
        Box::new(udsink::layered(inner())),
        Box::new(
            udsink::layered(inner())
                .chunks(2, usize::MAX)
                .concurrency(4),
        ),
    ]
}

#[tokio::test(start_paused = true)]
async fn an_inner_sink_keeps_its_own_order() {
    for engine in Engine::all_sizes() {
        for (wrapper, unconverted) in (0..5).flat_map(|wrapper| [(wrapper, 0), (wrapper, 1100)]) {
            let (rows, start) = (Log::new(), Instant::now());
            let inner = || -> BoxSinker {
                let rows = rows.clone();
                let sink = udsink::each(convert::json, async move |write: Item<(char, i64)>| {
                    if write.value.0 == 'x' && start.elapsed() < 15 * SECOND {
                        return Err("the row is locked".into());
                    }
                    rows.push(write.value);
                    Ok(())
                });
                Box::new(sink.order_by(|write| Some(write.value.0)))
            };
            let writes = [
                ("ann", r#"["x",1]"#),
                ("ann", r#"["y",1]"#),
                ("bob", r#"["y",2]"#),
            ];
            let all = std::iter::repeat_n(("ann", "bad"), unconverted).chain(writes);
            let requests = all.map(|(key, value)| request(value).keys([key]));
            let fates = engine.run(&wrapped(inner)[wrapper], requests).await;
            assert_eq!(tally(&fates), (3, unconverted));
            let of_y = Vec::from_iter(rows.get().into_iter().filter(|row| row.0 == 'y'));
            assert_eq!(of_y, [('y', 1), ('y', 2)], "{engine:?}, wrapper {wrapper}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_takes_two_unreliable_routes_is_written_in_order() {
    for seed in 0..200 {
        let (rows, calls) = (Log::new(), Arc::new(AtomicU32::new(0)));
        let route = || {
            let (rows, calls) = (rows.clone(), calls.clone());
            let sink = udsink::each(convert::i64, async move |item: Item<i64>| {
                if roll((seed, calls.fetch_add(1, SeqCst))) < 0.2 {
                    return Err("500".into());
                }
                rows.push(item.value);
                Ok(())
            });
            if seed % 2 == 0 { sink } else { sink.no_retry() }
        };
        let router = Router::new(Unmatched::Retry)
            .route_if(move |datum| roll((seed, datum.value())) < 0.5, route())
            .route_if(|_| true, route());
        let engine = Engine::all_sizes()[seed / 2 % 4];
        engine.run(&router, keyed(&"a".repeat(30))).await;
        assert_eq!(rows.get(), Vec::from_iter(0..30));
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_branch_gets_each_message_once_while_the_other_fails() {
    for engine in Engine::all_sizes() {
        let start = Instant::now();
        let failing = udsink::each(convert::i64, async move |item: Item<i64>| {
            if item.value == 1 && start.elapsed() < 15 * SECOND {
                return Err("down".into());
            }
            Ok(())
        });
        let (healthy, rows) = accepting();
        let sink = udsink::layered(FanOut::new(healthy).required(failing.unordered()));
        assert_eq!(tally(&engine.run(&sink, keyed("aaaa")).await), (4, 0));
        assert_eq!(rows.get(), [0, 1, 2, 3]);
    }
}
