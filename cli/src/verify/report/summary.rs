//! What a run proved.

use std::time::Duration;

use serde::Serialize;
use udsink_conformance::plain;

use super::notes;
use crate::verify::history::{Event, exit_code};
use crate::verify::losses::{self, Kind};
use crate::verify::{args::Args, evidence::Evidence, messages::Messages, writes::Write};

/// How many marks or keys are given as examples of a loss, or of repeats.
const SHOWN_MARKS: usize = 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Passed,
    Lost,
    Stale,
    CameBack,
    Diverted,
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
    pub(super) largest_batch: u64,
    pub(super) acknowledged: u64,
    /// How many keys have an acknowledged message, and how many of those were deleted last.
    pub(super) keys: u64,
    pub(super) deleted: u64,
    pub(super) found: u64,
    pub(super) lost: u64,
    pub(super) stale: u64,
    pub(super) came_back: u64,
    pub(super) repeated: u64,
    pub(super) diverted: u64,
    pub(super) losses: Vec<Loss>,
    pub(super) repeated_marks: Vec<u64>,
    /// With the exits that nothing asked for.
    pub(super) faults: Vec<Fault>,
    pub(super) exit: Option<i32>,
    pub(super) unproved: Option<String>,
    pub(super) notes: Vec<String>,
    /// The end of the sink's stderr, if the run was cut short.
    pub(super) stderr: String,
}

#[derive(Serialize)]
pub(super) struct Loss {
    pub(super) kind: Kind,
    pub(super) lost: u64,
    pub(super) fault: Option<Fault>,
    pub(super) cause: &'static str,
    pub(super) marks: Vec<u64>,
    pub(super) keys: Vec<u32>,
}

#[derive(Serialize)]
pub(super) struct Fault {
    pub(super) kind: String,
    /// The proxy's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) proxy: Option<String>,
    /// From 1.
    pub(super) message: u32,
    pub(super) hit: bool,
    pub(super) exit: Option<i32>,
}

impl Report {
    pub(in crate::verify) fn new(
        args: &Args,
        messages: &Messages,
        seed: u64,
        time: Duration,
        evidence: &Evidence,
    ) -> Self {
        let history = &evidence.history;
        let fault = |event: &Event| Fault::new(event, args);
        let marks = |indexes: &[u32]| {
            let marked = indexes
                .iter()
                .filter(|&&index| !messages.template(index).is_delete());
            marked
                .take(SHOWN_MARKS)
                .map(|&index| messages.marks.of(index))
                .collect()
        };
        let keys = |indexes: &[u32]| {
            let keys = indexes.iter().filter_map(|&index| messages.key(index));
            keys.take(SHOWN_MARKS).collect()
        };
        let losses: Vec<_> = losses::explain(evidence, messages)
            .into_iter()
            .filter(|loss| loss.kind != Kind::Diverted || !args.allow_diverted)
            .map(|loss| Loss {
                kind: loss.kind,
                lost: loss.messages.len() as u64,
                fault: loss.nearest.map(fault),
                cause: loss.cause,
                marks: marks(&loss.messages),
                keys: keys(&loss.messages),
            })
            .collect();
        let count = |is: &dyn Fn(&Write) -> bool| {
            evidence.writes.iter().filter(|one| is(one)).count() as u64
        };
        let found = count(&|write| write.is_right && write.shows_its_mark);
        let [lost, stale, came_back] =
            [Kind::Lost, Kind::Stale, Kind::CameBack].map(|kind| total(&losses, kind));
        let repeated = evidence.repeated(messages);
        let unproved = evidence.unproved(args, messages).as_deref().map(plain);
        let totals = [found, lost, repeated.len() as u64];
        let mut notes = notes::of_the_sink(args, messages, evidence);
        notes.extend(notes::of_the_reading(args, messages, evidence, totals));
        let verdict = match losses.first().map(|loss| loss.kind) {
            Some(Kind::Lost) => Verdict::Lost,
            Some(Kind::Stale) => Verdict::Stale,
            Some(Kind::CameBack) => Verdict::CameBack,
            Some(Kind::Diverted) => Verdict::Diverted,
            None if args.exactly_once && !repeated.is_empty() => Verdict::Repeated,
            None if unproved.is_some() => Verdict::Unproved,
            None => Verdict::Passed,
        };
        Self {
            passed: verdict == Verdict::Passed,
            verdict,
            seed,
            seconds: time.as_millis() as f64 / 1000.0,
            exactly_once: args.exactly_once,
            first_mark: messages.marks.of(0),
            sent: history.sent.into(),
            redelivered: history.redelivered,
            largest_batch: history.largest_batch.into(),
            acknowledged: history.acknowledged.len() as u64,
            keys: count(&|write| messages.key(write.index).is_some()),
            deleted: count(&|write| write.is_delete),
            found,
            lost,
            stale,
            came_back,
            repeated: repeated.len() as u64,
            diverted: history.diverted.len() as u64,
            losses,
            repeated_marks: marks(&repeated),
            faults: history.events.iter().map(fault).collect(),
            exit: evidence.exit.map(exit_code),
            notes,
            stderr: unproved
                .as_ref()
                .map_or(String::new(), |_| plain(&evidence.stderr)),
            unproved,
        }
    }

    pub(in crate::verify) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is JSON") + "\n"
    }
}

pub(super) fn total(losses: &[Loss], kind: Kind) -> u64 {
    let of_kind = losses.iter().filter(|loss| loss.kind == kind);
    of_kind.map(|loss| loss.lost).sum()
}

impl Fault {
    fn new(event: &Event, args: &Args) -> Self {
        Self {
            kind: event.kind(),
            proxy: event.proxy.and_then(|index| args.proxy[index].name.clone()),
            message: event.at + 1,
            hit: event.hit,
            exit: event.exit.map(exit_code),
        }
    }
}
