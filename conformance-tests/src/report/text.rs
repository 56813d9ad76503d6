//! The report as a terminal shows it.

use std::fmt;

use super::report::{Failure, Outcome, Report, Verdict};

pub(super) const UNEXPECTED: &str = "it passes: take it out of the known-failing file";

impl Report {
    pub(crate) fn head(&self) -> String {
        let (subject, profile, preface) = (&self.subject, self.profile, &self.preface);
        format!("Checking {subject} with the {profile} profile.\n{preface}\n")
    }

    pub(crate) fn foot(&self) -> String {
        let counts = [
            (Verdict::Passed, "passed"),
            (Verdict::Failed, "failed"),
            (Verdict::Warned, "warned (--strict fails on these)"),
            (Verdict::KnownFailure, "known to fail"),
            (Verdict::UnexpectedPass, "passed though known to fail"),
            (Verdict::Skipped, "skipped"),
        ];
        let counts: Vec<String> = (counts.into_iter())
            .filter(|&(verdict, _)| verdict == Verdict::Passed || self.count(verdict) > 0)
            .map(|(verdict, words)| format!("{} {words}", self.count(verdict)))
            .collect();
        let advice: String = self.advice.iter().map(|line| format!("\n{line}")).collect();
        let gap = if advice.is_empty() { "" } else { "\n" };
        let result = if self.passed() { "PASSED" } else { "FAILED" };
        let halted = self.halted.as_ref().map(|why| format!("; {why}"));
        let (counts, halted) = (counts.join(", "), halted.unwrap_or_default());
        let seconds = self.time.as_secs_f64();
        format!("{advice}{gap}\n{result}: {counts}, in {seconds:.1} s{halted}\n")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.head())?;
        self.outcomes
            .iter()
            .try_for_each(|outcome| outcome.fmt(f))?;
        f.write_str(&self.foot())
    }
}

/// Writes a line, and under it the details of a failure that was not expected.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.verdict {
            Verdict::Passed => "ok",
            Verdict::Failed | Verdict::UnexpectedPass => "FAIL",
            Verdict::Warned => "warn",
            Verdict::Skipped => "skip",
            Verdict::KnownFailure => "known",
        };
        write!(f, "{label:<6}{:<7}{}", self.case.level, self.case.id)?;
        match (self.verdict, &self.skipped, &self.failure) {
            (Verdict::UnexpectedPass, ..) => writeln!(f, ": {UNEXPECTED}"),
            (_, Some(reason), _) => writeln!(f, ": {reason}"),
            (Verdict::KnownFailure, _, Some(failure)) => {
                writeln!(f, ": {}", failure.got.lines().next().unwrap_or_default())
            }
            (_, _, Some(failure)) => {
                writeln!(f)?;
                field(f, "rule", self.case.rule)?;
                writeln!(f, "{failure}")
            }
            _ => writeln!(f),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        field(f, "sent", &self.sent.join("\n"))?;
        field(f, "got", &self.got)?;
        field(f, "engine", self.engine)?;
        field(f, "stderr", &self.stderr)?;
        field(f, "repeat", &self.repeat)
    }
}

fn field(f: &mut fmt::Formatter<'_>, name: &str, text: &str) -> fmt::Result {
    let text = if text.is_empty() { "(nothing)" } else { text };
    let (name, text) = (format!("{name}:"), text.replace('\n', "\n              "));
    writeln!(f, "      {name:<8}{text}")
}
