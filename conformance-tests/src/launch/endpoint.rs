use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::{net::UnixStream, time::sleep};
use udsink_proto::{Role, ServerInfo, ServerInfoError, engine::Connection};

use super::error::Error;

const POLL: Duration = Duration::from_millis(2);

/// Where the engine looks for the sink of one role.
#[derive(Debug, Clone)]
pub struct Endpoint {
    dir: PathBuf,
    role: Role,
}

impl Endpoint {
    /// The files of `role` in the shared directory `dir`.
    pub fn new(dir: impl Into<PathBuf>, role: Role) -> Self {
        Self {
            dir: dir.into(),
            role,
        }
    }

    /// The shared directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The role.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The socket.
    pub fn socket(&self) -> PathBuf {
        self.dir.join(self.role.socket_name())
    }

    /// The server-info file.
    pub fn server_info(&self) -> PathBuf {
        self.dir.join(self.role.server_info_name())
    }

    /// Waits as the engine does, with no time limit: for any reply to `IsReady`, and then for a
    /// server-info file, which it checks. This is how to attach to a running sink.
    pub async fn up(&self) -> Result<Connection, Error> {
        let connection = self.answering().await?;
        let info = self.info().await?;
        info.check(self.role).map_err(|cause| self.refused(cause))?;
        Ok(connection)
    }

    /// What [`up`](Self::up) is still waiting for, in words that follow "waiting for".
    pub async fn awaited(&self) -> String {
        let (socket, info) = (self.socket(), self.server_info());
        if !self.is_live().await {
            format!("a listener on {}", socket.display())
        } else if info.metadata().is_ok_and(|file| file.len() > 0) {
            format!("a reply to IsReady on {}", socket.display())
        } else {
            format!("the server-info file {}", info.display())
        }
    }

    /// The id, on this host, of the process that listens on the socket. It sees through a
    /// wrapper script and into a container.
    pub async fn pid(&self) -> Option<u32> {
        let socket = UnixStream::connect(self.socket()).await.ok()?;
        let pid = socket.peer_cred().ok()?.pid()?;
        u32::try_from(pid).ok().filter(|&pid| pid != 0)
    }

    /// A connection that has had a reply to `IsReady`.
    pub(crate) async fn answering(&self) -> Result<Connection, Error> {
        loop {
            match Connection::open(self.socket()).await {
                Ok(connection) if connection.is_ready().await.is_ok() => return Ok(connection),
                // No wait fixes a path that is forbidden, or too long for a socket.
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::InvalidInput
                    ) =>
                {
                    return Err(Error::path(self.socket())(cause));
                }
                _ => sleep(POLL).await,
            }
        }
    }

    /// The server-info file, unchecked. The engine gives a begun file a second to be finished.
    pub(crate) async fn info(&self) -> Result<ServerInfo, Error> {
        let path = self.server_info();
        let mut time_left = Duration::from_secs(1);
        loop {
            match std::fs::read(&path) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                Err(cause) => return Err(Error::path(path)(cause)),
                Ok(contents) if contents.is_empty() => {}
                Ok(contents) => match ServerInfo::parse(&contents) {
                    Err(ServerInfoError::Unterminated) if !time_left.is_zero() => {
                        time_left = time_left.saturating_sub(POLL);
                    }
                    parsed => return parsed.map_err(|cause| self.refused(cause)),
                },
            }
            sleep(POLL).await;
        }
    }

    pub(crate) async fn is_live(&self) -> bool {
        match UnixStream::connect(self.socket()).await {
            Ok(_) => true,
            // A listener whose queue is full.
            Err(cause) => cause.kind() == ErrorKind::WouldBlock,
        }
    }

    /// Removes what a dead sink left, so that it is not taken for the next one's.
    pub(crate) async fn clear(&self) -> Result<(), Error> {
        let (socket, info) = (self.socket(), self.server_info());
        match UnixStream::connect(&socket).await {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => {
                if (socket.symlink_metadata()).is_ok_and(|file| file.file_type().is_socket()) {
                    std::fs::remove_file(&socket).map_err(Error::path(socket))?;
                }
            }
            Err(cause) if cause.kind() != ErrorKind::WouldBlock => {
                return Err(Error::path(socket)(cause));
            }
            _ => return Err(Error::InUse(socket)),
        }
        match std::fs::remove_file(&info) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::path(info)(cause)),
            _ => Ok(()),
        }
    }

    fn refused(&self, cause: ServerInfoError) -> Error {
        Error::ServerInfo {
            path: self.server_info(),
            cause,
        }
    }
}
