use std::time::Duration;

/// What a [`Windowed`](super::Windowed) holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Windows that still take messages.
    pub open: u64,
    /// Closed windows that are being delivered, or wait for that.
    pub waiting: u64,
    /// Poison windows, which are tried again at the next start.
    pub set_aside: u64,
    /// The messages in all of these.
    pub messages: u64,
    /// The bytes in use, which the disk cap limits.
    pub disk_bytes: u64,
    /// How long ago the first of the waiting windows closed.
    pub oldest_waiting: Option<Duration>,
}
