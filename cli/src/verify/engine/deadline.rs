//! `--timeout`: how long the sink may go without progress.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, timeout_at};

use crate::verify::progress::{Progress, REDRAW};
use crate::verify::proxy::Proxy;

const NO_TIME_OUT: &str = "it is still waiting on a connection that fell silent, so it seems to \
    have no time-out. Give each call to the destination one, and connect again after it. If the \
    sink has a longer one, raise --timeout";

pub(super) struct Deadline<'a> {
    limit: Duration,
    proxies: &'a [Proxy],
    progress: &'a Progress,
    round_start: Instant,
    last_progress: Instant,
    /// Why the last try left messages unsettled.
    pub(super) last_error: Option<String>,
}

impl<'a> Deadline<'a> {
    pub(super) fn new(limit: Duration, proxies: &'a [Proxy], progress: &'a Progress) -> Self {
        Self {
            limit,
            proxies,
            progress,
            round_start: Instant::now(),
            last_progress: Instant::now(),
            last_error: None,
        }
    }

    pub(super) fn start_round(&mut self) {
        self.round_start = Instant::now();
        self.progressed();
    }

    pub(super) fn progressed(&mut self) {
        self.last_progress = Instant::now();
        self.last_error = None;
    }

    pub(super) fn extend(&mut self, time: Duration) {
        self.last_progress += time;
    }

    /// Awaits `work`, and gives `None` if the deadline comes first. `awaited` is what the sink is
    /// expected to do, such as "to start".
    pub(super) async fn wait<T>(&self, awaited: &str, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        while Instant::now() < self.end() {
            self.progress
                .waiting(self.last_progress.elapsed(), || self.status(awaited));
            if let Ok(done) = timeout_at(self.end().min(Instant::now() + REDRAW), &mut work).await {
                return Some(done);
            }
        }
        None
    }

    /// Why the deadline was missed, if that is known.
    pub(super) fn cause(&self) -> Option<&str> {
        if self.is_on_a_silent_connection() {
            Some(NO_TIME_OUT)
        } else {
            self.last_error.as_deref()
        }
    }

    /// Moving on from a silent connection is progress too: a pool may have many to give up.
    fn end(&self) -> Instant {
        let silences = self.proxies.iter().map(Proxy::silence);
        let moves = silences.filter_map(|silence| silence.last_change);
        moves.fold(self.last_progress, Instant::max) + self.limit
    }

    fn status(&self, awaited: &str) -> String {
        let limit = humantime::format_duration(self.limit);
        let rest = match &self.last_error {
            _ if self.is_on_a_silent_connection() => "to time out on a silent connection".into(),
            Some(error) => format!("to recover: {error}"),
            None => awaited.to_owned(),
        };
        format!("waiting up to {limit} for the sink {rest}")
    }

    /// Some clients give a call up and leave its connection open, so earlier rounds do not count.
    fn is_on_a_silent_connection(&self) -> bool {
        let mut silences = self.proxies.iter().map(Proxy::silence);
        silences
            .any(|silence| silence.unanswered > 0 && silence.last_change >= Some(self.round_start))
    }
}
