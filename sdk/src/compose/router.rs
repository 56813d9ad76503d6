use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{cell::LazyCell, fmt};

use async_trait::async_trait;
use glob::{MatchOptions, Pattern};
use tokio::sync::mpsc;

use super::scatter;
use crate::connector::{self, KeyOrder, catch_panic_in, warn_throttled};
use crate::sinker::DynSinker;
use crate::{Datum, Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};

/// Sends each message to the first of its routes that matches. The sinks run side by side.
///
/// ```
/// # fn build(orders: impl udsink::Sinker + Send + Sync + 'static, large: impl udsink::Sinker + Send + Sync + 'static) -> Result<(), udsink::BoxError> {
/// use udsink::{Router, Unmatched};
///
/// let router = Router::new(Unmatched::Fallback)
///     .route_if(|datum| datum.value().len() > 1_000_000, large)
///     .route("orders/**", orders)?;
/// # Ok(()) }
/// ```
///
/// A glob is matched against the message's keys joined with `/`. `*`, `?` and `[a-z]` match within
/// one key, and `**` matches any number of whole keys, or none.
///
/// Clones share their routes, so one can be kept to [`subscribe`](Self::subscribe) while another
/// serves. A batch is routed by the routes as they are when its last message has arrived.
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

/// A glob that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{glob:?} is not a valid glob: {reason}")]
pub struct InvalidGlob {
    glob: String,
    reason: &'static str,
}

struct Route {
    subscription: Subscription,
    rule: Rule,
    sinker: Box<DynSinker<'static>>,
}

enum Rule {
    Glob(Pattern),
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
        let pattern = Pattern::new(glob).map_err(|error| InvalidGlob {
            glob: glob.to_owned(),
            reason: error.msg,
        })?;
        Ok(self.add(Rule::Glob(pattern), Box::new(sinker)))
    }

    /// Adds a route by a predicate, after the others, while the router may be running.
    pub fn subscribe_if(
        &self,
        predicate: impl Fn(&Datum) -> bool + Send + Sync + 'static,
        sinker: impl Sinker + Send + Sync + 'static,
    ) -> Subscription {
        self.add(Rule::Predicate(Box::new(predicate)), Box::new(sinker))
    }

    /// Removes a route, and says whether it was there. A batch under way still reaches its sinker.
    pub fn unsubscribe(&self, subscription: Subscription) -> bool {
        let mut routes = self.routes();
        let found = routes
            .iter()
            .position(|route| route.subscription == subscription);
        let removed = found.map(|index| routes.remove(index));
        // The sinker's own `Drop` must not run under the lock.
        drop(routes);
        removed.is_some()
    }

    fn add(&self, rule: Rule, sinker: Box<DynSinker<'static>>) -> Subscription {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let subscription = Subscription(NEXT.fetch_add(1, Ordering::Relaxed));
        self.routes().push(Arc::new(Route {
            subscription,
            rule,
            sinker,
        }));
        subscription
    }

    fn routes(&self) -> MutexGuard<'_, Vec<Arc<Route>>> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unmatched(&self, datum: &Datum) -> Outcome {
        let (action, outcome) = match self.unmatched {
            Unmatched::Fallback => (
                "fallback",
                Outcome::fallback_because("no route matches this message"),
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
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let path = LazyCell::new(|| datum.key_path());
    routes.iter().position(|route| match &route.rule {
        Rule::Predicate(predicate) => predicate(datum),
        // To the glob crate, `a/**` matches `a/` and not `a`.
        Rule::Glob(glob) if glob.as_str().ends_with("/**") => {
            glob.matches_with(&format!("{}/", *path), options)
        }
        Rule::Glob(glob) => glob.matches_with(&path, options),
    })
}

#[async_trait]
impl Sinker for Router {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context().clone();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let routes = self.routes().clone();
        let mut order = KeyOrder::new(datums.len());
        let mut shares: Vec<_> = routes
            .iter()
            .map(|route| (&*route.sinker, Vec::new()))
            .collect();
        for (index, datum) in datums.iter().enumerate() {
            if order.holds_back(index, datum) {
                continue;
            }
            match catch_panic_in(|| first_match(&routes, datum)) {
                Ok(Some(route)) => shares[route].1.push(index),
                Ok(None) => order.settle(index, datum, self.unmatched(datum)),
                Err(panic) => order.settle(index, datum, Outcome::failure(panic)),
            }
        }
        for (index, outcome) in scatter(&context, &datums, shares)
            .await
            .into_iter()
            .flatten()
        {
            order.settle(index, &datums[index], outcome);
        }
        order.finish()
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("unmatched", &self.unmatched)
            .field("routes", &self.routes().len())
            .finish()
    }
}
