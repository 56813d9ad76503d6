//! A bearer token that expires, and the cache that renews it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use udsink_core::BoxError;
use udsink_core::connector::{catch_panic, describe, warn_throttled};

use crate::not_sent::NotSent;

/// The least time between two fetches, so that a sink that is refused cannot flood the issuer.
const PAUSE: Duration = Duration::from_secs(1);
/// When a token with no known lifetime is fetched again.
const REFRESH: Duration = Duration::from_secs(60);
/// Keeps the clock's arithmetic in range.
const LONGEST_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// What the function of [`Http::bearer_token`](crate::sinks::Http::bearer_token) returns.
pub struct BearerToken {
    text: String,
    lifetime: Option<Duration>,
}

impl BearerToken {
    /// A token whose lifetime is not known, which is fetched again once it is a minute old. White
    /// space around it is dropped, such as the line break at the end of a file.
    pub fn new(token: impl AsRef<str>) -> Self {
        let token = token.as_ref().trim_start_matches('\u{feff}');
        Self {
            text: token.trim().to_owned(),
            lifetime: None,
        }
    }

    /// Says how long it is valid, as OAuth2's `expires_in` does. It is renewed after three quarters
    /// of that time.
    #[must_use]
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.lifetime = Some(lifetime.min(LONGEST_LIFETIME));
        self
    }
}

/// Leaves the token out.
impl fmt::Debug for BearerToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BearerToken")
            .field("lifetime", &self.lifetime)
            .finish_non_exhaustive()
    }
}

pub(crate) type Fetch =
    Box<dyn Fn() -> BoxFuture<'static, Result<BearerToken, BoxError>> + Send + Sync>;
type Renewal = Shared<BoxFuture<'static, Result<HeaderValue, NotSent>>>;

pub(crate) struct TokenCache {
    fetch: Fetch,
    timeout: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Cached>,
    renewal: Option<Renewal>,
    next_fetch: Option<Instant>,
}

struct Cached {
    header: HeaderValue,
    renew_at: Instant,
    expires_at: Instant,
}

impl TokenCache {
    pub(crate) fn new(fetch: Fetch, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            fetch,
            timeout,
            state: Mutex::default(),
        })
    }

    /// The `Authorization` header to send. This waits for a fetch only if the cached token has
    /// expired, or is the one that was `refused`.
    ///
    /// A refused token stays in the cache until there is another, because one tenant's 401 must
    /// not hold up the others.
    pub(crate) async fn header(
        self: &Arc<Self>,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, NotSent> {
        let renewal = {
            let mut state = self.state.lock();
            let now = Instant::now();
            match &state.token {
                Some(token) if now < token.expires_at && Some(&token.header) != refused => {
                    let header = token.header.clone();
                    if now >= token.renew_at {
                        drop(self.renew(&mut state));
                    }
                    return Ok(header);
                }
                _ => self.renew(&mut state),
            }
        };
        renewal.await
    }

    /// Joins the renewal under way, or starts one. It is a task, so that it outlives a request that
    /// times out, and delays none that has a valid token.
    fn renew(self: &Arc<Self>, state: &mut State) -> Renewal {
        if let Some(renewal) = &state.renewal {
            return renewal.clone();
        }
        let cache = self.clone();
        let start = state.next_fetch;
        let task = tokio::spawn(async move {
            if let Some(start) = start {
                sleep_until(start).await;
            }
            let fetched = cache.fetch().await;
            let mut state = cache.state.lock();
            state.renewal = None;
            state.next_fetch = Some(Instant::now() + PAUSE);
            let token = fetched.map_err(failure)?;
            Ok(state.token.insert(token).header.clone())
        });
        let renewal = task.map(|result| result.map_err(|error| failure(error.into()))?);
        state.renewal.insert(renewal.boxed().shared()).clone()
    }

    async fn fetch(&self) -> Result<Cached, BoxError> {
        let start = Instant::now();
        let fetch = catch_panic(async { (self.fetch)().await });
        let Ok(caught) = timeout(self.timeout, fetch).await else {
            return Err(format!("there was no answer within {:?}", self.timeout).into());
        };
        let token = caught??;
        if token.text.is_empty() {
            return Err("it is empty".into());
        }
        let header = HeaderValue::try_from(format!("Bearer {}", token.text))
            .map_err(|_| "it has a line break or another control character")?;
        Ok(Cached {
            header,
            renew_at: start + token.lifetime.map_or(REFRESH, |lifetime| lifetime * 3 / 4),
            expires_at: start + token.lifetime.unwrap_or(LONGEST_LIFETIME),
        })
    }
}

fn failure(error: BoxError) -> NotSent {
    let cause = describe(&*error);
    warn_throttled!(cause, "cannot fetch the bearer token");
    NotSent::new(format!("cannot fetch the bearer token: {cause}"), &error)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Its tokens are numbered from 1, take a second to fetch and last 100 s. Some fetches hang.
    fn cache(hangs: fn(usize) -> bool) -> (Arc<TokenCache>, Arc<AtomicUsize>) {
        let fetches = Arc::new(AtomicUsize::new(0));
        let counter = fetches.clone();
        let fetch: Fetch = Box::new(move || {
            let number = counter.fetch_add(1, SeqCst) + 1;
            Box::pin(async move {
                sleep(if hangs(number) { 999 * SECOND } else { SECOND }).await;
                Ok(BearerToken::new(number.to_string()).expires_in(100 * SECOND))
            })
        });
        (TokenCache::new(fetch, 10 * SECOND), fetches)
    }

    #[tokio::test(start_paused = true)]
    async fn it_is_renewed_in_time_and_no_request_waits_for_that() {
        let (cache, fetches) = cache(|number| number == 2);
        assert_eq!(cache.header(None).await.unwrap(), "Bearer 1");
        for _ in 0..100 {
            assert!(cache.header(None).now_or_never().unwrap().is_ok());
            sleep(SECOND).await;
        }
        assert_eq!(cache.header(None).await.unwrap(), "Bearer 3");
        assert_eq!(fetches.load(SeqCst), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn an_expired_token_is_never_sent_and_all_share_one_failure() {
        let (cache, fetches) = cache(|number| number > 1);
        cache.header(None).await.unwrap();
        sleep(100 * SECOND).await;
        for result in join_all((0..50).map(|_| cache.header(None))).await {
            assert!(result.unwrap_err().text.ends_with("no answer within 10s"));
        }
        assert_eq!(fetches.load(SeqCst), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn endless_refusals_are_paced() {
        let (cache, fetches) = cache(|_| false);
        let start = Instant::now();
        let mut header = None;
        while start.elapsed() < 19 * SECOND {
            header = cache.header(header.as_ref()).await.ok();
        }
        assert_eq!(fetches.load(SeqCst), 10);
    }
}
