use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;
use udsink_proto::{CONTAINER_TYPE_VAR, Role, SOCKET_DIR_VAR};

use super::subject::{Program, Subject};
use super::{docker, endpoint::Endpoint, error::Error, guard::Guard, process::Process};

/// What a pod tells its sink, for a sink that is in none. A variable that is set is kept.
const POD: [(&str, &str); 4] = [
    ("NUMAFLOW_NAMESPACE", "default"),
    ("NUMAFLOW_MONO_VERTEX_NAME", "local"),
    ("NUMAFLOW_POD", "local-mv-0"),
    ("NUMAFLOW_REPLICA", "0"),
];

/// In a pod, a udsink sink refuses storage that would go with the pod, and keeps a panic's text out
/// of the log. These lift both safeguards, which our made-up `NUMAFLOW_POD` would otherwise turn on
/// in any pod, such as a CI job's.
const NOT_DEPLOYED: [(&str, &str); 2] = [
    ("UDSINK_ALLOW_EPHEMERAL_STORAGE", "true"),
    ("UDSINK_SHOW_PANIC_TEXT", "true"),
];

/// How to start a [`Subject`].
#[derive(Debug, Clone)]
pub struct Launch {
    pub(crate) subject: Subject,
    role: Role,
    socket_dir: Option<PathBuf>,
    pass_output: bool,
    docker_options: Vec<OsString>,
    pub(crate) keep_stale_files: bool,
    pub(crate) name_role: bool,
    pub(crate) create_dir: bool,
}

impl Launch {
    /// As the primary sink, in a temporary directory, with its output hidden.
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            role: Role::Primary,
            socket_dir: None,
            pass_output: false,
            docker_options: Vec::new(),
            keep_stale_files: false,
            name_role: true,
            create_dir: true,
        }
    }

    /// The part that the sink plays.
    #[must_use]
    pub fn role(mut self, role: Role) -> Self {
        self.role = role;
        self
    }

    /// The shared directory, which is created if need be. A dead sink's files in it are removed.
    #[must_use]
    pub fn socket_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.socket_dir = Some(dir.into());
        self
    }

    /// Whether the sink's stdout and stderr go to ours. The end of its stderr is kept either way.
    #[must_use]
    pub fn pass_output(mut self, pass: bool) -> Self {
        self.pass_output = pass;
        self
    }

    /// Adds a word to `docker create`, such as `--network=host`. A command ignores it.
    #[must_use]
    pub fn docker_option(mut self, option: impl Into<OsString>) -> Self {
        self.docker_options.push(option.into());
        self
    }

    /// Starts the sink. [`Process::up`] waits until it serves.
    pub async fn start(&self) -> Result<Process, Error> {
        // Its random name also names the container.
        let private = tempfile::Builder::new()
            .prefix("udsink-")
            .rand_bytes(10)
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(Error::path(std::env::temp_dir()))?;
        let name = private.path().file_name().unwrap_or_default();
        let container = (self.subject.is_image()).then(|| name.to_string_lossy().into_owned());
        let guard = Guard::new(container.as_deref(), Some(private.path()))?;

        let endpoint = Endpoint::new(self.shared_dir(&private)?, self.role);
        if !self.keep_stale_files {
            endpoint.clear().await?;
        }
        let mut command = self.command(endpoint.dir(), container.as_deref()).await?;
        if !self.pass_output {
            command.stdout(Stdio::null());
        }
        let child = command
            .stdin(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|cause| Error::Spawn {
                program: command.as_std().get_program().to_string_lossy().into(),
                cause,
            })?;
        // From here on the guard removes it, after the sink has gone.
        let _ = private.keep();
        let show = self.pass_output;
        Ok(Process::new(child, container, endpoint, guard, show))
    }

    fn shared_dir(&self, private: &TempDir) -> Result<PathBuf, Error> {
        let dir = match &self.socket_dir {
            Some(dir) => std::path::absolute(dir).map_err(Error::path(dir))?,
            None => private.path().join("run"),
        };
        if self.create_dir && !dir.is_dir() {
            fs::create_dir_all(&dir).map_err(Error::path(&dir))?;
            if self.subject.is_image() || self.socket_dir.is_none() {
                // As in a pod, any user may write there.
                let open = Permissions::from_mode(0o777);
                fs::set_permissions(&dir, open).map_err(Error::path(&dir))?;
            }
        }
        Ok(dir)
    }

    async fn command(&self, dir: &Path, container: Option<&str>) -> Result<Command, Error> {
        let inherited = |name: &str| container.is_none() && std::env::var_os(name).is_some();
        let role = (self.name_role).then_some((CONTAINER_TYPE_VAR, self.role.container_type()));
        let is_in_numaflow = inherited("NUMAFLOW_POD");
        let env: Vec<(OsString, OsString)> = POD
            .into_iter()
            .filter(|(name, _)| !inherited(name))
            .chain(NOT_DEPLOYED.into_iter().filter(|_| !is_in_numaflow))
            .map(|(name, value)| (name.into(), value.into()))
            .chain(self.subject.env.iter().cloned())
            .chain(role.map(|(name, value)| (name.into(), value.into())))
            .collect();
        match &self.subject.program {
            Program::Image(image) => {
                let name = container.unwrap_or_default();
                docker::create(name, image, dir, &env, &self.docker_options).await?;
                Ok(docker::attach(name))
            }
            Program::Command(argv) => {
                let (program, args) = argv.split_first().ok_or(Error::EmptyCommand)?;
                let mut command = Command::new(program);
                command.args(args).env_remove(CONTAINER_TYPE_VAR);
                command.envs(env).env(SOCKET_DIR_VAR, dir);
                Ok(command)
            }
        }
    }
}
