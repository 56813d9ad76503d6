//! A sink with no SDK under it, so that it can break the contract. It is this test program,
//! started again.
//!
//! A value is a script: the primary sink's word, then `|` and the word for any other role.
//! `SCRIPTED_SCRIPT` stands in for every value, and `SCRIPTED_ORDER` lists the indexes of the results
//! to send, a frame each.

use std::{env, fs, io::Write, path::PathBuf};

use serde_json::{Value, json};
use tokio::{net::UnixListener, sync::mpsc};
use tokio_stream::wrappers::{ReceiverStream, UnixListenerStream};
use tonic::{Response, Streaming};
use udsink::{Datum, Outcome, testing::Reasons};
use udsink_proto::sink::v1::sink_server::{Sink, SinkServer};
use udsink_proto::sink::v1::{ReadyResponse, SinkRequest, SinkResponse, Status};
use udsink_proto::sink::v1::{sink_request::Request, sink_response};
use udsink_proto::{MAX_FRAME_SIZE, Role, SOCKET_DIR_VAR};

pub(crate) const ARGS: [&str; 5] = [
    "--exact",
    "scripted::serve",
    "--ignored",
    "--nocapture",
    "--format=terse",
];

#[tokio::test]
#[ignore = "the sink that the other tests start"]
async fn serve() {
    let (Some(dir), Ok(_)) = (env::var_os(SOCKET_DIR_VAR), env::var("SCRIPTED_JOURNAL")) else {
        return;
    };
    let (dir, role) = (PathBuf::from(dir), Role::from_env());
    note(json!({ "pid": std::process::id(), "dir": dir }));
    let listener = UnixListener::bind(dir.join(role.socket_name())).unwrap();
    let info = json!({
        "protocol": "uds",
        "language": "rust",
        "version": env::var("SCRIPTED_VERSION").unwrap_or("0.6.0".into()),
        "minimum_numaflow_version": "1.4.0-z",
    });
    let info = format!("{info}U+005C__END__");
    fs::write(dir.join(role.server_info_name()), info).unwrap();
    let service = SinkServer::new(ScriptedSink).max_decoding_message_size(MAX_FRAME_SIZE);
    tonic::transport::Server::builder()
        .serve_with_incoming(service, UnixListenerStream::new(listener))
        .await
        .unwrap();
}

fn note(mut entry: Value) {
    entry["role"] = Role::from_env().to_string().into();
    let path = env::var("SCRIPTED_JOURNAL").unwrap();
    let journal = fs::File::options().append(true).create(true).open(path);
    let line = format!("{entry}\n");
    journal.unwrap().write_all(line.as_bytes()).unwrap();
}

struct ScriptedSink;

#[tonic::async_trait]
impl Sink for ScriptedSink {
    type SinkFnStream = ReceiverStream<tonic::Result<SinkResponse>>;

    async fn is_ready(&self, _: tonic::Request<()>) -> tonic::Result<Response<ReadyResponse>> {
        Ok(Response::new(ReadyResponse { ready: true }))
    }

    async fn sink_fn(
        &self,
        call: tonic::Request<Streaming<SinkRequest>>,
    ) -> tonic::Result<Response<Self::SinkFnStream>> {
        let (replies, stream) = mpsc::channel(2);
        tokio::spawn(async move {
            let (mut frames, mut batch) = (call.into_inner(), Vec::new());
            while let Ok(frame) = frames.message().await {
                let Some(frame) = frame else {
                    return note(json!({ "closed": true }));
                };
                if env::var_os("SCRIPTED_MUTE").is_some() {
                    continue;
                }
                if let Some(request) = frame.request {
                    batch.push(request);
                    continue;
                }
                if !batch.is_empty() {
                    note(json!({ "batch": batch.iter().map(describe).collect::<Value>() }));
                    let mut results = Vec::new();
                    for request in batch.drain(..) {
                        results.extend(answer(request).await);
                    }
                    for results in framed(results) {
                        let reply = SinkResponse {
                            results,
                            ..Default::default()
                        };
                        let _ = replies.send(Ok(reply)).await;
                    }
                }
                let echo = SinkResponse {
                    results: Vec::new(),
                    handshake: frame.handshake,
                    status: frame.status,
                };
                let _ = replies.send(Ok(echo)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

fn framed(mut results: Vec<sink_response::Result>) -> Vec<Vec<sink_response::Result>> {
    let Ok(order) = env::var("SCRIPTED_ORDER") else {
        // The order is free.
        results.reverse();
        return vec![results];
    };
    let frame = |index: &str| vec![results[index.parse::<usize>().unwrap()].clone()];
    order.split(',').map(frame).collect()
}

fn retry_count(request: &Request) -> Option<u32> {
    let group = request.metadata.as_ref()?.sys_metadata.get("sink")?;
    let digits = str::from_utf8(group.key_value.get("retry_count")?).ok()?;
    digits.parse().ok()
}

fn describe(request: &Request) -> Value {
    let groups = request.metadata.iter().flat_map(|all| &all.user_metadata);
    let user_metadata = groups.flat_map(|(group, pairs)| {
        (pairs.key_value.iter())
            .map(move |(key, value)| (format!("{group}.{key}"), String::from_utf8_lossy(value)))
    });
    json!({
        "id": request.id,
        "keys": request.keys,
        "value": String::from_utf8_lossy(&request.value[..request.value.len().min(1000)]),
        "size": request.value.len(),
        "headers": request.headers,
        "event_time": request.event_time.map(|time| time.to_string()),
        "watermark": request.watermark.map(|time| time.to_string()),
        "user_metadata": user_metadata.collect::<Value>(),
        "retry_count": retry_count(request),
        "system_groups": request.metadata.as_ref().map(|all| all.sys_metadata.len()),
    })
}

async fn answer(request: Request) -> Vec<sink_response::Result> {
    let script = env::var("SCRIPTED_SCRIPT");
    let script = script.unwrap_or_else(|_| String::from_utf8_lossy(&request.value).into());
    let (first, rest) = script.split_once('|').unwrap_or((&script, ""));
    let primary = Role::from_env() == Role::Primary;
    let word = if primary { first } else { rest };
    let (word, argument) = word.split_once(' ').unwrap_or((word, ""));

    let mut result = sink_response::Result {
        id: request.id.clone(),
        ..Default::default()
    };
    match word {
        "fail" | "flaky" if word == "fail" || retry_count(&request) < argument.parse().ok() => {
            result.set_status(Status::Failure);
            result.err_msg = format!("down: {argument}");
        }
        "fallback" => result.set_status(Status::Fallback),
        "poison" => {
            let dir = PathBuf::from(env::var_os(SOCKET_DIR_VAR).unwrap());
            let datum = Datum::decode(prost::Message::encode_to_vec(&request).into()).unwrap();
            Reasons::leave(&dir, &datum, &Outcome::fallback_because(argument)).unwrap();
            result.set_status(Status::Fallback);
        }
        "serve" => result.set_status(Status::Serve),
        "nack" => result.set_status(Status::Nack),
        "confirm" => {
            result.set_status(Status::OnSuccess);
            result.on_success_msg =
                (!argument.is_empty()).then(|| sink_response::result::Message {
                    value: argument.into(),
                    ..Default::default()
                });
        }
        "status" => result.status = argument.parse().unwrap(),
        "forget" => return Vec::new(),
        "twice" => return vec![result.clone(), result],
        "misname" => result.id = argument.into(),
        "hang" => std::future::pending().await,
        "exit" => {
            eprintln!("the scripted sink's last words");
            std::process::exit(3);
        }
        _ => {}
    }
    vec![result]
}
