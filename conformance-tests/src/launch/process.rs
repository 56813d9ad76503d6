use std::{process::ExitStatus, time::Duration};

use nix::sys::signal::{self, killpg};
use nix::unistd::Pid;
use tokio::process::Child;
use tokio::time::{sleep, timeout};
use udsink_proto::engine::Connection;

use super::{docker, endpoint::Endpoint, error::Error, group, guard::Guard, tail::Tail};

const POLL: Duration = Duration::from_millis(10);
/// How long the last output of a dead sink is awaited when a child of it keeps the pipe open.
const STDERR_WAIT: Duration = Duration::from_millis(500);

/// A signal that a sink may get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// SIGINT: Ctrl-C.
    Interrupt,
    /// SIGTERM: how a pod is told to stop.
    Terminate,
    /// SIGKILL.
    Kill,
}

impl Signal {
    pub(crate) fn os(self) -> signal::Signal {
        match self {
            Self::Interrupt => signal::SIGINT,
            Self::Terminate => signal::SIGTERM,
            Self::Kill => signal::SIGKILL,
        }
    }
}

/// A sink that [`Launch`](super::Launch) started, with all its children. Dropping it kills them.
#[derive(Debug)]
pub struct Process {
    child: Child,
    /// `None` once the group is empty, and its number may be somebody else's.
    group: Option<Pid>,
    container: Option<String>,
    endpoint: Endpoint,
    stderr: Tail,
    guard: Guard,
}

impl Process {
    pub(super) fn new(
        mut child: Child,
        container: Option<String>,
        endpoint: Endpoint,
        mut guard: Guard,
        pass_output: bool,
    ) -> Self {
        let group = child.id().and_then(|id| i32::try_from(id).ok());
        guard.watch(group);
        let stderr = child.stderr.take().expect("stderr is piped");
        Self {
            child,
            group: group.map(Pid::from_raw),
            container,
            endpoint,
            stderr: Tail::follow(stderr, pass_output),
            guard,
        }
    }

    /// Its files, and through them its [pid](Endpoint::pid).
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Waits, with no time limit, until the engine would accept the sink. It fails at once if the
    /// sink exits. It is safe to cancel and call again.
    pub async fn up(&mut self) -> Result<Connection, Error> {
        let endpoint = self.endpoint.clone();
        self.unless_it_exits(endpoint.up()).await
    }

    /// Signals the process group of a command, or PID 1 of a container. A sink that has gone
    /// is no error.
    pub async fn signal(&mut self, signal: Signal) {
        if let Some(container) = self.container.clone() {
            // Docker refuses until the container has started.
            while self.is_running() && !docker::signal(&container, signal.os().as_str()).await {
                sleep(POLL).await;
            }
        } else if let Some(group) = self.group {
            let _ = killpg(group, signal.os());
        }
    }

    /// Waits until the sink exits. It is safe to cancel and call again.
    pub async fn wait(&mut self) -> Result<ExitStatus, Error> {
        let status = self.child.wait().await.map_err(Error::Wait)?;
        self.group_is_empty();
        let _ = timeout(STDERR_WAIT, self.stderr.closed()).await;
        Ok(status)
    }

    /// Stops the sink as a pod is stopped: SIGTERM, and SIGKILL after `grace`.
    pub async fn stop(&mut self, grace: Duration) -> Result<ExitStatus, Error> {
        let _ = timeout(grace, async {
            self.signal(Signal::Terminate).await;
            self.ended().await
        })
        .await;
        self.kill().await
    }

    /// Kills the sink, and waits until it has gone.
    pub async fn kill(&mut self) -> Result<ExitStatus, Error> {
        self.signal(Signal::Kill).await;
        self.wait().await
    }

    /// The last lines of its standard error.
    pub fn stderr_tail(&self) -> String {
        self.stderr.lines()
    }

    /// Whether it wrote `text` to its standard error lately.
    pub(crate) fn said(&self, text: &str) -> bool {
        self.stderr.text().contains(text)
    }

    /// The last 16 KiB of its standard error.
    pub(crate) fn stderr_kept(&self) -> String {
        self.stderr.text()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub(crate) async fn unless_it_exits<T>(
        &mut self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            _ = self.child.wait() => {}
            done = work => return done,
        }
        Err(Error::Exited {
            status: self.wait().await?,
            stderr: self.stderr_tail(),
        })
    }

    /// Waits for its children too: a wrapper script may die while the sink is still draining.
    pub async fn ended(&mut self) -> Result<ExitStatus, Error> {
        self.child.wait().await.map_err(Error::Wait)?;
        while !self.group_is_empty() && !self.group.is_some_and(group::is_dead) {
            sleep(POLL).await;
        }
        self.wait().await
    }

    fn group_is_empty(&mut self) -> bool {
        if self.group.is_some_and(|group| killpg(group, None).is_err()) {
            self.group = None;
            self.guard.watch(None);
        }
        self.group.is_none()
    }
}
