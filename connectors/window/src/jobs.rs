use std::{num::NonZero, sync::Arc, thread, time::Duration};

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tracing::Instrument;
use udsink_core::connector::{catch_panic, describe, warn_throttled};
use udsink_core::{BoxError, ErrorClass};

use super::{backoff::Backoff, clock::Clock};

/// One try at one part of a window.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Job<J> {
    /// The name that the split gave it.
    pub name: String,
    /// The window's id, `/` and the name. It is the same on every try, even after a restart.
    pub key: String,
    /// What the split gave it to work on.
    pub input: J,
    /// Which try this is, from 1. It starts again when the whole window is retried.
    pub attempt: u32,
}

/// How [`split_reduce`](super::split_reduce) runs its jobs.
#[derive(Debug, Clone)]
#[must_use]
pub struct Jobs {
    pub(super) concurrency: usize,
    timeout: Duration,
    retries: u32,
    backoff: Backoff,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            concurrency: thread::available_parallelism().map_or(1, NonZero::get),
            timeout: Duration::from_secs(600),
            retries: 3,
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(10)),
        }
    }
}

impl Jobs {
    /// Runs up to `limit` jobs at once: one for each core by default, and from 1 to 1,024.
    pub fn concurrency(mut self, limit: usize) -> Self {
        self.concurrency = limit.clamp(1, 1024);
        self
    }

    /// Gives up on a try after this long: 10 minutes by default.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Sets how often a failed job is tried again before its window fails: 3 by default.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Sets how long a failed job waits before its next try. The wait starts at `first` and doubles
    /// up to `longest`: 100 ms and 10 s by default. A [`Throttled`](udsink_core::Throttled) error
    /// can ask for longer, [as for a window](super::Options::backoff).
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff::new(first, longest);
        self
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the job {key:?} failed on try {attempt}")]
struct Failed {
    key: String,
    attempt: u32,
    source: BoxError,
}

/// Runs jobs, each on a thread of its own. Tokio's blocking pool would not do, because a runtime
/// that shuts down waits for it.
#[derive(Debug)]
pub(super) struct Runner {
    pub(super) jobs: Jobs,
    /// A job that computes past its time-out cannot be stopped, and keeps its thread. So there are
    /// twice as many threads as the concurrency.
    threads: Arc<Semaphore>,
}

impl Runner {
    pub(super) fn new(jobs: Jobs) -> Self {
        let threads = Arc::new(Semaphore::new(2 * jobs.concurrency));
        Self { jobs, threads }
    }

    /// Tries a job until it succeeds, is poison or is out of retries.
    pub(super) async fn run<J, R, F, Fut>(
        &self,
        clock: &Clock,
        work: F,
        mut job: Job<J>,
    ) -> Result<(String, R), BoxError>
    where
        J: Clone + Send + 'static,
        R: Send + 'static,
        F: FnOnce(Job<J>) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result<R, BoxError>>,
    {
        let limit = self.jobs.timeout;
        loop {
            let work = work.clone();
            let copy = job.clone();
            let timeout = clock.sleep(limit);
            let result = tokio::select! {
                biased;
                result = self.on_thread(move || work(copy)) => result,
                () = timeout => Err(format!("it timed out after {limit:?}, which `Jobs::timeout` sets").into()),
            };
            let error = match result {
                Ok(result) => return Ok((job.name, result)),
                Err(source) => Failed {
                    key: job.key.clone(),
                    attempt: job.attempt,
                    source,
                },
            };
            if ErrorClass::of(&error) == ErrorClass::Poison || job.attempt > self.jobs.retries {
                return Err(error.into());
            }
            warn_throttled!(error = describe(&error), "a job will be retried");
            let wait = self.jobs.backoff.wait_after(&error, job.attempt, &job.key);
            clock.sleep(wait).await;
            job.attempt = job.attempt.saturating_add(1);
        }
    }

    /// Dropping this future cancels the job at its next `await`.
    async fn on_thread<R: Send + 'static, Fut: Future<Output = Result<R, BoxError>>>(
        &self,
        work: impl FnOnce() -> Fut + Send + 'static,
    ) -> Result<R, BoxError> {
        let permit = self.threads.clone().acquire_owned().await?;
        let runtime = Handle::current();
        let span = tracing::Span::current();
        let (mut reply, result) = oneshot::channel();
        let job = move || {
            let _permit = permit;
            runtime.block_on(async {
                let work = catch_panic(async { work().await }).instrument(span);
                tokio::select! {
                    biased;
                    () = reply.closed() => {}
                    result = work => drop(reply.send(result)),
                }
            });
        };
        thread::Builder::new()
            .name("udsink-job".into())
            .spawn(job)?;
        result.await??
    }
}
