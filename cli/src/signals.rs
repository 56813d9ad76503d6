//! The user's requests to stop.

use std::{io, time::Duration};

use nix::sys::signal::Signal::{self, SIGINT, SIGTERM};
use tokio::signal::unix::{self, SignalKind};

use crate::error::Failed;

/// How long after a signal the command exits, whatever it is doing.
const DEADLINE: Duration = Duration::from_secs(5);

/// Takes over SIGINT and SIGTERM, so that a command can clean up. Until then they end it at once,
/// which suits the reading of input before any sink is started.
pub(crate) struct Signals {
    listener: Listener,
    goal: &'static str,
    received: Option<Signal>,
}

impl Signals {
    /// `goal` is what a signal keeps the command from reaching.
    pub(crate) fn new(goal: &'static str) -> io::Result<Self> {
        let listener = Listener::new()?;
        enforce_deadline()?;
        Ok(Self {
            listener,
            goal,
            received: None,
        })
    }

    /// Waits for one, and gives the error with which the command ends.
    pub(crate) async fn next(&mut self) -> Failed {
        self.received = Some(self.listener.next().await);
        Failed(format!("interrupted before {}", self.goal))
    }

    /// The latest that [`next`](Self::next) has seen.
    pub(crate) fn received(&self) -> Option<Signal> {
        self.received
    }
}

/// The status that a shell shows for a command which this signal ended.
pub(crate) fn exit_status(signal: Signal) -> u8 {
    128 + signal as u8
}

/// The command's one thread sees no signal while it writes to a pipe that nobody reads. Exiting is
/// safe at any point, because each sink's guard cleans up after it.
fn enforce_deadline() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let mut listener = {
        let _inside = runtime.enter();
        Listener::new()?
    };
    std::thread::Builder::new().spawn(move || {
        let signal = runtime.block_on(listener.next());
        std::thread::sleep(DEADLINE);
        std::process::exit(exit_status(signal).into());
    })?;
    Ok(())
}

struct Listener {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Listener {
    fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => SIGINT,
            _ = self.terminate.recv() => SIGTERM,
        }
    }
}
