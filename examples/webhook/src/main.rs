//! POSTs each value to `WEBHOOK_URL` as JSON, in order within a key, and at most
//! `REQUESTS_PER_SECOND` (200) a second. It finds out how many requests the webhook takes at once.

use std::env;
use std::num::NonZero;
use std::time::Duration;

use tower::limit::RateLimitLayer;
use udsink::sinks::Http;
use udsink::{BoxError, Server, convert};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let rate = env::var("REQUESTS_PER_SECOND").unwrap_or("200".into());
    let rate: NonZero<u64> = (rate.trim().parse())
        .map_err(|_| format!("set REQUESTS_PER_SECOND to a whole number over 0, not '{rate}'"))?;

    let sink = Http::from_env("WEBHOOK_URL")
        .each(convert::bytes)?
        .name("webhook")
        .layer(RateLimitLayer::new(rate.get(), Duration::from_secs(1)));
    Server::new(sink).start().await
}
