//! Which of a batch's messages a router may send now, so that a key keeps its order across routes.

use std::collections::{HashMap, VecDeque};

use crate::sinker::held_back;
use crate::{Datum, Outcome, Outcomes};

pub(super) struct Waves {
    /// The messages that each route has not been sent. It is emptied when the route fails.
    unsent: Vec<VecDeque<usize>>,
    messages: Vec<Routed>,
    runs: Vec<Run>,
    /// The number of each key's latest run.
    latest: HashMap<Vec<u8>, usize>,
}

struct Routed {
    route: Option<usize>,
    run: Option<usize>,
    outcome: Option<Outcome>,
}

/// Messages of one key that follow each other on one route.
struct Run {
    route: Option<usize>,
    unsettled: usize,
    /// The key's run before this one, which must be settled first.
    previous: Option<usize>,
}

impl Waves {
    pub(super) fn new(routes: usize) -> Self {
        Self {
            unsent: vec![VecDeque::new(); routes],
            messages: Vec::new(),
            runs: Vec::new(),
            latest: HashMap::new(),
        }
    }

    /// Adds the batch's next message, with its route or else its outcome.
    pub(super) fn push(&mut self, datum: &Datum, routed: Result<usize, Outcome>) {
        let route = routed.as_ref().ok().copied();
        let outcome = routed.err();
        let mut run = None;
        if outcome.as_ref().is_none_or(Outcome::is_failure) {
            run = datum.ordering_key().map(|key| self.join_run(key, route));
        }
        if let Some(route) = route {
            self.unsent[route].push_back(self.messages.len());
        }
        self.messages.push(Routed {
            route,
            run,
            outcome,
        });
    }

    fn join_run(&mut self, key: Vec<u8>, route: Option<usize>) -> usize {
        let previous = self.latest.get(&key).copied();
        if let Some(run) = previous.filter(|&run| self.runs[run].route == route) {
            self.runs[run].unsettled += 1;
            return run;
        }
        self.latest.insert(key, self.runs.len());
        self.runs.push(Run {
            route,
            unsettled: 1,
            previous,
        });
        self.runs.len() - 1
    }

    /// The routes that can be called now, each with its messages.
    pub(super) fn next(&mut self) -> Option<Vec<(usize, Vec<usize>)>> {
        let is_free = |&&index: &&usize| {
            let previous = self.messages[index]
                .run
                .and_then(|run| self.runs[run].previous);
            previous.is_none_or(|run| self.runs[run].unsettled == 0)
        };
        let mut wave = Vec::new();
        for (route, unsent) in self.unsent.iter_mut().enumerate() {
            let count = unsent.iter().take_while(is_free).count();
            if count > 0 {
                wave.push((route, unsent.drain(..count).collect()));
            }
        }
        (!wave.is_empty()).then_some(wave)
    }

    pub(super) fn settle(&mut self, index: usize, mut outcome: Outcome, datum: &Datum) {
        let message = &mut self.messages[index];
        if outcome.is_failure() {
            message.route.inspect(|&route| self.unsent[route].clear());
        } else if let Some(run) = message.run {
            self.runs[run].unsettled -= 1;
        }
        // Here and not only at the server, because a wrapper may have changed the keys.
        outcome.keep_keys(|| datum.keys());
        message.outcome = Some(outcome);
    }

    /// The batch's outcomes. What was never sent fails.
    pub(super) fn finish(self) -> Outcomes {
        let held_back = std::cell::LazyCell::new(held_back);
        let outcomes = self.messages.into_iter().map(|message| message.outcome);
        outcomes
            .map(|outcome| outcome.unwrap_or_else(|| held_back.clone()))
            .collect()
    }
}
