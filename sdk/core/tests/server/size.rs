use tonic::Code;
use udsink::{Response, Server, ServerExtras};
use udsink_proto::engine::frame;
use udsink_proto::sink::v1::Status::{Failure, Serve, Success};

use crate::support::*;

fn echo() -> impl udsink::Sinker + Send + Sync {
    bare(|input| respond(input, |request| Response::serve(request.id, request.value)))
}

#[tokio::test]
async fn a_batch_of_50_000_passes() {
    let served = serve(bare(acknowledge)).await;
    let results = served.stream().await.exchange(batch(50_000)).await.unwrap();
    assert_eq!(statuses(&results), vec![Success; 50_000]);
}

#[tokio::test]
async fn messages_of_60_mib_pass_and_their_results_are_split() {
    let served = serve(echo()).await;
    let value = b"0123456789abcdef-".repeat((60 << 20) / 17);
    let requests = vec![request(0, value.clone()), request(1, value.clone())];
    let results = served.stream().await.exchange(requests).await.unwrap();
    assert!(
        results
            .iter()
            .all(|result| result.serve_response() == value)
    );
}

#[tokio::test]
async fn no_frame_is_over_the_limit_and_a_result_that_would_be_fails() {
    let sinker = bare(|input| {
        respond(input, |request| {
            let len = if request.id == "7" {
                1000
            } else {
                request.id.parse().unwrap()
            };
            Response::serve(request.id, vec![0; len])
        })
    });
    let served = start(Server::new(sinker).with_max_message_size(1000)).await;
    let mut stream = served.stream().await;
    for piece in frame::batch(batch(900)) {
        stream.send(piece).await.unwrap();
    }
    let mut results = Vec::new();
    loop {
        let frame = stream.recv().await.unwrap().unwrap();
        assert!(prost::Message::encoded_len(&frame) <= 1000);
        if frame.status.is_some() {
            assert!(frame.results.is_empty());
            break;
        }
        results.extend(frame.results);
    }
    let failed = results.remove(7);
    assert_eq!(statuses(&results), vec![Serve; 899]);
    assert_eq!(failed.status(), Failure);
    assert!(failed.err_msg.contains("over the limit of 1000 bytes"));
}

#[tokio::test]
async fn a_request_over_the_limit_is_refused_by_its_prefix_alone() {
    let served = serve(bare(acknowledge)).await;
    let mut stream = served.stream().await;
    stream.send([0, 4, 0, 0, 1].to_vec().into()).await.unwrap();
    let status = broken(&mut stream).await;
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert!(status.message().contains("limit of 67108864 bytes"));
    assert_serves(&mut served.stream().await).await;
}

#[tokio::test]
async fn the_limits_hold_for_each_batch() {
    let server = Server::new(bare(acknowledge))
        .with_max_batch_len(10)
        .with_max_batch_bytes(1000);
    let served = start(server).await;
    let large = vec![request(0, [0; 600]), request(1, [0; 600])];
    for (requests, limit) in [(batch(11), "10 messages"), (large, "1000 bytes")] {
        let mut stream = served.stream().await;
        for _ in 0..3 {
            stream.exchange(batch(10)).await.unwrap();
        }
        let error = stream.exchange(requests).await.unwrap_err().to_string();
        assert!(error.contains(limit), "{error}");
    }
}

#[tokio::test]
async fn a_refusal_reaches_an_engine_that_is_still_sending() {
    let served = start(Server::new(bare(acknowledge)).with_max_batch_len(1)).await;
    let mut stream = served.stream().await;
    // More than every window and buffer on the way can hold.
    for piece in frame::batch((0..100).map(|id| request(id, vec![0; 1 << 20]))) {
        in_time("room to send", stream.send(piece)).await.unwrap();
    }
    assert_eq!(broken(&mut stream).await.code(), Code::ResourceExhausted);
}

#[tokio::test]
async fn frames_may_be_cut_anywhere() {
    let served = serve(echo()).await;
    let mut stream = served.stream().await;
    let values = ["", "a", "a longer value"];
    let requests = values
        .iter()
        .enumerate()
        .map(|(id, value)| request(id, *value));
    let bytes: Vec<u8> = frame::batch(requests).flatten().collect();
    for len in 1..=bytes.len() {
        for piece in bytes.chunks(len) {
            stream.send(piece.to_vec().into()).await.unwrap();
        }
        let results = stream.results().await.unwrap();
        let echoed: Vec<_> = results
            .iter()
            .map(|result| result.serve_response())
            .collect();
        assert_eq!(echoed, values.map(str::as_bytes), "in pieces of {len}");
    }
}

#[tokio::test]
async fn a_request_in_several_occurrences_is_merged() {
    let served = serve(echo()).await;
    let mut stream = served.stream().await;
    // Field 1 twice: first with the id, then with the value.
    let frame = frame::raw(b"\x0a\x03\x2a\x01i\x0a\x03\x12\x01v");
    for piece in [frame, frame::eot()] {
        stream.send(piece).await.unwrap();
    }
    let results = stream.results().await.unwrap();
    assert_eq!(
        (&*results[0].id, results[0].serve_response()),
        ("i", &b"v"[..])
    );
}
