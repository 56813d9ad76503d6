//! The report as it is printed.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use indicatif::HumanCount;

use super::summary::{Loss, Report, Verdict};

/// How many of the losses with one cause are listed, and how many marks of each.
const SHOWN: usize = 3;

impl Report {
    /// The verdict, in one line.
    pub(super) fn headline(&self) -> String {
        let [lost, repeated, acknowledged] =
            [self.lost, self.repeated, self.acknowledged].map(HumanCount);
        match self.verdict {
            Verdict::Passed => format!("all {acknowledged} acknowledged messages were found"),
            Verdict::Lost => format!("{lost} of {acknowledged} acknowledged messages were lost"),
            Verdict::Repeated => {
                format!("{repeated} of {acknowledged} acknowledged messages were repeated")
            }
            Verdict::Unproved => "nothing was proved".to_owned(),
        }
    }

    fn write_counts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = HumanCount(self.sent).to_string().len() + 2;
        let sent = format!("sent, with {} redeliveries", HumanCount(self.redelivered));
        for (count, meaning) in [
            (self.sent, sent.as_str()),
            (self.acknowledged, "acknowledged"),
            (self.found, "found"),
            (self.lost, "lost"),
            (self.repeated, "repeated"),
            (self.diverted, "diverted, and so not looked for"),
        ] {
            writeln!(f, "{:>width$}  {meaning}", HumanCount(count).to_string())?;
        }
        let mut kinds = BTreeMap::<_, u64>::new();
        for fault in self.faults.iter().filter(|fault| fault.kind != "exit") {
            *kinds.entry(&fault.kind).or_default() += 1;
        }
        let total = HumanCount(kinds.values().sum()).to_string();
        write!(f, "{total:>width$}  faults")?;
        for (index, (kind, count)) in kinds.into_iter().enumerate() {
            write!(f, "{} {count} {kind}", if index == 0 { ":" } else { "," })?;
        }
        writeln!(f)
    }

    fn write_losses(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = |losses: &[&Loss]| losses.iter().map(|loss| loss.lost).sum::<u64>();
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for loss in &self.losses {
            by_cause.entry(loss.cause).or_default().push(loss);
        }
        let mut by_cause = Vec::from_iter(by_cause);
        by_cause.sort_by_key(|(_, losses)| Reverse(total(losses)));
        for (cause, losses) in by_cause {
            writeln!(f)?;
            let (shown, others) = losses.split_at(losses.len().min(SHOWN));
            for loss in shown {
                write!(f, "{} lost", HumanCount(loss.lost))?;
                if let Some(fault) = &loss.fault {
                    let message = HumanCount(fault.message.into());
                    write!(f, " near the {} at message {message}", fault.kind)?;
                }
                writeln!(f, ": {}", examples(&loss.marks, loss.lost))?;
            }
            if !others.is_empty() {
                let lost = HumanCount(total(others));
                writeln!(f, "{lost} lost near other faults, which --json lists")?;
            }
            writeln!(f, "Likely cause: {cause}.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_counts(f)?;
        self.write_losses(f)?;
        if self.exactly_once && self.repeated > 0 {
            let marks = examples(&self.repeated_marks, self.repeated);
            writeln!(f, "\n{} repeated: {marks}", HumanCount(self.repeated))?;
            writeln!(
                f,
                "Likely cause: the engine sends a batch again if it got no answer, and the sink \
                 stores it again. Write under a unique key."
            )?;
        }
        if let Some(why) = &self.unproved {
            writeln!(f, "\nNot proved: {why}")?;
        }
        if !self.stderr.is_empty() {
            writeln!(f, "The sink's stderr ends:\n{}", self.stderr)?;
        }
        writeln!(f)?;
        for note in &self.notes {
            writeln!(f, "note: {note}")?;
        }
        let word = if self.passed { "passed" } else { "FAILED" };
        let (headline, seed, seconds) = (self.headline(), self.seed, self.seconds);
        writeln!(f, "{word}: {headline} (--seed {seed}, {seconds:.1} s)")
    }
}

fn examples(marks: &[u64], count: u64) -> String {
    let shown: Vec<_> = marks.iter().take(SHOWN).map(u64::to_string).collect();
    let more = if count > SHOWN as u64 { ", …" } else { "" };
    format!("{}{more}", shown.join(", "))
}
