//! What a sink finds in the shared directory when it starts.

use std::os::unix::fs::MetadataExt;
use std::{fs, path::Path, path::PathBuf};

use tokio::time::sleep;

use super::{client::still_serves, info::accepted};
use crate::case::cases;
use crate::launch::{self, Launch, Signal};
use crate::probe::{POLL, Probe, Stop, Tried, ensure};

const PRECIOUS: &[u8] = b"not a socket";

cases! {
    Sink Must "start/after-kill" => after_kill,
        "Start over the socket and server-info that a killed process left.",
        "The directory outlives the container, so the sink never comes back, nor the engine.";
    Sdk Should "start/live-socket" => live_socket,
        "Exit with an error, and leave the socket alone, if another process is serving it.",
        "A second sink silently takes the first one's place.";
    Sdk Should "start/regular-file" => regular_file,
        "Exit with an error that names the path if a regular file is in the socket's place.",
        "A wrong path deletes a file.";
    Sdk Should "start/missing-directory" => missing_directory,
        "Create the directory if it is missing.", "The sink does not start outside a pod.";
    Sdk Should "start/long-path" => long_path,
        "Exit with an error that names the path if it is too long for a socket.",
        "The sink fails with no hint of why, or listens on a path cut short.";
}

/// Runs a sink and kills it, which leaves its files.
async fn killed(probe: &mut Probe) -> Tried {
    probe.start().await?;
    probe.info().await?;
    probe.signal(Signal::Kill).await;
    probe.exit().await?;
    probe.log.sent("(the sink is started again)");
    Ok(())
}

async fn after_kill(probe: &mut Probe) -> Tried {
    killed(probe).await?;
    let mut link = probe.open().await?;
    let info = probe.info().await?;
    accepted(probe, &info)?;
    link.exchange(probe.messages(1)).await.map(drop)
}

/// Starts a sink that should exit with an error, and meanwhile not touch its socket's path.
async fn refuses(probe: &mut Probe, launch: Launch, socket: &Path) -> Tried {
    let identity = || {
        let file = socket.symlink_metadata().ok()?;
        Some((file.ino(), file.ctime(), file.ctime_nsec()))
    };
    let before = identity();
    probe.spawn(launch).await?;
    probe.log.awaiting("the new process to exit");
    loop {
        let running = probe.process().is_running();
        ensure!(
            identity() == before,
            "{} was removed or replaced",
            socket.display()
        );
        if !running {
            let status = probe.exit().await?;
            ensure!(!status.success(), "{status}");
            return Ok(());
        }
        sleep(POLL).await;
    }
}

fn names(probe: &mut Probe, name: &str) -> Tried {
    ensure!(
        probe.process().said(name),
        "an error that does not name the path"
    );
    Ok(())
}

async fn live_socket(probe: &mut Probe) -> Tried {
    probe.start().await?;
    probe.info().await?;
    let endpoint = probe.endpoint();
    probe.log.sent("(a second process is started)");
    refuses(probe, probe.launch(), &endpoint.socket()).await?;
    ensure!(
        endpoint.server_info().exists(),
        "the first one's server-info was removed"
    );
    probe.processes.truncate(1);
    still_serves(probe, probe.messages(1)).await
}

/// A file of the suite's own, which must not stay in a directory that the next case uses.
struct Planted(PathBuf);

impl Drop for Planted {
    fn drop(&mut self) {
        // It fails if the sink has deleted it.
        let _ = fs::remove_file(&self.0);
    }
}

async fn regular_file(probe: &mut Probe) -> Tried {
    killed(probe).await?;
    let endpoint = probe.endpoint();
    endpoint.clear().await?;
    let file = Planted(endpoint.socket());
    fs::write(&file.0, PRECIOUS).map_err(launch::Error::path(&file.0))?;
    probe.log.sent("(a regular file is in the socket's place)");
    refuses(probe, probe.launch(), &file.0).await?;
    names(probe, probe.role.socket_name())
}

/// How to start a sink in a directory of this name, below that of a sink that has gone.
async fn moved(probe: &mut Probe, name: &str) -> Tried<(Launch, PathBuf)> {
    if probe.plan.socket_dir.is_some() || probe.plan.subject.is_image() {
        return Err(Stop::skip(
            "it needs a command that follows UDSINK_SOCKET_DIR",
        ));
    }
    killed(probe).await?;
    let dir = probe.endpoint().dir().join(name);
    probe
        .log
        .sent(format!("(UDSINK_SOCKET_DIR is {})", dir.display()));
    Ok((probe.launch().socket_dir(&dir), dir))
}

async fn missing_directory(probe: &mut Probe) -> Tried {
    let (mut launch, _) = moved(probe, "a/b").await?;
    launch.create_dir = false;
    probe.start_with(launch).await.map(drop)
}

async fn long_path(probe: &mut Probe) -> Tried {
    let name = "long".repeat(30);
    let (launch, dir) = moved(probe, &name).await?;
    refuses(probe, launch, &dir.join(probe.role.socket_name())).await?;
    names(probe, &name)
}
