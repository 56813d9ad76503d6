//! The thread on which metrics are served and spans are sent.

use tokio::runtime::{Builder, Handle};

use super::env::InitError;

/// A runtime that starts on first use, and runs until the process ends.
///
/// On the program's own runtime, a handler that blocks its threads would stop the metrics when they
/// are needed most, and the last flush of spans would wait for the thread that it blocks.
#[derive(Default)]
pub(super) struct Background(Option<Handle>);

impl Background {
    pub(super) fn handle(&mut self) -> Result<Handle, InitError> {
        let handle = match self.0.take() {
            Some(handle) => handle,
            None => start().map_err(|error| {
                InitError::new(format!("cannot start a thread for telemetry: {error}"))
            })?,
        };
        Ok(self.0.insert(handle).clone())
    }
}

fn start() -> std::io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("udsink-telemetry".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
