use tokio::sync::mpsc;
use udsink::testing::{request, send};
use udsink::{Batch, Datum, FanOut, Outcome, Poison, Response, Router, Sinker, Unmatched, convert};

use crate::support::*;

#[tokio::test]
async fn a_reason_survives_halving_merging_and_every_combinator() {
    let table = udsink::batch(convert::i64, async |batch: Batch<i64>| {
        match batch.values().find(|&&value| value < 0) {
            Some(value) => Err(Poison::new(format!("{value} is negative")).into()),
            None => Ok(()),
        }
    });
    let silent = logged(|number, _| {
        Ok(if number == -2 {
            Outcome::fallback()
        } else {
            Outcome::success()
        })
    })
    .0;
    let router = Router::new(Unmatched::Fallback).route_if(|datum| datum.value() != b"7", table);
    let sink = udsink::layered(FanOut::new(silent).required(router));
    let outcomes = send(&sink, ["1", "-1", "-2", "7", "x"]).await;
    let reasons: Vec<_> = outcomes.iter().map(Outcome::reason).collect();
    let unconverted = "the value is not a 64-bit integer: invalid digit found in string";
    let expected = [
        "-1 is negative",
        "-2 is negative",
        "no route matches this message",
        unconverted,
    ];
    assert_eq!((reasons[0], &reasons[1..]), (None, &expected.map(Some)[..]));
}

#[tokio::test]
async fn a_response_is_a_plain_fallback_as_before() {
    let (requests, input) = mpsc::channel(1);
    requests
        .send(Datum::from(request("x").id("1")).into())
        .await
        .unwrap();
    drop(requests);
    assert_eq!(
        accepting().0.sink(input).await,
        [Response::fallback("1".into())]
    );
}
