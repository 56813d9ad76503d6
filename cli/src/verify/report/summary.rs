//! What a run proved.

use std::os::unix::process::ExitStatusExt;
use std::{process::ExitStatus, time::Duration};

use serde::Serialize;
use udsink_conformance::plain;

use crate::verify::history::{Event, History};
use crate::verify::{args::Args, losses, read::Reading, templates::Templates};

/// How many marks are given as examples of a loss, or of repeats.
const SHOWN_MARKS: usize = 20;

/// All that a run has gathered.
pub(in crate::verify) struct Evidence {
    pub(in crate::verify) history: History,
    /// The last one. There is none if no message was acknowledged.
    pub(in crate::verify) reading: Option<Reading>,
    /// How many marks showed only once the sink had stopped.
    pub(in crate::verify) late: usize,
    /// Why the run proves nothing, whatever the reading shows.
    pub(in crate::verify) halted: Option<String>,
    /// How the last process ended.
    pub(in crate::verify) exit: Option<ExitStatus>,
    pub(in crate::verify) stderr: String,
}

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
        let counts = (evidence.reading.as_ref()).map_or(&[][..], |reading| &reading.counts);
        let marks = |messages: &[u32]| {
            let shown = messages.iter().take(SHOWN_MARKS);
            shown.map(|&index| templates.marks.of(index)).collect()
        };
        let losses: Vec<_> = (losses::explain(history, counts).into_iter())
            .map(|loss| Loss {
                lost: loss.messages.len() as u64,
                fault: loss.nearest.map(Fault::from),
                cause: loss.cause,
                marks: marks(&loss.messages),
            })
            .collect();
        let repeated = repeated(history, counts, templates);
        let acknowledged = history.acknowledged.len() as u64;
        let lost = losses.iter().map(|loss| loss.lost).sum();
        let unproved = (evidence.halted.as_deref().map(plain)).or_else(|| {
            let why = "the sink diverted every message. Does the template suit it, and --format?";
            (acknowledged == 0).then(|| why.to_owned())
        });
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
            diverted: history.diverted.into(),
            losses,
            repeated_marks: marks(&repeated),
            faults: history.events.iter().map(Fault::from).collect(),
            exit: evidence.exit.map(code),
            notes: notes(args, templates, evidence, lost),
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
            exit: event.exit.map(code),
        }
    }
}

/// As a shell, or Docker, gives it: 128 more than its number for a signal.
fn code(status: ExitStatus) -> i32 {
    (status.code()).unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// The acknowledged messages that are there more than once.
///
/// A template may hold its mark several times, and `--read` may print any number of those. So one
/// copy shows it as often as that template's rarest message does, but no more than it holds it.
fn repeated(history: &History, counts: &[u32], templates: &Templates) -> Vec<u32> {
    let mut once: Vec<_> = (0..templates.len())
        .map(|index| templates.marks_in(index))
        .collect();
    let seen = |index: u32| (counts[index as usize], index as usize % templates.len());
    for (count, template) in history.acknowledged.iter().copied().map(seen) {
        if count > 0 {
            once[template] = once[template].min(count);
        }
    }
    let is_repeated = |&index: &u32| {
        let (count, template) = seen(index);
        count > once[template]
    };
    (history.acknowledged.iter().copied().filter(is_repeated)).collect()
}

fn notes(args: &Args, templates: &Templates, evidence: &Evidence, lost: u64) -> Vec<String> {
    const SIGTERM_EXIT: i32 = 143;
    let (history, mut notes) = (&evidence.history, Vec::new());
    let events = history.events.iter();
    let exits = events.clone().filter(|event| event.fault.is_none());
    if let Some(status) = exits.clone().find_map(|event| event.exit) {
        let count = exits.count();
        notes.push(format!(
            "the sink exited by itself and was started again: {count} in all, the first with {status}"
        ));
    }
    let terminated = (events.clone())
        .filter(|event| event.fault == Some(crate::verify::fault::Fault::Terminate))
        .map(|event| event.exit);
    let mut stops = terminated.chain([evidence.exit]).flatten();
    if let Some(status) = stops.find(|&status| !matches!(code(status), 0 | SIGTERM_EXIT)) {
        notes.push(format!("after SIGTERM, the sink ended with {status}"));
    }
    let missed = events.filter(|event| !event.hit && event.fault.is_some_and(|f| f.needs_proxy()));
    if let count @ 1.. = missed.count() {
        notes.push(format!(
            "no traffic met {count} of the proxy's faults. If the sink writes late, use --settle"
        ));
    }
    if history.nacks > 0 {
        notes.push(format!(
            "{} answers were NACK, and their messages were sent again. A MonoVertex on a Kafka, \
             NATS or generator source would have lost them",
            history.nacks
        ));
    }
    if evidence.late > 0 {
        notes.push(format!(
            "{} marks showed only after the sink had stopped. Unless the destination is slow, \
             they were in the sink's memory, where a crash would lose them",
            evidence.late
        ));
    }
    if args.exactly_once && (0..templates.len()).any(|index| templates.marks_in(index) > 1) {
        notes.push(
            "a template holds its mark more than once, so a sink that repeats every message \
             could pass --exactly-once"
                .to_owned(),
        );
    }
    if let Some(reading) = (evidence.reading.as_ref()).filter(|r| lost > 0 && !r.stderr.is_empty())
    {
        notes.push(format!("--read said: {}", plain(&reading.stderr)));
    }
    notes
}
