//! A handler's mistake never becomes the engine's crash.

use serde_json::json;
use udsink_proto::sink::v1::Status;

use crate::case::cases;
use crate::launch::Signal;
use crate::probe::script::{describe, expect, expect_all};
use crate::probe::{Answer, IDS, Probe, Tried, ensure, pause};

const SECRET: &str = "a-payload-that-is-private";
const MISTAKES: usize = 200;

cases! {
    Sdk Must "handler/forgotten-id" => forgotten_id,
        "Give FAILURE to an id that the handler did not answer.",
        "The engine stops or hangs; or, given SUCCESS, loses the message.";
    Sdk Should "handler/forgotten-text" => forgotten_text,
        "Say in that FAILURE what went wrong.", "The engine retries with nothing to log.";
    Sdk Must "handler/early-return" => early_return,
        "Give FAILURE to every message that the handler returned without reading.",
        "The engine stops or hangs; or, given SUCCESS, loses the messages.";
    Sdk Must "handler/repeated-id" => repeated_id,
        "Send one result for an id that the handler answered twice.", IDS;
    Sdk Must "handler/conflict" => conflict,
        "Let FAILURE win when the handler gave an id both SUCCESS and FAILURE.",
        "The engine stops or hangs, or acknowledges a message that failed.";
    Sdk Must "handler/unknown-id" => unknown_id,
        "Withhold a response whose id is not in the batch.", IDS;
    Sdk Should "handler/twin-requests" => twin_requests,
        "Give one result for each message, even if two have one id.",
        "An engine before 1.8.0 waits for ever; a later one stops whatever the results.";
    Sdk Should "handler/no-phantom" => no_phantom,
        "Do not call the handler while a stream idles or closes.",
        "A handler that takes a lock or opens a transaction holds it while nothing happens.";
    Sdk Should "handler/quiet-log" => quiet_log,
        "Limit the rate at which a handler's mistakes are logged.",
        "Retries, a millisecond apart, flood the node's log.";
    Sdk Should "handler/private-log" => private_log,
        "Keep payloads out of those logs.", "Users' data ends up in the log.";
}

/// The result of a mistake that is made between two good messages.
async fn between(probe: &mut Probe, verb: &str, arguments: serde_json::Value) -> Tried<Answer> {
    let mistake = probe.script(verb, arguments, b"");
    let batch = [probe.say("success"), mistake, probe.say("success")];
    let mut answers = probe.open().await?.exchange(batch).await?;
    Ok(answers.swap_remove(1))
}

async fn forgotten_id(probe: &mut Probe) -> Tried {
    expect(&between(probe, "forget", json!({})).await?, Status::Failure)
}

async fn forgotten_text(probe: &mut Probe) -> Tried {
    let answer = between(probe, "forget", json!({})).await?;
    ensure!(
        !answer.err_msg.is_empty(),
        "{} with no text",
        describe(&answer)
    );
    Ok(())
}

async fn early_return(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    // More than an SDK's queue to its handler is likely to hold.
    let batch: Vec<_> = [probe.say("return")]
        .into_iter()
        .chain(probe.messages(3000))
        .collect();
    expect_all(&link.exchange(batch).await?, Status::Failure)?;
    expect(&link.ask(probe.say("success")).await?, Status::Success)
}

async fn repeated_id(probe: &mut Probe) -> Tried {
    let twice = json!({ "statuses": ["success", "success"] });
    between(probe, "repeat", twice).await.map(drop)
}

async fn conflict(probe: &mut Probe) -> Tried {
    let batch = [["success", "failure"], ["failure", "success"]]
        .map(|statuses| probe.script("repeat", json!({ "statuses": statuses }), b""));
    expect_all(&probe.open().await?.exchange(batch).await?, Status::Failure)
}

async fn unknown_id(probe: &mut Probe) -> Tried {
    between(probe, "stranger", json!({})).await.map(drop)
}

async fn twin_requests(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let twin = probe.say("success");
    link.send([twin.clone(), twin]).await;
    let (results, _) = link.results().await?;
    let count = results.len();
    ensure!(count == 2, "{count} results for two messages");
    Ok(())
}

async fn no_phantom(probe: &mut Probe) -> Tried {
    let mut idle = probe.open().await?;
    pause().await;
    idle.close();
    pause().await;
    let count = probe.link().await?.query(probe.say("count")).await?;
    let calls = &count["calls"];
    ensure!(calls == 1, "{calls} calls of the handler for one batch");
    Ok(())
}

/// All that the sink logged lately, after many mistakes.
async fn log_of_mistakes(probe: &mut Probe) -> Tried<String> {
    let mut link = probe.open().await?;
    for _ in 0..MISTAKES {
        link.send([probe.script("forget", json!({}), SECRET.as_bytes())])
            .await;
        link.results().await?;
    }
    // Only its end shows that all of its output has been read.
    link.vanish().await;
    probe.signal(Signal::Kill).await;
    probe.exit().await?;
    Ok(probe.process().stderr_kept())
}

async fn quiet_log(probe: &mut Probe) -> Tried {
    let log = log_of_mistakes(probe).await?;
    let quiet = log.lines().count() < MISTAKES / 4 && log.len() < 15 << 10;
    ensure!(quiet, "a flood of lines on stderr for {MISTAKES} batches");
    Ok(())
}

async fn private_log(probe: &mut Probe) -> Tried {
    let log = log_of_mistakes(probe).await?;
    ensure!(!log.contains(SECRET), "the payload on stderr");
    Ok(())
}
