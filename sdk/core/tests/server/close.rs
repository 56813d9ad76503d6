//! The clean-up hook.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use udsink::{Response, Server, ServerError, Sinker};

use crate::support::*;

/// Its `close_sink` lasts until the test answers, and panics if the test drops the sender.
struct Closing<S>(S, mpsc::UnboundedSender<oneshot::Sender<()>>);

#[udsink::async_trait]
impl<S: Sinker + Sync> Sinker for Closing<S> {
    async fn sink(&self, input: Input) -> Vec<Response> {
        self.0.sink(input).await
    }

    async fn close_sink(&self) {
        let (finish, finished) = oneshot::channel();
        self.1.send(finish).unwrap();
        assert!(finished.await.is_ok(), "cannot close");
    }
}

#[tokio::test]
async fn it_is_called_once_after_the_last_batch_and_awaited() {
    let ((sinker, mut calls), (hook, mut closes)) = (scripted(), mpsc::unbounded_channel());
    let server = Server::new(Closing(sinker, hook)).with_stop_deadline(Duration::MAX);
    let mut served = start(server).await;
    let mut stream = served.stream().await;
    begin(&mut stream, 2).await;
    let mut call = calls.recv().await.unwrap();
    served.stop().await;
    assert_eq!(call.input.recv().await.unwrap().id, "0");
    assert_eq!(call.input.recv().await.unwrap().id, "1");
    assert!(closes.try_recv().is_err());

    call.responses.send(Vec::new()).unwrap();
    assert_eq!(stream.results().await.unwrap().len(), 2);
    drop(stream);
    let finish = closes.recv().await.unwrap();
    tokio::time::pause();
    let mut result = std::pin::pin!(served.result());
    let hour = tokio::time::timeout(Duration::from_secs(3600), &mut result);
    assert!(hour.await.is_err());
    finish.send(()).unwrap();
    result.await.unwrap();
    assert!(closes.recv().await.is_none());
}

#[tokio::test]
async fn it_is_dropped_at_the_deadline_which_is_no_error() {
    let (hook, mut closes) = mpsc::unbounded_channel();
    let mut served = serve(Closing(bare(acknowledge), hook)).await;
    served.stop().await;
    let mut finish = closes.recv().await.unwrap();
    tokio::time::pause();
    let since = tokio::time::Instant::now();
    served.result().await.unwrap();
    assert!(since.elapsed().as_secs() <= 25);
    finish.closed().await;
}

#[tokio::test]
async fn it_follows_a_batch_that_was_cut_off() {
    let ((sinker, mut calls), (hook, mut closes)) = (scripted(), mpsc::unbounded_channel());
    let server = Server::new(Closing(sinker, hook)).with_stop_deadline(Duration::ZERO);
    let mut served = start(server).await;
    let mut stream = served.stream().await;
    begin(&mut stream, 1).await;
    let mut call = calls.recv().await.unwrap();
    served.stop().await;
    let _finish = closes.recv().await.unwrap();
    call.responses.closed().await;
    let result = served.result().await;
    assert!(matches!(result, Err(ServerError::Deadline { .. })));
}

#[tokio::test]
async fn its_panic_is_the_servers_error() {
    let (hook, mut closes) = mpsc::unbounded_channel();
    let mut served = serve(Closing(bare(acknowledge), hook)).await;
    served.stop().await;
    drop(closes.recv().await);
    assert_eq!(
        served.result().await.unwrap_err().to_string(),
        "the sinker's `close_sink` panicked: cannot close"
    );
}
