//! What happened in a run, in order.

use std::os::unix::process::ExitStatusExt;
use std::{collections::BTreeMap, ops::Range, process::ExitStatus};

use super::fault::Fault;

#[derive(Default)]
pub(super) struct History {
    /// How many different messages were sent.
    pub(super) sent: u32,
    pub(super) redelivered: u64,
    pub(super) largest_batch: u32,
    /// For each round that was begun, the index after that of its last message.
    pub(super) round_ends: Vec<u32>,
    /// The indexes of the messages for the fallback sink or the serving store, each with the
    /// number of acknowledgements that came before it.
    pub(super) diverted: BTreeMap<u32, usize>,
    pub(super) nacks: u64,
    /// The indexes of the messages, in the order of their acknowledgements.
    pub(super) acknowledged: Vec<u32>,
    pub(super) events: Vec<Event>,
}

/// A fault, or an exit of the sink that nothing asked for.
pub(super) struct Event {
    /// `None` for such an exit.
    pub(super) fault: Option<Fault>,
    /// For a fault of a proxy, the place of its `--proxy` among those flags.
    pub(super) proxy: Option<usize>,
    /// The index of the next new message when it began.
    pub(super) at: u32,
    /// The acknowledgements that came meanwhile, as indexes into [`History::acknowledged`].
    pub(super) during: Range<usize>,
    /// Whether it met work in progress: an unanswered batch, or traffic at the proxy.
    pub(super) hit: bool,
    /// How the sink's process ended.
    pub(super) exit: Option<ExitStatus>,
}

impl History {
    /// No message from this index on was sent.
    pub(super) fn end(&self) -> u32 {
        self.round_ends.last().copied().unwrap_or(0)
    }

    pub(super) fn round_of(&self, index: u32) -> usize {
        self.round_ends.partition_point(|&end| end <= index)
    }

    pub(super) fn exited(&mut self, status: ExitStatus) {
        self.events.push(Event {
            fault: None,
            proxy: None,
            at: self.sent,
            during: self.acknowledged.len()..self.acknowledged.len(),
            hit: false,
            exit: Some(status),
        });
    }
}

impl Event {
    pub(super) fn kind(&self) -> String {
        self.fault
            .map_or("exit".to_owned(), |fault| fault.to_string())
    }
}

/// As a shell, or Docker, gives it: 128 more than its number for a signal.
pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}
