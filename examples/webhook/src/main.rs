//! POSTs each value to `WEBHOOK_URL` as JSON: 32 at once, in order within a key, and at most
//! `REQUESTS_PER_SECOND` (200) a second.

use std::env;
use std::num::NonZero;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Url, redirect};
use tower::limit::RateLimitLayer;
use udsink::convert::{self, Bytes};
use udsink::{BoxError, Item, Poison, Server, Sinker};

const TIME_OUT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

async fn post(client: Client, url: Url, message: Item<Bytes>) -> Result<(), BoxError> {
    // The id alone may be reused by another message.
    let key = message.datum.fingerprint().to_string();
    let request = client
        .post(url)
        .header("Idempotency-Key", key)
        .header(CONTENT_TYPE, "application/json");
    // The URL may hold a secret, and errors are logged.
    let response = request
        .body(message.value)
        .send()
        .await
        .map_err(reqwest::Error::without_url)?;
    let answer = format!("the webhook answered {}", response.status());
    match response.status().as_u16() {
        200..300 => Ok(()),
        400 | 413 | 422 => Err(Poison::new(answer).into()),
        _ => {
            let header = response.headers().get(RETRY_AFTER);
            // The engine retries once the batch is answered, so waiting here delays that.
            if let Some(wait) =
                header.and_then(|header| wait(header.to_str().ok()?, SystemTime::now()))
            {
                tokio::time::sleep(wait).await;
            }
            Err(answer.into())
        }
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn wait(retry_after: &str, now: SystemTime) -> Option<Duration> {
    let wait = match retry_after.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(retry_after)
            .ok()?
            .duration_since(now)
            .ok()?,
    };
    Some(wait.min(LONGEST_WAIT))
}

fn sink(client: Client, url: Url, per_second: u64) -> impl Sinker + Send + Sync {
    udsink::each(convert::bytes, |message| post(client, url, message))
        .concurrency(32)
        .layer(RateLimitLayer::new(per_second, Duration::from_secs(1)))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let url = Url::parse(&env::var("WEBHOOK_URL").unwrap_or_default()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("set WEBHOOK_URL to an http:// or https:// URL")?;
    let rate = env::var("REQUESTS_PER_SECOND").unwrap_or("200".into());
    let rate: NonZero<u64> = rate
        .parse()
        .map_err(|error| format!("REQUESTS_PER_SECOND: {error}"))?;
    // A redirect can turn the POST into a GET, whose success would deliver nothing.
    let client = Client::builder()
        .timeout(TIME_OUT)
        .redirect(redirect::Policy::none())
        .build()?;

    Server::new(sink(client, url, rate.get())).start().await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How much paused time a batch of `len` takes, against a server that always asks for a wait.
    async fn seconds(len: usize, per_second: u64, retry_after: &'static str) -> u64 {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let busy = (
            reqwest::StatusCode::TOO_MANY_REQUESTS,
            [(RETRY_AFTER, retry_after)],
        );
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(busy)).into_future());
        // With no timers of its own, which would move the clock.
        let client = Client::builder()
            .no_proxy()
            .pool_idle_timeout(None)
            .build()
            .unwrap();
        let start = tokio::time::Instant::now();
        udsink::testing::send(
            &sink(client, url.parse().unwrap(), per_second),
            vec!["{}"; len],
        )
        .await;
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_and_the_rate_limit_hold_the_batch() {
        assert_eq!(seconds(1, 200, "7").await, 7);
        assert_eq!(seconds(5, 2, "never").await, 2);
    }

    #[test]
    fn retry_after_is_read_in_both_forms_and_capped() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        for (header, seconds) in [
            ("3", Some(3)),
            ("86400", Some(10)),
            ("Thu, 01 Jan 1970 00:01:04 GMT", Some(4)),
            ("Thu, 01 Jan 1970 00:00:00 GMT", None),
            ("soon", None),
        ] {
            assert_eq!(
                wait(header, now),
                seconds.map(Duration::from_secs),
                "{header}"
            );
        }
    }
}
