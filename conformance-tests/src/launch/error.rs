use std::{io, path::PathBuf, process::ExitStatus};

use udsink_proto::ServerInfoError;

/// Why a sink did not come up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command has no words.
    #[error("the sink's command is empty")]
    EmptyCommand,
    /// The program could not be run.
    #[error("cannot run `{program}`: {cause}")]
    Spawn {
        /// The program.
        program: String,
        /// What the system said.
        cause: io::Error,
    },
    /// There is no `docker` command.
    #[error("an image needs Docker, and there is no `docker` command on the PATH")]
    NoDocker,
    /// Docker refused.
    #[error("Docker cannot run the image {image}: {message}")]
    Docker {
        /// The image.
        image: String,
        /// What Docker said.
        message: String,
    },
    /// A file or directory could not be used.
    #[error("cannot use {}: {cause}", .path.display())]
    Path {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Something else is serving the socket that the sink would bind.
    #[error("another process is listening on {}: stop it, or use another socket directory", .0.display())]
    InUse(PathBuf),
    /// The sink exited before it was up.
    #[error("the sink exited before it was up ({status}){}", ending(.stderr))]
    Exited {
        /// How it exited.
        status: ExitStatus,
        /// The end of its standard error.
        stderr: String,
    },
    /// The engine would refuse the sink's server-info file.
    #[error("{}: {cause}", .path.display())]
    ServerInfo {
        /// The file.
        path: PathBuf,
        /// Why it would be refused.
        cause: ServerInfoError,
    },
    /// The system could not tell whether the sink has exited.
    #[error("cannot wait for the sink: {0}")]
    Wait(io::Error),
}

impl Error {
    pub(crate) fn path(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Path {
            path: path.into(),
            cause,
        }
    }
}

fn ending(stderr: &str) -> String {
    match stderr {
        "" => String::new(),
        text => format!("; its stderr ends:\n{text}"),
    }
}
