//! One result for each id.

use futures_util::future::try_join_all;
use prost::Message;

use super::client::serve_again;
use crate::case::cases;
use crate::probe::{HANGS, IDS, Probe, Stop, Tried, set_retry_count};

/// The most MiB in a batch. A sound sink may refuse more, or be killed for its memory.
const BUDGET: usize = 512;

cases! {
    Sink Must "batch/1" => sized::<1>,
        "Give one result to a batch of one.", IDS;
    Sink Must "batch/500" => sized::<500>,
        "Give one result for each id of 500 messages, the engine's default batch.", IDS;
    Sink Must "batch/5000" => sized::<5000>,
        "Give one result for each id of 5,000 messages, all sent before any result is read.", IDS;
    Sink Must "batch/sequence" => sequence,
        "Answer batch after batch on one stream, each with its own ids only.", IDS;
    Sink Must "batch/opaque-ids" => opaque_ids,
        "Return each id exactly as it came, whatever the source's offset looks like.", IDS;
    Sink Must "batch/several-streams" => several_streams,
        "Serve several streams, one for each partition, without mixing their results.", HANGS;
    Sink Must "redelivery/retry" => retry,
        "Answer ids again when they come back as a retry.", IDS;
    Sink Must "redelivery/new-stream" => new_stream,
        "Answer ids again when a restarted engine sends them on a new stream.", IDS;
}

async fn sized<const COUNT: usize>(probe: &mut Probe) -> Tried {
    let payloads = probe.plan.payloads.iter().cycle().take(COUNT);
    let size = payloads
        .map(Message::encoded_len)
        .sum::<usize>()
        .div_ceil(1 << 20);
    if size > BUDGET {
        return Err(Stop::skip(format!(
            "{COUNT} messages of this input take {size} MiB, and the limit for a batch is {BUDGET} MiB"
        )));
    }
    let mut link = probe.open().await?;
    link.exchange(probe.messages(COUNT)).await.map(drop)
}

async fn sequence(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    for count in [2, 1, 7, 3, 20, 1, 1, 5] {
        link.exchange(probe.messages(count)).await?;
    }
    Ok(())
}

async fn opaque_ids(probe: &mut Probe) -> Tried {
    let long = "9".repeat(300);
    let offsets = ["Ab+/9w==", "ab+/9w==", "orders.v1:12:0034", &long];
    let mut batch: Vec<_> = probe.messages(offsets.len()).collect();
    let stem = batch[0].id.clone();
    for (request, offset) in batch.iter_mut().zip(offsets) {
        request.id = format!("{stem}-{offset}-0");
    }
    probe.open().await?.exchange(batch).await.map(drop)
}

async fn several_streams(probe: &mut Probe) -> Tried {
    let mut links = vec![probe.open().await?];
    for _ in 0..3 {
        links.push(probe.link().await?);
    }
    for _ in 0..2 {
        // Whole batches: a sink may well take them one after another.
        let batches = links
            .iter_mut()
            .map(|link| link.exchange(probe.messages(10)));
        try_join_all(batches.collect::<Vec<_>>()).await?;
    }
    Ok(())
}

async fn retry(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let mut batch: Vec<_> = probe.messages(5).collect();
    link.exchange(batch.clone()).await?;
    for count in 1..=2 {
        batch.remove(0);
        for request in &mut batch {
            set_retry_count(request, count);
        }
        link.exchange(batch.clone()).await?;
    }
    Ok(())
}

async fn new_stream(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let batch = probe.messages(5);
    link.exchange(batch.clone()).await?;
    link.vanish_when_idle().await;
    serve_again(probe, batch).await
}
