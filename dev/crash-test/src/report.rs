use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use crate::{audit::Audit, fault::Fault};

/// What was done, and what was found. The first fields are from `udsink verify --json`.
#[derive(Debug, Deserialize)]
pub struct Report {
    /// Distinct messages. Each was sent until it was acknowledged.
    pub acknowledged: u64,
    /// How often one was sent again.
    pub redelivered: u64,
    /// Messages that are missing in at least one destination.
    pub lost: u64,
    pub(crate) diverted: u64,
    pub(crate) unproved: Option<String>,
    pub(crate) stderr: String,
    #[serde(rename = "faults")]
    events: Vec<Event>,
    /// Of the last process.
    exit: Option<i32>,
    /// The kinds of the faults that the subject injected.
    #[serde(skip)]
    pub(crate) injected: Vec<String>,
    /// What each destination has.
    #[serde(skip)]
    pub audits: Vec<Audit>,
}

/// A fault, or an `exit` that `udsink verify` did not ask for.
#[derive(Debug, Deserialize)]
struct Event {
    kind: String,
    hit: bool,
    exit: Option<i32>,
}

impl Report {
    /// Whether every destination has all that it should, and every process ended as it should.
    pub fn is_sound(&self) -> bool {
        self.lost == 0 && self.audits.iter().all(Audit::is_sound) && self.bad_exits().is_empty()
    }

    /// How many faults of each kind there were.
    pub fn faults(&self) -> BTreeMap<&str, usize> {
        let kinds = self.events.iter().map(|event| &event.kind);
        tally(
            kinds
                .chain(&self.injected)
                .map(String::as_str)
                .filter(|&kind| kind != "exit"),
        )
    }

    /// How many processes ended with each status, apart from those that `udsink verify` killed.
    pub fn exits(&self) -> BTreeMap<i32, usize> {
        let others = self
            .events
            .iter()
            .filter(|event| !event.kind.starts_with("kill"));
        tally(others.filter_map(|event| event.exit).chain(self.exit))
    }

    /// The statuses that came more often than the faults account for. An injected fault may meet a
    /// signal from outside, so they cannot be matched one by one.
    fn bad_exits(&self) -> Vec<i32> {
        let faults = self.faults();
        let count = |fault: Fault| faults.get(&*fault.to_string()).copied().unwrap_or(0);
        let stops = count(Fault::Terminate) + count(Fault::FlushTerminate) + 1;
        let allowed = |status| match status {
            0 => stops,
            // With this fault the handler hangs, and each stop has only a moment to deliver.
            1 if count(Fault::FlushTerminate) > 0 => count(Fault::Crash) + stops,
            1 => count(Fault::Crash),
            137 => count(Fault::FlushKill),
            // A stored window may be delivered before the server has taken SIGTERM over.
            143 => count(Fault::FlushTerminate),
            _ => 0,
        };
        let exits = self.exits().into_iter();
        exits
            .filter_map(|(status, times)| (times > allowed(status)).then_some(status))
            .collect()
    }
}

fn tally<T: Ord>(all: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    all.for_each(|one| *counts.entry(one).or_default() += 1);
    counts
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let acknowledged = self.acknowledged;
        let again = self.redelivered;
        let lost = self.lost;
        writeln!(
            f,
            "  messages: {acknowledged} acknowledged, {again} sent again, {lost} lost"
        )?;
        let faults = self.faults();
        write!(f, "  faults: {}", faults.values().sum::<usize>())?;
        for (kind, count) in faults {
            write!(f, ", {count} {kind}")?;
        }
        let hits = self
            .events
            .iter()
            .filter(|event| event.kind == "kill" && event.hit);
        write!(
            f,
            "\n  kills that left a batch unanswered: {}",
            hits.count()
        )?;
        write!(f, "\n  other exits, by status: {:?}", self.exits())?;
        for status in self.bad_exits() {
            write!(f, "; too many with {status}")?;
        }
        self.audits
            .iter()
            .try_for_each(|audit| write!(f, "\n  {audit}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_exit_needs_a_fault_that_explains_it() {
        for (kind, exit, injected, is_sound) in [
            ("terminate", 0, "fail", true),
            ("terminate", 1, "fail", false),
            ("terminate", 137, "fail", false),
            ("terminate", 143, "fail", false),
            ("exit", 0, "fail", false),
            ("exit", 1, "panic", false),
            ("exit", 1, "crash", true),
            ("exit", 101, "crash", false),
        ] {
            let report = json!({
                "acknowledged": 1, "redelivered": 0, "lost": 0, "diverted": 0, "stderr": "",
                "exit": 0, "faults": [{"kind": kind, "hit": true, "exit": exit}],
            });
            let mut report = Report::deserialize(report).unwrap();
            report.injected = vec![injected.to_owned()];
            assert_eq!(report.is_sound(), is_sound, "{report}");
        }
    }
}
