use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{cell::LazyCell, fmt};

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::branch;
use super::glob::{Glob, InvalidGlob};
use super::waves::Waves;
use crate::connector::{self, catch_panic_in, warn_throttled};
use crate::{BoxSinker, Datum, Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};

/// Sends each message to the first of its routes that matches. The routes' sinks run concurrently.
///
/// ```
/// use udsink::ResponseType::{FallBack, Success};
/// use udsink::{Router, Unmatched, convert, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let sink = || udsink::each(convert::bytes, async |_| Ok(()));
/// # let (orders, large) = (sink(), sink());
/// let router = Router::new(Unmatched::Fallback)
///     .route_if(|datum| datum.value().len() > 1_000_000, large)
///     .route("orders/**", orders)?;
///
/// let batch = ["orders", "refunds"].map(|kind| testing::request("{}").keys([kind, "eu"]));
/// assert_eq!(testing::send(&router, batch).await.types(), [Success, FallBack]);
/// # Ok(()) }
/// ```
///
/// A glob is matched against the message's keys joined with `/`. `*`, `?`, `[a-z]` and `[!a-z]`
/// match within one key, and `**` matches any number of whole keys, or none.
///
/// Clones share their routes, so you can keep a clone and [`subscribe`](Self::subscribe) while the
/// server runs. Changes take effect with the next batch.
///
/// A key's order holds across routes. Each route gets its messages in order, up to the first whose
/// key has an earlier message on another route that is not settled yet. A route that fails any
/// message gets no more of that batch.
#[derive(Clone)]
#[must_use]
pub struct Router {
    unmatched: Unmatched,
    routes: Arc<Mutex<Vec<Arc<Route>>>>,
}

/// What becomes of a message that no route matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unmatched {
    /// It goes to the fallback sink, which the vertex must have.
    Fallback,
    /// It fails, and is routed afresh when the engine retries it.
    Retry,
    /// It is acknowledged, and **lost**.
    Drop,
}

/// Names a route for [`Router::unsubscribe`]. Dropping it leaves the route in place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Subscription(u64);

struct Route {
    subscription: Subscription,
    rule: Rule,
    sinker: BoxSinker,
}

enum Rule {
    Glob(Glob),
    Predicate(Box<dyn Fn(&Datum) -> bool + Send + Sync>),
}

impl Router {
    /// A router with no routes.
    pub fn new(unmatched: Unmatched) -> Self {
        Self {
            unmatched,
            routes: Arc::default(),
        }
    }

    /// Adds a route by a glob.
    pub fn route(
        self,
        glob: &str,
        sinker: impl Sinker + Send + Sync + 'static,
    ) -> Result<Self, InvalidGlob> {
        self.subscribe(glob, sinker)?;
        Ok(self)
    }

    /// Adds a route by a predicate.
    pub fn route_if(
        self,
        predicate: impl Fn(&Datum) -> bool + Send + Sync + 'static,
        sinker: impl Sinker + Send + Sync + 'static,
    ) -> Self {
        self.subscribe_if(predicate, sinker);
        self
    }

    /// Adds a route by a glob, after the others, while the router may be running.
    pub fn subscribe(
        &self,
        glob: &str,
        sinker: impl Sinker + Send + Sync + 'static,
    ) -> Result<Subscription, InvalidGlob> {
        Ok(self.add(Rule::Glob(Glob::new(glob)?), Box::new(sinker)))
    }

    /// Adds a route by a predicate, after the others, while the router may be running.
    pub fn subscribe_if(
        &self,
        predicate: impl Fn(&Datum) -> bool + Send + Sync + 'static,
        sinker: impl Sinker + Send + Sync + 'static,
    ) -> Subscription {
        self.add(Rule::Predicate(Box::new(predicate)), Box::new(sinker))
    }

    /// Removes a route, and says whether it was there. A batch under way still reaches its sinker,
    /// which is then dropped without [`close_sink`](Sinker::close_sink).
    pub fn unsubscribe(&self, subscription: Subscription) -> bool {
        let mut routes = self.routes.lock();
        let found = routes
            .iter()
            .position(|route| route.subscription == subscription);
        let removed = found.map(|index| routes.remove(index));
        // The sinker's own `Drop` must not run under the lock.
        drop(routes);
        removed.is_some()
    }

    fn add(&self, rule: Rule, sinker: BoxSinker) -> Subscription {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let subscription = Subscription(NEXT.fetch_add(1, Ordering::Relaxed));
        self.routes.lock().push(Arc::new(Route {
            subscription,
            rule,
            sinker,
        }));
        subscription
    }

    fn unmatched(&self, datum: &Datum) -> Outcome {
        let (action, outcome) = match self.unmatched {
            Unmatched::Fallback => (
                "fallback",
                Outcome::fallback_because("no route matches this message").with_kind("no_route"),
            ),
            Unmatched::Retry => ("retry", Outcome::failure("no route matches this message")),
            Unmatched::Drop => ("drop", Outcome::success()),
        };
        warn_throttled!(id = datum.id(), action, "no route matches a message");
        connector::count("udsink_unmatched_total", &[("action", action)], 1);
        outcome
    }
}

fn first_match(routes: &[Arc<Route>], datum: &Datum) -> Option<usize> {
    let path = LazyCell::new(|| datum.key_path());
    routes.iter().position(|route| match &route.rule {
        Rule::Predicate(predicate) => predicate(datum),
        Rule::Glob(glob) => glob.matches(&path),
    })
}

#[async_trait]
impl Sinker for Router {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let routes = self.routes.lock().clone();
        let mut waves = Waves::new(routes.len());
        for datum in datums.iter() {
            let route = match catch_panic_in(|| first_match(&routes, datum)) {
                Ok(route) => route.ok_or_else(|| self.unmatched(datum)),
                Err(panic) => Err(Outcome::failure(panic)),
            };
            waves.push(datum, route);
        }
        while let Some(wave) = waves.next() {
            let call = |(route, indices): (usize, _)| {
                branch::call(&routes[route].sinker, datums.context(), &datums, indices)
            };
            for (index, outcome) in join_all(wave.into_iter().map(call)).await.concat() {
                waves.settle(index, outcome, &datums[index]);
            }
            if datums.context().is_lost() {
                break;
            }
        }
        waves.finish()
    }

    async fn close_sink(&self) {
        let routes = self.routes.lock().clone();
        join_all(routes.iter().map(|route| branch::close(&route.sinker))).await;
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("unmatched", &self.unmatched)
            .field("routes", &self.routes.lock().len())
            .finish()
    }
}
