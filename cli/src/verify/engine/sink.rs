//! The sink's process, which is started again whenever it has ended, as in a pod.

use std::{process::ExitStatus, time::Duration};

use anyhow::bail;
use tokio::time::{Instant, timeout_at};
use udsink_conformance::launch::{self, Launch, Process, Signal};
use udsink_proto::engine::{Breach, Connection, Stream};

use crate::error::Failed;

pub(in crate::verify) struct Sink {
    launch: Launch,
    process: Option<Process>,
    connection: Option<Connection>,
    /// Empty while there is no connection.
    streams: Vec<Stream>,
    started: Instant,
    /// How long the first process took to come up. `None` until it has.
    pub(super) start_up: Option<Duration>,
    /// Of the last process that has ended.
    stderr: String,
}

/// Why there is no connection yet.
pub(super) enum Down {
    Exited(ExitStatus),
    Broken(Breach),
}

impl Sink {
    pub(super) fn new(launch: Launch) -> Self {
        Self {
            launch,
            process: None,
            connection: None,
            streams: Vec::new(),
            started: Instant::now(),
            start_up: None,
            stderr: String::new(),
        }
    }

    /// Starts a process, unless there is one.
    pub(super) async fn start(&mut self) -> anyhow::Result<&mut Process> {
        let process = match self.process.take() {
            Some(process) => process,
            None => {
                let process = self.launch.start().await?;
                self.started = Instant::now();
                process
            }
        };
        Ok(self.process.insert(process))
    }

    /// Tries once to have a running sink with `count` streams. It has no time limit.
    pub(super) async fn connect(&mut self, count: u32) -> anyhow::Result<Result<(), Down>> {
        if !self.streams.is_empty() {
            return Ok(Ok(()));
        }
        let connection = match self.start().await?.up().await {
            Ok(connection) => connection,
            Err(error @ launch::Error::Exited { .. }) if self.start_up.is_none() => {
                self.process = None;
                bail!(Failed(error.to_string()))
            }
            Err(launch::Error::Exited { status, .. }) => {
                self.kill().await?;
                return Ok(Err(Down::Exited(status)));
            }
            Err(error @ launch::Error::ServerInfo { .. }) => bail!(Failed(error.to_string())),
            Err(error) => bail!(error),
        };
        self.start_up.get_or_insert(self.started.elapsed());
        let mut streams = Vec::new();
        for _ in 0..count {
            match connection.stream().await {
                Ok(stream) => streams.push(stream),
                Err(breach) => return Ok(Err(Down::Broken(breach))),
            }
        }
        self.connection = Some(connection);
        self.streams = streams;
        Ok(Ok(()))
    }

    /// Lends the streams out for one try. Unless they are given back, the next try reconnects.
    pub(super) fn take_streams(&mut self) -> Vec<Stream> {
        std::mem::take(&mut self.streams)
    }

    pub(super) fn return_streams(&mut self, streams: Vec<Stream>) {
        self.streams = streams;
    }

    pub(super) fn cut(&mut self) {
        self.streams.clear();
        if let Some(connection) = self.connection.take() {
            connection.cut();
        }
    }

    pub(super) async fn signal(&mut self, signal: Signal) {
        if let Some(process) = &mut self.process {
            process.signal(signal).await;
        }
    }

    /// Waits until the process exits by itself, which may be never. It is safe to cancel.
    pub(super) async fn exits(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.wait().await;
        }
    }

    /// Gives a process that got SIGTERM until `deadline` to exit, and then kills it.
    pub(super) async fn reap(&mut self, deadline: Instant) -> anyhow::Result<Option<ExitStatus>> {
        // An open stream may keep a gRPC server from stopping.
        self.cut();
        if let Some(process) = &mut self.process {
            let _ = timeout_at(deadline, process.ended()).await;
        }
        self.kill().await
    }

    /// Sends SIGKILL before anything else, and waits until the process and its children have gone.
    pub(in crate::verify) async fn kill(&mut self) -> anyhow::Result<Option<ExitStatus>> {
        let Some(mut process) = self.process.take() else {
            return Ok(None);
        };
        process.signal(Signal::Kill).await;
        self.cut();
        let status = process.ended().await?;
        self.stderr = process.stderr_tail();
        Ok(Some(status))
    }

    /// What a process that is not up has yet to show, in words that follow "waiting for".
    pub(super) async fn awaited(&self) -> Option<String> {
        Some(self.process.as_ref()?.endpoint().awaited().await)
    }

    /// The last lines that a process wrote to its standard error.
    pub(in crate::verify) fn stderr_tail(&self) -> String {
        let tail = self.process.as_ref().map(Process::stderr_tail);
        tail.filter(|tail| !tail.is_empty())
            .unwrap_or_else(|| self.stderr.clone())
    }
}
