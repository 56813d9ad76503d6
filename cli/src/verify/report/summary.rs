//! What a run proved.

use std::time::Duration;

use serde::Serialize;
use udsink_conformance::plain;

use super::notes;
use crate::verify::history::{Event, exit_code};
use crate::verify::{args::Args, evidence::Evidence, losses, templates::Templates};

/// How many marks are given as examples of a loss, or of repeats.
const SHOWN_MARKS: usize = 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Passed,
    Lost,
    Repeated,
    Unproved,
}

/// Its fields are those of `--json`. Its texts are safe for a terminal, and for XML.
#[derive(Serialize)]
pub(in crate::verify) struct Report {
    pub(in crate::verify) passed: bool,
    pub(super) verdict: Verdict,
    pub(super) seed: u64,
    pub(super) seconds: f64,
    pub(super) exactly_once: bool,
    pub(super) first_mark: u64,
    pub(super) sent: u64,
    pub(super) redelivered: u64,
    pub(super) acknowledged: u64,
    pub(super) found: u64,
    pub(super) lost: u64,
    pub(super) repeated: u64,
    pub(super) diverted: u64,
    pub(super) losses: Vec<Loss>,
    pub(super) repeated_marks: Vec<u64>,
    /// With the exits that nothing asked for.
    pub(super) faults: Vec<Fault>,
    pub(super) exit: Option<i32>,
    pub(super) unproved: Option<String>,
    pub(super) notes: Vec<String>,
    /// The end of the sink's, if the run was cut short.
    pub(super) stderr: String,
}

#[derive(Serialize)]
pub(super) struct Loss {
    pub(super) lost: u64,
    pub(super) fault: Option<Fault>,
    pub(super) cause: &'static str,
    pub(super) marks: Vec<u64>,
}

#[derive(Serialize)]
pub(super) struct Fault {
    pub(super) kind: String,
    /// From 1.
    pub(super) message: u32,
    pub(super) hit: bool,
    pub(super) exit: Option<i32>,
}

impl Report {
    pub(in crate::verify) fn new(
        args: &Args,
        templates: &Templates,
        seed: u64,
        time: Duration,
        evidence: &Evidence,
    ) -> Self {
        let history = &evidence.history;
        let marks = |messages: &[u32]| {
            let shown = messages.iter().take(SHOWN_MARKS);
            shown.map(|&index| templates.marks.of(index)).collect()
        };
        let losses: Vec<_> = (losses::explain(history, evidence.counts()).into_iter())
            .map(|loss| Loss {
                lost: loss.messages.len() as u64,
                fault: loss.nearest.map(Fault::from),
                cause: loss.cause,
                marks: marks(&loss.messages),
            })
            .collect();
        let repeated = evidence.repeated(templates);
        let acknowledged = history.acknowledged.len() as u64;
        let lost = losses.iter().map(|loss| loss.lost).sum();
        let unproved = evidence.unproved(templates).as_deref().map(plain);
        let totals = [acknowledged - lost, lost, repeated.len() as u64];
        let mut notes = notes::of_the_sink(templates, evidence);
        notes.extend(notes::of_the_reading(args, templates, evidence, totals));
        let verdict = match &unproved {
            _ if lost > 0 => Verdict::Lost,
            _ if args.exactly_once && !repeated.is_empty() => Verdict::Repeated,
            Some(_) => Verdict::Unproved,
            None => Verdict::Passed,
        };
        Self {
            passed: verdict == Verdict::Passed,
            verdict,
            seed,
            seconds: time.as_millis() as f64 / 1000.0,
            exactly_once: args.exactly_once,
            first_mark: templates.marks.of(0),
            sent: history.sent.into(),
            redelivered: history.redelivered,
            acknowledged,
            found: acknowledged - lost,
            lost,
            repeated: repeated.len() as u64,
            diverted: history.diverted.len() as u64,
            losses,
            repeated_marks: marks(&repeated),
            faults: history.events.iter().map(Fault::from).collect(),
            exit: evidence.exit.map(exit_code),
            notes,
            stderr: (unproved.as_ref()).map_or(String::new(), |_| plain(&evidence.stderr)),
            unproved,
        }
    }

    pub(in crate::verify) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is JSON") + "\n"
    }
}

impl From<&Event> for Fault {
    fn from(event: &Event) -> Self {
        Self {
            kind: event.kind(),
            message: event.at + 1,
            hit: event.hit,
            exit: event.exit.map(exit_code),
        }
    }
}
