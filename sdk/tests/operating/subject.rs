//! Starts the sink of `sink.rs` in a process, and plays the engine to it.

use std::net::TcpListener;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use udsink::testing::{Request, request};
use udsink::{Datum, Role};
use udsink_proto::engine::{Connection, Stream};
use udsink_proto::sink::v1::{sink_request, sink_response};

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
            .args(["--exact", "sink::main", "--ignored", "--nocapture"])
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

pub(crate) const ENGINE_SPAN: &str = "b7ad6b7169203331";

pub(crate) fn trace_parent(trace: u128, flags: &str) -> String {
    format!("00-{trace:032x}-{ENGINE_SPAN}-{flags}")
}

/// A message of the engine's trace with that number, which is its id too.
pub(crate) fn traced(value: &str, trace: u128, flags: &str) -> Request {
    let request = request(value).id(trace.to_string());
    request.system_metadata("tracing", "traceparent", trace_parent(trace, flags))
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

/// The body of a page. Under HTTP/1.0 it comes whole, and ends with the connection.
pub(crate) async fn get(url: String) -> Result<String, udsink::BoxError> {
    let url: http::Uri = url.parse()?;
    let host = url.authority().unwrap();
    let target = url.path_and_query().unwrap();
    let mut stream = tokio::net::TcpStream::connect(host.as_str()).await?;
    let request = format!("GET {target} HTTP/1.0\r\nHost: {host}\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    let (_, body) = response.split_once("\r\n\r\n").ok_or("no response")?;
    Ok(body.to_owned())
}
