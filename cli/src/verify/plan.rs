//! All that the seed decides: the batches' sizes, and the faults' order and moments.

use std::ops::Range;

use anyhow::{bail, ensure};
use clap::ValueEnum;

use super::{args::Args, fault::Fault};

const DEFAULT_FAULTS: u32 = 12;

/// One batch on each stream, sent until every message is settled.
pub(super) struct Round {
    /// The messages' indexes.
    pub(super) messages: Range<u32>,
    pub(super) fault: Option<Fault>,
    /// How far into the batch, or the sink's start, a signal comes: from 0 to 1.
    pub(super) moment: f64,
}

/// The messages are cut into equal parts, and each part but the first opens with a fault. A part
/// has at least two rounds, so the sink must recover from one fault before it gets the next.
pub(super) struct Plan {
    messages: u32,
    faults: u32,
    largest_round: u32,
    kinds: Vec<Fault>,
    /// Shuffled, and used up before any kind comes again, so that a short run has every kind.
    unused: Vec<Fault>,
    random: fastrand::Rng,
    part: u32,
    next: u32,
    last_size: u32,
}

impl Plan {
    pub(super) fn new(args: &Args, seed: u64, batch_size: u32) -> anyhow::Result<Self> {
        let room = (args.messages / 2).saturating_sub(1);
        let faults = args.faults.unwrap_or(DEFAULT_FAULTS.min(room));
        ensure!(
            faults <= room,
            "--faults {faults} needs --messages {} or more",
            2 * (faults + 1)
        );
        Ok(Self {
            messages: args.messages,
            faults,
            largest_round: (args.messages / (faults + 1) / 2).clamp(1, batch_size * args.streams),
            kinds: kinds(args)?,
            unused: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
            part: 0,
            next: 0,
            last_size: 1,
        })
    }

    pub(super) fn faults(&self) -> u32 {
        self.faults
    }

    fn end_of_part(&self) -> u32 {
        (u64::from(self.messages) * u64::from(self.part + 1) / u64::from(self.faults + 1)) as u32
    }

    fn next_fault(&mut self) -> Option<Fault> {
        if self.unused.is_empty() {
            self.unused.clone_from(&self.kinds);
            self.random.shuffle(&mut self.unused);
        }
        self.unused.pop()
    }
}

impl Iterator for Plan {
    type Item = Round;

    fn next(&mut self) -> Option<Round> {
        if self.next == self.messages {
            return None;
        }
        let mut fault = None;
        if self.next == self.end_of_part() {
            self.part += 1;
            fault = self.next_fault();
        }
        let first = self.next;
        let size = match fault {
            // A larger batch could well fill a buffer, and have it flushed just in time.
            Some(Fault::KillAfterAck) => 1,
            // Then it takes about as long as the last one, and the fault can be timed by that.
            Some(Fault::Kill | Fault::Terminate | Fault::CutSocket) => self.last_size,
            _ => self.random.u32(1..=self.largest_round),
        };
        self.next = (first + size).min(self.end_of_part());
        self.last_size = self.next - first;
        Some(Round {
            messages: first..self.next,
            fault,
            moment: self.random.f64(),
        })
    }
}

fn kinds(args: &Args) -> anyhow::Result<Vec<Fault>> {
    let lacks = |fault: Fault| match &args.proxy {
        Some(destination) if destination.is_http => None,
        _ if fault.status().is_some() => Some("--proxy http://HOST:PORT"),
        None if fault.needs_proxy() => Some("--proxy"),
        _ => None,
    };
    for &fault in &args.only {
        if let Some(flag) = lacks(fault) {
            bail!("the fault {fault} needs {flag}");
        }
    }
    let all = Fault::value_variants().iter().copied();
    Ok(all
        .filter(|fault| args.only.is_empty() || args.only.contains(fault))
        .filter(|&fault| lacks(fault).is_none())
        .collect())
}
