//! What a bad or vanished client costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tonic::Code;
use udsink::{Response, Server};
use udsink_proto::engine::frame;
use udsink_proto::sink::v1::Status::Success;

use crate::support::*;

#[tokio::test]
async fn a_bad_frame_costs_only_its_stream() {
    let served = serve(bare(acknowledge)).await;
    let connection = served.connect().await;
    let mut bystander = connection.stream().await.unwrap();

    let mut unshaken = connection.raw_stream();
    unshaken.send(frame::request(request(0, ""))).await.unwrap();
    assert!(
        broken(&mut unshaken)
            .await
            .message()
            .contains("must be a handshake")
    );

    for (bad, cause) in [
        (frame::raw(b""), "neither a request nor EOT"),
        (frame::raw(b"\x0a\x7f"), "cut short"),
        (frame::raw(b"\x0a\x03\x2a\x01\xff"), "not UTF-8"),
        (frame::handshake(), "second handshake"),
        (b"\x01\0\0\0\0".to_vec().into(), "compressed"),
        (b"\0\0\0\0\x09ab".to_vec().into(), "inside a frame"),
        (frame::request(request(1, "")), "inside a batch"),
    ] {
        let mut stream = connection.stream().await.unwrap();
        stream.send(frame::request(request(0, ""))).await.unwrap();
        stream.send(bad).await.unwrap();
        stream.close();
        let status = broken(&mut stream).await;
        assert!(status.message().contains(cause), "{status:?}");
        assert_serves(&mut bystander).await;
    }
}

#[tokio::test]
async fn a_redelivery_waits_for_the_handler_of_a_vanished_client() {
    let (inner, mut calls) = scripted();
    let (contexts, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let served = serve(Spy(inner, contexts)).await;
    let connection = served.connect().await;
    let mut vanishing = connection.stream().await.unwrap();
    begin(&mut vanishing, 1).await;
    let abandoned = in_time("the first call", calls.recv()).await.unwrap();
    connection.cut();
    let context = seen.try_recv().unwrap();
    in_time("the engine to be missed", context.stopping()).await;

    let connection = served.connect().await;
    let mut stream = connection.stream().await.unwrap();
    begin(&mut stream, 1).await;
    // Each round trip gives the server every chance to start the second call.
    for _ in 0..20 {
        assert!(connection.is_ready().await.unwrap());
    }
    assert!(calls.try_recv().is_err());
    let discarded = vec![Response::fallback("0".into())];
    abandoned.responses.send(discarded).unwrap();
    let second = in_time("the second call", calls.recv()).await.unwrap();
    second.acknowledge().await;
    let results = in_time("results", stream.results()).await.unwrap();
    assert_eq!(statuses(&results), [Success]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_is_missed_even_while_its_handler_blocks() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = Arc::new(std::sync::Mutex::new(released));
    let inner = bare(async move |_| {
        tokio::task::block_in_place(|| released.lock().unwrap().recv()).ok();
        Vec::new()
    });
    let (contexts, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let served = serve(Spy(inner, contexts)).await;
    let connection = served.connect().await;
    let mut vanishing = connection.stream().await.unwrap();
    begin(&mut vanishing, 1).await;
    let context = in_time("the call", seen.recv()).await.unwrap();
    connection.cut();
    in_time("the engine to be missed", context.stopping()).await;
    release.send(()).unwrap();
}

/// Shows the test each batch's context.
struct Spy<S>(S, tokio::sync::mpsc::UnboundedSender<udsink::Context>);

#[udsink::async_trait]
impl<S: udsink::Sinker + Sync> udsink::Sinker for Spy<S> {
    async fn sink(&self, input: Input) -> Vec<Response> {
        udsink::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: udsink::Datums) -> udsink::Outcomes {
        self.1.send(datums.context().clone()).unwrap();
        self.0.sink_datums(datums).await
    }
}

#[tokio::test]
async fn an_abandoned_handler_that_never_returns_is_dropped_at_the_deadline() {
    let (sinker, mut calls) = scripted();
    let served = start(Server::new(sinker).with_stop_deadline(Duration::from_millis(20))).await;
    let connection = served.connect().await;
    let mut vanishing = connection.stream().await.unwrap();
    begin(&mut vanishing, 1).await;
    let mut abandoned = in_time("the first call", calls.recv()).await.unwrap();
    connection.cut();
    in_time("the handler to be dropped", abandoned.responses.closed()).await;
    let mut stream = served.stream().await;
    tokio::join!(assert_serves(&mut stream), async {
        calls.recv().await.unwrap().acknowledge().await
    });
}

#[tokio::test]
async fn a_batch_that_is_cut_short_never_reaches_the_sinker() {
    let (sinker, mut calls) = scripted();
    let served = serve(sinker).await;
    let connection = served.connect().await;
    let mut vanishing = connection.stream().await.unwrap();
    begin_partly(&connection, &mut vanishing).await;
    connection.cut();
    let mut stream = served.stream().await;
    tokio::join!(assert_serves(&mut stream), async {
        calls.recv().await.unwrap().acknowledge().await
    });
    assert!(calls.try_recv().is_err());
}

#[tokio::test]
async fn streams_run_side_by_side_without_mixing() {
    let barrier = Arc::new(tokio::sync::Barrier::new(8));
    let served = serve(bare(async move |input| {
        barrier.wait().await;
        respond(input, |request| Response::serve(request.id, request.value)).await
    }))
    .await;
    let connection = served.connect().await;
    join_all((0..8).map(async |number: u8| {
        let mut stream = connection.stream().await.unwrap();
        for _ in 0..3 {
            let requests = (0..1500).map(|id| request(id, [number])).collect();
            let results = in_time("all eight calls", stream.exchange(requests))
                .await
                .unwrap();
            assert!(
                results
                    .iter()
                    .all(|result| result.serve_response() == [number])
            );
        }
    }))
    .await;
}

#[tokio::test]
async fn readiness_follows_the_liveness_hook_while_a_handler_is_pending() {
    let (sinker, mut calls) = scripted();
    let alive = Arc::new(AtomicBool::new(true));
    let hook = alive.clone();
    let served =
        start(Server::new(sinker).with_liveness(move || hook.load(Ordering::SeqCst))).await;
    let connection = served.connect().await;
    let mut stream = connection.stream().await.unwrap();
    tokio::join!(assert_serves(&mut stream), async {
        let pending = calls.recv().await.unwrap();
        assert!(in_time("IsReady", connection.is_ready()).await.unwrap());
        alive.store(false, Ordering::SeqCst);
        assert!(!connection.is_ready().await.unwrap());
        pending.acknowledge().await;
    });
}

#[tokio::test]
async fn a_panic_is_reported_in_trailers_that_the_engine_can_take() {
    let served = serve(bare(async |_| panic!("{}", "💥".repeat(1000)))).await;
    let mut stream = served.stream().await;
    begin(&mut stream, 1).await;
    let status = broken(&mut stream).await;
    assert_eq!(status.code(), Code::Internal);
    assert!(
        status
            .message()
            .starts_with("UDF_EXECUTION_ERROR(udsink): 💥")
    );
    let details = tonic_types::StatusExt::get_details_debug_info(&status).unwrap();
    assert!(
        details.detail.contains("a_panic_is_reported"),
        "{}",
        details.detail
    );
    let trailers = status.into_http::<()>().into_parts().0.headers;
    let size: usize = trailers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + 32)
        .sum();
    assert!(size < 8 << 10, "{size}");
    drop(stream);
    assert!(matches!(
        in_time("the server to stop", served.result()).await,
        Err(udsink::ServerError::Panic { .. })
    ));
}
