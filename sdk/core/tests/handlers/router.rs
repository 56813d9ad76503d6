use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::{request, send};
use udsink::{Router, Unmatched};

use crate::support::*;

#[tokio::test]
async fn globs_match_the_key_path() {
    for (glob, keys, matches) in [
        ("orders/**", &["orders", "eu", "books"][..], true),
        ("orders/**", &["orders"], true),
        ("orders/**", &["ordersx"], false),
        ("orders/*", &["orders", "eu"], true),
        ("orders/*", &["orders", "eu", "books"], false),
        ("orders/*", &["orders"], false),
        ("**/books", &["orders", "eu", "books"], true),
        ("**/books", &["books"], true),
        ("e?/[a-c]*", &["eu", "books"], true),
        ("**", &[], true),
        ("**", &[".hidden", ""], true),
        ("Orders", &["orders"], false),
    ] {
        let router = Router::new(Unmatched::Fallback)
            .route(glob, accepting().0)
            .unwrap();
        let types = send(&router, [request("1").keys(keys.iter().copied())])
            .await
            .types();
        assert_eq!(
            types,
            [if matches { Success } else { FallBack }],
            "{glob} on {keys:?}"
        );
    }
    let error = Router::new(Unmatched::Retry)
        .route("a**", accepting().0)
        .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with(r#""a**" is not a valid glob"#)
    );
}

#[tokio::test]
async fn the_first_match_wins_and_the_policy_takes_the_rest() {
    for (policy, unmatched) in [
        (Unmatched::Fallback, FallBack),
        (Unmatched::Retry, Failure),
        (Unmatched::Drop, Success),
    ] {
        let ((first, zeros), (second, others)) = (accepting(), accepting());
        let router = Router::new(policy).route_if(|datum| datum.value() == b"0", first);
        let router = router.route("a", second).unwrap();
        assert_eq!(
            send(&router, keyed("aaba")).await.types(),
            [Success, Success, unmatched, Success]
        );
        assert_eq!((zeros.get(), others.get()), (vec![0], vec![1, 3]));
    }
}

#[tokio::test]
async fn subscriptions_come_and_go_while_a_clone_serves() {
    let (router, (sinker, log)) = (Router::new(Unmatched::Retry), accepting());
    let serving = router.clone();
    assert_eq!(send(&serving, keyed("a")).await.types(), [Failure]);
    let subscription = router.subscribe("a", sinker).unwrap();
    assert_eq!(send(&serving, keyed("a")).await.types(), [Success]);
    assert!(router.unsubscribe(subscription) && !router.unsubscribe(subscription));
    assert_eq!(send(&serving, keyed("a")).await.types(), [Failure]);
    assert_eq!(log.get(), [0]);
}

#[tokio::test]
async fn a_panic_in_a_predicate_stops_the_route_at_its_keys_next_message() {
    let predicate = |datum: &udsink::Datum| datum.value() != b"1" || explode();
    let router = Router::new(Unmatched::Drop).route_if(predicate, accepting().0);
    assert_eq!(
        send(&router, keyed("aabab")).await.types(),
        [Success, Failure, Success, Failure, Failure]
    );
}

#[tokio::test]
async fn a_key_that_takes_two_routes_keeps_its_order() {
    let failing = logged(|_, _| Err("down".into())).0;
    let (working, written) = accepting();
    let router = Router::new(Unmatched::Retry)
        .route_if(|datum| datum.value() != b"1", working)
        .route_if(|_| true, failing);
    assert_eq!(
        send(&router, keyed("aabab")).await.types(),
        [Success, Failure, Success, Failure, Failure]
    );
    assert_eq!(written.get(), [0, 2]);
}
