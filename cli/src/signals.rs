//! The user's requests to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::Failed;

pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
    goal: &'static str,
}

impl Signals {
    /// `goal` is what a signal keeps the command from reaching.
    pub(crate) fn new(goal: &'static str) -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            goal,
        })
    }

    /// Waits for one, and gives the error with which the command ends.
    pub(crate) async fn next(&mut self) -> Failed {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        Failed(format!("interrupted before {}", self.goal))
    }
}
