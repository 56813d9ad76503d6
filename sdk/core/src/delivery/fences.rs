//! Keeps a key's next message from being overwritten by a call that lands late.

use foldhash::HashMap;
use tokio::time::Instant;

/// For each key of a call that timed out or was cancelled: that call's number, and the time until
/// which it may still land.
#[derive(Default)]
pub(super) struct Fences(HashMap<u64, (u64, Instant)>);

impl Fences {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn raise(&mut self, key: u64, call: u64, until: Instant) {
        let fence = self.0.entry(key).or_insert((call, until));
        *fence = (call, until.max(fence.1));
    }

    /// The time until which a message must wait. A message of the call that raised the fence may
    /// go at once, because that call would only write it again.
    pub(super) fn wait(&self, key: u64, own_call: u64, now: Instant) -> Option<Instant> {
        let &(call, until) = self.0.get(&key)?;
        (call != own_call && until > now).then_some(until)
    }

    pub(super) fn remove_past(&mut self, now: Instant) {
        self.0.retain(|_, &mut (_, until)| until > now);
        self.0.shrink_to_fit();
    }
}
