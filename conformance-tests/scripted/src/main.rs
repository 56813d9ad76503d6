//! The scripted sink of conformance-tests/SDKS.md.
//!
//! This one file is built on udsink here, and on the official `numaflow` crate in dev/compat. So it
//! also shows that udsink is a drop-in, and goes out of its way to use struct literals, exhaustive
//! patterns, and every constant and setter.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{env, error::Error, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, Utc};
use numaflow::shared::{NackOptions, ServerExtras};
use numaflow::sink::{self, KeyValueGroup, Message, Response, ResponseType, Server, SinkRequest};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

static CALLS: AtomicUsize = AtomicUsize::new(0);
static RUNNING: AtomicUsize = AtomicUsize::new(0);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Script {
    r#do: String,
    text: String,
    times: Option<usize>,
    keys: Option<Vec<String>>,
    user_metadata: Option<HashMap<String, HashMap<String, String>>>,
    options: Option<Options>,
    statuses: Vec<String>,
    ms: u64,
}

#[derive(Deserialize)]
struct Options {
    delay: Option<u64>,
    max_deliveries: Option<u32>,
    reason: Option<String>,
}

#[derive(Debug)]
struct Scripted;

/// Counts a call of the handler until it ends, in whatever way.
struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

#[tonic::async_trait]
impl sink::Sinker for Scripted {
    async fn sink(&self, mut input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        CALLS.fetch_add(1, SeqCst);
        RUNNING.fetch_add(1, SeqCst);
        let _running = Running;
        let mut responses = Vec::new();
        for position in 0.. {
            let Some(request) = input.recv().await else {
                break;
            };
            let (script, data) = parse(&request.value);
            let id = request.id.clone();
            let response = match script.r#do.as_str() {
                "failure" => Response::failure(id, script.text),
                "fallback" => Response::fallback(id),
                "serve" => Response::serve(id, data.to_vec()),
                "on_success" => Response::on_success(id, None),
                "confirm" => Response::on_success(id, message(script, data)),
                "nack" => Response::nack(id, script.options.map(options)),
                "echo" => Response::failure(id, echo(request, position).to_string()),
                "measure" => Response::failure(id, request.value.len().to_string()),
                "count" => {
                    let (calls, running) = (CALLS.load(SeqCst), RUNNING.load(SeqCst));
                    Response::failure(
                        id,
                        json!({ "calls": calls, "running": running }).to_string(),
                    )
                }
                "hold" => {
                    eprintln!("scripted: holding");
                    tokio::time::sleep(Duration::from_millis(script.ms)).await;
                    Response::ok(id)
                }
                "forget" => continue,
                "return" => break,
                "repeat" => {
                    responses.extend(script.statuses.iter().map(|status| named(&id, status)));
                    continue;
                }
                "stranger" => {
                    responses.push(Response::ok("stranger".into()));
                    Response::ok(id)
                }
                "panic" => panic!("{}", script.text),
                _ => Response::ok(id),
            };
            responses.push(response);
        }
        responses
    }
}

fn parse(value: &[u8]) -> (Script, &[u8]) {
    if !value.starts_with(br#"{"do":"#) {
        return (Script::default(), value);
    }
    let mut parts = value.splitn(2, |&byte| byte == b'\n');
    let script = serde_json::from_slice(parts.next().unwrap_or_default());
    (script.unwrap_or_default(), parts.next().unwrap_or_default())
}

fn named(id: &str, status: &str) -> Response {
    let response_type = match status {
        "success" => ResponseType::Success,
        _ => ResponseType::Failure,
    };
    let err = match response_type {
        ResponseType::Failure => Some("scripted".to_owned()),
        ResponseType::Success
        | ResponseType::FallBack
        | ResponseType::Serve
        | ResponseType::OnSuccess
        | ResponseType::Nack => None,
    };
    Response {
        id: id.to_owned(),
        response_type,
        err,
        serve_response: None,
        on_success_msg: None,
        nack_options: None,
    }
}

fn message(script: Script, data: &[u8]) -> Option<Message> {
    let mut message = Message::new(data.repeat(script.times.unwrap_or(1)));
    if let Some(keys) = script.keys {
        message = message.with_keys(keys);
    }
    if let Some(groups) = script.user_metadata {
        let groups = groups
            .into_iter()
            .map(|(name, entries)| (name, KeyValueGroup::from(entries)));
        message = message.with_user_metadata(groups.collect());
    }
    message.build()
}

fn options(
    Options {
        delay,
        max_deliveries,
        reason,
    }: Options,
) -> NackOptions {
    NackOptions {
        delay,
        max_deliveries,
        reason,
    }
}

