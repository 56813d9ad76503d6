use std::path::{Path, PathBuf};
use std::{fmt, time::Duration};

use tokio::sync::oneshot;
use udsink_proto::{DEFAULT_SOCKET_DIR, MAX_FRAME_SIZE, Role, SOCKET_DIR_VAR};

use super::serve;
use super::settings::{Limits, Settings};
use crate::{BoxError, Sinker};

/// Serves a [`Sinker`] to Numaflow's engine, over a Unix socket.
///
/// A sink's `main` sets up what it needs, makes a sinker, and hands it to a server, which runs until
/// Kubernetes stops the container. To test a sinker without a server, use [`testing`](crate::testing).
///
/// ```
/// use std::time::Duration;
/// use udsink::{BoxError, Item, Server, convert};
/// # use udsink::ServerExtras;
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// let sink = udsink::each(convert::utf8, async |line: Item<String>| {
///     println!("{:?}", line.value);
///     Ok(())
/// });
/// let server = Server::new(sink).with_stop_deadline(Duration::from_secs(10));
/// # let dir = tempfile::tempdir()?;
/// # let server = server.with_socket_file(dir.path().join("sock"));
/// # let server = server.with_server_info_file(dir.path().join("info"));
///
/// // A real sink calls `start`, which waits only for a signal.
/// server.start_until(tokio::time::sleep(Duration::from_millis(10))).await?;
/// # Ok(()) }
/// ```
///
/// The server creates two files: the socket, and a server-info file from which the engine reads the
/// sink's version. Their names depend on the container's [`Role`]. They are in `/var/run/numaflow`,
/// or in the directory that `UDSINK_SOCKET_DIR` names. For a different sinker in each role, see
/// [`ByRole`](crate::ByRole).
///
/// # Traps
///
/// - **Return the error from `main`.** After a panic the server stops, and the container should
///   exit with a failure.
/// - **A handler that blocks its thread cannot be cut off.** The process then outlasts the
///   [stop deadline](Self::with_stop_deadline), until Kubernetes kills it. Give blocking calls a
///   time-out.
/// - **Signals no longer end the process once a server has started,** even after
///   [`start`](Self::start) has returned, because tokio never removes a signal handler. The server
///   does not exit on a later signal, because your program may want to handle it. So put clean-up
///   in [`Sinker::close_sink`], which has a deadline, or listen for a further signal yourself:
///
/// ```no_run
/// use tokio::signal::unix::{SignalKind, signal};
///
/// # async fn clean_up() {}
/// # async fn run(server: udsink::Server<udsink::BoxSinker>) -> Result<(), udsink::BoxError> {
/// let served = server.start().await;
///
/// let mut terminate = signal(SignalKind::terminate())?;
/// let mut interrupt = signal(SignalKind::interrupt())?;
/// tokio::spawn(async move {
///     tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
///     std::process::exit(1)
/// });
/// clean_up().await;
/// served
/// # }
/// ```
pub struct Server<T> {
    sinker: T,
    settings: Settings,
}

impl<T> Server<T> {
    /// A server with the default settings, in the role that the environment gives it.
    pub fn new(sinker: T) -> Self {
        let role = Role::from_env();
        let dir = std::env::var_os(SOCKET_DIR_VAR).filter(|dir| !dir.is_empty());
        let dir = PathBuf::from(dir.unwrap_or(DEFAULT_SOCKET_DIR.into()));
        let var = |name| std::env::var(name).unwrap_or_default();
        let settings = Settings {
            role,
            socket_file: dir.join(role.socket_name()),
            server_info_file: dir.join(role.server_info_name()),
            minimum_numaflow_version: "1.4.0".to_owned(),
            allows_nack: var("UDSINK_ALLOW_NACK").trim().eq_ignore_ascii_case("true"),
            is_mono_vertex: !var("NUMAFLOW_MONO_VERTEX_NAME").is_empty(),
            limits: Limits {
                message_size: MAX_FRAME_SIZE,
                batch_len: 1_000_000,
                batch_bytes: 2 << 30,
            },
            stop_deadline: Duration::from_secs(25),
            liveness: Box::new(|| true),
        };
        Self { sinker, settings }
    }

    /// Sets how long a batch may go on once the server is asked to stop, or its engine has gone
    /// away. The default is 25 s.
    ///
    /// When the server stops, [`Sinker::close_sink`] gets the time that remains after the last
    /// batch, and at least 1 s.
    ///
    /// Kubernetes kills the whole pod 30 s after it began to stop, whatever the deadline is. From
    /// Numaflow 1.6 on Kubernetes 1.30, the sink is asked to stop only after the engine has exited,
    /// so it may have much less time than this.
    #[must_use]
    pub fn with_stop_deadline(mut self, deadline: Duration) -> Self {
        self.settings.stop_deadline = deadline;
        self
    }

    /// Sets how many messages a batch may have: 1,000,000 by default. A larger batch ends its
    /// stream with an error.
    #[must_use]
    pub fn with_max_batch_len(mut self, messages: usize) -> Self {
        self.settings.limits.batch_len = messages;
        self
    }

