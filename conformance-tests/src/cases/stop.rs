//! SIGTERM and SIGINT.

use std::process::ExitStatus;

use udsink_proto::sink::v1::Status;

use crate::case::cases;
use crate::launch::Signal;
use crate::probe::script::{FOR_EVER, expect_all};
use crate::probe::{Probe, Tried, ensure, pause};

const TWICE: &str = "The batch is delivered again, so what was written of it is written twice.";

cases! {
    Sink Should "stop/idle" => idle,
        "Exit on SIGTERM, even while a stream is open and idle.",
        "Stopped while its engine runs, the sink lingers for 30 s and is then killed.";
    Sink Should "stop/exit-status" => exit_status,
        "Exit with status 0 on SIGTERM.", "A routine stop is recorded as a crash.";
    Sink Should "stop/mid-batch" => mid_batch,
        "On SIGTERM, take the rest of a batch that has begun, answer it, and exit.", TWICE;
    Sdk Should "stop/handler-pending" => handler_pending,
        "On SIGTERM, let a handler that is at work finish, and send its results.", TWICE;
    Sdk Should "stop/deadline" => deadline,
        "Cut off a handler that never returns, within the pod's 30 s, and exit with an error.",
        "A rollout waits 30 s for the pod, which is then killed.";
    Sdk Should "stop/sigint" => sigint,
        "Take SIGINT as SIGTERM.", "Ctrl-C does not stop a local run cleanly.";
    Sdk Should "stop/files" => files,
        "Remove the socket and server-info on the way out.",
        "The next engine may read the last sink's server-info.";
}

async fn idle(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.exchange(probe.messages(1)).await?;
    probe.signal(Signal::Terminate).await;
    probe.exit().await.map(drop)
}

/// Stops a sink whose engine has gone first, as it does in a pod.
pub(super) async fn stopped(probe: &mut Probe, signal: Signal) -> Tried<ExitStatus> {
    let mut link = probe.open().await?;
    link.exchange(probe.messages(1)).await?;
    link.vanish_when_idle().await;
    probe.signal(signal).await;
    probe.exit().await
}

async fn cleanly(probe: &mut Probe, signal: Signal) -> Tried {
    let status = stopped(probe, signal).await?;
    ensure!(status.success(), "{status}");
    Ok(())
}

async fn exit_status(probe: &mut Probe) -> Tried {
    cleanly(probe, Signal::Terminate).await
}

async fn sigint(probe: &mut Probe) -> Tried {
    cleanly(probe, Signal::Interrupt).await
}

async fn mid_batch(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.begin(probe.messages(5)).await;
    // A reply shows that the sink has read its connection up to here. Any reply will do.
    let _ = link.expect_ready().await;
    probe.signal(Signal::Terminate).await;
    pause().await;
    link.exchange(probe.messages(5)).await?;
    link.vanish().await;
    probe.exit().await.map(drop)
}

async fn handler_pending(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    probe.hold(&mut link, 1500).await?;
    probe.signal(Signal::Terminate).await;
    expect_all(&link.answers().await?, Status::Success)
}

async fn deadline(probe: &mut Probe) -> Tried {
    let mut launch = probe.launch();
    launch.subject = launch.subject.env("SCRIPTED_STOP_DEADLINE_MS", "500");
    let mut link = probe.open_with(launch).await?;
    probe.hold(&mut link, FOR_EVER).await?;
    probe.signal(Signal::Terminate).await;
    let status = probe.exit().await?;
    ensure!(!status.success(), "{status}, with a batch unanswered");
    Ok(())
}

async fn files(probe: &mut Probe) -> Tried {
    stopped(probe, Signal::Terminate).await?;
    let endpoint = probe.endpoint();
    for file in [endpoint.socket(), endpoint.server_info()] {
        ensure!(!file.exists(), "{} is still there", file.display());
    }
    Ok(())
}
