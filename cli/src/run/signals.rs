//! The user's requests to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Unsound;

pub(super) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub(super) fn new() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Waits for one. The input is then not settled, so it gives the error for that.
    pub(super) async fn next(&mut self) -> Unsound {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        Unsound("interrupted before the end of the input".to_owned())
    }
}
