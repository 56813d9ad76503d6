//! Notices a source whose positions have started again.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use udsink_core::connector::{count, report_fault, warn_throttled};

/// Longer than the batch that the engine sends again after a crash.
const LONG_RUN: usize = 1000;

/// Counts the changes that a sink ignores as outdated, and warns if it ignores all of them.
///
/// That happens during a replay, but also when the source was restored from a dump: its positions
/// start again, so every new change looks old. The count is `udsink_cdc_outdated_total`. After each
/// 1,000 in a row, a warning goes to the log and to Numaflow's UI.
///
/// ```
/// let watch = udsink::cdc::OutdatedWatch::new("empty the cache, and take a new snapshot");
/// watch.applied();
/// watch.outdated();
/// ```
#[derive(Debug)]
pub struct OutdatedWatch {
    remedy: &'static str,
    run: AtomicUsize,
}

impl OutdatedWatch {
    /// `remedy` tells an operator how to start again after the source was restored.
    pub const fn new(remedy: &'static str) -> Self {
        Self {
            remedy,
            run: AtomicUsize::new(0),
        }
    }

    /// Notes a change that was stored.
    pub fn applied(&self) {
        self.run.store(0, Relaxed);
    }

    /// Notes a change that was ignored, because its row has a newer one.
    pub fn outdated(&self) {
        count("udsink_cdc_outdated_total", &[], 1);
        let run = self.run.fetch_add(1, Relaxed) + 1;
        if run.is_multiple_of(LONG_RUN) {
            let message = format!("the last {run} changes were all ignored as outdated");
            let details = format!(
                "That is right during a replay. But if the source was restored or moved, its log \
                 positions have started again, and new changes are being lost: {}.",
                self.remedy
            );
            warn_throttled!("{message}. {details}");
            report_fault("Outdated changes", &message, &details);
        }
    }
}
