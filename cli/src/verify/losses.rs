//! Ties each lost message to the nearest fault, and names the likely cause.

use std::collections::BTreeMap;

use super::history::{Event, History};

const NONE_FOUND: &str = "--read shows no mark at all. The sink stores nothing, or not the field \
    with the mark; or --read looks in another place, or prints it compressed, or comes too \
    early: see --settle";
const AT_THE_END: &str = "these were the last to be acknowledged. If the destination shows \
    messages late, give it time with --settle";
const AT_AN_EXIT: &str = "the sink exited with acknowledged messages in its memory. Flush or \
    commit before you answer";
const NO_FAULT: &str = "no fault was under way when these were acknowledged. The sink holds \
    messages in memory for long, or drops or overwrites some; or --read shows only a part";

/// Messages that were lost in the same way.
pub(super) struct Loss<'a> {
    pub(super) nearest: Option<&'a Event>,
    pub(super) cause: &'static str,
    /// Their indexes.
    pub(super) messages: Vec<u32>,
}

/// The losses, in the order of their faults. `counts` tells how often each mark was read.
pub(super) fn explain<'a>(history: &'a History, counts: &[u32]) -> Vec<Loss<'a>> {
    let History {
        acknowledged,
        events,
        ..
    } = history;
    let is_lost = |&index: &u32| counts[index as usize] == 0;
    let is_none_found = acknowledged.iter().all(is_lost);
    let exits: Vec<_> = (0..events.len())
        .filter(|&event| events[event].exit.is_some())
        .collect();

    let mut losses = BTreeMap::<_, Vec<u32>>::new();
    let mut start = 0;
    for streak in acknowledged.chunk_by(|a, b| is_lost(a) == is_lost(b)) {
        let acks = start..start + streak.len();
        start = acks.end;
        for (ack, &index) in acks.clone().zip(streak).filter(|(_, index)| is_lost(index)) {
            // Events are in the order of their ends, and these two are the first to end after it.
            let next = events.partition_point(|event| event.during.end <= ack);
            let next_exit = exits.get(exits.partition_point(|&exit| exit < next));
            let key = match next_exit {
                _ if is_none_found => (nearest(events, 0), NONE_FOUND),
                // All that the process acknowledged from here on is lost, as a buffer would be.
                Some(&exit) if events[exit].during.end <= acks.end => blame(events, exit),
                _ if (events.get(next)).is_some_and(|event| event.during.contains(&ack)) => {
                    blame(events, next)
                }
                _ if acks.end == acknowledged.len() => (nearest(events, acks.end), AT_THE_END),
                _ => (nearest(events, ack), NO_FAULT),
            };
            losses.entry(key).or_default().push(index);
        }
    }
    let loss = |((nearest, cause), messages): ((Option<usize>, _), _)| Loss {
        nearest: nearest.map(|event| &events[event]),
        cause,
        messages,
    };
    losses.into_iter().map(loss).collect()
}

fn blame(events: &[Event], event: usize) -> (Option<usize>, &'static str) {
    let cause = (events[event].fault).map_or(AT_AN_EXIT, |fault| fault.likely_cause());
    (Some(event), cause)
}

/// The event with the fewest acknowledgements between it and this one.
fn nearest(events: &[Event], ack: usize) -> Option<usize> {
    let next = events.partition_point(|event| event.during.end <= ack);
    let distance = |&event: &usize| {
        let during = &events[event].during;
        (during.start.saturating_sub(ack)).max(ack.saturating_sub(during.end))
    };
    (next.saturating_sub(1)..events.len().min(next + 1)).min_by_key(distance)
}

#[cfg(test)]
mod tests {
    use super::{super::fault::Fault, *};

    /// A 503 during messages 10 to 19, and a kill after message 39, of 60.
    fn explained(lost: impl Fn(u32) -> bool) -> Vec<(usize, String, &'static str)> {
        let event = |fault: Fault, during| Event {
            fault: Some(fault),
            at: 0,
            during,
            hit: true,
            exit: fault.ends_process().then(Default::default),
        };
        let history = History {
            acknowledged: (0..60).collect(),
            events: vec![event(Fault::Http503, 10..20), event(Fault::Kill, 40..40)],
            ..History::default()
        };
        let counts: Vec<_> = (0..60).map(|index| u32::from(!lost(index))).collect();
        (explain(&history, &counts).iter())
            .map(|loss| {
                (
                    loss.messages.len(),
                    loss.nearest.unwrap().kind(),
                    loss.cause,
                )
            })
            .collect()
    }

    #[test]
    fn a_loss_is_tied_to_the_fault_that_explains_it() {
        let (status, kill) = (Fault::Http503.likely_cause(), Fault::Kill.likely_cause());
        for (lost, kind, cause) in [
            (12..20, "http-503", status),
            (35..40, "kill", kill),
            // A buffer that was filled during another fault.
            (5..40, "kill", kill),
            (21..23, "http-503", NO_FAULT),
            (50..60, "kill", AT_THE_END),
            (0..60, "http-503", NONE_FOUND),
        ] {
            let expected = [(lost.len(), kind.to_owned(), cause)];
            assert_eq!(explained(|index| lost.contains(&index)), expected);
        }
        assert_eq!(explained(|_| false), []);
    }
}
