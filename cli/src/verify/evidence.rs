//! All that a run has gathered, and what follows from it.

use std::process::ExitStatus;

use super::history::{Event, History};
use super::{fault::Fault, read::Reading, templates::Templates};

pub(super) struct Evidence {
    pub(super) history: History,
    /// The last one. There is none if no message was acknowledged.
    pub(super) reading: Option<Reading>,
    /// How many marks showed only once the sink had stopped.
    pub(super) late: usize,
    /// Why the run was cut short.
    pub(super) halted: Option<String>,
    /// How the last process ended.
    pub(super) exit: Option<ExitStatus>,
    pub(super) stderr: String,
}

impl Evidence {
    /// How often each message's mark was read.
    pub(super) fn counts(&self) -> &[u32] {
        (self.reading.as_ref()).map_or(&[], |reading| &reading.counts)
    }

    /// Why the run proves nothing, even if every acknowledged message was found.
    pub(super) fn unproved(&self, templates: &Templates) -> Option<String> {
        let History {
            acknowledged,
            events,
            ..
        } = &self.history;
        if self.halted.is_some() {
            return self.halted.clone();
        }
        if acknowledged.is_empty() {
            let why = "the sink diverted every message. Does the template suit it, and --format?";
            return Some(why.to_owned());
        }
        let is_after_last_ack =
            |event: &&Event| event.fault.is_some() && event.during.end == acknowledged.len();
        if let Some(event) = events.iter().find(is_after_last_ack)
            && (self.diverted_though_good(templates)).any(|index| index >= event.at)
        {
            return Some(format!(
                "the sink never recovered: after the {} at message {}, it diverted every message",
                event.kind(),
                event.at + 1
            ));
        }
        let mut outages = self.outages().peekable();
        (outages.peek().is_some() && outages.all(|event| !event.hit)).then(|| {
            "no traffic met any of the proxy's faults. Does the sink take its destination from \
             where {{proxy}} is? If it writes late, use --settle"
                .to_owned()
        })
    }

    /// The proxy's faults.
    pub(super) fn outages(&self) -> impl Iterator<Item = &Event> {
        (self.history.events.iter()).filter(|event| event.fault.is_some_and(Fault::needs_proxy))
    }

    /// The diverted messages whose template the sink took at another time.
    pub(super) fn diverted_though_good(&self, templates: &Templates) -> impl Iterator<Item = u32> {
        let mut is_good = vec![false; templates.len()];
        for &index in &self.history.acknowledged {
            is_good[index as usize % templates.len()] = true;
        }
        let diverted = self.history.diverted.iter().copied();
        diverted.filter(move |&index| is_good[index as usize % is_good.len()])
    }

    /// The acknowledged messages that are there more than once.
    ///
    /// A template may hold its mark several times, and `--read` may print any number of those. So
    /// one copy shows it as often as that template's rarest message does, but no more than it
    /// holds it.
    pub(super) fn repeated(&self, templates: &Templates) -> Vec<u32> {
        let (acknowledged, counts) = (self.history.acknowledged.iter().copied(), self.counts());
        let mut once: Vec<_> = (0..templates.len())
            .map(|index| templates.marks_in(index))
            .collect();
        let seen = |index: u32| (counts[index as usize], index as usize % templates.len());
        for (count, template) in acknowledged.clone().map(seen) {
            if count > 0 {
                once[template] = once[template].min(count);
            }
        }
        let is_repeated = |&index: &u32| {
            let (count, template) = seen(index);
            count > once[template]
        };
        acknowledged.filter(is_repeated).collect()
    }
}
