//! All that a run has gathered, and what follows from it.

use std::{collections::HashSet, process::ExitStatus};

use super::history::{Event, History};
use super::{args::Args, messages::Messages, read::Reading, writes::Write};

pub(super) const ALL_DIVERTED: &str =
    "the sink diverted every message. Check that the template and --format suit it";

pub(super) struct Evidence {
    pub(super) history: History,
    /// The last one. There is none if no message was acknowledged.
    pub(super) reading: Option<Reading>,
    /// What should be at the destination, and what that reading shows of it.
    pub(super) writes: Vec<Write>,
    pub(super) last_redelivery: Option<LastRedelivery>,
    /// How many writes showed only once the sink had stopped.
    pub(super) late: usize,
    /// Why the run was cut short.
    pub(super) halted: Option<String>,
    /// How the last process ended.
    pub(super) exit: Option<ExitStatus>,
    pub(super) stderr: String,
}

/// The redelivery that ends a run with keys.
pub(super) struct LastRedelivery {
    /// Its place in [`History::events`].
    pub(super) event: usize,
    /// The indexes of the writes that were wrong before it already.
    pub(super) wrong_before: HashSet<u32>,
}

impl Evidence {
    /// How often each message's mark was read.
    pub(super) fn counts(&self) -> &[u32] {
        self.reading.as_ref().map_or(&[], |reading| &reading.counts)
    }

    /// Why the run proves nothing, even if every acknowledged message was found.
    pub(super) fn unproved(&self, args: &Args, messages: &Messages) -> Option<String> {
        let History {
            acknowledged,
            events,
            ..
        } = &self.history;
        if self.halted.is_some() {
            return self.halted.clone();
        }
        if acknowledged.is_empty() {
            return Some(ALL_DIVERTED.to_owned());
        }
        if acknowledged
            .iter()
            .all(|&index| messages.template(index).is_delete())
        {
            return Some("the sink diverted every message but the deletes".to_owned());
        }
        if self
            .writes
            .iter()
            .all(|write| write.is_right && !write.shows_its_mark)
        {
            return Some("no write is left to look for. Use more --keys".to_owned());
        }
        let is_after_last_ack =
            |event: &&Event| event.fault.is_some() && event.during.end == acknowledged.len();
        if let Some(event) = events.iter().find(is_after_last_ack)
            && self
                .diverted_though_good(messages)
                .any(|(index, _)| index >= event.at)
        {
            return Some(format!(
                "the sink never recovered: after the {} at message {}, it diverted every message",
                event.kind(),
                event.at + 1
            ));
        }
        for (index, destination) in args.proxy.iter().enumerate() {
            let mut outages = self.outages(index).peekable();
            if outages.peek().is_some() && outages.all(|event| !event.hit) {
                return Some(format!(
                    "no traffic met any of the proxy's faults. Does the sink take its destination \
                     from where {} is? If it writes late, use --settle",
                    destination.placeholder()
                ));
            }
        }
        None
    }

    /// The faults of one proxy.
    pub(super) fn outages(&self, proxy: usize) -> impl Iterator<Item = &Event> {
        let events = self.history.events.iter();
        events.filter(move |event| event.proxy == Some(proxy))
    }

    /// Whether the sink ever acknowledged a message of each template.
    pub(super) fn stored_templates(&self, messages: &Messages) -> Vec<bool> {
        let mut is_stored = vec![false; messages.templates.len()];
        for &index in &self.history.acknowledged {
            is_stored[messages.template_index(index)] = true;
        }
        is_stored
    }

    /// The entries of [`History::diverted`] whose template the sink stored at another time.
    pub(super) fn diverted_though_good(
        &self,
        messages: &Messages,
    ) -> impl Iterator<Item = (u32, usize)> {
        let is_stored = self.stored_templates(messages);
        self.history
            .diverted
            .iter()
            .map(|(&index, &ack)| (index, ack))
            .filter(move |&(index, _)| is_stored[messages.template_index(index)])
    }

    /// The acknowledged messages that are there more than once.
    ///
    /// A template may hold its mark several times, and `--read` may print any number of those. So
    /// the lowest count among a template's messages is taken for one copy, unless that is more
    /// than the template holds.
    pub(super) fn repeated(&self, messages: &Messages) -> Vec<u32> {
        let acknowledged = self.history.acknowledged.iter().copied();
        let counts = self.counts();
        let mut once: Vec<_> = messages.templates.iter().map(|one| one.marks).collect();
        let seen = |index: u32| (counts[index as usize], messages.template_index(index));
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
