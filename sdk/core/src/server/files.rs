//! The socket and the server-info file.

use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use tokio::net::{UnixListener, UnixSocket, UnixStream};
use udsink_proto::ServerInfo;

use super::error::ServerError;
use super::settings::Settings;

/// The engine refuses a Rust sink below a floor that follows the official crate's versions, so
/// server-info gives the version of that crate which this one matches.
const OFFICIAL_VERSION: &str = "0.6.0";

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 1024;

/// Removes both files when dropped.
pub(super) struct Files {
    socket: PathBuf,
    server_info: PathBuf,
    socket_inode: Option<u64>,
}

pub(super) async fn create(settings: &Settings) -> Result<(UnixListener, Files), ServerError> {
    let info = server_info(settings)?;
    let socket = &settings.socket_file;
    let info_file = &settings.server_info_file;
    for dir in [socket.parent(), info_file.parent()].into_iter().flatten() {
        fs::create_dir_all(dir).map_err(cannot("create the directory", dir))?;
    }
    remove_if_stale(socket).await?;
    let listener = listen(socket).map_err(cannot("listen on", socket))?;
    let files = Files {
        socket: socket.clone(),
        server_info: info_file.clone(),
        socket_inode: inode(socket),
    };
    replace(info_file, &info.encode()).map_err(cannot("write", info_file))?;
    Ok((listener, files))
}

/// The engine may be another user in the pod's `fsGroup`, and connecting takes write permission.
fn listen(path: &Path) -> io::Result<UnixListener> {
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    // Before it listens, so that nobody else can connect meanwhile.
    set_mode(path, 0o660);
    socket.listen(BACKLOG)
}

/// Some file systems have no modes, and an engine that runs as root needs none.
fn set_mode(path: &Path, mode: u32) {
    if let Err(error) = fs::set_permissions(path, fs::Permissions::from_mode(mode)) {
        tracing::warn!(
            "cannot set the mode of {} to {mode:o}: {error}",
            path.display()
        );
    }
}

fn server_info(settings: &Settings) -> Result<ServerInfo, ServerError> {
    let [major, minor, patch] = settings.minimum_release().ok_or_else(|| {
        let version = settings.minimum_numaflow_version.clone();
        ServerError::Version { version }
    })?;
    let metadata = [
        ("sdk".into(), "udsink".into()),
        ("sdk_version".into(), env!("CARGO_PKG_VERSION").into()),
    ];
    Ok(ServerInfo {
        protocol: "uds".into(),
        language: "rust".into(),
        version: OFFICIAL_VERSION.into(),
        // To the engine, `-z` means this release or later, and none of its release candidates.
        minimum_numaflow_version: format!("{major}.{minor}.{patch}-z"),
        metadata: Some(metadata.into()),
    })
}

/// The directory outlives the container, so a killed process leaves its socket behind.
async fn remove_if_stale(socket: &Path) -> Result<(), ServerError> {
    let Ok(found) = fs::symlink_metadata(socket) else {
        return Ok(());
    };
    let path = socket.to_owned();
    if !found.file_type().is_socket() {
        return Err(ServerError::NotASocket { path });
    }
    let Err(error) = UnixStream::connect(socket).await else {
        return Err(ServerError::InUse { path });
    };
    match error.kind() {
        io::ErrorKind::ConnectionRefused => {
            fs::remove_file(socket).map_err(cannot("remove the stale socket", socket))
        }
        // Its queue of connections is full.
        io::ErrorKind::WouldBlock => Err(ServerError::InUse { path }),
        _ => Err(error).map_err(cannot("tell whether a process is serving on", socket)),
    }
}

/// The engine polls for the file, so it must appear whole.
fn replace(file: &Path, contents: &str) -> io::Result<()> {
    let mut draft = file.as_os_str().to_owned();
    draft.push(format!(".{}.tmp", std::process::id()));
    let written = fs::write(&draft, contents).and_then(|()| {
        // Whatever the umask is.
        set_mode(draft.as_ref(), 0o644);
        fs::rename(&draft, file)
    });
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> ServerError {
    move |source| ServerError::File {
        action,
        path: path.into(),
        source,
    }
}

fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|found| found.ino())
}

impl Drop for Files {
    fn drop(&mut self) {
        // If another server has taken the place, the files are its own.
        if inode(&self.socket).is_none_or(|inode| Some(inode) == self.socket_inode) {
            let _ = fs::remove_file(&self.server_info);
            let _ = fs::remove_file(&self.socket);
        }
    }
}
