//! One legal result for each request.

use std::collections::HashMap;

use udsink::sink::KeyValueGroup;
use udsink::{Datums, Message, Outcome, Outcomes, Response};
use udsink::{Sinker, convert};
use udsink_proto::engine::frame;
use udsink_proto::sink::v1::Status::{Failure, Fallback, OnSuccess, Serve, Success};

use crate::support::*;

#[tokio::test]
async fn every_status_goes_out_with_its_options() {
    let served = serve(bare(|input| {
        respond(input, |request| match request.id.as_str() {
            "0" => Response::ok(request.id),
            "1" => Response::failure(request.id, "down".into()),
            "2" => Response::fallback(request.id),
            "3" => Response::serve(request.id, b"reply".to_vec()),
            "4" => Response::on_success(request.id, None),
            "5" => {
                let group = KeyValueGroup::from(HashMap::from([("k".to_owned(), "v".to_owned())]));
                let message = Message::new(b"new".to_vec())
                    .with_keys(vec!["key".into()])
                    .with_user_metadata(HashMap::from([("g".into(), group)]));
                Response::on_success(request.id, message.build())
            }
            _ => Response::on_success(request.id, Message::default().build()),
        })
    }))
    .await;
    let results = served.stream().await.exchange(batch(7)).await.unwrap();
    assert_eq!(
        statuses(&results),
        [
            Success, Failure, Fallback, Serve, OnSuccess, OnSuccess, OnSuccess
        ]
    );
    assert_eq!(results[1].err_msg, "down");
    assert_eq!(results[3].serve_response(), b"reply");
    assert_eq!(results[4].on_success_msg, None);
    let new = results[5].on_success_msg.clone().unwrap();
    assert_eq!(
        (new.value, new.keys),
        (b"new".to_vec(), vec!["key".to_owned()])
    );
    assert_eq!(
        new.metadata.unwrap().user_metadata["g"].key_value["k"],
        b"v"
    );
    // Metadata that is present, even empty, would erase the original's.
    assert_eq!(results[6].on_success_msg, Some(Default::default()));
}

#[tokio::test]
async fn forgotten_repeated_and_unknown_ids_are_corrected() {
    let served = serve(bare(async |input| {
        acknowledge(input).await;
        let (ok, fail) = (
            |id: &str| Response::ok(id.into()),
            |id: &str| Response::failure(id.into(), "no".into()),
        );
        vec![
            ok("4"),
            ok("1"),
            fail("1"),
            fail("2"),
            ok("2"),
            ok("3"),
            ok("3"),
            ok("stranger"),
        ]
    }))
    .await;
    let results = served.stream().await.exchange(batch(5)).await.unwrap();
    assert_eq!(
        statuses(&results),
        [Failure, Failure, Failure, Success, Success]
    );
    assert!(results[0].err_msg.contains("no response for this id"));
}

#[tokio::test]
async fn ids_that_a_handler_never_read_fail() {
    let served = serve(bare(async |mut input| {
        vec![Response::ok(input.recv().await.unwrap().id)]
    }))
    .await;
    let mut stream = served.stream().await;
    for len in [3, 5000] {
        let results = stream.exchange(batch(len)).await.unwrap();
        assert_eq!(results[0].status(), Success);
        assert_eq!(statuses(&results[1..]), vec![Failure; len - 1]);
        assert!(results[1].err_msg.contains("returned before reading"));
    }
}

#[tokio::test]
async fn a_handler_that_returns_and_keeps_its_input_open_is_answered() {
    let (sinker, mut calls) = scripted();
    let served = serve(sinker).await;
    let mut stream = served.stream().await;
    begin(&mut stream, 5000).await;
    let Call {
        input: _unread,
        responses,
    } = calls.recv().await.unwrap();
    responses.send(Vec::new()).unwrap();
    assert_eq!(
        statuses(&stream.results().await.unwrap()),
        vec![Failure; 5000]
    );
}

#[tokio::test]
async fn a_long_error_is_cut() {
    let sinker = udsink::batch(convert::bytes, async |_| {
        Err::<(), _>("é".repeat(1 << 20).into())
    });
    let served = serve(sinker.no_retry()).await;
    let results = served.stream().await.exchange(batch(2)).await.unwrap();
    assert_eq!(results[1].err_msg, "é".repeat(2048));
}

