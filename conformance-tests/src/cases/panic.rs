//! A handler that panics, or throws.

use serde_json::json;
use tonic::Code;
use tonic_types::StatusExt;
use udsink_proto::{engine::Breach, sink::v1::Status};

use crate::case::cases;
use crate::probe::script::expect;
use crate::probe::{Link, Probe, Stop, Tried, ensure, pause, quote};

const TEXT: &str = "the scripted crash";
const UNEXPLAINED: &str = "Numaflow's UI does not show why the sink crashed.";

cases! {
    Sdk Must "panic/no-ack" => no_ack,
        "When the handler crashes, end the stream or fail the message; never acknowledge it.",
        "The message is lost, or the engine waits for ever.";
    Sdk Should "panic/status" => status,
        "End the stream with INTERNAL and `UDF_EXECUTION_ERROR(udsink): <text>`.", UNEXPLAINED;
    Sdk Should "panic/mid-batch" => mid_batch,
        "Do so however much of the batch is still to come.", UNEXPLAINED;
    Sdk Should "panic/backtrace" => backtrace,
        "Attach the backtrace as a `google.rpc.DebugInfo`.",
        "Numaflow's UI does not show where the sink crashed.";
    Sdk Should "panic/stderr" => stderr,
        "Let the crash's text reach stderr, through the program's own hook if it has one.",
        "The container's log does not say why it ended.";
    Sdk Should "panic/drain" => drain,
        "Finish the batches of the other streams.", "They are written, and delivered again.";
    Sdk Should "panic/exit" => exit,
        "Then exit with a status other than 0.",
        "The crash is recorded as a clean exit, or a damaged process lives on.";
}

/// Sends a batch whose first message crashes the handler.
async fn crash(probe: &Probe, link: &mut Link, followers: usize) {
    let first = probe.script("panic", json!({ "text": TEXT }), b"");
    let batch: Vec<_> = [first]
        .into_iter()
        .chain(probe.messages(followers))
        .collect();
    link.send(batch).await;
}

async fn crashed(probe: &mut Probe, followers: usize) -> Tried<Link> {
    let mut link = probe.open().await?;
    crash(probe, &mut link, followers).await;
    Ok(link)
}

async fn no_ack(probe: &mut Probe) -> Tried {
    match crashed(probe, 0).await?.answers().await {
        Err(Stop::Breach(Breach::Broken(_) | Breach::Closed)) => Ok(()),
        answers => expect(&answers?[0], Status::Failure),
    }
}

pub(super) async fn reported(probe: &mut Probe, followers: usize) -> Tried {
    let error = crashed(probe, followers).await?.error().await?;
    let tag = format!("UDF_EXECUTION_ERROR({})", probe.role.container_type());
    let (code, text) = (error.code(), error.message());
    let proper = code == Code::Internal && text.contains(&tag) && text.contains(TEXT);
    ensure!(proper, "the error {code:?} {}", quote(text));
    Ok(())
}

async fn status(probe: &mut Probe) -> Tried {
    reported(probe, 0).await
}

async fn mid_batch(probe: &mut Probe) -> Tried {
    reported(probe, 5000).await
}

async fn backtrace(probe: &mut Probe) -> Tried {
    let error = crashed(probe, 0).await?.error().await?;
    let info = error.get_details_debug_info();
    let traced = info.is_some_and(|info| !info.detail.is_empty() || !info.stack_entries.is_empty());
    ensure!(
        traced,
        "an error with no backtrace: {}",
        quote(error.message())
    );
    Ok(())
}

async fn stderr(probe: &mut Probe) -> Tried {
    let mut link = crashed(probe, 0).await?;
    let _ = link.results().await;
    link.vanish().await;
    probe.heard(TEXT).await
}

async fn drain(probe: &mut Probe) -> Tried {
    let mut other = probe.open().await?;
    let mut link = probe.link().await?;
    other.begin(probe.messages(2)).await;
    crash(probe, &mut link, 0).await;
    let _ = link.results().await;
    pause().await;
    probe.log.sent("(on the first stream)");
    other.exchange(probe.messages(2)).await.map(drop)
}

async fn exit(probe: &mut Probe) -> Tried {
    let mut link = crashed(probe, 0).await?;
    let _ = link.results().await;
    link.vanish().await;
    let status = probe.exit().await?;
    ensure!(!status.success(), "{status}");
    Ok(())
}