fn echo(request: SinkRequest, position: usize) -> Value {
    let SinkRequest {
        keys,
        value,
        watermark,
        event_time,
        id: _,
        headers,
        user_metadata,
        system_metadata,
    } = request;
    let micros = |time: DateTime<Utc>| time.timestamp_micros();
    let (user, system) = (&user_metadata, &system_metadata);
    json!({
        "position": position,
        "value": BASE64_STANDARD.encode(value),
        "keys": keys,
        "headers": headers,
        "event_time": micros(event_time),
        "watermark": micros(watermark),
        "user_metadata": encoded(user.groups(), |g| user.keys(g), |g, k| user.value(g, k)),
        "system_metadata": encoded(system.groups(), |g| system.keys(g), |g, k| system.value(g, k)),
    })
}

fn encoded(
    groups: Vec<String>,
    keys: impl Fn(&str) -> Vec<String>,
    value: impl Fn(&str, &str) -> Vec<u8>,
) -> Value {
    let entries = |group: &str| -> Value {
        let entry = |key: &String| (key.clone(), BASE64_STANDARD.encode(value(group, key)));
        keys(group).iter().map(entry).collect()
    };
    groups.iter().map(|group| (group, entries(group))).collect()
}

/// Settings that the official crate lacks. Where a server has methods of these names, they win.
#[allow(dead_code)]
trait Lacking: Sized {
    fn with_stop_deadline(self, _: Duration) -> Self {
        self
    }

    fn with_max_batch_len(self, _: usize) -> Self {
        self
    }
}

impl<T> Lacking for Server<T> {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let mut server = Server::new(Scripted).with_max_message_size(64 << 20);
    if let Ok(ms) = env::var("SCRIPTED_STOP_DEADLINE_MS") {
        server = server.with_stop_deadline(Duration::from_millis(ms.parse()?));
    }
    if let Ok(messages) = env::var("SCRIPTED_MAX_BATCH_MESSAGES") {
        server = server.with_max_batch_len(messages.parse()?);
    }
    // Only on request: given other paths, the official crate deletes the files at its own.
    if let [_, socket, info] = &env::args().collect::<Vec<_>>()[..] {
        let server = server.with_socket_file(socket).with_server_info_file(info);
        eprintln!("{server:?}");
        let (_keep_running, stop) = oneshot::channel::<()>();
        return server.start_with_shutdown(stop).await;
    }
    let (socket, info) = (
        server.socket_file().display(),
        server.server_info_file().display(),
    );
    eprintln!(
        "serving {socket} with {info}, for frames of {} bytes",
        server.max_message_size()
    );
    server.start().await
}

/// The rest of the surface. These run on both crates too.
#[cfg(test)]
mod tests {
    use numaflow::shared::{DROP, NACK};
    use numaflow::sink::{Sinker, SystemMetadata, UserMetadata};

    use super::*;

    #[test]
    fn the_constants_are_numaflow_s() {
        let files = [
            (sink::SOCK_ADDR, "sink.sock"),
            (sink::SERVER_INFO_FILE, "sinker-server-info"),
            (sink::FB_SOCK_ADDR, "fb-sink.sock"),
            (sink::FB_SERVER_INFO_FILE, "fb-sinker-server-info"),
            (sink::ONS_SOCK_ADDR, "ons-sink.sock"),
            (sink::ONS_SERVER_INFO_FILE, "ons-sinker-server-info"),
        ];
        for (path, name) in files {
            assert_eq!(path, format!("/var/run/numaflow/{name}"));
        }
        assert_eq!([DROP, NACK], ["U+005C__DROP__", "U+005C__NACK__"]);
    }

    #[test]
    fn the_defaults_are_empty() {
        let Message {
            keys,
            value,
            user_metadata,
        } = Message::default();
        assert!(keys.is_none() && value.is_empty() && user_metadata.is_none());
        let KeyValueGroup { key_value } = KeyValueGroup::default();
        assert!(KeyValueGroup::from(key_value).key_value.is_empty());
        let none = options(Options {
            delay: None,
            max_deliveries: None,
            reason: None,
        });
        assert_eq!(none.clone(), NackOptions::default());
        let (user, system) = (UserMetadata::default(), SystemMetadata::default());
        assert!(user.clone().keys("group").is_empty(), "{user:?}");
        assert!(
            system.clone().value("group", "key").is_empty(),
            "{system:?}"
        );
    }

    #[tokio::test]
    async fn a_sinker_can_be_called_with_a_literal() {
        let (sender, input) = mpsc::channel(1);
        let request = SinkRequest {
            keys: Vec::new(),
            value: b"{\"do\":\"serve\"}\nreply".to_vec(),
            watermark: Utc::now(),
            event_time: Utc::now(),
            id: "1".to_owned(),
            headers: HashMap::new(),
            user_metadata: UserMetadata::new(),
            system_metadata: SystemMetadata::new(),
        };
        assert!(sender.send(request).await.is_ok());
        drop(sender);
        let response = Scripted.sink(input).await.remove(0);
        assert!(matches!(response.response_type, ResponseType::Serve));
        assert_eq!(response.serve_response.as_deref(), Some(&b"reply"[..]));
    }
}
