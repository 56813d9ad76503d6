//! POSTs each value to `WEBHOOK_URL` as JSON, in order within a key, and at most
//! `REQUESTS_PER_SECOND` (200) a second. It finds out how many requests the webhook takes at once.
//!
//! `{key}` in the URL's path stands for the message's first key, such as a tenant's name. A tenant
//! that is down holds up the stream. If `DIVERT_AFTER_SECONDS` is set, its messages go to the
//! fallback sink once it has been down for that long, and the other tenants go on.

use std::env;
use std::num::NonZero;
use std::time::Duration;

use tower::limit::RateLimitLayer;
use udsink::sinks::Http;
use udsink::{BoxError, Server, convert};

fn main() -> Result<(), BoxError> {
    udsink::run(serve())
}

async fn serve() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let rate = number("REQUESTS_PER_SECOND")?.unwrap_or(200);

    let mut sink = Http::from_env("WEBHOOK_URL")
        .fill("key", |datum| datum.keys().next().map(str::to_owned))
        .each(convert::bytes)?
        .name("webhook")
        .layer(RateLimitLayer::new(rate, Duration::from_secs(1)));
    if let Some(seconds) = number("DIVERT_AFTER_SECONDS")? {
        sink = sink.divert_after(Duration::from_secs(seconds));
    }
    Server::new(sink).start().await
}

fn number(variable: &str) -> Result<Option<u64>, String> {
    let Ok(text) = env::var(variable) else {
        return Ok(None);
    };
    match text.trim().parse::<NonZero<u64>>() {
        Ok(number) => Ok(Some(number.get())),
        Err(_) => Err(format!(
            "set {variable} to a whole number over 0, not '{text}'"
        )),
    }
}
