//! The batches' sizes, and the faults' order and moments. The seed decides them.

use std::ops::Range;

use anyhow::{bail, ensure};
use clap::ValueEnum;

use super::fault::{Fault, Injection};
use super::{args::Args, templates::Template};

const DEFAULT_FAULTS: u32 = 12;
const DEFAULT_KEYS: u32 = 100;

/// Some new messages, shared among the streams and sent until every one is settled.
pub(super) struct Round {
    /// The messages' indexes.
    pub(super) messages: Range<u32>,
    pub(super) fault: Option<Injection>,
    /// How far into the batch, or the sink's start, a signal comes: from 0 to 1.
    pub(super) moment: f64,
    /// Whether this is the round that is as large as the flags allow.
    pub(super) is_full: bool,
}

/// The messages are cut into equal parts, and each part but the first opens with a fault. A part
/// has at least two rounds, so the sink must recover from one fault before it gets the next. The
/// middle part also has a round of full batches.
#[derive(Clone)]
pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) messages: u32,
    /// 0 if no template has a key.
    pub(super) keys: u32,
    pub(super) faults: u32,
    pub(super) batch_size: u32,
    pub(super) ends_with_redelivery: bool,
    /// The number of messages in the rounds. Any other follows the last redelivery.
    in_rounds: u32,
    full_round: u32,
    largest_round: u32,
    kinds: Vec<Injection>,
    /// Shuffled, and used up before any kind comes again, so that a short run has every kind.
    unused: Vec<Injection>,
    random: fastrand::Rng,
    part: u32,
    next: u32,
    last_size: u32,
    had_full_round: bool,
}

impl Plan {
    pub(super) fn new(args: &Args, templates: &[Template]) -> anyhow::Result<Self> {
        let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let messages = args.messages();
        let keys = keys(args, templates)?;
        let kinds = kinds(args, keys > 0)?;
        let redelivers = kinds.iter().any(|kind| kind.fault == Fault::Redeliver);
        let ends_with_redelivery = redelivers && args.faults != Some(0);
        // Where writes show late, one more write tells when the redeliveries have shown.
        let kept_back = u32::from(ends_with_redelivery && keys > 1 && !args.settle.is_zero());
        let in_rounds = messages - kept_back;

        let room = (in_rounds / 2).saturating_sub(1);
        let faults = args
            .faults
            .unwrap_or(DEFAULT_FAULTS.max(kinds.len() as u32).min(room));
        ensure!(
            faults <= room,
            "--faults {faults} needs --messages {} or more",
            2 * (faults + 1) + kept_back
        );
        let faults = if kinds.iter().all(|kind| kind.fault == Fault::Silence) {
            faults.min(kinds.len() as u32)
        } else {
            faults
        };

        let batch_size = templates
            .iter()
            .map(Template::largest_batch)
            .fold(args.batch_size, u32::min);
        let spare = in_rounds.saturating_sub(2 * (faults + 1));
        let full_round = (batch_size * args.streams).min(messages / 2).min(spare);
        let part = (in_rounds - full_round) / (faults + 1);
        Ok(Self {
            seed,
            messages,
            keys,
            faults,
            batch_size,
            ends_with_redelivery,
            in_rounds,
            full_round,
            largest_round: (part / 2).clamp(1, batch_size * args.streams),
            kinds,
            unused: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
            part: 0,
            next: 0,
            last_size: 1,
            had_full_round: full_round == 0,
        })
    }

    /// The round that follows the last redelivery, if there is one.
    pub(super) fn last_round(&self) -> Option<Round> {
        (self.in_rounds < self.messages).then_some(Round {
            messages: self.in_rounds..self.messages,
            fault: None,
            moment: 0.0,
            is_full: false,
        })
    }

    fn has_reached_the_middle(&self) -> bool {
        self.part >= self.faults.div_ceil(2)
    }

