//! Each response that a handler can give reaches the engine as it was given.

use std::collections::HashMap;

use serde_json::{Value, json};
use udsink_proto::sink::v1::{Status, sink_response::result::Message};

use super::message::every_byte;
use crate::case::cases;
use crate::probe::script::{describe, expect, supported};
use crate::probe::{Answer, Probe, Stop, Tried, ensure, group, quote};

const ASTRAY: &str = "The message is lost, or goes where it was not meant to.";
const WRONG_DATA: &str = "The wrong data is stored.";

cases! {
    Sdk Must "status/success" => success,
        "Send SUCCESS as SUCCESS.", "The engine retries a stored message without end.";
    Sdk Must "status/failure" => failure,
        "Send FAILURE as FAILURE.", ASTRAY;
    Sdk Should "status/failure-text" => failure_text,
        "Send a failure's text as `err_msg`.", "The engine's log does not say why it retries.";
    Sdk Must "status/fallback" => fallback,
        "Send FALLBACK as FALLBACK.", ASTRAY;
    Sdk Must "status/serve" => serve,
        "Send SERVE with its bytes.", WRONG_DATA;
    Sdk Must "status/serve-empty" => serve_empty,
        "Send an empty `serve_response` as present.", "The original value is stored in its place.";
    Sdk Must "status/on-success" => on_success,
        "Send ON_SUCCESS with no `on_success_msg` if the handler gave none.",
        "An empty message replaces the original.";
    Sdk Must "status/on-success-message" => on_success_message,
        "Send the value and keys of an on-success message.", WRONG_DATA;
    Sdk Should "status/on-success-metadata" => on_success_metadata,
        "Send the user metadata of an on-success message.",
        "The on-success sink gets the original's metadata.";
    Sdk Should "status/on-success-no-metadata" => on_success_no_metadata,
        "Leave `metadata` out of an on-success message that has none.",
        "The original's user metadata is erased.";
    Sdk Must "status/nack" => nack,
        "Send NACK as NACK.", ASTRAY;
    Sdk Should "status/nack-options" => nack_options,
        "Send a NACK's reason, delay and delivery limit.", "A source that honours the options redelivers by its defaults.";
    Sdk Must "status/nack-old-engine" => nack_old_engine,
        "Send FAILURE for a NACK when there is no `retry_count`.",
        "An engine before 1.8.2 takes NACK for SUCCESS, and the message is lost.";
    Sdk Must "status/mixed" => mixed,
        "Keep each status with its own id in a batch of several.", ASTRAY;
}

async fn answer(
    probe: &mut Probe,
    (verb, arguments, data): (&str, Value, &[u8]),
    status: Status,
) -> Tried<Answer> {
    let request = probe.script(verb, arguments, data);
    let answer = probe.open().await?.ask(request).await?;
    expect(&answer, status)?;
    Ok(answer)
}

async fn plain(probe: &mut Probe, verb: &str, status: Status) -> Tried<Answer> {
    answer(probe, (verb, json!({}), b""), status).await
}

async fn success(probe: &mut Probe) -> Tried {
    plain(probe, "success", Status::Success).await.map(drop)
}

async fn failure(probe: &mut Probe) -> Tried {
    plain(probe, "failure", Status::Failure).await.map(drop)
}

async fn failure_text(probe: &mut Probe) -> Tried {
    let text = "disk \"full\": 100% – größer";
    let script = ("failure", json!({ "text": text }), &b""[..]);
    let got = answer(probe, script, Status::Failure).await?.err_msg;
    ensure!(got == text, "{} as the text", quote(got));
    Ok(())
}

async fn fallback(probe: &mut Probe) -> Tried {
    plain(probe, "fallback", Status::Fallback).await.map(drop)
}

async fn served(probe: &mut Probe, data: &[u8]) -> Tried {
    let answer = answer(probe, ("serve", json!({}), data), Status::Serve).await?;
    let got = (answer.serve_response).ok_or_else(|| Stop::fail("no `serve_response`"))?;
    ensure!(got == data, "{} as the `serve_response`", quote(got));
    Ok(())
}

async fn serve(probe: &mut Probe) -> Tried {
    served(probe, &every_byte()).await
}

async fn serve_empty(probe: &mut Probe) -> Tried {
    served(probe, b"").await
}

async fn on_success(probe: &mut Probe) -> Tried {
    let got = plain(probe, "on_success", Status::OnSuccess).await?;
    ensure!(got.on_success_msg.is_none(), "an `on_success_msg`");
    Ok(())
}

async fn confirmation(probe: &mut Probe, arguments: Value) -> Tried<Message> {
    let data = every_byte();
    let answer = answer(probe, ("confirm", arguments, &data), Status::OnSuccess).await?;
    (answer.on_success_msg).ok_or_else(|| Stop::fail("no `on_success_msg`"))
}

async fn on_success_message(probe: &mut Probe) -> Tried {
    let keys = ["b", "", "ä"];
    let got = confirmation(probe, json!({ "keys": keys })).await?;
    ensure!(got.value == every_byte(), "the value {}", quote(got.value));
    ensure!(got.keys == keys, "the keys {:?}", got.keys);
    Ok(())
}

async fn on_success_metadata(probe: &mut Probe) -> Tried {
    let arguments = json!({ "user_metadata": { "audit": { "row": "17" } } });
    let got = confirmation(probe, arguments).await?.metadata;
    let got = got.unwrap_or_default().user_metadata;
    let due = HashMap::from([("audit".to_owned(), group("row", b"17"))]);
    ensure!(got == due, "the user metadata {got:?}");
    Ok(())
}

async fn on_success_no_metadata(probe: &mut Probe) -> Tried {
    let got = confirmation(probe, json!({})).await?;
    ensure!(got.metadata.is_none(), "a message with `metadata`");
    Ok(())
}

async fn nack(probe: &mut Probe) -> Tried {
    plain(probe, "nack", Status::Nack).await.map(drop)
}

async fn nack_options(probe: &mut Probe) -> Tried {
    let options = json!({ "reason": "busy", "delay": 5_000_000_000_u64, "max_deliveries": 0 });
    let script = ("nack", json!({ "options": options }), &b""[..]);
    let got = answer(probe, script, Status::Nack).await?.nack_options;
    let got = got.ok_or_else(|| Stop::fail("no `nack_options`"))?;
    let got =
        json!({ "reason": got.reason, "delay": got.delay, "max_deliveries": got.max_deliveries });
    ensure!(got == options, "the options {got}");
    Ok(())
}

async fn nack_old_engine(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let mut request = probe.say("nack");
    request.metadata = None;
    probe.log.sent("(the next message has no `retry_count`)");
    let answer = link.ask(request).await?;
    supported(&answer)?;
    let got = describe(&answer);
    let failed = answer.status() == Status::Failure;
    ensure!(failed, "{got} for an engine that may be older than 1.8.2");
    Ok(())
}

async fn mixed(probe: &mut Probe) -> Tried {
    let kinds = [
        ("success", Status::Success),
        ("failure", Status::Failure),
        ("fallback", Status::Fallback),
    ];
    // Squares, so that neither a shift nor a reversal maps the pattern onto itself.
    let kinds: Vec<_> = (0..100).map(|n| kinds[n * n / 7 % 3]).collect();
    let batch: Vec<_> = kinds.iter().map(|(verb, _)| probe.say(verb)).collect();
    let answers = probe.open().await?.exchange(batch).await?;
    (answers.iter().zip(kinds)).try_for_each(|(answer, (_, status))| expect(answer, status))
}
