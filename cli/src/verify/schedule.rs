//! Which key and template each message has, in a run with updates and deletes.
//!
//! Only a key's last message shows at the end. If all keys were in use until then, later writes
//! would hide what every fault did. So the keys go out of use one by one, many of them at a fault.

use std::{collections::BTreeMap, iter::successors, ops::Range};

use fastrand::Rng;

use super::{plan::Plan, templates::Template};

/// How many of a key's messages a redelivery may go back.
const REDELIVERY_DEPTH: usize = 8;

pub(super) struct Schedule {
    slots: Vec<Slot>,
    pub(super) keys: u32,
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
        let (mut random, count) = (Rng::with_seed(plan.seed), templates.len() as u32);
        // The run opens with every template for every key.
        let opening = plan.keys * count;
        let mut drawn: Vec<_> = (0..plan.messages)
            .map(|at| (at / count, at % count))
            .collect();

        // Going backwards, a key comes into use at its last message.
        let last_messages = last_messages(templates, plan, opening, &mut random);
        let (mut in_use, mut key) = (0, 0);
        for index in (opening..plan.messages).rev() {
            let last = last_messages.get(&index).copied();
            if last.is_some() {
                (key, in_use) = (in_use, in_use + 1);
            // Half of the time the key stays, so that a batch has several messages of one key.
            } else if random.bool() {
                key = random.u32(..in_use);
            }
            drawn[index as usize] = (key, last.unwrap_or_else(|| random.u32(..count)));
        }

        let mut newest = vec![None; plan.keys as usize];
        let slot = |(index, (key, template)): (u32, (u32, u32))| {
            let source = &templates[template as usize];
            let key = source.has_key.then_some(key);
            Slot {
                key,
                template,
                is_delete: source.is_delete(),
                previous: key.and_then(|key| newest[key as usize].replace(index)),
            }
        };
        Self {
            slots: (0..).zip(drawn).map(slot).collect(),
            keys: plan.keys,
        }
    }

    pub(super) fn key(&self, index: u32) -> Option<u32> {
        self.slots[index as usize].key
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
    let keyed = (0..).zip(templates).filter(|(_, one)| one.has_key);
    let (deletes, upserts): (Vec<_>, Vec<_>) = keyed.partition(|(_, one)| one.is_delete());
    let mut at_risk: Vec<_> = (plan.clone())
        .flat_map(|round| {
            let Range { start, end } = round.messages;
            match round.fault {
                Some(_) => vec![start - 1, start, end - 1],
                None if round.is_full => vec![end - 1],
                None => Vec::new(),
            }
        })
        .filter(|&index| index >= opening)
        .collect();
    random.shuffle(&mut at_risk);

    // Up to half of the keys end where a loss is likeliest, with a write whose loss always shows.
    let at_risk = [plan.messages - 1].into_iter().chain(at_risk);
    let mut last: BTreeMap<_, _> = (at_risk.take(1.max(plan.keys as usize / 2)))
        .zip(upserts.iter().cycle().map(|&(template, _)| template))
        .collect();
    let mut any = deletes.iter().chain(&upserts).cycle();
    while last.len() < plan.keys.min(plan.messages - opening) as usize {
        let template = || any.next().map_or(0, |&(template, _)| template);
        (last.entry(random.u32(opening..plan.messages))).or_insert_with(template);
    }
    last
}
