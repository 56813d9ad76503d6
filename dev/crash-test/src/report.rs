use std::{collections::BTreeMap, fmt};

use crate::{Audit, Fault, name};

/// What was done, and what was found.
#[derive(Debug, Default)]
pub struct Report {
    /// Distinct messages. Each was sent until it was acknowledged.
    pub acknowledged: u64,
    /// How often one was sent again.
    pub resent: u64,
    /// How many of each fault there were.
    pub faults: BTreeMap<Fault, u64>,
    /// How many SIGKILLs there were.
    pub kills: u64,
    /// Of those, how many left a batch unanswered.
    pub kills_in_batch: u64,
    /// And how many found the window handler running.
    pub kills_in_flush: u64,
    /// What each destination has.
    pub audits: Vec<Audit>,
}

impl Report {
    /// Whether every destination has all that it should.
    pub fn is_sound(&self) -> bool {
        self.audits.iter().all(Audit::is_sound)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            acknowledged,
            resent,
            kills,
            kills_in_batch,
            kills_in_flush,
            ..
        } = self;
        writeln!(
            f,
            "  messages: {acknowledged} acknowledged, {resent} sent again"
        )?;
        write!(f, "  faults: {}", self.faults.values().sum::<u64>())?;
        for (fault, count) in &self.faults {
            write!(f, ", {count} {}", name(fault))?;
        }
        write!(
            f,
            "\n  SIGKILLs: {kills}, {kills_in_batch} in a batch, {kills_in_flush} in a flush"
        )?;
        self.audits
            .iter()
            .try_for_each(|audit| write!(f, "\n  {audit}"))
    }
}
