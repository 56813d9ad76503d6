//! One stream of an engine that retries without end, with a backoff.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use udsink::ResponseType::{FallBack, Success};
use udsink::testing::Request;
use udsink::{Context, Datum, Outcome, Sinker};

use crate::model::{MILLI, SECOND};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Engine {
    pub(crate) batch_len: usize,
    /// The first backoff, which doubles, and the longest.
    pub(crate) backoff: (Duration, Duration),
}

/// What became of a message.
#[derive(Debug, Clone)]
pub(crate) struct Fate {
    pub(crate) outcome: Outcome,
    pub(crate) tries: u32,
    /// When its batch first came.
    pub(crate) came: Instant,
    /// When its last try began and ended.
    pub(crate) last_try: (Instant, Instant),
}

impl Engine {
    /// As the examples' manifests set it up.
    pub(crate) const USUAL: Self = Self {
        batch_len: 500,
        backoff: (Duration::from_millis(500), Duration::from_secs(10)),
    };
    /// With no `retryStrategy`.
    pub(crate) const HASTY: Self = Self {
        batch_len: 500,
        backoff: (MILLI, MILLI),
    };

    /// The usual engine with batches of each size that the driver must cope with.
    pub(crate) fn all_sizes() -> [Self; 4] {
        [1, 20, 500, 5000].map(|batch_len| Self {
            batch_len,
            ..Self::USUAL
        })
    }

    /// Delivers the messages. It panics if that takes a day.
    pub(crate) async fn run(
        self,
        sink: &(impl Sinker + Sync + ?Sized),
        requests: impl IntoIterator<Item = Request>,
    ) -> Vec<Fate> {
        let run = timeout(86_400 * SECOND, self.run_unbounded(sink, requests));
        run.await.expect("the stream is stuck")
    }

    pub(crate) async fn run_unbounded(
        self,
        sink: &(impl Sinker + Sync + ?Sized),
        requests: impl IntoIterator<Item = Request>,
    ) -> Vec<Fate> {
        // A backoff's jitter comes from the id, so fixed ids make a run repeat itself.
        let numbered = |(index, request): (usize, Request)| request.id(index.to_string()).into();
        let datums: Vec<Datum> = requests.into_iter().enumerate().map(numbered).collect();
        let (context, mut fates) = (Context::default(), vec![None; datums.len()]);
        for batch in Vec::from_iter(0..datums.len()).chunks(self.batch_len) {
            let (mut open, mut backoff) = (batch.to_vec(), self.backoff.0);
            let came = Instant::now();
            for tries in 1.. {
                let sent = open.iter().map(|&index| datums[index].clone()).collect();
                let start = Instant::now();
                let outcomes = sink.sink_datums(context.datums(sent)).await;
                assert_eq!(outcomes.len(), open.len());
                for (&index, outcome) in open.iter().zip(outcomes) {
                    fates[index] = (!outcome.is_failure()).then(|| Fate {
                        outcome,
                        tries,
                        came,
                        last_try: (start, Instant::now()),
                    });
                }
                open.retain(|&index| fates[index].is_none());
                if open.is_empty() {
                    break;
                }
                sleep(backoff).await;
                backoff = (backoff * 2).min(self.backoff.1);
            }
        }
        fates.into_iter().flatten().collect()
    }
}

/// How many messages were stored, and how many diverted.
pub(crate) fn tally(fates: &[Fate]) -> (usize, usize) {
    let count = |wanted| {
        let types = fates.iter().map(|fate| fate.outcome.response_type());
        types.filter(|&found| found == wanted).count()
    };
    (count(Success), count(FallBack))
}

/// Checks that every message was stored, and that none went back to the engine.
#[track_caller]
pub(crate) fn assert_stored_at_once(fates: &[Fate]) {
    assert_eq!(tally(fates), (fates.len(), 0));
    assert_eq!(fates.iter().filter(|fate| fate.tries > 1).count(), 0);
}
