use std::time::Duration;

use tonic::Code;
use udsink::{Server, ServerError};
use udsink_proto::sink::v1::Status::Success;

use crate::support::*;

const NEVER: Duration = Duration::MAX;

#[tokio::test]
async fn a_batch_that_is_still_arriving_is_finished() {
    let mut served = serve(bare(acknowledge)).await;
    let connection = served.connect().await;
    let mut stream = connection.stream().await.unwrap();
    begin_partly(&connection, &mut stream).await;
    served.stop().await;
    begin(&mut stream, 1).await;
    assert_eq!(statuses(&stream.results().await.unwrap()), [Success; 2]);
    assert_eq!(broken(&mut stream).await.code(), Code::Unavailable);
    served.result().await.unwrap();
}

#[tokio::test]
async fn idle_peers_hold_nothing_up_and_the_files_go() {
    let mut served = start(Server::new(bare(acknowledge)).with_stop_deadline(NEVER)).await;
    let mut idle = served.stream().await;
    let _unshaken = served.connect().await.raw_stream();
    let _mute = std::os::unix::net::UnixStream::connect(served.socket()).unwrap();
    assert_serves(&mut idle).await;
    served.stop().await;
    assert_eq!(served.dir.path().read_dir().unwrap().count(), 0);
    served.result().await.unwrap();
    assert_eq!(broken(&mut idle).await.code(), Code::Unavailable);
}

#[tokio::test]
async fn a_handler_that_never_returns_is_cut_off() {
    let (sinker, mut calls) = scripted();
    let mut served = start(Server::new(sinker).with_stop_deadline(Duration::from_millis(20))).await;
    let mut stream = served.stream().await;
    begin(&mut stream, 1).await;
    let mut call = calls.recv().await.unwrap();
    served.stop().await;
    assert!(broken(&mut stream).await.message().contains("deadline"));
    assert!(matches!(
        served.result().await,
        Err(ServerError::Deadline { .. })
    ));
    call.responses.closed().await;
}

#[tokio::test]
async fn after_a_panic_the_other_streams_drain() {
    let (sinker, mut calls) = scripted();
    let served = serve(sinker).await;
    let (mut healthy, mut panicking) = (served.stream().await, served.stream().await);
    tokio::join!(assert_serves(&mut healthy), async {
        let pending = calls.recv().await.unwrap();
        begin(&mut panicking, 1).await;
        drop(calls.recv().await);
        assert_eq!(broken(&mut panicking).await.code(), Code::Internal);
        pending.acknowledge().await;
    });
    let error = served.result().await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "the sinker panicked: the call was dropped"
    );
}

#[tokio::test]
async fn any_future_can_be_the_stop_signal() {
    let dir = tempfile::tempdir().unwrap();
    let server = in_dir(Server::new(bare(acknowledge)), dir.path());
    server
        .start_until(until(|| dir.path().join("info").exists()))
        .await
        .unwrap();
    assert!(!dir.path().join("sock").exists());
}

#[tokio::test]
async fn dropping_the_server_ends_its_handlers() {
    let (sinker, mut calls) = scripted();
    let dir = tempfile::tempdir().unwrap();
    let task = tokio::spawn(in_dir(Server::new(sinker), dir.path()).start());
    until(|| dir.path().join("info").exists()).await;
    let connection = udsink_proto::engine::Connection::open(dir.path().join("sock"))
        .await
        .unwrap();
    let mut stream = connection.stream().await.unwrap();
    begin(&mut stream, 1).await;
    let mut call = calls.recv().await.unwrap();
    task.abort();
    call.responses.closed().await;
    assert!(!dir.path().join("sock").exists());
}
