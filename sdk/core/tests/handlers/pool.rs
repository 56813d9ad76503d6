use std::time::Duration;

use tokio::time::Instant;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::adapter::Pool;
use udsink::testing::{request, send};
use udsink::{BoxError, Datum, Grouping, Throttled, Worker, convert};

use crate::support::*;

const FAILS: &str = "-1";
const PANICS: &str = "-2";
const SPOILS_THE_FLUSH: &str = "-3";

struct Buffered {
    number: usize,
    buffer: Vec<i64>,
    stored: Log<(usize, i64)>,
}

impl Worker for Buffered {
    async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
        match convert::i64(datum)? {
            -1 => return Err("down".into()),
            -2 => explode(),
            value => self.buffer.push(value),
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        if self.buffer.contains(&-3) {
            return Err("cannot flush".into());
        }
        self.stored
            .extend(self.buffer.drain(..).map(|value| (self.number, value)));
        Ok(())
    }
}

struct Rig {
    pool: Pool<Buffered>,
    stored: Log<(usize, i64)>,
    built: Log<usize>,
}

impl Rig {
    fn new(size: usize, grouping: Grouping) -> Self {
        let (stored, built) = (Log::new(), Log::new());
        let logs = (stored.clone(), built.clone());
        let pool = udsink::pool(size, grouping, async move |number| {
            logs.1.push(number);
            Ok(Buffered {
                number,
                buffer: Vec::new(),
                stored: logs.0,
            })
        });
        Self {
            pool: pool.no_retry(),
            stored,
            built,
        }
    }

