//! The handshake and EOT.

use tokio::time::{Duration, timeout};

use crate::case::cases;
use crate::probe::{CUT_SHORT, HANGS, Probe, Tried, ensure};

cases! {
    Sink Must "handshake/reply" => handshake,
        "Answer the handshake with `handshake{sot}`, as the first frame.",
        "The engine stops, or waits for ever.";
    Sink Must "eot/sent" => sent,
        "End the results of a batch with `status{eot}`.", HANGS;
    Sink Must "eot/own-frame" => own_frame,
        "Send every result before the EOT frame, not in it.", CUT_SHORT;
    Sink Must "eot/once" => once,
        "Send one EOT for each batch.",
        "From 1.8.0, the engine takes the second for the end of the next batch, and stops.";
    Sink Must "eot/awaited" => awaited,
        "End a batch only after the engine's EOT, however slowly the batch arrives.", CUT_SHORT;
}

async fn handshake(probe: &mut Probe) -> Tried {
    probe.open().await.map(drop)
}

async fn sent(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.send(probe.messages(3)).await;
    link.results().await?;
    Ok(())
}

async fn own_frame(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.exchange(probe.messages(3)).await.map(drop)
}

async fn once(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.exchange(probe.messages(3)).await?;
    // The engine passes over any other frame.
    if let Ok(frame) = timeout(Duration::from_millis(100), link.stream.recv()).await {
        let frame = frame?.unwrap_or_default();
        ensure!(
            !frame.status.is_some_and(|status| status.eot),
            "a second EOT"
        );
        ensure!(frame.results.is_empty(), "results after the EOT");
    }
    link.send(probe.messages(3)).await;
    let (results, _) = link.results().await?;
    ensure!(!results.is_empty(), "a second EOT");
    Ok(())
}

async fn awaited(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.begin(probe.messages(3)).await;
    link.exchange(probe.messages(3)).await.map(drop)
}
