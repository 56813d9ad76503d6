//! Which key and template each message has, in a run with updates and deletes.
//!
//! Only a key's last message shows at the end. If all keys were in use until then, later writes
//! would hide what every fault did. So the keys go out of use one by one, many of them at a fault.
//!
//! Every `{{key:NAME}}` takes the same numbers, which catches a sink that mixes up two tables. A
//! key is one number under one name.

use std::{collections::BTreeMap, iter::successors, ops::Range};

use fastrand::Rng;

use super::plan::{Plan, Round};
use super::templates::{Template, key_names};

/// How many of a key's messages a redelivery may go back.
const REDELIVERY_DEPTH: usize = 8;

pub(super) struct Schedule {
    slots: Vec<Slot>,
    /// How many keys there are, under all names together.
    pub(super) keys: u32,
    names: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    key: Option<u32>,
    template: u32,
    is_delete: bool,
    /// The index of the key's message before this one.
    previous: Option<u32>,
}

impl Schedule {
    pub(super) fn draw(templates: &[Template], plan: &Plan) -> Self {
        let mut random = Rng::with_seed(plan.seed);
        let count = templates.len() as u32;
        // The run opens with every template for every key.
        let opening = plan.keys * count;
        let mut drawn: Vec<_> = (0..plan.messages)
            .map(|at| (at / count, at % count))
            .collect();

        // Going backwards, a key comes into use at its last message.
        let last_messages = last_messages(templates, plan, opening, &mut random);
        let mut in_use = 0;
        let mut key = 0;
        for index in (opening..plan.messages).rev() {
            let last = last_messages.get(&index).copied();
            if last.is_some() {
                key = in_use;
                in_use += 1;
            // Half of the time the key stays, so that a batch has several messages of one key.
            } else if random.bool() {
                key = random.u32(..in_use);
            }
            drawn[index as usize] = (key, last.unwrap_or_else(|| random.u32(..count)));
        }

        // The full batch ends with the only message of its key there. If that one is missing, it
        // was dropped, and did not lose a race.
        if let Some(full) = plan.clone().find(|round| round.is_full)
            && last_messages.contains_key(&(full.messages.end - 1))
        {
            let Range { start, end } = full.messages;
            let (alone, _) = drawn[end as usize - 1];
            for index in start.max(opening)..end - 1 {
                let (key, _) = &mut drawn[index as usize];
                if *key == alone && alone > 0 {
                    *key = random.u32(..alone);
                }
            }
        }

        let all_names = key_names(templates);
        let names = all_names.len() as u32;
        let mut newest = vec![None; (plan.keys * names) as usize];
        let slot = |(index, (number, template)): (u32, (u32, u32))| {
            let source = &templates[template as usize];
            let name = source.key_name.as_deref();
            let name = name.and_then(|name| all_names.binary_search(&name).ok());
            let key = name.map(|name| number * names + name as u32);
            Slot {
                key,
                template,
                is_delete: source.is_delete(),
                previous: key.and_then(|key| newest[key as usize].replace(index)),
            }
        };
        Self {
            slots: (0..).zip(drawn).map(slot).collect(),
            keys: plan.keys * names,
            names,
        }
    }

    pub(super) fn key(&self, index: u32) -> Option<u32> {
        self.slots[index as usize].key
    }

    /// Which of the run's numbers a message's key has, counted from 0.
    pub(super) fn key_number(&self, index: u32) -> Option<u32> {
        Some(self.key(index)? / self.names)
    }

    pub(super) fn template(&self, index: u32) -> usize {
        self.slots[index as usize].template as usize
    }

    /// The messages of the same key before this one, newest first.
    pub(super) fn earlier(&self, index: u32) -> impl Iterator<Item = u32> {
        let previous = |&index: &u32| self.slots[index as usize].previous;
        successors(previous(&index), previous)
    }

