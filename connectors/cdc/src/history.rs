//! The rule that says which of a row's events is the newest.

use serde::{Deserialize, Serialize};
use udsink_core::Poison;

use crate::Position;
use crate::position::Kind;

/// A snapshot's time is taken a little after its position, so a transaction that it lacks may have
/// committed this many milliseconds before that time.
const SNAPSHOT_DELAY: i64 = 60_000;

/// The positions that a row has had. It tells whether another event is newer than the row.
///
/// Keep one for each row, also after the row is deleted, and save it in the same transaction as the
/// row. Its JSON is small, and later releases will read it.
///
/// ```
/// use udsink::{cdc, testing};
///
/// let position = |op: &str, lsn: u64| {
///     let source = format!(r#"{{"table":"t","lsn":{lsn},"sequence":"[null,\"{lsn}\"]"}}"#);
///     let event = format!(r#"{{"op":"{op}","source":{source},"after":{{"id":1}}}}"#);
///     cdc::change(&testing::request(event).into()).unwrap().position()
/// };
/// let snapshot = position("r", 200);
/// let open_during_snapshot = position("u", 100);
///
/// let mut history = cdc::History::default();
/// history.record(snapshot);
/// assert!(history.admits(open_during_snapshot)?);
/// history.record(open_during_snapshot);
/// assert!(!history.admits(snapshot)?);
/// assert!(history.admits(position("r", 300))?);
/// # Ok::<(), udsink::Poison>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The event that the row has now.
    #[serde(rename = "now", default, skip_serializing_if = "Option::is_none")]
    current: Option<Position>,
    /// The last streamed change if `current` is a snapshot's row, and otherwise the last such row.
    #[serde(rename = "was", default, skip_serializing_if = "Option::is_none")]
    replaced: Option<Position>,
    /// Where the snapshot before the last one was taken.
    #[serde(rename = "old", default, skip_serializing_if = "Option::is_none")]
    earlier_snapshot: Option<u64>,
}

impl History {
    /// Whether an event at `position` is newer than the row, or is the one that the row has.
    ///
    /// In the rare case that the events cannot tell, it gives poison of the kind `unclear_order`.
    pub fn admits(&self, position: Position) -> Result<bool, Poison> {
        let Some(current) = self.current else {
            return Ok(true);
        };
        if is_snapshot(position) && position.reached() == 0 && current.reached() > 0 {
            return Err(unclear("a snapshot's row has neither `lsn` nor `sequence`"));
        }
        if is_snapshot(position) == is_snapshot(current) {
            return Ok(position.rank() >= current.rank());
        }
        if self.replaced.is_some_and(|it| position.rank() <= it.rank()) {
            return Ok(false);
        }
        if is_snapshot(position) {
            Ok(self.admits_snapshot(position, current))
        } else {
            self.admits_change(position, current)
        }
    }

    /// Notes that the row now has the event at `position`, which it [admitted](Self::admits).
    pub fn record(&mut self, position: Position) {
        let mut known = [self.current, self.replaced].into_iter().flatten();
        if let Some(last) = known.find(|&it| is_snapshot(it))
            && is_snapshot(position)
            && last.reached() < position.reached()
        {
            self.earlier_snapshot = Some(last.reached());
        }
        if self.current.map(is_snapshot) != Some(is_snapshot(position)) {
            self.replaced = self.current;
        }
        self.current = Some(position);
    }

    /// The position of the event that the row has now.
    pub fn current(&self) -> Option<Position> {
        self.current
    }

    fn admits_snapshot(&self, snapshot: Position, change: Position) -> bool {
        if let Some(follows) = follows(change, snapshot) {
            return !follows;
        }
        // One row's events come in order, so the snapshot is newer unless the clock says otherwise.
        let began_before_last = self.replaced.is_some_and(|it| change.lsn() < it.reached());
        began_before_last || delay(change, snapshot).is_none_or(|delay| delay <= 0)
    }

    fn admits_change(&self, change: Position, snapshot: Position) -> Result<bool, Poison> {
        if let Some(follows) = follows(change, snapshot) {
            return Ok(follows);
        }
        let delay = delay(change, snapshot);
        if self.earlier_snapshot.is_some_and(|it| change.lsn() < it) {
            // It can have stayed open over both, if Debezium started its snapshot again.
            return Ok(delay.is_some_and(|delay| delay > 0));
        }
        if delay.is_some_and(|delay| delay < -SNAPSHOT_DELAY) {
            return Err(unclear(
                "the change is the first of a stream, but was committed long before the snapshot \
                 that the row is from",
            ));
        }
        Ok(true)
    }
}

fn is_snapshot(position: Position) -> bool {
    position.kind == Kind::Snapshot
}

/// Whether Debezium sent `change` after `snapshot`, if their positions can tell.
///
/// They cannot for a stream's first transaction with the lower position. It was open during this
/// snapshot, or else it is from an earlier stream.
fn follows(change: Position, snapshot: Position) -> Option<bool> {
    if change.reached() >= snapshot.reached() {
        return Some(true);
    }
    match (change.previous_commit, snapshot.previous_commit) {
        (None, None) => None,
        // The snapshot was taken in the middle of a stream, which then went on from there.
        (Some(previous), Some(paused_at)) => Some(previous >= paused_at),
        _ => Some(false),
    }
}

/// How long after the snapshot's start the change was committed.
fn delay(change: Position, snapshot: Position) -> Option<i64> {
    Some(change.time?.saturating_sub(snapshot.time?))
}

fn unclear(cause: &str) -> Poison {
    let text = format!(
        "cannot tell whether the event is newer than its row, because {cause}: \
         if the row is wrong, take a new snapshot"
    );
    Poison::new(text).kind("unclear_order")
}
