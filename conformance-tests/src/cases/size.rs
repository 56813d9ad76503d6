//! Large batches, messages and results.

use serde_json::json;
use udsink_proto::sink::v1::{Status, sink_request::Request};
use udsink_proto::{MAX_FRAME_SIZE, engine::Breach};

use super::client::still_serves;
use crate::case::cases;
use crate::probe::script::{expect, expect_all};
use crate::probe::{BROKEN, Link, Probe, Stop, Tried, ensure, quote};

const MIB: usize = 1 << 20;
const KILLED: &str = "The container is killed for its memory.";

cases! {
    Sdk Must "size/batch" => batch,
        "Answer a batch of 50,000 messages.", BROKEN;
    Sdk Must "size/message" => message,
        "Hand over a message of 60 MiB whole.", BROKEN;
    Sdk Must "size/results" => results,
        "Split results that add up to more than 64 MiB over several frames.", BROKEN;
    Sdk Must "size/one-result" => one_result,
        "Turn a single result of more than 64 MiB into FAILURE.", BROKEN;
    Sdk Should "size/request" => request,
        "End a stream that brings a frame over 64 MiB, with an error that names the limit.",
        "An engine with a raised limit stops with no hint of why.";
    Sdk Should "size/batch-limit" => batch_limit,
        "Let the sink limit a batch, and refuse what is over the limit.", KILLED;
    Sdk Should "size/flat-memory" => flat_memory,
        "Keep memory flat from batch to batch.", KILLED;
}

fn filled(request: Request, size: usize) -> Request {
    let value = vec![b'x'; size];
    Request { value, ..request }
}

async fn batch(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    expect_all(
        &link.exchange(probe.messages(50_000)).await?,
        Status::Success,
    )
}

async fn message(probe: &mut Probe) -> Tried {
    let request = probe.script("measure", json!({}), &vec![b'x'; 60 * MIB]);
    let sent = request.value.len();
    let got = probe.open().await?.query(request).await?;
    ensure!(got == sent, "the handler saw {got} bytes of {sent}");
    Ok(())
}

fn confirm(probe: &Probe, size: usize) -> Request {
    probe.script("confirm", json!({ "times": size / 8 }), b"01234567")
}

async fn results(probe: &mut Probe) -> Tried {
    let batch = [(); 5].map(|()| confirm(probe, 14 * MIB));
    for answer in probe.open().await?.exchange(batch).await? {
        expect(&answer, Status::OnSuccess)?;
        let got = answer.on_success_msg.unwrap_or_default().value.len();
        ensure!(
            got == 14 * MIB,
            "a message of {got} bytes, for one of 14 MiB"
        );
    }
    Ok(())
}

async fn one_result(probe: &mut Probe) -> Tried {
    let batch = [confirm(probe, MAX_FRAME_SIZE + MIB), probe.say("success")];
    expect(
        &probe.open().await?.exchange(batch).await?[0],
        Status::Failure,
    )
}

async fn request(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.send([filled(probe.say("success"), MAX_FRAME_SIZE + MIB)])
        .await;
    let error = link.error().await?;
    let text = error.message();
    let named = [&MAX_FRAME_SIZE.to_string(), "64 M", "64M"]
        .iter()
        .any(|n| text.contains(n));
    ensure!(
        named,
        "an error that does not name the limit: {}",
        quote(text)
    );
    still_serves(probe, probe.messages(1)).await
}

async fn batch_limit(probe: &mut Probe) -> Tried {
    let mut launch = probe.launch();
    launch.subject = launch.subject.env("SCRIPTED_MAX_BATCH_MESSAGES", "100");
    let mut link = probe.open_with(launch).await?;
    probe.log.sent("(SCRIPTED_MAX_BATCH_MESSAGES is 100)");
    expect_all(&link.exchange(probe.messages(100)).await?, Status::Success)?;
    match link.exchange(probe.messages(101)).await {
        Err(Stop::Breach(Breach::Broken(_))) => Ok(()),
        answers => {
            let refused = answers?
                .iter()
                .any(|answer| answer.status() == Status::Failure);
            ensure!(refused, "all 101 messages were taken");
            Ok(())
        }
    }
}

async fn flat_memory(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let pid = probe.endpoint().pid().await;
    let unseen = || Stop::skip("the sink's memory cannot be read from /proc here");
    resident(pid).ok_or_else(unseen)?;
    churn(probe, &mut link, 32).await?;
    let before = resident(pid).ok_or_else(unseen)?;
    churn(probe, &mut link, 128).await?;
    let grown = resident(pid).ok_or_else(unseen)?.saturating_sub(before) / MIB;
    ensure!(
        grown < 48,
        "{grown} MiB more memory after 128 MiB of messages"
    );
    Ok(())
}

/// Sends batches of 1 MiB.
async fn churn(probe: &Probe, link: &mut Link, batches: usize) -> Tried {
    for _ in 0..batches {
        let batch: Vec<_> = probe.messages(64).map(|m| filled(m, MIB / 64)).collect();
        link.exchange(batch).await?;
    }
    Ok(())
}

fn resident(pid: Option<u32>) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid?)).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}
