//! A sink that calls `telemetry::init`, and the engine's side of it.

use std::net::TcpListener;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::mpsc::Receiver;
use udsink::testing::Request;
use udsink::{BoxError, Datum, Response, Role, Server, SinkRequest, Sinker, connector};
use udsink_proto::engine::{Connection, Stream};
use udsink_proto::sink::v1::{sink_request, sink_response};

/// Written as for the official SDK, which shows that telemetry needs no adapter.
struct Scripted;

#[udsink::async_trait]
impl Sinker for Scripted {
    async fn sink(&self, mut input: Receiver<SinkRequest>) -> Vec<Response> {
        let mut responses = Vec::new();
        while let Some(request) = input.recv().await {
            let (id, value) = (request.id.clone(), request.value.clone());
            let text = String::from_utf8(value).unwrap();
            let _span = tracing::info_span!("write", id).entered();
            responses.push(match text.split_once(' ').unwrap_or((&text, "")) {
                ("fail", why) => Response::failure(id, why.to_owned()),
                ("fallback", _) => Response::fallback(id),
                ("headers", _) => {
                    let headers = connector::trace_headers(&request.into());
                    let values = ["traceparent", "tracestate"].map(|name| headers.get(name));
                    let values = values.into_iter().flatten();
                    let values: Vec<_> = values.map(|value| value.to_str().unwrap()).collect();
                    Response::serve(id, values.join(" ").into())
                }
                ("say", text) => {
                    tracing::debug!("in detail");
                    tracing::warn!(role = "mine", "{text}");
                    metrics::histogram!("own_seconds").record(0.2);
                    Response::ok(id)
                }
                _ => Response::ok(id),
            });
        }
        responses
    }
}

/// On one thread, where a flush that needed this runtime would never end.
#[tokio::test]
#[ignore = "the child process of the other tests"]
async fn main() -> Result<(), BoxError> {
    assert!(
        std::env::var_os("UDSINK_SOCKET_DIR").is_some(),
        "only the other tests start this"
    );
    let _telemetry = udsink::telemetry::init()?;
    if std::env::var_os("INIT_TWICE").is_some() {
        let _second = udsink::telemetry::init()?;
    }
    drop(tracing::info_span!("outside any batch"));
    Server::new(Scripted).start().await
}

pub(crate) type Env<'a> = &'a [(&'a str, &'a str)];

pub(crate) const POD: Env<'_> = &[
    ("NUMAFLOW_PIPELINE_NAME", "shop"),
    ("NUMAFLOW_VERTEX_NAME", "out"),
    ("NUMAFLOW_REPLICA", "3"),
    ("NUMAFLOW_POD", "shop-out-3-x"),
];

pub(crate) struct Subject {
    dir: TempDir,
    child: Child,
}

impl Subject {
    fn spawn(env: Env<'_>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "subject::main", "--ignored", "--nocapture"])
            .env_clear()
            .env("UDSINK_SOCKET_DIR", dir.path())
            .envs(env.iter().copied())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(dir.path().join("log")).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { dir, child }
    }

    pub(crate) async fn start(env: Env<'_>) -> (Self, Stream) {
        let mut subject = Self::spawn(env);
        let info = subject.dir.path().join(Role::Primary.server_info_name());
        until("the sink to start", async || {
            let ended = subject.child.try_wait().unwrap();
            assert!(ended.is_none(), "{}", subject.log());
            info.exists()
        })
        .await;
        let connection = Connection::open(subject.dir.path().join(Role::Primary.socket_name()));
        let stream = connection.await.unwrap().stream().await.unwrap();
        (subject, stream)
    }

    /// What a sink that must not start prints.
    pub(crate) async fn refusal(env: Env<'_>) -> String {
        let mut subject = Self::spawn(env);
        let info = subject.dir.path().join(Role::Primary.server_info_name());
        until("the sink to fail", async || {
            assert!(!info.exists(), "it started with {env:?}");
            subject.child.try_wait().unwrap().is_some()
        })
        .await;
        assert!(!subject.child.wait().await.unwrap().success());
        subject.log()
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    /// Stops it as Kubernetes does, and returns its log.
    pub(crate) async fn stop(mut self) -> String {
        let pid = Pid::from_raw(self.child.id().unwrap().cast_signed());
        kill(pid, Signal::SIGTERM).unwrap();
        until("the sink to stop", async || {
            self.child.try_wait().unwrap().is_some()
        })
        .await;
        assert!(self.child.wait().await.unwrap().success(), "{}", self.log());
        self.log()
    }
}

pub(crate) fn wire(request: Request) -> sink_request::Request {
    prost::Message::decode(Datum::from(request).encoded()).unwrap()
}

pub(crate) async fn send(
    stream: &mut Stream,
    batch: impl IntoIterator<Item = Request>,
) -> Vec<sink_response::Result> {
    let batch = batch.into_iter().map(wire).collect();
    stream.exchange(batch).await.unwrap()
}

/// The limit only keeps a broken test from hanging.
pub(crate) async fn until(what: &str, mut is_done: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !is_done().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(120), wait).await;
    waited.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}

pub(crate) fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

pub(crate) fn free_address() -> String {
    listen().1
}
