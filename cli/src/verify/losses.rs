//! Sorts what went wrong by kind, ties it to the nearest fault, and names the likely cause.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::history::{Event, History};
use super::{evidence::Evidence, fault::Fault, messages::Messages, writes::Write};

const NONE_FOUND: &str = "--read shows no mark at all. Either the sink does not store the field \
    with the mark, or --read looks in another place, prints it compressed, or comes too early \
    (see --settle)";
const AT_THE_END: &str = "these were the last to be acknowledged. If the destination shows \
    messages late, give it time with --settle";
const AT_AN_EXIT: &str = "the sink exited with acknowledged messages in its memory. Flush or \
    commit before you answer";
const NO_FAULT: &str = "no fault was under way when these were acknowledged. The sink may store \
    only a part of a large batch, keep messages in memory for long, or overwrite some. Or --read \
    shows only a part of the destination";
const ONLY_DELETES: &str = "only deletes were lost. The sink does not apply them, or --read also \
    prints the rows that are marked as deleted";
const KEEPS_OLD_ROWS: &str = "these keys show an earlier write beside their last one. The sink \
    adds a row where it should replace one, or --read prints old versions too";
const FORGETS_DELETES: &str = "the sink forgets a key's version when it deletes the row, so an \
    older message creates the row again. Keep the version of a deleted key (a tombstone)";
const DELETE_MAY_BE_LOST: &str = "the sink loses writes, so it may have lost these deletes too, \
    or it forgets the version of a deleted key. Fix the losses first";
const OUT_OF_ORDER: &str = "each of these keys had several messages in one batch, and its last \
    one did not win. The sink writes a key's messages side by side, or drops some. Write them in \
    order, or have the destination compare versions in the write itself";
const DIVERTS_ERRORS: &str = "the sink takes a passing error for bad data, since it stored the \
    same template at other times. Fail such messages, and the engine sends them again. Acknowledge \
    one that the destination already has. If diverting them is what you want, use --allow-diverted";
const DIVERTS_REDELIVERIES: &str = "the sink takes a message that comes again, after a newer one \
    of its key, for bad data. Acknowledge it: the destination already has what replaced it";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// An acknowledged write or delete had no effect.
    Lost,
    /// An older message replaced a key's last write.
    Stale,
    /// An older message created a deleted row again.
    CameBack,
    /// A good message went to the fallback sink.
    Diverted,
}

/// Messages with which the same thing went wrong.
pub(super) struct Loss<'a> {
    pub(super) kind: Kind,
    pub(super) nearest: Option<&'a Event>,
    pub(super) cause: &'static str,
    /// Their indexes.
    pub(super) messages: Vec<u32>,
}

/// The nearest fault, as an index into [`History::events`], and the likely cause.
type Blame = (Option<usize>, &'static str);

/// The losses by kind, and then in the order of their faults.
pub(super) fn explain<'a>(evidence: &'a Evidence, messages: &Messages) -> Vec<Loss<'a>> {
    let Evidence {
        history, writes, ..
    } = evidence;
    let mut losses = BTreeMap::<_, Vec<u32>>::new();
    let mut add = |kind, blame: Blame, index| losses.entry((kind, blame)).or_default().push(index);

    let is_none_found = evidence.counts().iter().all(|&count| count == 0);
    let surely_stale = |write: &Write| surely_stale(evidence, write).filter(|_| !is_none_found);
    let maybe_stale = |write: &Write| maybe_stale(history, messages, write);
    // A write that was undone within its own batch looks like one that was dropped. So the other
    // writes decide: a sink that drops writes also drops some that nothing could have undone.
    let unexplained = |write: &Write| !write.is_right && surely_stale(write).is_none();
    let drops_writes = is_none_found
        || writes
            .iter()
            .all(|write| unexplained(write) == write.is_delete)
        || writes
            .iter()
            .any(|write| unexplained(write) && maybe_stale(write).is_none());

    let mut others = Vec::new();
    for write in writes {
        let stale = || surely_stale(write).or(maybe_stale(write).filter(|_| !drops_writes));
        match (write.is_right, write.is_delete) {
            // That a row is absent says little about when the sink lost writes.
            (true, true) => {}
            (true, false) => others.push(write),
            (false, is_delete) => match stale() {
                Some((event, _)) if is_delete && drops_writes => {
                    add(Kind::CameBack, (event, DELETE_MAY_BE_LOST), write.index);
                }
                Some(blame) if is_delete => add(Kind::CameBack, blame, write.index),
                Some(blame) => add(Kind::Stale, blame, write.index),
                None => others.push(write),
            },
        }
    }
    let only_deletes = others.iter().all(|write| write.is_right || write.is_delete);
    for (index, (event, cause)) in blame_lost(history, &others) {
        let blame = if is_none_found {
            (nearest(&history.events, 0), NONE_FOUND)
        } else if only_deletes {
            (event, ONLY_DELETES)
        } else {
            (event, cause)
        };
        add(Kind::Lost, blame, index);
    }
    let acknowledged: HashSet<_> = history
        .acknowledged
        .iter()
        .filter(|index| history.diverted.contains_key(index))
        .collect();
    for (index, ack) in evidence.diverted_though_good(messages) {
        let cause = if acknowledged.contains(&index) {
            DIVERTS_REDELIVERIES
        } else {
            DIVERTS_ERRORS
        };
        add(
            Kind::Diverted,
            (nearest(&history.events, ack), cause),
            index,
        );
    }

    let loss = |((kind, (nearest, cause)), messages): ((Kind, Blame), _)| Loss {
        kind,
        nearest: nearest.map(|event| &history.events[event]),
        cause,
        messages,
    };
    losses.into_iter().map(loss).collect()
}

