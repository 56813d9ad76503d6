use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tower::ServiceBuilder;
use udsink::ResponseType::Success;
use udsink::testing::send;
use udsink::{
    BoxError, BoxSinker, Datum, FanOut, Grouping, Router, Sinker, Unmatched, Worker, convert,
};

use crate::support::*;

fn closing(log: &Log<u8>, name: u8) -> impl Sinker + Send + Sync + use<> {
    let log = log.clone();
    udsink::each(convert::bytes, async |_| Ok(())).on_close(async move || {
        sleep(Duration::from_millis(name.into())).await;
        log.push(name);
    })
}

struct Closing(Log<u8>);

impl Worker for Closing {
    async fn write(&mut self, _: &Datum) -> Result<(), BoxError> {
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    async fn close_worker(&mut self) {
        self.0.push(0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_hook_reaches_every_sinker_twice_over_and_all_still_work() {
    let log = Log::new();
    let layers = ServiceBuilder::new()
        .load_shed()
        .concurrency_limit(1)
        .timeout(Duration::from_secs(1));
    let pool = udsink::pool(1, Grouping::Key, {
        let log = log.clone();
        async move |_| Ok(Closing(log))
    });
    let panicking = udsink::batch(convert::bytes, async |_| Ok(())).on_close(async || explode());
    let router = Router::new(Unmatched::Retry)
        .route_if(|_| true, pool)
        .route_if(|_| true, panicking)
        .route_if(|_| true, Box::new(closing(&log, 1)) as BoxSinker);
    let sink = FanOut::new(router)
        .required(Arc::new(closing(&log, 2)))
        .best_effort(closing(&log, 3));
    let sink = udsink::layered(sink).layer(layers);
    for round in 1..=2 {
        assert_eq!(send(&sink, ["x"]).await.types(), [Success]);
        sink.close_sink().await;
        assert_eq!(log.get(), [0, 1, 2, 3].repeat(round));
    }
}
