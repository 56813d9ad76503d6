//! What the user should know of a run, which does not change its verdict.

use std::collections::BTreeSet;

use udsink_conformance::plain;

use crate::verify::history::exit_code;
use crate::verify::{args::Args, evidence::Evidence, fault::Fault, messages::Messages};

const ENDED_BY_SIGTERM: i32 = 143;

pub(super) fn of_the_sink(args: &Args, messages: &Messages, evidence: &Evidence) -> Vec<String> {
    let history = &evidence.history;
    let mut notes = Vec::new();
    let of_kind = |kind| {
        history
            .events
            .iter()
            .filter(move |event| event.fault == kind)
    };
    if let Some(status) = of_kind(None).find_map(|event| event.exit) {
        notes.push(format!(
            "the sink exited by itself and was started again: {} in all, the first with {status}",
            of_kind(None).count()
        ));
    }
    let terminated = of_kind(Some(Fault::Terminate)).map(|event| event.exit);
    let mut stops = terminated.chain([evidence.exit]).flatten();
    if let Some(status) = stops.find(|&status| !matches!(exit_code(status), 0 | ENDED_BY_SIGTERM)) {
        notes.push(format!("after SIGTERM, the sink ended with {status}"));
    }
    for (index, destination) in args.proxy.iter().enumerate() {
        let missed = evidence.outages(index).filter(|event| !event.hit).count();
        // A destination that is used only at the start, such as a schema registry, misses the rest.
        let is_used_later = evidence
            .outages(index)
            .any(|event| event.hit && event.fault != Some(Fault::DownAtStart));
        if missed > 0 && is_used_later {
            notes.push(format!(
                "no traffic met {missed} of the faults at {}. If the sink writes late, use --settle",
                destination.placeholder()
            ));
        }
    }
    let is_stored = evidence.stored_templates(messages);
    let always_diverted: BTreeSet<_> = history
        .diverted
        .keys()
        .filter(|&&index| !is_stored[messages.template_index(index)])
        .map(|&index| messages.template(index).line)
        .collect();
    if let Some(line) = always_diverted.first()
        && !history.acknowledged.is_empty()
    {
        let others = match always_diverted.len() - 1 {
            0 => String::new(),
            count => format!(", and of {count} more"),
        };
        notes.push(format!(
            "the sink diverted every message of the template on line {line}{others}"
        ));
    }
    if let count @ 1.. = evidence.diverted_though_good(messages).count()
        && args.allow_diverted
    {
        notes.push(format!(
            "{count} messages were diverted although the sink stored their template at other times"
        ));
    }
    if history.nacks > 0 {
        notes.push(format!(
            "{} answers were NACK, and their messages were sent again. A MonoVertex on a Kafka, \
             NATS or generator source would have lost them",
            history.nacks
        ));
    }
    notes
}

pub(super) fn of_the_reading(
    args: &Args,
    messages: &Messages,
    evidence: &Evidence,
    [found, lost, repeated]: [u64; 3],
) -> Vec<String> {
    let mut notes = Vec::new();
    if evidence.late > 0 {
        notes.push(format!(
            "{} of the writes showed only after the sink had stopped. Unless the destination is \
             slow, they were in the sink's memory, where a crash would lose them",
            evidence.late
        ));
    }
    if found > 0 && repeated == found {
        notes.push(
            "every mark shows more than once. If one stored message holds it in two places, have \
             --read print only one"
                .to_owned(),
        );
    }
    if args.exactly_once && messages.templates.iter().any(|template| template.marks > 1) {
        notes.push(
            "a template holds its mark more than once, so a sink that repeats every message \
             could pass --exactly-once"
                .to_owned(),
        );
    }
    if let Some(reading) = &evidence.reading
        && lost > 0
        && !reading.stderr.is_empty()
    {
        notes.push(format!("--read said: {}", plain(&reading.stderr)));
    }
    notes
}
