use std::time::Duration;

use udsink::sinks::{Http, StatusCode};
use udsink::{Datum, Outcome, Retry, Sinker, convert, testing};
use udsink_testkit::Mock;

pub(crate) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap()
}

pub(crate) fn accepting() -> Mock {
    Mock::start(async |_| ())
}

pub(crate) fn first_key(datum: &Datum) -> Option<String> {
    datum.keys().next().map(str::to_owned)
}

pub(crate) fn singly(http: Http) -> impl Sinker + Send + Sync {
    http.each(convert::bytes).unwrap()
}

/// Gives a failure to the engine, and never gets as far as a second try.
pub(crate) fn one_try() -> Retry {
    let hour = Duration::from_secs(3600);
    Retry::default()
        .backoff(hour, hour)
        .hold_limit(Duration::from_millis(200))
}

/// What one request leads to.
pub(crate) async fn post_once(http: Http) -> Outcome {
    let sink = http.each(convert::bytes).unwrap().retry(one_try());
    testing::send(&sink, ["{}"]).await[0].clone()
}

pub(crate) fn text(outcome: &Outcome) -> &str {
    outcome.error().or(outcome.reason()).unwrap()
}
