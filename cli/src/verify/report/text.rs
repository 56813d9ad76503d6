//! The report as it is printed.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use indicatif::HumanCount;

use super::summary::{Loss, Report, Verdict, total};
use crate::verify::losses::Kind;

/// How many of the losses with one cause are listed, and how many marks or keys of each.
const SHOWN: usize = 3;

impl Report {
    /// The verdict, in one line.
    pub(super) fn headline(&self) -> String {
        let [lost, stale, came_back, repeated, acknowledged, keys] = [
            self.lost,
            self.stale,
            self.came_back,
            self.repeated,
            self.acknowledged,
            self.keys,
        ]
        .map(HumanCount);
        match self.verdict {
            Verdict::Passed if self.keys > 0 => {
                format!("all {keys} keys are as their last acknowledged message left them")
            }
            Verdict::Passed => format!("all {acknowledged} acknowledged messages were found"),
            Verdict::Lost if self.keys == 0 => {
                format!("{lost} of {acknowledged} acknowledged messages were lost")
            }
            Verdict::Lost | Verdict::Stale | Verdict::CameBack => {
                let all = [
                    (lost, "lost"),
                    (stale, "stale"),
                    (came_back, "came back after a delete"),
                ];
                let some = all.iter().filter(|(count, _)| count.0 > 0);
                let some: Vec<_> = some
                    .map(|(count, what)| format!("{count} {what}"))
                    .collect();
                format!("the destination ended wrong: {}", some.join(", "))
            }
            Verdict::Diverted => {
                let diverted = HumanCount(total(&self.losses, Kind::Diverted));
                format!("{diverted} good messages were diverted")
            }
            Verdict::Repeated => {
                format!("{repeated} of {acknowledged} acknowledged messages were repeated")
            }
            Verdict::Unproved => "nothing was proved".to_owned(),
        }
    }

    fn write_counts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = HumanCount(self.sent).to_string().len() + 2;
        let [redelivered, deleted] = [self.redelivered, self.deleted].map(HumanCount);
        let sent = format!("sent, with {redelivered} redeliveries");
        let keys = format!("keys, of which {deleted} were deleted last");
        let if_keyed = |count| (self.keys > 0).then_some(count);
        for (count, meaning) in [
            (Some(self.sent), sent.as_str()),
            (Some(self.largest_batch), "in the largest batch"),
            (Some(self.acknowledged), "acknowledged"),
            (if_keyed(self.keys), &keys),
            (Some(self.found), "found"),
            (Some(self.lost), "lost"),
            (if_keyed(self.stale), "stale"),
            (if_keyed(self.came_back), "came back after a delete"),
            (Some(self.repeated), "repeated"),
            (Some(self.diverted), "diverted, and so not looked for"),
        ] {
            if let Some(count) = count {
                writeln!(f, "{:>width$}  {meaning}", HumanCount(count).to_string())?;
            }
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
            by_cause
                .entry((loss.kind, loss.cause))
                .or_default()
                .push(loss);
        }
        let mut by_cause = Vec::from_iter(by_cause);
        by_cause.sort_by_key(|((kind, _), losses)| (*kind, Reverse(total(losses))));
        for ((kind, cause), losses) in by_cause {
            let what = match kind {
                Kind::Lost => "lost",
                Kind::Stale => "stale",
                Kind::CameBack => "came back",
                Kind::Diverted => "diverted",
            };
            writeln!(f)?;
            let (shown, others) = losses.split_at(losses.len().min(SHOWN));
            for loss in shown {
                write!(f, "{} {what}", HumanCount(loss.lost))?;
                if let Some(fault) = &loss.fault {
                    let message = HumanCount(fault.message.into());
                    write!(f, " near the {}", fault.kind)?;
                    if let Some(name) = &fault.proxy {
                        write!(f, " of {name}")?;
                    }
                    write!(f, " at message {message}")?;
                }
                match loss.keys.len() {
                    0 => writeln!(f, ": {}", examples(&loss.marks, loss.lost))?,
                    1 => writeln!(f, ": key {}", examples(&loss.keys, loss.lost))?,
                    _ => writeln!(f, ": keys {}", examples(&loss.keys, loss.lost))?,
                }
            }
            if !others.is_empty() {
                let lost = HumanCount(total(others));
                writeln!(f, "{lost} {what} near other faults, which --json lists")?;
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
        let headline = self.headline();
        let seed = self.seed;
        let seconds = self.seconds;
        writeln!(f, "{word}: {headline} (--seed {seed}, {seconds:.1} s)")
    }
}

fn examples(numbers: &[impl ToString], count: u64) -> String {
    let shown: Vec<_> = numbers
        .iter()
        .take(SHOWN)
        .map(ToString::to_string)
        .collect();
    let more = if count > shown.len() as u64 {
        ", …"
    } else {
        ""
    };
    format!("{}{more}", shown.join(", "))
}
