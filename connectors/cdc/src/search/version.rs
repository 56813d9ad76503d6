//! Fits a position into the one number that a document's version is.
//!
//! That number is the `lsn`, which rises with each change to a row. It fails for a transaction that
//! was open during a snapshot, whose `lsn` is lower than that of the snapshot's rows.

use parking_lot::Mutex;
use udsink_core::Poison;
use udsink_core::connector::{report_fault, warn_throttled};

use crate::position::Kind;
use crate::{History, Position};

/// The snapshots of one table that this process has seen.
#[derive(Debug, Default)]
pub(super) struct Versions(Mutex<History>);

impl Versions {
    pub(super) fn of(&self, position: Position, index: &str) -> Result<u64, Poison> {
        let mut snapshots = self.0.lock();
        if position.kind == Kind::Snapshot {
            if snapshots.admits(position).unwrap_or(false) {
                snapshots.record(position);
            }
            return Ok(position.reached());
        }
        let lsn = position.lsn();
        let Some(snapshot) = snapshots.current().map(Position::reached) else {
            return Ok(lsn);
        };
        if lsn > snapshot || !snapshots.admits(position)? {
            return Ok(lsn);
        }
        if lsn < snapshot {
            warn_throttled!(
                index,
                lsn,
                "a transaction that was open during a snapshot replaces the snapshot's rows. Its \
                 changes share one version, so they are applied in the order in which they come"
            );
        }
        Ok(snapshot + 1)
    }
}

/// Warns if a change that the server found outdated may really be newer than its document.
pub(super) fn check_outdated(position: Position, current: Option<u64>, index: &str) {
    let is_unclear = match (position.kind, position.previous_commit) {
        (Kind::Snapshot, _) => position.reached() == 0,
        (_, None) => true,
        // The document is from this transaction, or from a snapshot while it was open.
        (_, Some(previous)) => current.is_none_or(|current| current <= previous + 1),
    };
    if !is_unclear {
        return;
    }
    let message = format!(
        "a change at {} was ignored, because its document in `{index}` has a higher version",
        position.lsn()
    );
    let details = "That is right during a replay. But if its transaction was open during a \
                   snapshot, the document is out of date: take an incremental snapshot of the table.";
    warn_throttled!("{message}. {details}");
    report_fault("Unclear order of changes", &message, details);
}
