use std::io;
use std::sync::Arc;

use tokio::sync::Semaphore;

/// Runs blocking work off the async threads, a bounded number of jobs at a time.
///
/// A job that has started runs to its end and keeps its permit, even if its future is dropped. So a
/// time-out can neither tear a write nor pile up threads behind a stuck one.
#[derive(Debug)]
pub(super) struct Blocking {
    permits: Arc<Semaphore>,
    jobs: u32,
}

impl Blocking {
    pub(super) fn new(jobs: u32) -> Self {
        let permits = Arc::new(Semaphore::new(jobs as usize));
        Self { permits, jobs }
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let permit = self.permits.clone().acquire_owned().await;
        let job = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            job()
        });
        job.await?
    }

    /// Waits for the jobs under way, which the process's exit would tear.
    pub(super) async fn idle(&self) {
        drop(self.permits.acquire_many(self.jobs).await);
    }
}
