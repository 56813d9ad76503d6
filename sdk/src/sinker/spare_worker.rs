//! Keeps the socket read while a handler blocks its thread to wait for the rest of its batch.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::runtime::{Handle, RuntimeFlavor};

/// How many calls of [`run`] are under way. Another runtime's count too, which only costs time.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Whether so many handlers at once could make [`run`] start threads. That is worth avoiding, because
/// the allocator keeps a batch's worth of freed memory for each.
pub(crate) fn is_short(handlers: usize) -> bool {
    multi_thread().is_some_and(|runtime| handlers >= runtime.metrics().num_workers())
}

/// Calls `poll`, which may block, and sees to it that some other worker is there for the I/O.
pub(super) fn run<T>(poll: impl FnOnce() -> T) -> T {
    let Some(runtime) = multi_thread() else {
        return poll();
    };
    let (running, _guard) = (RUNNING.fetch_add(1, SeqCst) + 1, Running);
    if running >= runtime.metrics().num_workers() {
        // The last free worker, as in a container with one CPU. This hands its work to a new thread.
        return tokio::task::block_in_place(poll);
    }
    // tokio's idle workers sleep until a task is queued, and only a worker that has been awake since
    // takes over the I/O. The newest task stays with this worker and wakes nobody, so it takes two.
    runtime.spawn(async {});
    runtime.spawn(async {});
    poll()
}

fn multi_thread() -> Option<Handle> {
    let runtime = Handle::try_current().ok();
    runtime.filter(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
}

struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}
