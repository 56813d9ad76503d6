use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use udsink::ResponseType::Success;
use udsink::sinks::StatusCode;
use udsink::{Datum, Datums, Server, ServerExtras, Sinker, testing};
use udsink_proto::engine::Connection;
use udsink_proto::sink::v1::{Status, sink_request::Request};

use crate::browser::{Browser, builder, listen, message};

#[tokio::test]
async fn a_batch_is_held_until_a_client_is_subscribed() {
    let (gone, mut departures) = mpsc::unbounded_channel();
    let builder = builder().lazy().on_disconnect(move |_| _ = gone.send(()));
    let sink = listen(builder.on_connect(|client| match client.param("refuse") {
        Some(_) => Err(StatusCode::FORBIDDEN),
        None => Ok(|_: &Datum| true),
    }))
    .await;
    for value in ["first", "after the client has left"] {
        let mut batch = pin!(testing::send(&sink, [value]));
        assert!(batch.as_mut().now_or_never().is_none());
        for (request, status) in [("HEAD /events", 405), ("GET /events?refuse", 403)] {
            assert_eq!(Browser::ask(&sink, request, &[]).await.status, status);
            assert!(batch.as_mut().now_or_never().is_none());
        }
        let mut browser = Browser::subscribe(&sink, "").await;
        assert_eq!(batch.await.types(), [Success]);
        assert_eq!(browser.next().await, message(value));
        drop(browser);
        departures.recv().await;
    }
}

#[tokio::test]
async fn the_server_stays_ready_and_lets_go_unacknowledged_on_shutdown() {
    let (held, mut holding) = mpsc::unbounded_channel();
    let lazy = Arc::new(listen(builder().lazy()).await);
    let watched = udsink::from_fn(async move |datums: Datums| {
        held.send(())?;
        Ok(lazy.sink_datums(datums).await)
    });
    let dir = tempfile::tempdir().unwrap();
    let socket = dir.path().join("sink.sock");
    let (stop, stopped) = oneshot::channel::<()>();
    let server = Server::new(watched)
        .with_socket_file(&socket)
        .with_server_info_file(dir.path().join("info"));
    let server = tokio::spawn(server.start_until(stopped));
    let connection = loop {
        match Connection::open(&socket).await {
            Ok(connection) => break connection,
            Err(_) => tokio::task::yield_now().await,
        }
    };
    let mut stream = connection.stream().await.unwrap();
    let request = Request {
        id: "1".into(),
        ..Request::default()
    };
    let batch = tokio::spawn(async move { stream.exchange(vec![request]).await });
    holding.recv().await;
    assert!(connection.is_ready().await.unwrap());
    assert!(!batch.is_finished());

    drop(stop);
    let results = batch.await.unwrap().unwrap();
    assert_eq!(results[0].status(), Status::Failure);
    assert_eq!(
        results[0].err_msg,
        "the sink is stopping, and no client has subscribed"
    );
    drop(connection);
    server.await.unwrap().unwrap();
}
