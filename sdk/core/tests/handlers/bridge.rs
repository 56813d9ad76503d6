//! Between a sinker's two methods.

use std::time::Duration;

use tokio::sync::mpsc::{self, Receiver};
use udsink::ResponseType::{Failure, Success};
use udsink::testing::{request, send};
use udsink::{Context, Datums, FanOut, Message, Outcome, Poison, Response, SinkRequest, Sinker};

use crate::support::*;

struct Bare<F>(F);

#[udsink::async_trait]
impl<F, Fut> Sinker for Bare<F>
where
    F: Fn(Receiver<SinkRequest>) -> Fut + Sync,
    Fut: Future<Output = Vec<SinkRequest>> + Send,
{
    async fn sink(&self, input: Receiver<SinkRequest>) -> Vec<Response> {
        let requests = self.0(input);
        requests
            .await
            .into_iter()
            .map(|request| Response::ok(request.id))
            .collect()
    }
}

#[tokio::test]
async fn a_handler_that_blocks_the_only_thread_gets_its_batch() {
    let on_a_thread = Bare(async |mut input: Receiver<SinkRequest>| {
        let first = input.recv().await;
        let rest = std::iter::from_fn(|| input.blocking_recv());
        std::thread::scope(|scope| {
            scope
                .spawn(|| first.into_iter().chain(rest).collect())
                .join()
                .unwrap()
        })
    });
    let by_polling = Bare(async |mut input: Receiver<SinkRequest>| {
        std::iter::from_fn(|| input.try_recv().ok()).collect()
    });
    for len in [1, 4, 50, 2000] {
        let all = vec![Success; len as usize];
        assert_eq!(send(&on_a_thread, numbers(len)).await.types(), all);
        assert_eq!(send(&by_polling, numbers(len)).await.types(), all);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_waits_first_finds_the_whole_batch_in_its_channel() {
    let sinker = Bare(async |mut input: Receiver<SinkRequest>| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut all = Vec::new();
        input.recv_many(&mut all, 1000).await;
        all
    });
    assert_eq!(send(&sinker, numbers(500)).await.types(), [Success; 500]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_closes_its_input_comes_to_the_end_of_it() {
    let sinker = Bare(async |mut input: Receiver<SinkRequest>| {
        let mut taken = Vec::from_iter(input.recv().await);
        input.close();
        while input.recv_many(&mut taken, 100).await > 0 {}
        taken
    });
    let datums = numbers(500).map(Into::into).collect();
    let answered = tokio::time::timeout(Duration::from_secs(1), sinker.sink_datums(datums));
    let types = answered.await.unwrap().types();
    assert_eq!((types[0], types[499]), (Success, Failure));
}

#[tokio::test]
async fn a_sinker_whose_methods_call_each_other_fails_and_says_so() {
    struct Circular;
    #[udsink::async_trait]
    impl Sinker for Circular {
        async fn sink(&self, input: Receiver<SinkRequest>) -> Vec<Response> {
            udsink::via_datums(self, input).await
        }
    }
    for len in [1, 500] {
        let datums = Context::default().datums(numbers(len).map(Into::into).collect());
        let outcomes = Circular.sink_datums(datums).await;
        assert_eq!(outcomes.types(), vec![Failure; len as usize]);
        assert!(
            outcomes[0]
                .error()
                .unwrap()
                .ends_with("override `sink_datums`")
        );
    }
}

#[tokio::test]
async fn a_new_message_without_keys_keeps_the_originals_from_any_sinker() {
    let sinker = || {
        udsink::from_fn(async |datums: Datums| {
            Ok(datums.iter().map(|_| Message::default()).collect())
        })
    };
    let expected = [
        Some(vec!["a".to_owned()]),
        Some(vec![]),
        Some(vec!["b".to_owned()]),
    ];
    for outcomes in [
        send(&sinker(), keyed("a.b")).await,
        send(&FanOut::new(sinker()), keyed("a.b")).await,
    ] {
        let keys: Vec<_> = outcomes
            .iter()
            .map(|outcome| outcome.message().unwrap().keys.clone())
            .collect();
        assert_eq!(keys, expected);
    }

    let (requests, input) = mpsc::channel(1);
    requests
        .send(udsink::Datum::from(request("x").keys(["a"])).into())
        .await
        .unwrap();
    drop(requests);
    let responses = sinker().sink(input).await;
    assert_eq!(
        responses[0].on_success_msg.as_ref().unwrap().keys,
        expected[0]
    );
}

#[tokio::test]
async fn any_error_of_a_from_fn_closure_fails_its_batch_and_poison_shows_only_its_kind() {
    let sinker = udsink::from_fn(async |datums: Datums| {
        for datum in datums.iter() {
            if str::from_utf8(datum.value())?.parse::<i64>()? < 0 {
                return Err(Poison::new("a secret").kind("negative").into());
            }
        }
        Ok(datums.iter().map(|_| Outcome::success()).collect())
    });
    assert_eq!(send(&sinker, ["1", "2"]).await.types(), [Success; 2]);
    for (bad, text) in [("x", "invalid digit"), ("-1", "poison (negative)")] {
        let outcomes = send(&sinker, ["1", bad]).await;
        assert_eq!(outcomes.types(), [Failure; 2]);
        let error = outcomes[0].error().unwrap();
        assert!(
            error.starts_with(text) && !error.contains("secret"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn an_inner_sinker_hears_of_a_stop_however_it_is_called() {
    let inner = std::sync::Arc::new(udsink::from_fn(async |datums: Datums| {
        Ok(vec![Outcome::failure(datums.context().is_stopping())].into())
    }));
    struct ThroughSink<S>(S);
    #[udsink::async_trait]
    impl<S: Sinker + Sync> Sinker for ThroughSink<S> {
        async fn sink(&self, input: Receiver<SinkRequest>) -> Vec<Response> {
            self.0.sink(input).await
        }
    }
    let through_sink: udsink::BoxSinker = Box::new(ThroughSink(inner.clone()));
    let through_a_vec = Box::new(udsink::from_fn(async move |datums: Datums| {
        Ok(inner.sink_datums(datums.into_vec().into()).await)
    }));
    let (context, handle) = Context::stoppable();
    handle.stop();
    for outer in [through_sink, through_a_vec] {
        let outcomes = udsink::connector::guarded(&outer, &context, vec![request("").into()]).await;
        assert_eq!(outcomes[0].error(), Some("true"));
    }
}