    /// Picks what to send again: for each key in `among`, one message from before its newest there.
    ///
    /// A key's newest message is never picked, because that could make up for its loss.
    pub(super) fn redeliveries(
        &self,
        among: Range<u32>,
        is_acknowledged: impl Fn(u32) -> bool,
        random: &mut Rng,
    ) -> Vec<u32> {
        let mut newest = BTreeMap::new();
        newest.extend(among.filter_map(|index| Some((self.key(index)?, index))));
        let is_delete = |index: u32| self.slots[index as usize].is_delete;
        let pick = |newest: u32| {
            let candidates = (self.earlier(newest).filter(|&index| is_acknowledged(index)))
                // A second delete of a deleted row would show nothing.
                .filter(|&index| !(is_delete(index) && is_delete(newest)));
            random.choice(Vec::from_iter(candidates.take(REDELIVERY_DEPTH)))
        };
        let mut picked: Vec<_> = newest.into_values().filter_map(pick).collect();
        picked.sort_unstable();
        picked
    }
}

/// The index of each key's last message, with its template. The run's last message is among them.
fn last_messages(
    templates: &[Template],
    plan: &Plan,
    opening: u32,
    random: &mut Rng,
) -> BTreeMap<u32, u32> {
    let keyed = (0..).zip(templates).filter(|(_, one)| one.has_key());
    let (deletes, upserts): (Vec<_>, Vec<_>) = keyed.partition(|(_, one)| one.is_delete());
    let mut at_faults: Vec<_> = plan
        .clone()
        .filter(|round| round.fault.is_some())
        .flat_map(|Round { messages, .. }| [messages.start - 1, messages.start, messages.end - 1])
        .collect();
    random.shuffle(&mut at_faults);
    let full = plan.clone().find(|round| round.is_full);

    // Up to half of the keys end where a loss is likeliest, with a write whose loss always shows.
    let at_risk = [plan.messages - 1]
        .into_iter()
        .chain(full.map(|round| round.messages.end - 1))
        .chain(at_faults)
        .filter(|&index| index >= opening);
    let mut last: BTreeMap<_, _> = at_risk
        .take(1.max(plan.keys as usize / 2))
        .zip(upserts.iter().cycle().map(|&(template, _)| template))
        .collect();
    let mut any = deletes.iter().chain(&upserts).cycle();
    while last.len() < plan.keys.min(plan.messages - opening) as usize {
        let template = || any.next().map_or(0, |&(template, _)| template);
        last.entry(random.u32(opening..plan.messages))
            .or_insert_with(template);
    }
    last
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use clap::Parser;

    use super::*;
    use crate::verify::{Args, templates};

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }

    #[test]
    fn any_flags_give_a_whole_plan_in_which_every_key_meets_every_template() {
        let lines = [
            "{{key}} {{mark}}",
            "{{key}}",
            "{{mark}}",
            "{{key}} x {{mark}}",
            "{{key:orders}} {{mark}}",
            "{{key:orders}}",
        ];
        let mut planned = 0;
        for seed in 0..500 {
            let mut random = Rng::with_seed(seed);
            let mut small = |most: u32| random.u32(1..=most).min(random.u32(1..=most));
            let flags = format!(
                "verify --input - --read - --seed {seed} --messages {} --keys {} --faults {} \
                 --batch-size {} --streams {} --settle {} -- sink",
                small(300),
                small(20),
                small(15) - 1,
                small(100),
                small(4),
                small(2) - 1,
            );
            let Command { args } = Command::parse_from(flags.split(' '));
            let text = lines[..small(6) as usize].join("\n").into_bytes();
            let templates = templates::parse(text, None, usize::MAX).unwrap();
            let Ok(plan) = Plan::new(&args, &templates) else {
                continue;
            };
            planned += 1;

            let rounds: Vec<_> = plan.clone().chain(plan.last_round()).collect();
            let sent = rounds.iter().flat_map(|round| round.messages.clone());
            assert!(sent.eq(0..plan.messages), "{flags}");
            let faults = rounds.iter().filter(|round| round.fault.is_some());
            assert_eq!(faults.count(), plan.faults as usize, "{flags}");

            let schedule = Schedule::draw(&templates, &plan);
            let met: HashSet<_> = (0..plan.messages)
                .filter_map(|index| Some((schedule.key(index)?, schedule.template(index))))
                .collect();
            let keyed = templates.iter().filter(|template| template.has_key());
            assert_eq!(met.len(), plan.keys as usize * keyed.count(), "{flags}");
        }
        assert!(planned > 200, "{planned}");
    }
}
