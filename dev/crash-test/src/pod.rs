use std::time::{Duration, Instant};

use anyhow::Result;
use udsink_conformance::launch::{Launch, Process, Signal};
use udsink_proto::engine::{Connection, Stream};

use crate::fault::Blow;

/// The sink's process, and the engine's connection to it.
#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) process: Process,
    connection: Option<Connection>,
    /// How long it took to come up.
    pub(crate) start_up: Duration,
}

impl Pod {
    pub(crate) async fn start(launch: &Launch) -> Result<Self> {
        let mut process = launch.start().await?;
        let started = Instant::now();
        process.up().await?;
        Ok(Self {
            process,
            connection: None,
            start_up: started.elapsed(),
        })
    }

    pub(crate) async fn connect(&mut self) -> Result<[Stream; 2]> {
        let connection = self.process.up().await?;
        let streams = [connection.stream().await?, connection.stream().await?];
        self.connection = Some(connection);
        Ok(streams)
    }

    pub(crate) async fn strike(&mut self, blow: Blow) {
        match blow {
            Blow::Kill => self.process.signal(Signal::Kill).await,
            Blow::Terminate => self.process.signal(Signal::Terminate).await,
            Blow::Cut => self.connection.take().map_or((), Connection::cut),
        }
    }
}

/// Tokio's timer counts whole milliseconds, which is as long as a whole commit may take.
pub(crate) async fn pause(time: Duration) {
    let _ = tokio::task::spawn_blocking(move || std::thread::sleep(time)).await;
}
