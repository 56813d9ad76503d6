use super::report::{Outcome, Report, Verdict};
use super::text::UNEXPECTED;
use crate::junit::{self, TestCase, TestResult};

impl Report {
    /// What `--junit` writes. A known failure counts as skipped, and a warning as passed.
    pub fn to_junit(&self) -> String {
        let name = format!("udsink check --profile {}", self.profile);
        let failed = self.count(Verdict::Failed) + self.count(Verdict::UnexpectedPass);
        let mut cases: Vec<_> = self.outcomes.iter().map(test_case).collect();
        // A run that was cut short has failed, even if the case at fault does not count.
        if let Some(why) = self.halted.as_ref().filter(|_| failed == 0) {
            cases.push(TestCase {
                class: "run",
                name: "run",
                time: None,
                result: TestResult::Error(why.clone()),
            });
        }
        junit::document(&name, self.time, &cases)
    }
}

fn test_case(outcome: &Outcome) -> TestCase<'static> {
    let got = outcome.failure.as_ref().map(|failure| failure.got.as_str());
    let message = got.or(outcome.skipped.as_deref()).unwrap_or(UNEXPECTED);
    let id = outcome.case.id;
    TestCase {
        class: id.split('/').next().unwrap_or(id),
        name: id,
        time: Some(outcome.time),
        result: match outcome.verdict {
            Verdict::Passed => TestResult::Passed(String::new()),
            Verdict::Warned => TestResult::Passed(outcome.to_string()),
            Verdict::Skipped => TestResult::Skipped(message.to_owned()),
            Verdict::KnownFailure => TestResult::Skipped(format!("known to fail: {message}")),
            Verdict::Failed | Verdict::UnexpectedPass => TestResult::Failed {
                kind: outcome.case.level.to_string(),
                message: message.to_owned(),
                details: outcome.to_string(),
            },
        },
    }
}
