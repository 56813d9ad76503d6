//! Decides whose fault it is, when a message or its destination may be at fault.
//!
//! Each rule needs both time, and a reason to think that the destination as a whole is up.

use std::time::Duration;

use tokio::time::Instant;

use super::tries::{Origin, Tries};

const REFUSALS: u32 = 3;
const REFUSED_FOR: Duration = Duration::from_secs(30);
const MINUTE: Duration = Duration::from_secs(60);

/// Counts a refusal of a suspected message, and says whether it is now to blame.
///
/// `has_stored` is whether its destination stored another message of its batch, and `refused_for`
/// is how long that destination has refused messages and stored none.
pub(super) fn refusal(
    tries: &mut Tries,
    has_stored: bool,
    refused_for: Duration,
    now: Instant,
) -> bool {
    let (count, first) = tries.suspected.get_or_insert((0, now));
    *count = count.saturating_add(1);
    // The destination may keep storing other streams' messages, and none of this batch.
    let has_waited = now - *first >= REFUSED_FOR;
    (*count >= REFUSALS && (has_stored || has_waited)) || refused_for >= REFUSED_FOR
}

/// Counts a failure of a message that was alone in its call. It says whether the message is now to
/// blame under `poison_after(most)`, which may take some `minutes`.
///
/// `last_stored` is the number of the destination's last call that stored something, and `started`
/// is how many calls the sinker has started.
pub(super) fn failure(
    tries: &mut Tries,
    most: u32,
    minutes: usize,
    (last_stored, started): (u64, u64),
    now: Instant,
) -> bool {
    let (count, first) = tries.failed_alone.get_or_insert((0, now));
    *count = count.saturating_add(1);
    let (amid_successes, started_before) = &mut tries.failed_amid_successes;
    if *amid_successes == 0 || last_stored > *started_before {
        *amid_successes = amid_successes.saturating_add(1);
        *started_before = started;
    }
    // One failure has no success on each side, and so shows nothing.
    let waited = (now - *first).as_secs() / MINUTE.as_secs();
    *amid_successes >= most.max(2) || (*count >= most && waited >= minutes as u64)
}

/// Whether a partition that has failed for the `time` of `divert_after` is to blame, although the
/// sinker has stored nothing since the batch first came.
pub(super) fn partition(origin: &Origin, time: Duration, now: Instant) -> bool {
    let waits = (now - origin.came).div_duration_f64(time.max(MINUTE));
    origin.partitions == 1 || waits >= origin.partitions as f64
}
