//! The scripted sink's handler, and the faults in what it is handed.

use std::{collections::HashMap, sync::atomic::Ordering::SeqCst, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, from_value, json};
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_response::result::Message;
use udsink_proto::sink::v1::{Status, sink_request::Request, sink_response};
use udsink_proto::{Timestamp, nack_options::NackOptions};

use crate::fault::fault;
use crate::state::{BATCHES, CALLS};

pub(crate) type Answer = sink_response::Result;

pub(crate) struct Crash(pub(crate) String);

pub(crate) fn of(request: &Request, status: Status) -> Answer {
    Answer {
        id: request.id.clone(),
        status: status.into(),
        ..Answer::default()
    }
}

pub(crate) fn failure(request: &Request, text: impl ToString) -> Answer {
    Answer {
        err_msg: text.to_string(),
        ..of(request, Status::Failure)
    }
}

pub(crate) async fn handle(batch: &[Request]) -> Result<Vec<Answer>, Crash> {
    CALLS.fetch_add(1, SeqCst);
    let mut responses = Vec::new();
    for (position, request) in batch.iter().enumerate() {
        let (script, data) = parse(&request.value);
        let text = script["text"].as_str().unwrap_or_default();
        let plain = |status| of(request, status);
        let response = match script["do"].as_str().unwrap_or("success") {
            "serve" | "nack" if fault("quirk/few-statuses") => failure(request, "unsupported"),
            "success" if fault("quirk/every-status") => {
                plain(Status::try_from(position as i32 % 6).unwrap())
            }
            "failure" => failure(request, text),
            "fallback" => plain(Status::Fallback),
            "on_success" => plain(Status::OnSuccess),
            "serve" => Answer {
                serve_response: Some(data.to_vec()),
                ..plain(Status::Serve)
            },
            "confirm" => Answer {
                on_success_msg: Some(message(&script, data)),
                ..plain(Status::OnSuccess)
            },
            "nack" => Answer {
                nack_options: options(&script["options"]),
                ..plain(Status::Nack)
            },
            "echo" => failure(request, echo(request.clone(), position)),
            "measure" => failure(request, request.value.len()),
            "count" => failure(
                request,
                json!({ "calls": CALLS.load(SeqCst), "running": BATCHES.len() }),
            ),
            "forget" => continue,
            "return" => break,
            "panic" => return Err(Crash(text.to_owned())),
            "repeat" => {
                let named = |name: &Value| {
                    plain(if name == "success" {
                        Status::Success
                    } else {
                        Status::Failure
                    })
                };
                responses.extend(
                    script["statuses"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(named),
                );
                continue;
            }
            "stranger" => {
                responses.push(Answer {
                    id: "stranger".into(),
                    ..Answer::default()
                });
                plain(Status::Success)
            }
            "hold" => {
                eprintln!("scripted: holding");
                tokio::time::sleep(Duration::from_millis(script["ms"].as_u64().unwrap())).await;
                plain(Status::Success)
            }
            _ => plain(Status::Success),
        };
        responses.push(response);
    }
    Ok(responses)
}

fn parse(value: &[u8]) -> (Value, &[u8]) {
    if !value.starts_with(br#"{"do":"#) {
        return (Value::Null, value);
    }
    let end = value
        .iter()
        .position(|&byte| byte == b'\n')
        .unwrap_or(value.len());
    let data = value.get(end + 1..).unwrap_or_default();
    (
        serde_json::from_slice(&value[..end]).unwrap_or_default(),
        data,
    )
}

fn message(script: &Value, data: &[u8]) -> Message {
    let groups =
        from_value::<HashMap<String, HashMap<String, String>>>(script["user_metadata"].clone());
    let group = |entries: HashMap<String, String>| KeyValueGroup {
        key_value: entries
            .into_iter()
            .map(|(key, text)| (key, text.into()))
            .collect(),
    };
    Message {
        value: data.repeat(script["times"].as_u64().unwrap_or(1) as usize),
        keys: from_value(script["keys"].clone()).unwrap_or_default(),
        metadata: groups.ok().map(|groups| Metadata {
            user_metadata: groups
                .into_iter()
                .map(|(name, entries)| (name, group(entries)))
                .collect(),
            ..Metadata::default()
        }),
    }
}

fn options(options: &Value) -> Option<NackOptions> {
    options.is_object().then(|| NackOptions {
        reason: options["reason"].as_str().map(String::from),
        delay: options["delay"].as_u64(),
        max_deliveries: from_value(options["max_deliveries"].clone()).ok(),
        ..NackOptions::default()
    })
}

fn echo(mut request: Request, mut position: usize) -> Value {
    let mut metadata = request.metadata.take().unwrap_or_default();
    match () {
        () if fault("fidelity/value") => {
            request.value = String::from_utf8_lossy(&request.value).into_owned().into()
        }
        () if fault("fidelity/keys") => request.keys.retain(|key| !key.is_empty()),
        () if fault("fidelity/headers") => request.headers.retain(|_, value| !value.is_empty()),
        () if fault("fidelity/event-time") => request
            .event_time
            .iter_mut()
            .for_each(|time| time.nanos = 0),
        () if fault("fidelity/watermark") => request.watermark = request.event_time,
        () if fault("fidelity/no-watermark") => {
            request.watermark = request.watermark.or(request.event_time)
        }
        () if fault("fidelity/user-metadata") => metadata.user_metadata.clear(),
        () if fault("fidelity/system-metadata") => _ = metadata.sys_metadata.remove("tracing"),
        () if fault("fidelity/order") => position ^= 1,
        () => {}
    }
    let micros = |time: Timestamp| time.seconds * 1_000_000 + i64::from(time.nanos) / 1000;
    json!({
        "position": position,
        "value": BASE64_STANDARD.encode(request.value),
        "keys": request.keys,
        "headers": request.headers,
        "event_time": request.event_time.map(micros),
        "watermark": request.watermark.map(micros),
        "user_metadata": encoded(metadata.user_metadata),
        "system_metadata": encoded(metadata.sys_metadata),
    })
}

fn encoded(groups: HashMap<String, KeyValueGroup>) -> Value {
    let entries = |group: KeyValueGroup| -> Value {
        let entries = group.key_value.into_iter();
        entries
            .map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes)))
            .collect()
    };
    groups
        .into_iter()
        .map(|(name, group)| (name, entries(group)))
        .collect()
}
