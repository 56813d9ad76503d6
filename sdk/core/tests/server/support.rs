use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use udsink::{BoxError, Response, Server, ServerError, ServerExtras, SinkRequest, Sinker};
use udsink_proto::engine::{Breach, Connection, Stream, frame};
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::{Status, sink_request::Request, sink_response};

pub(crate) type Input = mpsc::Receiver<SinkRequest>;

/// A bare `Sinker` from a closure.
pub(crate) struct Bare<F>(F);

pub(crate) fn bare<F, Fut>(sink: F) -> Bare<F>
where
    F: FnOnce(Input) -> Fut,
    Fut: Future<Output = Vec<Response>>,
{
    Bare(sink)
}

#[udsink::async_trait]
impl<F, Fut> Sinker for Bare<F>
where
    F: FnOnce(Input) -> Fut + Clone + Sync,
    Fut: Future<Output = Vec<Response>> + Send,
{
    async fn sink(&self, input: Input) -> Vec<Response> {
        let responses = self.0.clone()(input);
        responses.await
    }
}

pub(crate) async fn respond(
    mut input: Input,
    to: impl Fn(SinkRequest) -> Response,
) -> Vec<Response> {
    let mut responses = Vec::new();
    while let Some(request) = input.recv().await {
        responses.push(to(request));
    }
    responses
}

pub(crate) async fn acknowledge(input: Input) -> Vec<Response> {
    respond(input, |request| Response::ok(request.id)).await
}

/// One call of a [`scripted`] sinker, which does nothing until the test says so.
pub(crate) struct Call {
    pub(crate) input: Input,
    pub(crate) responses: oneshot::Sender<Vec<Response>>,
}

impl Call {
    pub(crate) async fn acknowledge(self) {
        self.responses.send(acknowledge(self.input).await).unwrap();
    }
}

/// A sinker that hands each call to the test, and panics if the test drops it.
pub(crate) fn scripted() -> (impl Sinker + Send + Sync, mpsc::UnboundedReceiver<Call>) {
    let (calls, received) = mpsc::unbounded_channel();
    let sinker = bare(async move |input| {
        let (responses, given) = oneshot::channel();
        let _ = calls.send(Call { input, responses });
        given
            .await
            .unwrap_or_else(|_| panic!("the call was dropped"))
    });
    (sinker, received)
}

pub(crate) struct Served {
    pub(crate) dir: TempDir,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<(), BoxError>>,
}

pub(crate) fn in_dir<T>(server: Server<T>, dir: &Path) -> Server<T> {
    server
        .with_socket_file(dir.join("sock"))
        .with_server_info_file(dir.join("info"))
}

pub(crate) async fn serve(sinker: impl Sinker + Send + Sync + 'static) -> Served {
    start(Server::new(sinker)).await
}

pub(crate) async fn start(server: Server<impl Sinker + Send + Sync + 'static>) -> Served {
    let dir = tempfile::tempdir().unwrap();
    let (stop, stopped) = oneshot::channel();
    let task = tokio::spawn(in_dir(server, dir.path()).start_with_shutdown(stopped));
    until(|| dir.path().join("info").exists()).await;
    Served {
        dir,
        stop: Some(stop),
        task,
    }
}

impl Served {
    pub(crate) fn socket(&self) -> PathBuf {
        self.dir.path().join("sock")
    }

    pub(crate) async fn connect(&self) -> Connection {
        Connection::open(self.socket()).await.unwrap()
    }

    pub(crate) async fn stream(&self) -> Stream {
        self.connect().await.stream().await.unwrap()
    }

    /// Asks it to stop, and waits until it has heard.
    pub(crate) async fn stop(&mut self) {
        self.stop = None;
        until(|| !self.socket().exists()).await;
    }

    pub(crate) async fn result(self) -> Result<(), ServerError> {
        self.task
            .await
            .unwrap()
            .map_err(|error| *error.downcast().unwrap())
    }
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll)
        .await
        .expect("the condition never held");
}

/// A request as a current engine sends it.
pub(crate) fn request(id: impl ToString, value: impl Into<Vec<u8>>) -> Request {
    let key_value = HashMap::from([("retry_count".to_owned(), b"0".to_vec())]);
    Request {
        id: id.to_string(),
        value: value.into(),
        metadata: Some(Metadata {
            sys_metadata: HashMap::from([("sink".to_owned(), KeyValueGroup { key_value })]),
            ..Metadata::default()
        }),
        ..Request::default()
    }
}

pub(crate) fn batch(len: usize) -> Vec<Request> {
    (0..len).map(|id| request(id, "value")).collect()
}

/// Sends a batch of `len`, and does not wait for its results.
pub(crate) async fn begin(stream: &mut Stream, len: usize) {
    for piece in frame::batch(batch(len)) {
        stream.send(piece).await.unwrap();
    }
}

/// Sends one message of a batch, and waits until the server has read it.
pub(crate) async fn begin_partly(connection: &Connection, stream: &mut Stream) {
    stream
        .send(frame::request(request("first", "")))
        .await
        .unwrap();
    // Both ends share the test's thread, and each round trip lets every task run.
    for _ in 0..20 {
        assert!(connection.is_ready().await.unwrap());
    }
}

/// Fails a test that would otherwise hang.
pub(crate) async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    let ended = tokio::time::timeout(Duration::from_secs(60), work).await;
    ended.unwrap_or_else(|_| panic!("still waiting for {what}"))
}

pub(crate) fn statuses(results: &[sink_response::Result]) -> Vec<Status> {
    results.iter().map(sink_response::Result::status).collect()
}

pub(crate) async fn assert_serves(stream: &mut Stream) {
    let results = in_time("results", stream.exchange(batch(3))).await.unwrap();
    assert_eq!(statuses(&results), [Status::Success; 3]);
}

/// The error that ends the stream, which must come before any further frame.
pub(crate) async fn broken(stream: &mut Stream) -> tonic::Status {
    match in_time("the stream to break", stream.recv()).await {
        Err(Breach::Broken(status)) => *status,
        other => panic!("the stream did not break: {other:?}"),
    }
}
