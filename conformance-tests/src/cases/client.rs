//! An engine that goes away, and streams that hold each other up.

use tokio::time::sleep;
use udsink_proto::engine::Breach;

use crate::case::cases;
use crate::probe::{Messages, POLL, Probe, Stop, Tried, ensure, pause, script::FOR_EVER};

const RESTART: &str = "Each restart of the engine costs a restart of the sink, with its back-off.";

cases! {
    Sink Must "client/vanished" => vanished,
        "When the engine vanishes in mid-batch, serve the next one, or exit.",
        "The restarted engine waits for ever.";
    Sink Should "client/outlived" => outlived,
        "Serve the redelivery of such a batch from the same process.", RESTART;
    Sink Should "client/closed" => closed,
        "Go on serving after the engine has closed a stream.", RESTART;
    Sdk Should "client/input-closed" => input_closed,
        "End the handler's input when its engine vanishes.",
        "Each restart of the engine leaks a handler, with whatever it holds.";
    Sdk Should "client/orphan" => abandoned_handler,
        "Hold a new stream's first batch until the vanished engine's handler has ended.",
        "The old handler races the redelivery, and may overwrite newer data.";
    Sdk Should "client/side-by-side" => side_by_side,
        "Answer one stream while another stream's handler is waiting.",
        "One slow partition holds up the others.";
}

/// Does as a pod would: the engine tries until it is served, and a sink that exits is restarted.
pub(super) async fn serve_again(probe: &mut Probe, batch: Messages) -> Tried {
    while probe.process().is_running() {
        let served = match probe.link().await {
            Ok(mut link) => link.exchange(batch.clone()).await.map(drop),
            Err(stop) => Err(stop),
        };
        let why = match served {
            Err(Stop::Breach(breach @ (Breach::Broken(_) | Breach::Closed))) => breach.to_string(),
            Err(Stop::Failed(why)) => why,
            other => return other,
        };
        (probe.log).awaiting(format!("the sink to serve again or to exit: {why}"));
        sleep(POLL * 10).await;
    }
    probe.log.sent("(the sink exited, and was started again)");
    probe.open().await?.exchange(batch).await.map(drop)
}

/// Vanishes in mid-batch, and returns that batch.
async fn vanish(probe: &mut Probe) -> Tried<Messages> {
    let mut link = probe.open().await?;
    let batch = probe.messages(10);
    link.begin(batch.clone().take(5)).await;
    link.vanish().await;
    Ok(batch)
}

async fn vanished(probe: &mut Probe) -> Tried {
    let batch = vanish(probe).await?;
    serve_again(probe, batch).await
}

/// Has the running process answer `batch` on a new connection.
pub(super) async fn still_serves(probe: &mut Probe, batch: Messages) -> Tried {
    ensure!(probe.process().is_running(), "the sink exited");
    probe.link().await?.exchange(batch).await.map(drop)
}

async fn outlived(probe: &mut Probe) -> Tried {
    let batch = vanish(probe).await?;
    still_serves(probe, batch).await
}

async fn closed(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.exchange(probe.messages(1)).await?;
    link.close();
    pause().await;
    still_serves(probe, probe.messages(1)).await
}

async fn input_closed(probe: &mut Probe) -> Tried {
    vanish(probe).await?;
    let mut link = probe.link().await?;
    while link.query(probe.say("count")).await?["running"] != 1 {
        probe.log.polling_for("the first handler to return");
        pause().await;
    }
    Ok(())
}

async fn abandoned_handler(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    probe.hold(&mut link, 2000).await?;
    link.vanish().await;
    let count = probe.link().await?.query(probe.say("count")).await?;
    let running = &count["running"];
    ensure!(running == 1, "{running} handlers running at once");
    Ok(())
}

async fn side_by_side(probe: &mut Probe) -> Tried {
    let mut held = probe.open().await?;
    probe.hold(&mut held, FOR_EVER).await?;
    still_serves(probe, probe.messages(3)).await
}
