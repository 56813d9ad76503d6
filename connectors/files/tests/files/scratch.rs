//! Requests, directories and child processes for the tests.

use udsink::testing::{self, Request};
use udsink::{ResponseType, Sinker};
pub(crate) use udsink_testkit::scratch::*;

pub(crate) fn keyed(keys: &[&str], value: impl Into<Vec<u8>>) -> Request {
    testing::request(value).keys(keys.iter().copied())
}

/// Sends a batch that must succeed.
pub(crate) async fn store(
    sink: &(impl Sinker + Send + Sync),
    requests: impl IntoIterator<Item = impl Into<Request>>,
) {
    for outcome in testing::send(sink, requests).await {
        assert_eq!(
            outcome.response_type(),
            ResponseType::Success,
            "{outcome:?}"
        );
    }
}