    /// Sets how many bytes a batch may have: 2 GiB by default. A larger batch ends its stream with
    /// an error.
    #[must_use]
    pub fn with_max_batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.limits.batch_bytes = bytes;
        self
    }

    /// Refuses an engine that is older than `version`, as far as a sink can tell. The default is
    /// 1.4.0.
    ///
    /// A sink can tell only whether its engine is older than 1.8.1. So with `"1.8.1"` or any later
    /// version, every batch from an engine before 1.8.1 fails, and the sinker is not called. A sink
    /// that uses [on-success](crate::Response::on_success) should set `"1.8.1"`.
    ///
    /// The version also goes into the server-info file, but released engines do not check it.
    #[must_use]
    pub fn with_minimum_numaflow_version(mut self, version: impl Into<String>) -> Self {
        self.settings.minimum_numaflow_version = version.into();
        self
    }

    /// Sets the function that answers the engine's health check, `IsReady`. It must not block.
    ///
    /// **Do not ping the destination here.** The answer decides the *liveness* probe of every
    /// sidecar in the pod. If it stays `false`, they are all restarted, which does not help when a
    /// database is down. Return `false` only when a restart would help, as when a background task
    /// has died.
    #[must_use]
    pub fn with_liveness(mut self, is_alive: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.settings.liveness = Box::new(is_alive);
        self
    }
}

impl<T: Sinker + Send + Sync + 'static> Server<T> {
    /// Serves until SIGTERM or SIGINT. It then removes its files, answers the batches under way,
    /// calls [`Sinker::close_sink`], and returns.
    ///
    /// # Errors
    ///
    /// The box holds a [`ServerError`](crate::ServerError): the server could not start, the sinker
    /// panicked, or a batch was cut off at the [stop deadline](Self::with_stop_deadline). If
    /// only `close_sink` is cut off, the server logs a warning and returns `Ok`.
    pub async fn start(self) -> Result<(), BoxError> {
        self.start_until(std::future::pending::<()>()).await
    }

    /// Like [`start`](Self::start), and also stops when `shutdown`'s sender sends or is dropped.
    pub async fn start_with_shutdown(
        self,
        shutdown: oneshot::Receiver<()>,
    ) -> Result<(), BoxError> {
        self.start_until(shutdown).await
    }

    /// Like [`start`](Self::start), and also stops when `stop` completes.
    pub async fn start_until(self, stop: impl Future) -> Result<(), BoxError> {
        let stop = async {
            stop.await;
        };
        Ok(serve::serve(Box::new(self.sinker), self.settings, stop).await?)
    }
}

/// The settings of a [`Server`] that the official crate keeps in a trait.
///
/// ```
/// use udsink::{Server, ServerExtras, convert};
///
/// let sink = udsink::each(convert::bytes, async |_| Ok(()));
/// let server = Server::new(sink).with_max_message_size(1 << 20);
/// assert_eq!(server.max_message_size(), 1 << 20);
/// ```
///
/// To run outside a pod, prefer `UDSINK_SOCKET_DIR` to these setters, because it needs no change to
/// the program. A fallback sink learns why a message was diverted only if its socket is in the same
/// directory as the primary sink's.
pub trait ServerExtras<T> {
    /// Sets the socket's path. The engine looks only at the default path.
    #[must_use]
    fn with_socket_file(self, file: impl Into<PathBuf>) -> Self;

    /// Where the socket will be.
    fn socket_file(&self) -> &Path;

    /// Sets the server-info file's path. The engine looks only at the default path.
    #[must_use]
    fn with_server_info_file(self, file: impl Into<PathBuf>) -> Self;

    /// Where the server-info file will be.
    fn server_info_file(&self) -> &Path;

    /// Sets the largest gRPC frame, in bytes: 64 MiB by default, as in the engine. A larger request
    /// ends its stream with an error, and a larger result becomes a failure.
    #[must_use]
    fn with_max_message_size(self, message_size: usize) -> Self;

    /// The largest gRPC frame, in bytes.
    fn max_message_size(&self) -> usize;
}

impl<T> ServerExtras<T> for Server<T> {
    fn with_socket_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.socket_file = file.into();
        self
    }

    fn socket_file(&self) -> &Path {
        &self.settings.socket_file
    }

    fn with_server_info_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.server_info_file = file.into();
        self
    }

    fn server_info_file(&self) -> &Path {
        &self.settings.server_info_file
    }

    fn with_max_message_size(mut self, message_size: usize) -> Self {
        self.settings.limits.message_size = message_size;
        self
    }

    fn max_message_size(&self) -> usize {
        self.settings.limits.message_size
    }
}

impl<T> fmt::Debug for Server<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("role", &self.settings.role)
            .field("socket_file", &self.settings.socket_file)
            .field("server_info_file", &self.settings.server_info_file)
            .field("limits", &self.settings.limits)
            .field("stop_deadline", &self.settings.stop_deadline)
            .finish_non_exhaustive()
    }
}
