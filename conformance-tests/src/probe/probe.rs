use std::{process::ExitStatus, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use udsink_proto::{Role, ServerInfo, engine::Connection};

use super::stop::{Stop, Tried, ensure};
use super::wait::{MOMENT, POLL};
use super::{link::Link, log::Log, messages::Messages, plan::Plan};
use crate::launch::{Endpoint, Launch, Process, Signal};

/// How long a sink gets to stop once its case is over.
const GRACE: Duration = Duration::from_secs(1);

/// What one case runs with. It outlives the case, which may be cut off at any point.
pub(crate) struct Probe {
    pub(crate) plan: Arc<Plan>,
    pub(crate) role: Role,
    pub(crate) log: Log,
    /// Whether the first process answered `IsReady`. `None` if nobody waited for that.
    pub(crate) came_up: Option<bool>,
    pub(crate) processes: Vec<Process>,
}

impl Probe {
    pub(crate) fn new(plan: Arc<Plan>, role: Role) -> Self {
        Self {
            plan,
            role,
            log: Log::default(),
            came_up: None,
            processes: Vec::new(),
        }
    }

    /// How the sink is started. A second process shares the first one's directory as it is.
    pub(crate) fn launch(&self) -> Launch {
        let plan = &self.plan;
        let mut launch = Launch::new(plan.subject.clone()).role(self.role);
        if let Some(first) = self.processes.first() {
            launch.keep_stale_files = true;
            launch.socket_dir(first.endpoint().dir())
        } else if let Some(dir) = &plan.socket_dir {
            launch.socket_dir(dir)
        } else {
            launch
        }
    }

    /// Starts a process, and waits for nothing.
    pub(crate) async fn spawn(&mut self, launch: Launch) -> Tried {
        self.log.awaiting("the sink to be started");
        let process = launch.start().await.map_err(Stop::Unusable)?;
        self.processes.push(process);
        Ok(())
    }

    /// Starts a process, and waits for any reply to `IsReady`.
    pub(crate) async fn start_with(&mut self, launch: Launch) -> Tried<Connection> {
        self.came_up.get_or_insert(false);
        self.spawn(launch).await?;
        let endpoint = self.endpoint();
        let socket = endpoint.socket();
        self.log.sent("IsReady, again and again");
        (self.log).awaiting(format!("a reply to IsReady on {}", socket.display()));
        let connection = self.process().unless_it_exits(endpoint.answering()).await?;
        self.came_up = Some(true);
        Ok(connection)
    }

    pub(crate) async fn start(&mut self) -> Tried<Connection> {
        self.start_with(self.launch()).await
    }

    /// Starts a process, and shakes hands with it.
    pub(crate) async fn open(&mut self) -> Tried<Link> {
        self.open_with(self.launch()).await
    }

    pub(crate) async fn open_with(&mut self, launch: Launch) -> Tried<Link> {
        let connection = self.start_with(launch).await?;
        Link::open(connection, self.log.clone()).await
    }

    /// Shakes hands with the running process over a new connection.
    pub(crate) async fn link(&mut self) -> Tried<Link> {
        let connection = Connection::open(self.endpoint().socket()).await;
        let connection =
            connection.map_err(|cause| Stop::fail(format!("a new connection failed: {cause}")))?;
        Link::open(connection, self.log.clone()).await
    }

    /// The server-info file, unchecked.
    pub(crate) async fn info(&mut self) -> Tried<ServerInfo> {
        let endpoint = self.endpoint();
        let path = endpoint.server_info();
        (self.log).awaiting(format!("the server-info file {}", path.display()));
        Ok(self.process().unless_it_exits(endpoint.info()).await?)
    }

    /// The latest process.
    pub(crate) fn process(&mut self) -> &mut Process {
        self.processes.last_mut().expect("a case starts its sink")
    }

    pub(crate) fn endpoint(&mut self) -> Endpoint {
        self.process().endpoint().clone()
    }

    pub(crate) async fn signal(&mut self, signal: Signal) {
        self.log.sent(signal.os().as_str());
        self.log.signalled();
        self.log.awaiting("the signal to be delivered");
        self.process().signal(signal).await;
    }

    pub(crate) async fn exit(&mut self) -> Tried<ExitStatus> {
        self.log.awaiting("the sink to exit");
        Ok(self.process().ended().await?)
    }

    /// Waits until the sink has written `text` to its standard error.
    pub(crate) async fn heard(&mut self, text: &str) -> Tried {
        self.log.awaiting(format!("{text:?} on stderr"));
        while !self.process().said(text) {
            if !self.process().is_running() {
                let status = self.exit().await?;
                let said = self.process().said(text);
                ensure!(said, "it ended ({status}) with no {text:?} on stderr");
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    /// `count` messages with new ids and the check's payloads.
    pub(crate) fn messages(&self, count: usize) -> Messages {
        Messages::new(self.plan.clone(), count)
    }

    /// Stops every process, leaves none of its files, and returns the end of the latest's stderr.
    pub(crate) async fn finish(mut self, failed: bool) -> String {
        if failed && !self.processes.is_empty() {
            // A sink that is dying may not have said why yet.
            let _ = timeout(MOMENT, self.process().wait()).await;
        }
        let stderr = self.processes.last().map(Process::stderr_tail);
        for process in self.processes.iter_mut().rev() {
            // Whatever goes wrong here, dropping the process kills it.
            let _ = process.stop(GRACE).await;
            let _ = process.endpoint().clear().await;
        }
        // The first owns the directory, so it goes last. Dropping waits for Docker.
        let processes = self.processes.into_iter().rev();
        let _ = tokio::task::spawn_blocking(|| processes.for_each(drop)).await;
        stderr.unwrap_or_default()
    }
}
