//! Where a change stands in the source's log.

use serde::{Deserialize, Serialize};

/// Where a change stands in the source's write-ahead log.
///
/// Positions have no simple order. A transaction that was open while a snapshot was taken is newer
/// than the snapshot, although its [`lsn`](Self::lsn) is lower. Compare them through a
/// [`History`](crate::History).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Position {
    pub(crate) kind: Kind,
    /// Where the transaction before this one committed. A new stream's first has none.
    pub(crate) previous_commit: Option<u64>,
    lsn: u64,
    /// When the transaction committed or the snapshot began, in milliseconds on the source's clock.
    pub(crate) time: Option<i64>,
}

/// The order matters: the two halves of a changed key share a position, and the delete is first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    #[serde(rename = "s")]
    Snapshot,
    #[serde(rename = "d")]
    Removal,
    #[serde(rename = "w")]
    Write,
}

/// Sinks keep this for each row, so it is short and it may not change.
type Stored = (Kind, Option<u64>, u64, Option<i64>);

impl Position {
    pub(crate) fn new(
        kind: Kind,
        previous_commit: Option<u64>,
        lsn: u64,
        time: Option<i64>,
    ) -> Self {
        Self {
            kind,
            previous_commit,
            lsn,
            time,
        }
    }

    /// The log sequence number of the change, or of the snapshot.
    ///
    /// For a row of an incremental snapshot, it is how far the stream had come. It is 0 if a
    /// snapshot's event does not say.
    pub fn lsn(self) -> u64 {
        self.lsn
    }

    /// A position that the log had reached when the change was committed. It is below 2^63.
    ///
    /// Unlike the [`lsn`](Self::lsn), it never falls from one change of a stream to the next.
    pub fn reached(self) -> u64 {
        self.lsn.max(self.previous_commit.unwrap_or(0))
    }

    /// Orders the stream's changes among themselves, and snapshots among themselves.
    pub(crate) fn rank(self) -> impl Ord {
        (self.reached(), self.lsn, self.kind)
    }
}

impl From<Stored> for Position {
    fn from((kind, previous_commit, lsn, time): Stored) -> Self {
        Self::new(kind, previous_commit, lsn, time)
    }
}

impl From<Position> for Stored {
    fn from(it: Position) -> Self {
        (it.kind, it.previous_commit, it.lsn, it.time)
    }
}