/// Explains a wrong write, if only an older message can be the cause.
fn surely_stale(evidence: &Evidence, write: &Write) -> Option<Blame> {
    let events = &evidence.history.events;
    if write.shows_its_mark {
        return Some((nearest(events, write.ack), KEEPS_OLD_ROWS));
    }
    let last = evidence.last_redelivery.as_ref()?;
    let was_right =
        write.ack < events[last.event].during.start && !last.wrong_before.contains(&write.index);
    was_right.then(|| blame_redelivery(events, last.event, write))
}

/// Explains a wrong write, if an older message in its own batch could have undone it.
fn maybe_stale(history: &History, messages: &Messages, write: &Write) -> Option<Blame> {
    let events = &history.events;
    let schedule = messages.schedule.as_ref()?;
    let next = events.partition_point(|event| event.during.end <= write.ack);
    if events.get(next).is_some_and(|event| {
        event.fault == Some(Fault::Redeliver) && event.during.contains(&write.ack)
    }) {
        return Some(blame_redelivery(events, next, write));
    }
    let round = history.round_of(write.index);
    let has_won = |index: u32| match write.shows_older {
        Some(shown) => index == shown,
        None => messages.template(index).is_delete(),
    };
    schedule
        .earlier(write.index)
        .take_while(|&index| history.round_of(index) == round)
        .any(has_won)
        .then(|| (nearest(events, write.ack), OUT_OF_ORDER))
}

fn blame_redelivery(events: &[Event], event: usize, write: &Write) -> Blame {
    if write.is_delete {
        (Some(event), FORGETS_DELETES)
    } else {
        blame(events, event)
    }
}

/// Explains each of `writes` that is not right as one that never reached the destination.
fn blame_lost(history: &History, writes: &[&Write]) -> Vec<(u32, Blame)> {
    let events = &history.events;
    let acks = history.acknowledged.len();
    let exits: Vec<_> = (0..events.len())
        .filter(|&event| events[event].exit.is_some())
        .collect();

    let mut lost = Vec::new();
    let mut next_found = acks;
    for &&Write {
        index,
        ack,
        is_right,
        ..
    } in writes.iter().rev()
    {
        if is_right {
            next_found = ack;
            continue;
        }
        // Events are in the order of their ends, and these two are the first to end after it.
        let next = events.partition_point(|event| event.during.end <= ack);
        let next_exit = exits.get(exits.partition_point(|&exit| exit < next));
        let blame = match next_exit {
            // All that the process acknowledged from here on is lost, as a buffer would be.
            Some(&exit) if events[exit].during.end <= next_found => blame(events, exit),
            _ if events
                .get(next)
                .is_some_and(|event| event.during.contains(&ack)) =>
            {
                blame(events, next)
            }
            _ if next_found == acks => (nearest(events, acks), AT_THE_END),
            _ => (nearest(events, ack), NO_FAULT),
        };
        lost.push((index, blame));
    }
    lost.reverse();
    lost
}

fn blame(events: &[Event], event: usize) -> Blame {
    let cause = events[event]
        .fault
        .map_or(AT_AN_EXIT, |fault| fault.likely_cause());
    (Some(event), cause)
}

/// The event with the fewest acknowledgements between it and this one.
fn nearest(events: &[Event], ack: usize) -> Option<usize> {
    let next = events.partition_point(|event| event.during.end <= ack);
    let distance = |&event: &usize| {
        let during = &events[event].during;
        during
            .start
            .saturating_sub(ack)
            .max(ack.saturating_sub(during.end))
    };
    let neighbours = next.saturating_sub(1)..events.len().min(next + 1);
    neighbours.min_by_key(distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_tied_to_the_fault_that_explains_it() {
        // A 503 during messages 10 to 19, and a kill after message 39, of 60.
        let event = |fault: Fault, during| Event {
            fault: Some(fault),
            proxy: None,
            at: 0,
            during,
            hit: true,
            exit: (fault == Fault::Kill).then(Default::default),
        };
        let history = History {
            acknowledged: (0..60).collect(),
            events: vec![event(Fault::Http503, 10..20), event(Fault::Kill, 40..40)],
            ..History::default()
        };
        let status = Fault::Http503.likely_cause();
        let kill = Fault::Kill.likely_cause();
        for (lost, event, cause) in [
            (12..20, 0, status),
            (35..40, 1, kill),
            // A buffer that was filled during another fault.
            (5..40, 1, kill),
            (21..23, 0, NO_FAULT),
            (50..60, 1, AT_THE_END),
            (0..0, 0, ""),
        ] {
            let write = |index| Write {
                index,
                ack: index as usize,
                is_delete: false,
                shows_its_mark: !lost.contains(&index),
                shows_older: None,
                is_right: !lost.contains(&index),
            };
            let writes: Vec<_> = (0..60).map(write).collect();
            let expected: Vec<_> = lost.map(|index| (index, (Some(event), cause))).collect();
            assert_eq!(blame_lost(&history, &Vec::from_iter(&writes)), expected);
        }
    }
}
