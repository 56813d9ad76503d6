//! Runs `--read`, and counts the marks in its output.

use std::{io, process::Stdio, time::Duration};

use anyhow::{Context, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::{process::Command, time::timeout};

use super::marks::{Marks, Scanner};

const KEPT_STDERR: usize = 2 << 10;

/// What one run of the command showed.
pub(super) struct Reading {
    /// How often each message's mark was seen.
    pub(super) counts: Vec<u32>,
    /// The end of its standard error.
    pub(super) stderr: String,
}

/// The command did not end in time. Unlike one that failed, it is not tried again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Endless(String);

/// Kills a command's process group when dropped, so that no part of a pipeline is left.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

pub(super) async fn read(command: &str, marks: Marks, limit: Duration) -> anyhow::Result<Reading> {
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .context("cannot run --read")?;
    let _group = Group(child.id().map(|id| Pid::from_raw(id.cast_signed())));
    let mut scanner = Scanner::new(marks);
    let mut stderr = Vec::new();
    let output = follow(child.stdout.take(), |bytes| scanner.feed(bytes));
    let errors = follow(child.stderr.take(), |bytes| {
        stderr.extend_from_slice(bytes);
        stderr.drain(..stderr.len().saturating_sub(KEPT_STDERR));
    });
    let ended = async {
        let mut errors = std::pin::pin!(errors);
        let mut status = std::pin::pin!(async {
            output.await?;
            child.wait().await
        });
        // A daemon that the command started, such as ssh's, may keep its stderr open for ever.
        tokio::select! {
            _ = &mut errors => status.await,
            status = &mut status => {
                let _ = timeout(Duration::from_millis(100), errors).await;
                status
            }
        }
    };
    let ended = timeout(limit, ended).await;

    let stderr = String::from_utf8_lossy(&stderr).trim().to_owned();
    let said = if stderr.is_empty() {
        String::new()
    } else {
        format!("; its stderr ends:\n{stderr}")
    };
    let Ok(status) = ended else {
        let limit = humantime::format_duration(limit);
        bail!(Endless(format!(
            "--read did not end in {limit} (--timeout), so there is no verdict. It must print the \
             destination and exit, not follow it{said}"
        )));
    };
    let status = status.context("cannot read the output of --read")?;
    ensure!(
        status.success(),
        "--read failed ({status}), so there is no verdict{said}"
    );
    let counts = scanner.counts();
    Ok(Reading { counts, stderr })
}

async fn follow(
    pipe: Option<impl AsyncRead + Unpin>,
    mut take: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut pipe = pipe.expect("it is piped");
    let mut buffer = vec![0; 64 << 10];
    loop {
        match pipe.read(&mut buffer).await? {
            0 => return Ok(()),
            length => take(&buffer[..length]),
        }
    }
}