#[tokio::test]
async fn two_requests_with_one_id_each_get_the_merged_result() {
    let served = serve(bare(async |input| {
        let mut responses = respond(input, |request| match &*request.value {
            b"good" => Response::ok(request.id),
            b"bad" => Response::failure(request.id, "no".into()),
            _ => Response::ok("skipped".into()),
        })
        .await;
        responses.retain(|response| response.id != "skipped");
        responses
    }))
    .await;
    let mut stream = served.stream().await;
    for (second, status) in [("good", Success), ("bad", Failure), ("skipped", Failure)] {
        for piece in frame::batch([request("twin", "good"), request("twin", second)]) {
            stream.send(piece).await.unwrap();
        }
        assert_eq!(statuses(&stream.results().await.unwrap()), [status; 2]);
    }
}

#[tokio::test]
async fn outcomes_for_one_id_are_merged_in_order() {
    let served = serve(udsink::from_fn(async |datums: Datums| {
        let decide = |datum: &udsink::Datum| match datum.value() {
            b"bad" => Outcome::fallback(),
            _ => Outcome::success(),
        };
        Ok(datums.iter().map(decide).collect())
    }))
    .await;
    let mut stream = served.stream().await;
    let requests = [("a", ""), ("b", ""), ("a", "bad"), ("a", "")];
    for piece in frame::batch(requests.map(|(id, value)| request(id, value))) {
        stream.send(piece).await.unwrap();
    }
    let results = stream.results().await.unwrap();
    assert!(results.iter().map(|it| &*it.id).eq(["a", "b", "a", "a"]));
    assert_eq!(statuses(&results), [Fallback, Success, Fallback, Fallback]);
}

#[tokio::test]
async fn an_outcomes_message_without_keys_keeps_the_originals() {
    let served = serve(udsink::from_fn(async |datums: Datums| {
        let confirm = |datum: &udsink::Datum| {
            let new = Message::new(b"new".to_vec());
            match datum.value() {
                b"keep" => Outcome::from(new),
                b"erase" => new.with_keys(Vec::new()).into(),
                b"replace" => new.with_keys(vec!["other".into()]).into(),
                _ => Response::on_success(String::new(), new.build()).into(),
            }
        };
        Ok(datums.iter().map(confirm).collect())
    }))
    .await;
    let mut stream = served.stream().await;
    // The second batch arrives in several pieces.
    for len in [4, 4000] {
        let keys = |id: usize| vec![id.to_string(), "é".to_owned()];
        let requests = (0..len).map(|id| {
            let mut request = request(id, ["keep", "erase", "replace", "response"][id % 4]);
            request.keys = keys(id);
            request
        });
        let results = stream.exchange(requests.collect()).await.unwrap();
        for (id, result) in results.into_iter().enumerate() {
            let expected = match id % 4 {
                0 => keys(id),
                2 => vec!["other".to_owned()],
                _ => Vec::new(),
            };
            assert_eq!(result.on_success_msg.unwrap().keys, expected);
        }
    }
}

#[tokio::test]
async fn a_wrong_number_of_outcomes_fails_the_batch() {
    struct Short;
    #[udsink::async_trait]
    impl Sinker for Short {
        async fn sink(&self, input: Input) -> Vec<Response> {
            udsink::via_datums(self, input).await
        }
        async fn sink_datums(&self, _: Datums) -> Outcomes {
            vec![Outcome::success()].into()
        }
    }
    let served = serve(Short).await;
    let results = served.stream().await.exchange(batch(5000)).await.unwrap();
    assert_eq!(statuses(&results), vec![Failure; 5000]);
    assert!(results[0].err_msg.contains("gave 1 for 5000"));
}

#[tokio::test]
async fn a_stream_that_idles_or_closes_calls_no_handler() {
    let (sinker, mut calls) = scripted();
    let mut served = serve(sinker).await;
    let mut stream = served.stream().await;
    assert!(stream.exchange(Vec::new()).await.unwrap().is_empty());
    let (answer, ()) = tokio::join!(stream.exchange(batch(1)), async {
        calls.recv().await.unwrap().acknowledge().await
    });
    assert_eq!(statuses(&answer.unwrap()), [Success]);
    stream.close();
    assert!(stream.recv().await.unwrap().is_none());
    served.stop().await;
    served.result().await.unwrap();
    assert!(calls.recv().await.is_none());
}

#[tokio::test]
async fn the_sinker_is_called_once_the_batch_is_whole() {
    let (sinker, mut calls) = scripted();
    let served = serve(sinker).await;
    let connection = served.connect().await;
    let mut stream = connection.stream().await.unwrap();
    begin_partly(&connection, &mut stream).await;
    assert!(calls.try_recv().is_err());
    stream.send(frame::eot()).await.unwrap();
    // Closing the sending half after EOT does not forfeit the answer.
    stream.close();
    calls.recv().await.unwrap().acknowledge().await;
    assert_eq!(statuses(&stream.results().await.unwrap()), [Success]);
}
