//! The socket and the server-info file, and their faults.

use std::os::unix::{fs::FileTypeExt, net::UnixStream};
use std::{env, fs, io, path::PathBuf, time::Duration};

use tokio::{net::UnixListener, time::sleep};
use udsink_proto::{CONTAINER_TYPE_VAR, DEFAULT_SOCKET_DIR, Role, SOCKET_DIR_VAR, ServerInfo};

use crate::fault::{fault, role_fault};

/// Long enough for a suite on a loaded machine to see what is there meanwhile.
const A_WHILE: Duration = Duration::from_secs(5);

pub(crate) struct Files {
    dir: PathBuf,
    socket: PathBuf,
    info: PathBuf,
}

impl Files {
    pub(crate) fn of_this_process() -> Self {
        let dir = PathBuf::from(env::var_os(SOCKET_DIR_VAR).unwrap_or(DEFAULT_SOCKET_DIR.into()));
        let role = if fault("role/fallback/files") {
            Role::Primary
        } else {
            Role::from_env()
        };
        let socket = if fault("info/socket") {
            "udsink.sock"
        } else {
            role.socket_name()
        };
        Self {
            socket: dir.join(socket),
            info: dir.join(role.server_info_name()),
            dir,
        }
    }

    pub(crate) async fn create(&self) -> io::Result<UnixListener> {
        if fault("role/primary/by-default") {
            env::var(CONTAINER_TYPE_VAR).map_err(io::Error::other)?;
        }
        if !fault("start/missing-directory") {
            fs::create_dir_all(&self.dir)?;
        }
        if self.replaces_what_is_there() {
            fs::remove_file(&self.socket)?;
        }
        if fault("info/after-bind") {
            fs::write(&self.info, info())?;
            sleep(A_WHILE).await;
        }
        let listener = UnixListener::bind(&self.socket).map_err(|cause| {
            if fault("start/long-path") {
                cause
            } else {
                io::Error::other(format!("{}: {cause}", self.socket.display()))
            }
        })?;
        if fault("info/whole") {
            fs::write(&self.info, "{")?;
            sleep(A_WHILE).await;
        }
        let draft = self.info.with_extension("new");
        fs::write(&draft, info())?;
        fs::rename(draft, &self.info)?;
        Ok(listener)
    }

    fn replaces_what_is_there(&self) -> bool {
        match self.socket.metadata() {
            Err(_) => false,
            Ok(file) if !file.file_type().is_socket() => fault("start/regular-file"),
            Ok(_) if UnixStream::connect(&self.socket).is_ok() => fault("start/live-socket"),
            Ok(_) => !fault("start/after-kill"),
        }
    }

    pub(crate) fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.socket)?;
        fs::remove_file(&self.info)
    }
}

fn info() -> String {
    let version = match () {
        () if fault("info/sdk-version") || fault("role/primary/files") => "0.1.0",
        // Enough for the other roles.
        () if role_fault("files") => "0.3.0",
        () if fault("info/complete") => "",
        () => "0.6.0",
    };
    let minimum = match () {
        () if fault("info/engine-version") => "latest",
        () if fault("quirk/new-engines-only") => "1.8.2-z",
        () => "1.4.0-z",
    };
    let info = ServerInfo {
        protocol: "uds".into(),
        language: "rust".into(),
        version: version.into(),
        minimum_numaflow_version: minimum.into(),
        metadata: None,
    };
    info.encode() + if fault("info/format") { "\n" } else { "" }
}
