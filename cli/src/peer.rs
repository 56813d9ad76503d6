//! A sink that a subcommand has started, or attached to.

use std::path::{Path, PathBuf};
use std::{fmt, sync::Once, time::Duration};

use anyhow::{Context, anyhow};
use tokio::time::timeout;
use udsink_conformance::launch::{self, Endpoint, Launch, Process, SOCKET_DIR_HINT, Subject};
use udsink_proto::engine::{Breach, Connection, Stream};
use udsink_proto::{DEFAULT_SOCKET_DIR, Role};

use crate::{error::Failed, terminal};

/// How long anything may take before the user is told what is awaited.
pub(crate) const NOTE_AFTER: Duration = Duration::from_secs(10);
/// What Kubernetes gives a pod to stop in.
pub(crate) const GRACE: Duration = Duration::from_secs(30);
/// How long a sink whose stream broke is given to exit, which would tell why.
const EXIT_WAIT: Duration = Duration::from_secs(3);
/// How long a sink is given to end a stream that was closed.
const CLOSE_WAIT: Duration = Duration::from_secs(1);

/// How to reach a sink.
pub(crate) enum Target {
    Start { subject: Subject, name: String },
    Running(PathBuf),
}

impl Target {
    pub(crate) fn new(subject: Subject) -> Self {
        let name = subject.to_string();
        Self::Start { subject, name }
    }

    /// Sets a variable for a sink that will be started, unless `--env` sets it too.
    pub(crate) fn default_env(mut self, name: &str, value: &str) -> Self {
        if let Self::Start { subject, .. } = &mut self {
            *subject = subject.clone().default_env(name, value);
        }
        self
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start { name, .. } => f.write_str(name),
            Self::Running(dir) => write!(f, "the sink in {}", dir.display()),
        }
    }
}

/// Whether the user sees what a sink prints.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Shown,
    Hidden,
}

/// Dropping it kills a sink that was started.
pub(crate) struct Peer {
    endpoint: Endpoint,
    process: Option<Process>,
    output: Output,
    may_be_elsewhere: bool,
}

impl Peer {
    pub(crate) async fn start(
        target: &Target,
        role: Role,
        socket_dir: Option<&Path>,
        output: Output,
    ) -> anyhow::Result<Self> {
        let subject = match target {
            Target::Start { subject, .. } => subject,
            Target::Running(dir) => {
                return Ok(Self {
                    endpoint: Endpoint::new(dir, role),
                    process: None,
                    output,
                    may_be_elsewhere: false,
                });
            }
        };
        (subject.pull(terminal::note).await).with_context(|| format!("the {role} sink"))?;
        let mut launch = Launch::new(subject.clone())
            .role(role)
            .pass_output(output == Output::Shown);
        if let Some(dir) = socket_dir {
            launch = launch.socket_dir(dir);
        }
        let process = (launch.start().await).with_context(|| format!("the {role} sink"))?;
        let endpoint = process.endpoint().clone();
        Ok(Self {
            may_be_elsewhere: !subject.is_image()
                && endpoint.dir() != Path::new(DEFAULT_SOCKET_DIR),
            endpoint,
            process: Some(process),
            output,
        })
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Waits, for as long as it takes, until the engine would accept the sink.
    pub(crate) async fn up(&mut self) -> anyhow::Result<Connection> {
        let (endpoint, role) = (&self.endpoint, self.endpoint.role());
        let mut up = std::pin::pin!(async {
            match &mut self.process {
                Some(process) => process.up().await,
                None => endpoint.up().await,
            }
        });
        let up = match timeout(NOTE_AFTER, &mut up).await {
            Ok(up) => up,
            Err(_) => {
                let awaited = endpoint.awaited().await;
                terminal::note(format!(
                    "the {role} sink is not up yet: waiting for {awaited}"
                ));
                if self.may_be_elsewhere {
                    static HINT: Once = Once::new();
                    let hint = format!("if it is not still building: {SOCKET_DIR_HINT}");
                    HINT.call_once(|| terminal::note(hint));
                }
                up.await
            }
        };
        up.map_err(|error| match error {
            launch::Error::Exited { status, stderr } => {
                let ending = ending(self.output, &stderr);
                let text = format!("the {role} sink exited before it was up ({status}){ending}");
                Failed(text).into()
            }
            launch::Error::ServerInfo { .. } => Failed(format!("the {role} sink: {error}")).into(),
            error => anyhow!("the {role} sink: {error}"),
        })
    }

    /// Waits until a sink that was started exits, and says how.
    pub(crate) async fn exited(&mut self) -> String {
        let Some(process) = &mut self.process else {
            return std::future::pending().await;
        };
        let role = self.endpoint.role();
        match process.wait().await {
            Ok(status) => {
                let ending = ending(self.output, &process.stderr_tail());
                format!("the {role} sink exited ({status}){ending}")
            }
            Err(error) => format!("the {role} sink: {error}"),
        }
    }

    pub(crate) fn broke(&self, how: impl fmt::Display) -> Failed {
        let (role, how) = (self.endpoint.role(), terminal::plain(&how.to_string()));
        Failed(format!("the {role} sink broke the contract: {how}"))
    }

    /// Words a breach, with the sink's exit if that is what broke the stream.
    pub(crate) async fn explain(&mut self, breach: Breach) -> Failed {
        let Failed(text) = self.broke(&breach);
        if self.process.is_some()
            && matches!(breach, Breach::Broken(_) | Breach::Closed)
            && let Ok(exit) = timeout(EXIT_WAIT, self.exited()).await
        {
            return Failed(format!("{text}\n{exit}"));
        }
        Failed(text)
    }

    /// Stops a sink that was started, as a pod would, and says so if it did not end well.
    pub(crate) async fn stop(&mut self) -> Option<String> {
        use std::os::unix::process::ExitStatusExt;
        const SIGKILL: i32 = 9;
        const SIGTERM: i32 = 15;

        let role = self.endpoint.role();
        let status = match self.process.as_mut()?.stop(GRACE).await {
            Ok(status) => status,
            Err(error) => return Some(format!("the {role} sink: {error}")),
        };
        // A shell, like Docker, reports a signal as 128 more than its number.
        match status.signal().or(status.code().map(|code| code - 128)) {
            _ if status.success() => None,
            Some(SIGTERM) => None,
            Some(SIGKILL) => Some(format!(
                "the {role} sink was killed: a sink has {GRACE:?} to exit after SIGTERM"
            )),
            _ => Some(format!("the {role} sink ended with {status}")),
        }
    }
}

/// Opens a stream, with a note if the sink is slow to answer.
pub(crate) async fn shake_hands(connection: &Connection, role: Role) -> Result<Stream, Breach> {
    let late = || format!("still waiting for the {role} sink's handshake");
    terminal::note_if_slow(NOTE_AFTER, connection.stream(), late).await
}

/// Ends an idle stream, so that the sink does not take its end for a fault.
pub(crate) async fn close(stream: &mut Stream) {
    stream.close();
    // Every message has its answer, so what the sink makes of this changes nothing.
    let _ = timeout(CLOSE_WAIT, stream.recv()).await;
}

/// The end of a sink's stderr, unless the user has seen them.
fn ending(output: Output, stderr: &str) -> String {
    if output == Output::Shown || stderr.is_empty() {
        String::new()
    } else {
        format!("; its stderr ends:\n{stderr}")
    }
}
