use std::{collections::HashSet, sync::Arc};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use udsink_core::{BoxError, Poison};

use super::closed::Closed;
use super::jobs::{Job, Jobs, Runner};

/// A handler for [`Windowed`](super::Windowed) that spreads each window over parallel jobs.
///
/// 1. `split` gives each job's name and input. The names must differ, and should be the same
///    whenever the window is split.
/// 2. `work` runs once for each, with the time-out and the retries of `jobs`. It has a thread of its
///    own, so it may compute or block as well as await.
/// 3. `reduce` gets the names and results, in the order of the split, once all have succeeded.
///
/// ```
/// use udsink::window::{Closed, Job, Jobs, split_reduce};
///
/// let handler = split_reduce(
///     Jobs::default().concurrency(4),
///     async |window: Closed<i64>| Ok((0..4).map(move |n| (n.to_string(), (n, window.clone())))),
///     async |job: Job<(i64, Closed<i64>)>| {
///         let (remainder, window) = job.input;
///         let mut items = window.items();
///         let mut count = 0;
///         while let Some(item) = items.next().await? {
///             count += u64::from(item.value.rem_euclid(4) == remainder);
///         }
///         Ok(count)
///     },
///     async |window: Closed<i64>, counts: Vec<(String, u64)>| {
///         println!("{}: {counts:?}", window.id());
///         Ok(())
///     },
/// );
/// ```
///
/// # When a job fails
///
/// A job that runs out of retries fails the window, and a [`Poison`] error sets the window aside.
/// Either way the other jobs are cancelled. Results are not stored, so when the window is tried
/// again, every job runs again with the same [`key`](Job::key).
///
/// A time-out or a cancellation takes effect at a job's next `await`. Until then the job keeps
/// running, perhaps at the same time as its own retry, and its result is ignored. There are never
/// more threads than twice the concurrency, and no job delays the program's exit.
///
/// Inputs and results are kept in memory, and all jobs run on this machine.
pub fn split_reduce<T, J, R, I, Split, SplitFut, Work, WorkFut, Reduce, ReduceFut>(
    jobs: Jobs,
    split: Split,
    work: Work,
    reduce: Reduce,
) -> impl FnOnce(Closed<T>) -> BoxFuture<'static, Result<(), BoxError>> + Clone + Send + 'static
where
    T: 'static,
    J: Clone + Send + 'static,
    R: Send + 'static,
    I: IntoIterator<Item = (String, J)>,
    Split: FnOnce(Closed<T>) -> SplitFut + Clone + Send + 'static,
    SplitFut: Future<Output = Result<I, BoxError>> + Send,
    Work: FnOnce(Job<J>) -> WorkFut + Clone + Send + 'static,
    WorkFut: Future<Output = Result<R, BoxError>>,
    Reduce: FnOnce(Closed<T>, Vec<(String, R)>) -> ReduceFut + Clone + Send + 'static,
    ReduceFut: Future<Output = Result<(), BoxError>> + Send,
{
    let runner = Arc::new(Runner::new(jobs));
    move |window: Closed<T>| {
        async move {
            let parts = distinct(split(window.clone()).await?)?;
            let mut results: Vec<_> = parts.iter().map(|_| None).collect();
            let mut waiting = parts.into_iter().enumerate();
            let mut running = FuturesUnordered::new();
            loop {
                let free = runner.jobs.concurrency - running.len();
                for (index, (name, input)) in waiting.by_ref().take(free) {
                    let job = Job {
                        key: format!("{}/{name}", window.id()),
                        name,
                        input,
                        attempt: 1,
                    };
                    let run = runner.run(window.clock(), work.clone(), job);
                    running.push(async move { (index, run.await) });
                }
                let Some((index, result)) = running.next().await else {
                    break;
                };
                results[index] = Some(result?);
            }
            reduce(window.clone(), results.into_iter().flatten().collect()).await
        }
        .boxed()
    }
}

/// Two jobs with one key would be taken for each other's retry, and one's work would be lost.
fn distinct<J>(parts: impl IntoIterator<Item = (String, J)>) -> Result<Vec<(String, J)>, Poison> {
    let parts: Vec<_> = parts.into_iter().collect();
    let mut names = HashSet::new();
    match parts.iter().find(|(name, _)| !names.insert(name)) {
        Some((name, _)) => Err(
            Poison::new(format!("the split has two jobs named {name:?}"))
                .kind("duplicate_job_name"),
        ),
        None => Ok(parts),
    }
}