    fn of(&self, worker: usize) -> Vec<i64> {
        let stored = self.stored.get().into_iter();
        stored
            .filter(|entry| entry.0 == worker)
            .map(|entry| entry.1)
            .collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_has_a_home_that_never_changes() {
    let rig = Rig::new(4, Grouping::Key);
    for _ in 0..2 {
        let requests = numbers(8)
            .zip(0..)
            .map(|(request, user)| request.keys([format!("user-{user}")]));
        send(&rig.pool, requests).await;
    }
    let mut stored = rig.stored.get();
    stored.sort_by_key(|entry| entry.1);
    stored.dedup();
    assert_eq!(
        stored.iter().map(|entry| entry.0).collect::<Vec<_>>(),
        [2, 0, 2, 3, 1, 2, 3, 0]
    );
    assert_eq!(rig.built.get().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn round_robin_goes_on_across_batches_and_keeps_a_key_together() {
    let rig = Rig::new(3, Grouping::RoundRobin);
    send(&rig.pool, keyed("a..a.")).await;
    send(&rig.pool, keyed("a")).await;
    assert_eq!(
        [rig.of(0), rig.of(1), rig.of(2)],
        [vec![0, 3, 4], vec![1, 0], vec![2]]
    );
}

#[tokio::test(start_paused = true)]
async fn all_means_every_worker() {
    let rig = Rig::new(2, Grouping::All);
    assert_eq!(send(&rig.pool, numbers(2)).await.types(), [Success; 2]);
    assert_eq!([rig.of(0), rig.of(1)], [[0, 1], [0, 1]]);
}

#[tokio::test(start_paused = true)]
async fn a_keys_later_message_is_retried_with_one_that_a_flush_lost() {
    let requests = [SPOILS_THE_FLUSH, "x"].map(|value| request(value).keys(["a"]));
    let outcomes = send(&Rig::new(2, Grouping::All).pool, requests).await;
    assert_eq!(outcomes.types(), [Failure; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_holds_back_its_key_and_poison_does_not() {
    let rig = Rig::new(1, Grouping::Key);
    let requests = [("1", "a"), (FAILS, "a"), ("2", "a"), ("x", "b"), ("3", "b")];
    let outcomes = send(
        &rig.pool,
        requests.map(|(value, key)| request(value).keys([key])),
    )
    .await;
    assert_eq!(
        outcomes.types(),
        [Success, Failure, Failure, FallBack, Success]
    );
    assert_eq!((rig.of(0), rig.built.get()), (vec![1, 3], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_acknowledged_without_a_flush() {
    let rig = Rig::new(1, Grouping::Key);
    assert_eq!(
        send(&rig.pool, ["1", SPOILS_THE_FLUSH]).await.types(),
        [Failure; 2]
    );
    assert_eq!(send(&rig.pool, ["2"]).await.types(), [Success]);
    assert_eq!((rig.of(0), rig.built.get()), (vec![2], vec![0, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_panics_is_rebuilt_and_only_the_culprit_fails() {
    let rig = Rig::new(1, Grouping::Key);
    let outcomes = send(&rig.pool, ["1", "2", PANICS, "3", PANICS]).await;
    assert_eq!(
        outcomes.types(),
        [Success, Success, Failure, Success, Failure]
    );
    assert_eq!((rig.of(0), rig.built.get()), (vec![1, 2, 3], vec![0; 5]));
}

#[tokio::test(start_paused = true)]
async fn a_factorys_error_is_retried_even_if_it_is_poison() {
    let pool: Pool<Buffered> = udsink::pool(0, Grouping::Key, async |_| {
        Err(udsink::Poison::new("no").into())
    });
    assert_eq!(send(&pool, numbers(2)).await.types(), [Failure; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_hears_of_the_stop() {
    struct Waiting(udsink::Context);
    impl Worker for Waiting {
        fn set_context(&mut self, context: &udsink::Context) {
            self.0 = context.clone();
        }

        async fn write(&mut self, _: &Datum) -> Result<(), BoxError> {
            self.0.stopping().await;
            Err("stopping".into())
        }

        async fn flush(&mut self) -> Result<(), BoxError> {
            Ok(())
        }
    }
    let pool = udsink::pool(1, Grouping::Key, async |_| Ok(Waiting(Default::default())));
    let (context, handle) = udsink::Context::stoppable();
    handle.stop();
    let outcomes =
        udsink::Sinker::sink_datums(&pool, context.datums(vec![request("1").into()])).await;
    assert_eq!(outcomes[0].error(), Some("stopping"));
}

#[tokio::test(start_paused = true)]
async fn a_factory_that_keeps_failing_backs_off_and_round_robin_passes_it_over() {
    for (grouping, expected, most) in [
        (Grouping::RoundRobin, Success, 1),
        (Grouping::All, Failure, 20),
    ] {
        let built = Log::new();
        let log = built.clone();
        let pool = udsink::pool(2, grouping, async move |number| {
            if number == 1 {
                log.push(());
                return Err("no connection".into());
            }
            Ok(Buffered {
                number,
                buffer: Vec::new(),
                stored: Log::new(),
            })
        });
        assert_eq!(send(&pool, numbers(4)).await.types(), [expected; 4]);
        assert!((1..=most).contains(&built.get().len()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_workers_retry_after_is_kept_to() {
    /// Asks for a pause in its first write or flush, and logs the second at which each succeeds.
    struct Busy(bool, Instant, Log<u64>);
    impl Busy {
        fn call(&self, is_flush: bool) -> Result<(), BoxError> {
            match (is_flush == self.0, self.1.elapsed()) {
                (false, _) => Ok(()),
                (true, Duration::ZERO) => Err(Throttled::new("429")
                    .retry_after(Duration::from_secs(3))
                    .into()),
                (true, time) => {
                    self.2.push(time.as_secs());
                    Ok(())
                }
            }
        }
    }
    impl Worker for Busy {
        async fn write(&mut self, _: &Datum) -> Result<(), BoxError> {
            self.call(false)
        }

        async fn flush(&mut self) -> Result<(), BoxError> {
            self.call(true)
        }
    }
    for is_flush in [false, true] {
        let (start, seconds) = (Instant::now(), Log::new());
        let log = seconds.clone();
        let pool = udsink::pool(1, Grouping::Key, async move |_| {
            Ok(Busy(is_flush, start, log))
        });
        assert_eq!(send(&udsink::layered(pool), ["1"]).await.types(), [Success]);
        assert_eq!(seconds.get(), [3]);
    }
}
