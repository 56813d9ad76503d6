//! What the streams of a process share.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) static STOPPING: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
pub(crate) static CRASHED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
/// Has a token for each batch under way.
pub(crate) static BATCHES: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);
pub(crate) static CALLS: AtomicUsize = AtomicUsize::new(0);
pub(crate) static HAS_FAILED: AtomicBool = AtomicBool::new(false);