    fn end_of_part(&self) -> u32 {
        let shared = u64::from(self.in_rounds - self.full_round);
        let end = (shared * u64::from(self.part + 1) / u64::from(self.faults + 1)) as u32;
        end + self.full_round * u32::from(self.has_reached_the_middle())
    }

    fn next_fault(&mut self) -> Option<Injection> {
        if self.unused.is_empty() {
            self.unused.clone_from(&self.kinds);
            self.random.shuffle(&mut self.unused);
            // It costs a correct sink a whole time-out, so it comes only once at each proxy.
            self.kinds.retain(|kind| kind.fault != Fault::Silence);
        }
        self.unused.pop()
    }
}

impl Iterator for Plan {
    type Item = Round;

    fn next(&mut self) -> Option<Round> {
        if self.next == self.in_rounds {
            return None;
        }
        let mut fault = None;
        if self.next == self.end_of_part() {
            self.part += 1;
            fault = self.next_fault();
        }
        let is_full = fault.is_none() && !self.had_full_round && self.has_reached_the_middle();
        self.had_full_round |= is_full;
        let first = self.next;
        let size = match fault.map(|injection| injection.fault) {
            // A larger batch could well fill a buffer, and have it flushed just in time.
            Some(Fault::KillAfterAck) => 1,
            // Then it takes about as long as the last one, and the fault can be timed by that.
            Some(Fault::Kill | Fault::Terminate | Fault::CutSocket) => self.last_size,
            _ if is_full => self.full_round,
            _ => self.random.u32(1..=self.largest_round),
        };
        self.next = (first + size).min(self.end_of_part());
        self.last_size = self.next - first;
        Some(Round {
            messages: first..self.next,
            fault,
            moment: self.random.f64(),
            is_full,
        })
    }
}

fn keys(args: &Args, templates: &[Template]) -> anyhow::Result<u32> {
    if !templates.iter().any(|template| template.has_key()) {
        ensure!(
            args.keys.is_none(),
            "--keys needs {{{{key}}}} in a template"
        );
        return Ok(0);
    }
    let messages = args.messages();
    let count = templates.len() as u32;
    let keys = args
        .keys
        .unwrap_or((messages / count / 2).clamp(1, DEFAULT_KEYS));
    let needed = u64::from(keys) * u64::from(count) + 1;
    ensure!(
        needed <= messages.into(),
        "every key meets every template, so --keys {keys} with {count} templates needs \
         --messages {needed} or more"
    );
    Ok(keys)
}

/// Each kind of fault that the run may have. A proxy's fault counts once for each proxy.
fn kinds(args: &Args, has_keys: bool) -> anyhow::Result<Vec<Injection>> {
    let mut kinds = Vec::new();
    for &fault in Fault::value_variants() {
        let is_named = args.only.contains(&fault);
        let places = places(fault, args, has_keys);
        if is_named && places.is_empty() {
            let need = match fault {
                Fault::Redeliver => "{{key}} in a template",
                _ if fault.status().is_some() => "--proxy http://HOST:PORT",
                _ => "--proxy",
            };
            bail!("the fault {fault} needs {need}");
        }
        if (is_named || args.only.is_empty()) && !args.skip.contains(&fault) {
            kinds.extend(places.into_iter().map(|proxy| Injection { fault, proxy }));
        }
    }
    ensure!(
        !kinds.is_empty(),
        "--skip leaves no kind of fault. For a run without faults, use --faults 0"
    );
    Ok(kinds)
}

/// Each value of [`Injection::proxy`] with which this run can have `fault`.
fn places(fault: Fault, args: &Args, has_keys: bool) -> Vec<Option<usize>> {
    if fault.needs_proxy() {
        (0..args.proxy.len())
            .filter(|&index| args.proxy[index].is_http || fault.status().is_none())
            .map(Some)
            .collect()
    } else if fault == Fault::Redeliver && !has_keys {
        Vec::new()
    } else {
        vec![None]
    }
}
