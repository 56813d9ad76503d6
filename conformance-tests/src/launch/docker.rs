use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;

use nix::unistd::{getegid, geteuid};
use tokio::process::Command;
use udsink_proto::DEFAULT_SOCKET_DIR;

use super::error::Error;

/// Creates the container `name`, with `dir` where a pod has its shared directory.
pub(super) async fn create(
    name: &str,
    image: &str,
    dir: &Path,
    env: &[(OsString, OsString)],
    options: &[OsString],
) -> Result<(), Error> {
    let dir = dir.canonicalize().map_err(Error::path(dir))?;
    // Docker reads this option as a line of CSV.
    let source = dir.to_string_lossy().replace('"', "\"\"");
    let mount = format!("type=bind,\"source={source}\",target={DEFAULT_SOCKET_DIR}");
    let mut command = docker();
    command.args(["create", "--rm", "--init=false", "--label", "udsink"]);
    command.args(["--name", name, "--mount", &mount]);
    if !geteuid().is_root() {
        // Only root, which the engine is, may connect to another user's socket.
        command.arg(format!("--user={}:{}", geteuid(), getegid()));
    }
    for (name, value) in env {
        let pair = [name.as_os_str(), value].join("=".as_ref());
        command.arg("--env").arg(pair);
    }
    run(command.args(options), image).await
}

/// Pulls the image, after a call of `announce`, unless Docker has it.
pub(super) async fn pull(image: &str, announce: impl FnOnce()) -> Result<(), Error> {
    match run(docker().args(["image", "inspect"]), image).await {
        Err(Error::Docker { .. }) => {
            announce();
            run(docker().args(["pull", "--quiet"]), image).await
        }
        inspected => inspected,
    }
}

/// Runs a command whose last word is an image.
async fn run(command: &mut Command, image: &str) -> Result<(), Error> {
    let output = command.args(["--", image]).output().await;
    let output = output.map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Error::NoDocker,
        _ => Error::Spawn {
            program: "docker".into(),
            cause,
        },
    })?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::Docker {
        image: image.to_owned(),
        message: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
    })
}

/// The command that starts the container, relays its output, and exits as it does.
pub(super) fn attach(name: &str) -> Command {
    let mut command = docker();
    command.args(["start", "--attach", name]);
    command
}

/// Signals PID 1 of the container. It is false if the container is not running.
pub(super) async fn signal(name: &str, signal: &str) -> bool {
    let mut command = docker();
    command.args(["kill", "--signal", signal, name]);
    (command.output().await).is_ok_and(|output| output.status.success())
}

fn docker() -> Command {
    let mut command = Command::new("docker");
    command
        .stdin(Stdio::null())
        .process_group(0)
        .kill_on_drop(true);
    command
}
