use std::io;
use std::sync::Arc;

use tokio::sync::Semaphore;

/// Runs blocking work off the async threads, a bounded number of jobs at a time.
///
/// A job that has started runs to its end and keeps its turn, even if its future is dropped. So a
/// time-out can neither tear a write nor pile up threads behind a stuck one.
#[derive(Debug)]
pub(super) struct Blocking(Arc<Semaphore>);

impl Blocking {
    pub(super) fn new(jobs: usize) -> Self {
        Self(Arc::new(Semaphore::new(jobs)))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let turn = self.0.clone().acquire_owned().await;
        let job = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            job()
        });
        job.await?
    }
}
