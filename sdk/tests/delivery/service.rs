use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use udsink::testing::{Delivery, Engine, Fate, OnFailure, Request};
use udsink::{BoxError, Item, Retry, Sinker, Throttled, convert};

pub(crate) const LATENCY: Duration = Duration::from_millis(50);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// Takes so many calls at once, and refuses more after a millisecond.
#[derive(Clone)]
pub(crate) struct Service {
    start: Instant,
    /// The slots at a time since the start. None is an outage.
    slots: fn(Duration) -> usize,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    in_flight: usize,
    /// The time and the value of each call.
    pub(crate) stored: Vec<(Duration, i64)>,
    pub(crate) refused: Vec<(Duration, i64)>,
}

impl Service {
    pub(crate) fn new(slots: fn(Duration) -> usize) -> Self {
        Self {
            start: Instant::now(),
            slots,
            state: Arc::default(),
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) async fn call(self, item: Item<i64>) -> Result<(), BoxError> {
        let now = self.elapsed();
        if self.state().in_flight >= (self.slots)(now) {
            self.state().refused.push((now, item.value));
            sleep(Duration::from_millis(1)).await;
            return Err(Throttled::new("no free slot").into());
        }
        self.state().in_flight += 1;
        sleep(LATENCY).await;
        let mut state = self.state();
        state.in_flight -= 1;
        state.stored.push((now, item.value));
        Ok(())
    }

    /// A sink with no tuning.
    pub(crate) fn sink(&self) -> impl Sinker + Send + Sync + use<> {
        let service = self.clone();
        udsink::each(convert::i64, move |item| service.call(item))
            .adaptive_concurrency(256)
            .retry(Retry::default())
    }

    /// The share of the capacity that was used between two times.
    pub(crate) fn used(&self, from: Duration, to: Duration) -> f64 {
        let state = self.state();
        let calls = state
            .stored
            .iter()
            .filter(|call| (from..to).contains(&call.0));
        calls.count() as f64 / ((self.slots)(from) as f64 * (to - from).div_duration_f64(LATENCY))
    }

    pub(crate) fn refused_share(&self) -> f64 {
        let state = self.state();
        state.refused.len() as f64 / (state.refused.len() + state.stored.len()) as f64
    }
}

/// Runs an engine that gives up after `retries`, and checks that it gave nothing up.
pub(crate) async fn deliver_all(
    sink: impl Sinker + Send + Sync + 'static,
    retries: u32,
    requests: impl IntoIterator<Item = Request>,
) -> Vec<Delivery> {
    let engine = Engine::new(sink)
        .retries(retries)
        .on_failure(OnFailure::Drop);
    let deliveries = engine.run(requests).await;
    let unstored = deliveries
        .iter()
        .filter(|delivery| delivery.fate != Fate::Success);
    assert_eq!(unstored.count(), 0);
    deliveries
}
