//! `IsReady`, which feeds the pod's liveness probe.

use tokio::time::sleep;

use crate::case::cases;
use crate::probe::{POLL, Probe, Tried, script::FOR_EVER};

const RESTARTS: &str = "If it lasts five minutes, every sidecar in the pod is restarted.";

cases! {
    Sink Must "ready/idle" => idle,
        "Say `ready: true` once started.",
        "The pod's liveness probe fails, and its sidecars are restarted again and again.";
    Sink Should "ready/during-batch" => during_batch,
        "Say `ready: true` while a batch is arriving.", RESTARTS;
    Sdk Should "ready/handler-pending" => handler_pending,
        "Say `ready: true` while a handler is waiting.", RESTARTS;
    Sdk Should "ready/after-failure" => after_failure,
        "Say `ready: true` while messages fail: it is not the destination's health.", RESTARTS;
}

async fn idle(probe: &mut Probe) -> Tried {
    let connection = probe.start().await?;
    // The engine accepts a sink that is still warming up.
    probe.log.awaiting("IsReady to say true");
    while !connection.is_ready().await? {
        sleep(POLL).await;
    }
    Ok(())
}

async fn during_batch(probe: &mut Probe) -> Tried {
    idle(probe).await?;
    let mut link = probe.link().await?;
    link.begin(probe.messages(3)).await;
    link.expect_ready().await?;
    link.exchange(probe.messages(1)).await.map(drop)
}

async fn handler_pending(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    probe.hold(&mut link, FOR_EVER).await?;
    link.expect_ready().await
}

async fn after_failure(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    for _ in 0..10 {
        link.ask(probe.say("failure")).await?;
    }
    link.expect_ready().await
}
